"""Turns a subgraph into a strongly typed TensorRT network, and that into a plan."""

import itertools
from collections.abc import Iterator
from typing import Any

from ...cuda import driver
from ...errors import BuildError
from ...ir import Node, Subgraph, Tensor
from ...ir.dtypes import BYTES
from ...ir.rewriter import Rewritten
from ...system.interrupts import interruptible
from .. import api, names
from ..api import DTYPES, trt
from ..bindings import input_bindings, output_bindings
from ..profiles import Profile
from ..refit import refittable_tensors
from . import channels_last
from .layers import NetworkContext
from .layers.kv_cache import CacheLayers
from .passes import BIND_CHANNELS_LAST, FOR_THIS_GPU, Forms, builder_forms, prepared
from .rewrites.norms import has_large_instance_norm


class Refused(BuildError):
    """TensorRT does not take a subgraph. `node` is the one at fault, where TensorRT says so."""

    def __init__(self, reason: str, subgraph: Subgraph, node: Node | None = None) -> None:
        self.reason = names.in_users_terms(reason, subgraph)
        self.node = node
        subject = node.describe() if node else names.describe_span(subgraph)
        hint = "" if node else " (prove_partitions finds the node, and leaves it to TVM)"
        super().__init__(f"TensorRT refused {subject}: {self.reason}{hint}")


def build_plan(
    subgraph: Subgraph,
    profile: Profile,
    refittable: bool = False,
    workspace: int | None = None,
    architecture: str | None = None,
    unfused: bool = False,
    forms: Forms = None,
) -> bytes:
    """`architecture` is that of the GPU that is to run the plan, if that is known."""
    if not api.BUILDS_WITHOUT_GPU:
        driver.api()
    with interruptible(), api.collected_errors() as errors:
        builder = trt.Builder(api.LOGGER)
        net = NetworkContext(api.create_network(builder), refittable)
        caches = CacheLayers(subgraph)
        rewritten = caches.without_copies(prepared(subgraph, refittable, unfused, forms))
        is_staged = BIND_CHANNELS_LAST in builder_forms(forms)
        images = channels_last.images_of(rewritten.subgraph) if is_staged else {}
        _add_inputs(net, subgraph, images)
        for number, parts in _parts(subgraph, rewritten):
            _add_node(net, caches, subgraph, number, parts, errors)
        _mark_outputs(net, subgraph, images)
        # The optimization level stays at its default: no other was faster with TensorRT-RTX 1.6.
        config = builder.create_builder_config()
        if workspace is not None:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        if refittable and _mark_refittable(net, subgraph, errors):
            config.set_flag(trt.BuilderFlag.REFIT_INDIVIDUAL)
        if profile:
            config.add_optimization_profile(_optimization_profile(builder, subgraph, profile))
        is_own = FOR_THIS_GPU in builder_forms(forms) or has_large_instance_norm(rewritten.subgraph)
        plan = api.build(builder, net.network, config, architecture, is_own)
    if plan is None:
        reason = " ".join(errors) or "it gave no reason"
        raise Refused(reason, subgraph, names.blamed_node(reason, subgraph))
    return bytes(plan)


def _parts(subgraph: Subgraph, rewritten: Rewritten) -> Iterator[tuple[int, list[Node]]]:
    """The number of each node that is needed, and the nodes to build in its place."""
    numbers = {node: number for number, node in enumerate(subgraph.nodes)}
    origins = rewritten.origins
    for origin, parts in itertools.groupby(origins, origins.__getitem__):
        yield numbers[origin], list(parts)


def _add_inputs(net: NetworkContext, subgraph: Subgraph, images: dict[Tensor, Tensor]) -> None:
    size_names = names.size_names(subgraph)
    for binding in (each for each in input_bindings(subgraph) if not each.caches):
        tensor = subgraph.inputs[binding.index]
        if tensor in images:
            net[tensor] = channels_last.add_input(net.network, binding.name, images[tensor])
            continue
        shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
        net[tensor] = net.network.add_input(binding.name, DTYPES[tensor.dtype], shape)
        for axis, size in enumerate(tensor.shape):
            if isinstance(size, str):
                net[tensor].set_dimension_name(axis, size_names[size])


def _add_node(
    net: NetworkContext,
    caches: CacheLayers,
    subgraph: Subgraph,
    number: int,
    parts: list[Node],
    errors: list[str],
) -> None:
    node, first_layer = subgraph.nodes[number], net.network.num_layers
    try:
        for part in parts:
            if not caches.add(net, part):
                net.add(part)
        for index in range(first_layer, net.network.num_layers):
            net.network.get_layer(index).name = names.layer_name(number, index - first_layer)
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        # The bindings return None for a layer that TensorRT refuses, and log why.
        raise Refused(" ".join(errors) or str(error), subgraph, node) from None
    if errors:
        raise Refused(" ".join(errors), subgraph, node)


def _mark_outputs(net: NetworkContext, subgraph: Subgraph, images: dict[Tensor, Tensor]) -> None:
    for binding in (each for each in output_bindings(subgraph) if not each.caches):
        tensor = subgraph.outputs[binding.index]
        if tensor.weight and tensor.dtype in BYTES:
            # TensorRT has no plain constants of these types.
            wide = net.constant(tensor.weight.data.astype("int32"))
            result = net.network.add_cast(wide, DTYPES[tensor.dtype]).get_output(0)
        elif tensor.weight or net[tensor].is_network_input:
            result = net.network.add_identity(net[tensor]).get_output(0)
        else:
            result = net[images.get(tensor, tensor)]
        result.name = binding.name
        net.network.mark_output(result)
        if tensor in images:
            result.allowed_formats = channels_last.FORMATS


def _mark_refittable(net: NetworkContext, subgraph: Subgraph, errors: list[str]) -> bool:
    """Other constants stay TensorRT's to fold. Returns whether any weight was marked."""
    used = {n: net.stored[t] for n, t in refittable_tensors(subgraph).items() if t in net.stored}
    for name, weights in used.items():
        is_named = net.network.set_weights_name(weights, name)
        if not (is_named and net.network.mark_weights_refittable(name)):
            raise Refused(" ".join(errors) or "a weight cannot be made refittable", subgraph)
    return bool(used)


def _optimization_profile(builder: Any, subgraph: Subgraph, profile: Profile) -> Any:
    result = builder.create_optimization_profile()
    for binding in input_bindings(subgraph):
        shape = subgraph.inputs[binding.index].shape
        ranges = [(size,) * 3 if isinstance(size, int) else profile[size] for size in shape]
        if any(isinstance(size, str) for size in shape):
            try:
                result.set_shape(binding.name, *zip(*ranges, strict=True))
            except (RuntimeError, TypeError, ValueError) as error:
                reason = f"it does not take the sizes {profile}: {error}"
                raise Refused(reason, subgraph) from None
    return result
