"""Chooses the nodes that stay in float32: by the rules, and then by their neighbours."""

from tvm_trt_runtime.ir import Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dataflow import Dataflow, floats, is_move, is_product, is_relayout, kind

from ..context import CompileContext
from .analysis import Analysis
from .rules import RULES, is_named, labels

_TESTS = (*p.COMPARISONS, "isnan", "isinf")


def is_float32(node: Node) -> bool:
    """Whether the node has a precision to choose."""
    is_neutral = isinstance(node.op, p.Cast | p.Shape)
    return not is_neutral and any(operand.dtype == "float32" for operand in node.inputs)


def choose_float32(subgraph: Subgraph, context: CompileContext) -> tuple[Analysis, dict[Node, str]]:
    """The analysis, and the nodes that stay in float32, in order, each with the reason."""
    facts = Analysis(subgraph, context)
    flow, options = facts.flow, facts.options
    kept: dict[Node, str] = {}
    free: list[Node] = []
    for node in flow.subgraph.nodes:
        if is_float32(node):
            if _is_quantized(flow, node):
                kept[node] = "it scales 8-bit values"
            elif isinstance(node.op, p.Loop):
                kept[node] = "the precision of each node in its body is chosen on its own"
            elif is_named(node, options.keep_fp32):
                kept[node] = "it is named in keep_fp32"
            elif not is_named(node, options.force_low) or _moves_dequantized(flow, node):
                if reason := next(filter(None, (rule(node, facts) for rule in RULES)), None):
                    kept[node] = reason
                else:
                    free.append(node)
        facts.advance(node, node in kept)
    _follow_users(flow, free, kept)
    _follow_operands(flow, free, kept, facts.limits.dtype)
    context.large_outputs = [i for i, each in enumerate(subgraph.outputs) if each in facts.large]
    if options.keep_fp32 or options.force_low:
        context.labels.update(label for node in subgraph.nodes for label in labels(node))
    return facts, {node: kept[node] for node in flow.subgraph.nodes if node in kept}


def dequantizers(flow: Dataflow, node: Node) -> list[Node]:
    """The nodes that dequantize the operands of a product."""
    origins = (flow.origin(operand, is_relayout) for operand in node.inputs[:2])
    makers = (flow.makers.get(tensor) for tensor in origins)
    return [maker for maker in makers if maker and isinstance(maker.op, p.Dequantize)]


def _is_quantized(flow: Dataflow, node: Node) -> bool:
    """With scales of the low type, TensorRT's 8-bit kernels overflow before they scale a sum."""
    is_converter = isinstance(node.op, p.Quantize | p.Dequantize)
    return is_converter or (is_product(node) and bool(dequantizers(flow, node)))


def _moves_dequantized(flow: Dataflow, node: Node) -> bool:
    """A cast there would keep TensorRT from making an 8-bit kernel of the product."""
    return is_relayout(node) and bool(dequantizers(flow, node))


def _follow_users(flow: Dataflow, free: list[Node], kept: dict[Node, str]) -> None:
    """A constant that a float32 node needs is not rounded on its way there."""
    constants: set[Tensor] = set()
    for node in flow.subgraph.nodes:
        operands = node.inputs if isinstance(node.op, p.Dequantize) else floats(node.inputs)
        # A lookup does not count, or one float32 user would double the size of its table.
        if not isinstance(node.op, p.Gather | p.Cast) and all(
            operand.weight or operand in constants for operand in operands
        ):
            constants.update(node.outputs)
    for node in reversed(free):
        result = node.outputs[0]
        is_needed = result in flow.outputs or any(user in kept for user in flow.users[result])
        if result in constants and is_needed and floats([result]):
            kept[node] = "it prepares an operand that is needed in float32"


def _follow_operands(flow: Dataflow, free: list[Node], kept: dict[Node, str], low: str) -> None:
    """Moving or comparing float32 data is exact, and saves nothing in the low type."""

    def arrives_in_float32(tensor: Tensor) -> bool:
        maker = flow.makers.get(tensor)
        if maker and isinstance(maker.op, p.Cast):
            return maker.inputs[0].dtype != low
        return maker is None or maker in kept

    for node in free:
        operands = [operand for operand in floats(node.inputs) if not operand.weight]
        is_exact = is_move(node) or kind(node) in _TESTS
        if is_exact and operands and all(map(arrives_in_float32, operands)):
            kept.setdefault(node, "it only moves or compares float32 data")
