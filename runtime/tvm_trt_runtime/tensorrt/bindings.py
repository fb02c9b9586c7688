"""Which tensors of a subgraph its engine binds, and under which names.

TensorRT-RTX 1.6 leaves an output unwritten when another one is the same tensor reshaped there and
back. So an engine gives each such group once, and the runtime copies it to the others.
"""

from collections.abc import Set

from ..format.embedded import Binding, EngineFacts
from ..ir import Subgraph, Tensor
from ..ir.dataflow import decides_on_host, keeps_bytes
from ..ir.kv_cache import KvCaches, kv_caches
from . import api
from .races import may_race


def engine_facts(subgraph: Subgraph, settled: Set[Tensor] = frozenset()) -> EngineFacts:
    outputs = output_bindings(subgraph)
    positions = {binding.index: position for position, binding in enumerate(outputs)}
    aliases = tuple(positions[source] for source in output_sources(subgraph))
    guards = may_race(subgraph, settled), decides_on_host(subgraph)
    return EngineFacts(input_bindings(subgraph), outputs, aliases, *guards)


def input_bindings(subgraph: Subgraph) -> tuple[Binding, ...]:
    counts = {each.input: len(each.writes) for each in in_place_caches(subgraph)}
    return tuple(
        Binding(f"input{i}", i, subgraph.inputs[i].dtype, counts.get(i, 0))
        for i in subgraph.used_inputs()
    )


def output_bindings(subgraph: Subgraph) -> tuple[Binding, ...]:
    distinct = sorted(set(output_sources(subgraph)))
    caches = {each.output: (len(each.writes), each.input) for each in in_place_caches(subgraph)}
    return tuple(
        Binding(f"output{i}", i, subgraph.outputs[i].dtype, *caches.get(i, ())) for i in distinct
    )


def in_place_caches(subgraph: Subgraph) -> list[KvCaches]:
    return kv_caches(subgraph) if api.HAS_KV_CACHE_LAYER else []


def output_sources(subgraph: Subgraph) -> list[int]:
    """For each output, the first one that has its bytes, which may be itself."""
    roots: dict[Tensor, Tensor] = {}
    for node in subgraph.nodes:
        if keeps_bytes(node):
            roots[node.outputs[0]] = roots.get(node.inputs[0], node.inputs[0])
    first: dict[Tensor, int] = {}
    return [first.setdefault(roots.get(t, t), index) for index, t in enumerate(subgraph.outputs)]
