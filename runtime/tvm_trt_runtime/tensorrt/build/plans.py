"""Gets a subgraph's plan from the cache, or builds it."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...cuda import driver
from ...format.embedded import EngineFacts
from ...format.serialize import subgraph_to_json
from ...ir import Subgraph
from ...system import progress
from ...version import __version__
from .. import api, cache
from ..profiles import Profile
from .network import Refused, build_plan
from .passes import Forms, builder_forms, chosen_rewrites
from .revision import REVISION
from .workarounds.unfused import warn_of_unfused

_log = logging.getLogger("tvm_trt")


@dataclass(frozen=True)
class Plan:
    key: str
    profile: Profile
    data: bytes
    # Those that a library stores with the plan.
    facts: EngineFacts | None = None
    # Under which the cache has its compiled kernels, if other plans have the same ones.
    kernels_key: str | None = None


def obtain_plan(
    subgraph: Subgraph,
    profiles: Iterable[Profile],
    gpu: str,
    *,
    refittable: bool = False,
    workspace: int | None = None,
    unfused: bool = False,
    may_unfuse: bool = True,
    forms: Forms = None,
) -> Plan:
    """The plan of the first profile that is cached, or else of the first that TensorRT takes."""
    chosen = sorted({each.__name__ for each in chosen_rewrites(forms)} | builder_forms(forms))
    settings = refittable, workspace, __version__, REVISION, api.VERSION, gpu, unfused, chosen
    content = cache.cache_key(subgraph_to_json(subgraph), *settings)
    keyed = {cache.cache_key(content, sorted(each.items())): each for each in profiles}
    if plan := _cached(keyed):
        return plan
    build = partial(
        build_plan,
        subgraph,
        refittable=refittable,
        workspace=workspace,
        architecture=driver.architecture_in(gpu),
        forms=forms,
    )
    # One lock for all candidates, so that those who wait do not try the refused ones again.
    with cache.building(next(iter(keyed))):
        try:
            return _cached(keyed) or _build(subgraph, keyed, partial(build, unfused=unfused))
        except Refused as refusal:
            if refusal.node is None and may_unfuse and not unfused:
                with suppress(Refused):
                    plan = _build(subgraph, keyed, partial(build, unfused=True))
                    warn_of_unfused(refusal)
                    return plan
            raise


def _cached(keyed: Mapping[str, Profile]) -> Plan | None:
    for key, profile in keyed.items():
        if data := cache.read_entry(f"{key}.plan"):
            return Plan(key, profile, data)
    return None


def _build(
    subgraph: Subgraph, keyed: Mapping[str, Profile], build: Callable[[Profile], bytes]
) -> Plan:
    refusals = []
    for key, profile in keyed.items():
        _log.info("Building an engine of %d nodes for %s", len(subgraph.nodes), profile)
        try:
            with progress.step("Building a TensorRT engine"):
                data = build(profile)
        except Refused as refusal:
            refusals.append(refusal)
            continue
        if refusals and any(bounds.strict for bounds in subgraph.bounds.values()):
            _log.warning("Built for %s, not for all stated sizes. %s", profile, refusals[0])
        cache.write_entry(f"{key}.plan", data)
        return Plan(key, profile, data)
    raise refusals[-1]
