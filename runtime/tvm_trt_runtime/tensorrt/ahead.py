"""Builds a partition's plan before any input is seen."""

import functools
import hashlib
import logging

from .. import cuda, tvm_variables
from ..embedded import EmbeddedEngine, EngineRecord, fingerprint
from ..errors import UnavailableError
from ..subgraph import Manifest, Subgraph
from ..weights import named_for_refit
from . import api, profiles
from .plans import obtain_plan

_log = logging.getLogger("tvm_trt")


def build_engine(subgraph: Subgraph, manifest: Manifest, refittable: bool) -> EmbeddedEngine:
    built = named_for_refit(subgraph, manifest) if refittable else subgraph
    wanted = profiles.candidates_ahead_of_time(subgraph)
    workspace = tvm_variables.workspace_bytes(manifest)
    obtain = functools.partial(obtain_plan, refittable=refittable, workspace=workspace)
    # For a refittable plan, TensorRT-RTX 1.6 too compiles kernels on the GPU.
    if api.BUILDS_WITHOUT_GPU and not refittable:
        name, plan = None, obtain(built, wanted, "any")
    else:
        with _current_gpu(refittable) as gpu:
            name = gpu.description
            plan = obtain(built, wanted, name)
    guessed = [
        f"{label!r} from {span.min} to {span.max}"
        for label, span in plan.profile.items()
        if label not in subgraph.bounds
    ]
    if guessed:
        _log.warning(
            "An engine covers only %s. Bound the sizes of the inputs with dims or shapes. "
            "A size that depends on data has no bounds, and gets other engines at run time.",
            ", ".join(guessed),
        )
    profile = {label: tuple(span) for label, span in plan.profile.items()}
    key = hashlib.sha256(plan.data).hexdigest()
    record = EngineRecord(fingerprint(subgraph), api.VERSION, name, refittable, profile, key)
    return EmbeddedEngine(record, plan.data)


def _current_gpu(refittable: bool) -> cuda.Device:
    try:
        return cuda.device(cuda.current_device_index())
    except UnavailableError:
        engines = "refittable engines" if refittable else "engines"
        raise UnavailableError(
            f"{api.VERSION} builds {engines} only on a GPU, and this machine has no usable one"
        ) from None
