"""Decides where a partition's plan comes from: the library, or else the cache and the builder."""

import hashlib
import logging
from dataclasses import dataclass, replace

from .. import config
from ..cuda import driver
from ..errors import BuildError
from ..format.embedded import EmbeddedEngine, EngineRecord
from ..format.serialize import subgraph_to_json
from ..ir import Subgraph, Tensor
from ..ir.dataflow import scalar_of
from ..system.notices import warn_once
from . import api, cache, profiles
from .bindings import engine_facts
from .build.passes import Forms
from .build.plans import Plan, obtain_plan
from .build.revision import REVISION, is_outdated
from .build.workarounds.fusions import has_self_matmul
from .profiles import Profile, Range, Sizes

_log = logging.getLogger("tvm_trt")


def fingerprint(subgraph: Subgraph) -> str:
    """It covers the weights, which the JSON names by their hashes."""
    # Version 0.1 built such engines with no guard, so they must not fit.
    suffix = "guarded" if has_self_matmul(subgraph) else ""
    return hashlib.sha256((subgraph_to_json(subgraph) + suffix).encode()).hexdigest()


def _structure(subgraph: Subgraph) -> str:
    """All but names and weights. Single numbers are a part of it, since kernels hold them."""
    kinds = {t: (n, t.dtype, t.shape, scalar_of(t)) for n, t in enumerate(subgraph.tensors())}
    nodes = [(node.op, [kinds[each] for each in node.inputs]) for node in subgraph.nodes]
    return repr((nodes, [kinds[each] for each in subgraph.outputs]))


def _has_its_sizes(record: EngineRecord, subgraph: Subgraph) -> bool:
    """A padded network may have no more use for an input that gave only a size."""
    labels = set(profiles.dynamic_labels(subgraph))
    return record.profile.keys() <= labels if record.padded else record.profile.keys() == labels


@dataclass(frozen=True)
class PlanSource:
    embedded: EmbeddedEngine | None = None
    refittable: bool = False
    allow_build: bool = True
    workspace: int | None = None
    # Whether each set of dynamic sizes gets an engine of its own.
    engine_per_size: bool = False
    # Whether engines are built with as few fusions as possible.
    unfused: bool = False
    # The rewrites to build with on any GPU, or on the one that the library was tuned on.
    forms: Forms = None
    tuned_on: str | None = None
    # Stages that differ only in their weights compile and check their kernels once. If TensorRT
    # refuses one, the whole partition's engine serves, which is faster than few fusions.
    is_stage: bool = False
    # The inputs that no kernel can still be writing as the engine starts.
    settled: frozenset[Tensor] = frozenset()

    def checked(self, subgraph: Subgraph) -> "PlanSource":
        """This source, without an engine that can serve no call of `subgraph` on any GPU."""
        if self.embedded is None:
            self._require_permission("the library has no engines")
            return self
        record = self.embedded.record
        if record.forms is not None and record.tensorrt == api.VERSION and self.forms is None:
            # They still serve an engine that has to be built anew, as for other weights.
            tuned = replace(self, forms=frozenset(record.forms), tuned_on=record.gpu)
            return tuned.checked(subgraph)
        if record.tensorrt != api.VERSION:
            reason = f"it was built by {record.tensorrt}, and this is {api.VERSION}"
        elif record.subgraph != fingerprint(subgraph):
            reason = "it was built with other weights, in another precision, or before a fix"
        elif is_outdated(record.revision, subgraph):
            reason = "it was built before a fix"
        elif self.refittable and not record.refittable:
            reason = "it was not built to be refittable"
        elif not _has_its_sizes(record, subgraph):
            reason = "it was built for other inputs"
        else:
            return self
        return self.without_engine(reason)

    def plan(self, subgraph: Subgraph, sizes: Sizes, previous: Profile | None, gpu: str) -> Plan:
        """A plan that covers `sizes`. `previous` is the profile of the latest engine."""
        if self.embedded:
            record = self.embedded.record
            profile = {label: Range(*span) for label, span in record.profile.items()}
            if record.gpu not in (None, gpu):
                self.without_engine(f"it was built for {record.gpu}, and this is {gpu}")
            elif record.gpu is None and api.needs_own_plan(driver.architecture_in(gpu) or ""):
                self.without_engine(f"it was built for Ampere and later GPUs, and this is {gpu}")
            elif not profiles.covers(profile, sizes):
                spans = ", ".join(f"{k!r} from {v.min} to {v.max}" for k, v in profile.items())
                self.without_engine(f"it was built for {spans}, and the call has {dict(sizes)}")
            else:
                self._warn_of_unused_variables(profile)
                # TensorRT reads any buffer, and a copy would double the memory.
                data: bytes = self.embedded.plan  # type: ignore[assignment]
                return Plan(cache.cache_key(record.key, gpu), profile, data, record.facts)
        self._require_permission("the library has no engine that fits")
        wanted = (
            [profiles.exact(subgraph, sizes)]
            if self.engine_per_size
            else profiles.candidates(subgraph, sizes, previous)
        )
        plan = obtain_plan(
            subgraph,
            wanted,
            gpu,
            refittable=self.refittable,
            workspace=self.workspace,
            unfused=self.unfused,
            may_unfuse=not self.is_stage,
            forms=self.forms if self.tuned_on in (None, gpu) else None,
        )
        if not self.is_stage:
            return plan
        key = cache.cache_key(_structure(subgraph), api.VERSION, gpu, REVISION, self.unfused)
        return replace(plan, kernels_key=key, facts=engine_facts(subgraph, self.settled))

    def without_engine(self, reason: str) -> "PlanSource":
        """Say why the library's engine is not used, or refuse if there is no other way."""
        self._require_permission(f"an engine in the library does not fit: {reason}")
        _log.warning("An engine in the library does not fit, so another is built: %s.", reason)
        return replace(self, embedded=None)

    def _warn_of_unused_variables(self, profile: Profile) -> None:
        for name, is_set in (
            (config.WORKSPACE, config.count(config.WORKSPACE)),
            (config.MULTI_ENGINE, self.engine_per_size and profile),
        ):
            if is_set:
                warn_once(f"{name} has no effect on the engines that a library holds.")

    def _require_permission(self, reason: str) -> None:
        if not self.allow_build:
            raise BuildError(f"building engines is forbidden, and {reason}")
