"""Finds attention: its two products, and the masks that are applied to its scores."""

from tvm_trt_runtime.subgraph import Node, Tensor
from tvm_trt_runtime.subgraph import primitives as p
from tvm_trt_runtime.subgraph.dataflow import Dataflow, floats, is_product, is_relayout, kind

# After these, a very negative score is still one, and softmax gives it no weight.
_KEEPS_MASK = ("add", "sub", "max", "select", "reshape")


def find_masks(flow: Dataflow) -> dict[Node, Tensor]:
    """The nodes that mask a product on its way to a softmax, each with its mask."""
    before_softmax = flow.leading_only_to("softmax", lambda node: kind(node) in _KEEPS_MASK)
    products = (node.outputs[0] for node in flow.subgraph.nodes if is_product(node))
    scores = flow.downstream(products, lambda node: True)
    masks = {}
    for node in flow.subgraph.nodes:
        if kind(node) in _KEEPS_MASK and node.outputs[0] in before_softmax:
            others = [operand for operand in floats(node.inputs) if operand not in scores]
            if len(others) == 1 and node.outputs[0] in scores:
                masks[node] = others[0]
    return masks


def attention_products(flow: Dataflow) -> set[Node]:
    """Products of two computed tensors that lead to a softmax, or come from one."""
    nodes = flow.subgraph.nodes

    def is_between(node: Node) -> bool:
        return kind(node) in (*_KEEPS_MASK, "mul", "div", "cast", "broadcast")

    scores = flow.leading_only_to("softmax", is_between)
    weights = flow.downstream((n.outputs[0] for n in nodes if kind(n) == "softmax"), is_between)
    return {
        node
        for node in nodes
        if isinstance(node.op, p.MatMul)
        and (node.outputs[0] in scores or node.inputs[0] in weights)
        if not any(flow.origin(each, is_relayout).weight for each in node.inputs)
    }
