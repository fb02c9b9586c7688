"""Walks a program, and converts each node with our converter or with TVM's."""

import contextlib
import json
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import tvm
from tvm import relax
from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter

from tvm_trt_runtime.errors import ModelError, TvmTrtError
from tvm_trt_runtime.format import records

from ...options import Options
from ...stubs import OUTPUT_NAMES, SIZE_LIMITS, SOURCE_OPS, WEIGHT_NAMES
from ..naming import name_calls
from . import graph as fx
from . import signature
from .ranges import open_ranges
from .site import Site, dtype_name, is_tensor, rank_of, shape_of
from .symbols import Refused, Symbols, as_prim, expression_of
from .weights import Weights

# TVM's converters that follow PyTorch for every argument. Of its others, some ignore an
# argument, promote otherwise, or replace a random op by a constant.
_FROM_TVM = (
    "_assert_async.default",
    "_assert_async.msg",
    "median.default",
    "median.dim",
)


class Importer(ExportedProgramImporter):
    def __init__(self, program: Any) -> None:
        super().__init__()
        self.block_builder = relax.BlockBuilder()
        self._original = program
        self._original_nodes = {node.name: node for node in program.graph.nodes}
        self._symbols = Symbols(self.block_builder.emit_normalized)
        self._names: dict[Any, str] = {}
        self._source_ops: dict[str, list[str]] = {}
        # The names of the nodes that cannot be imported, by op and reason.
        self._failures: dict[tuple[str, str], list[str]] = defaultdict(list)

    def convert(self, options: Options) -> Any:
        program, builder = fx.functionalized(self._original), self.block_builder
        signature.refuse_state(program)
        inputs = signature.declare_inputs(program, self._symbols)
        outputs = signature.named_outputs(program)
        nodes = fx.needed_nodes(program.graph, outputs.values())
        specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
        weights = Weights(program)
        for node in nodes:
            if node.op == "placeholder":
                is_input = node.name in inputs
                self.env[node] = inputs[node.name] if is_input else weights.read(specs[node.name])
        params = list(inputs.values())
        is_pure = not self._has_assert_async(program.graph_module)
        ranges = list(open_ranges(self._original, self._symbols, params, options))
        limits = {each.size.name: each.limits for each in ranges if each.is_named}
        attrs = {OUTPUT_NAMES: json.dumps(list(outputs)), SIZE_LIMITS: json.dumps(limits)}
        with builder.function("main", params, attrs, pure=is_pure):
            # `Model.run` checks the limits first, but TVM's own calls do not know of them.
            for each in ranges:
                self._require(0, each.excess())
            # Relax allows neither effects nor branches in a dataflow block.
            is_dataflow = is_pure and not self._has_cond_op(nodes)
            with builder.dataflow() if is_dataflow else contextlib.nullcontext():
                result = self._convert_nodes(program.graph_module, nodes, outputs.values())
                result = builder.emit_output(result) if is_dataflow else result
            builder.emit_func_output(result)
        self._raise_failures()
        main = name_calls(builder.get()["main"], self._names)
        main = main.with_attr(WEIGHT_NAMES, records.to_json(weights.names_in(main)))
        return tvm.IRModule({"main": main.with_attr(SOURCE_OPS, json.dumps(self._source_ops))})

    def _require(self, number: int, formula: Any) -> None:
        """Check at run time that the two are equal. TVM compiles a formula only in the pattern."""
        pattern = relax.ShapeType([as_prim(formula).astype("int64")])
        self.block_builder.match_cast(relax.ShapeExpr([as_prim(number)]), pattern)

    def _convert_nodes(self, module: Any, nodes: Sequence[Any], results: Iterable[Any]) -> Any:
        for node in nodes:
            if node.op == "get_attr":
                self.env[node] = getattr(module, node.target)
            elif node.op == "call_function":
                self._convert_or_record(node)
        at = Site(self.block_builder, self._symbols, None)
        return relax.Tuple([self._as_output(at, each) for each in self._retrieve_args([*results])])

    @staticmethod
    def _as_output(at: Site, result: Any) -> Any:
        if is_tensor(result):
            return result
        if isinstance(result, bool | int | float):
            return at.tensor(result, dtype_name(torch.tensor(result).dtype))
        return at.tensor(result, str(result.ty.dtype))

    def _convert_or_record(self, node: Any) -> None:
        original = fx.original_of(node, self._original_nodes)
        name = fx.node_name(node, original)
        self._source_ops[name] = fx.source_ops(original)
        try:
            self.env[node] = result = self._convert_node(node)
            for each in result if isinstance(result, list) else [result]:
                if isinstance(each, relax.Var):
                    self._names.setdefault(each, name)
        except TvmTrtError:
            raise
        except Exception as error:  # TVM's errors share no base class.
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            self._failures[fx.op_name(node.target), reason].append(name)
            # Go on, so that the error can list every such node.
            self.env[node] = self._stand_in(node.meta.get("val"))

    def _raise_failures(self) -> None:
        if self._failures:
            lines = [
                f"  {op} at {', '.join(dict.fromkeys(names))}: {reason}"
                for (op, reason), names in self._failures.items()
            ]
            raise ModelError("\n".join(["cannot import these ops of the program:", *lines]))

    def _convert_node(self, node: Any) -> Any:
        name, example = fx.op_name(node.target), node.meta.get("val")
        if fx.is_size_node(node):
            return self._symbols.size(example)
        at = Site(self.block_builder, self._symbols, example)
        arguments = self._retrieve_args(fx.arguments_of(node))
        if node.target is operator.getitem:
            return arguments[0][arguments[1]]
        if name == "_assert_scalar.default":
            return self._require(1, arguments[0])
        if name in ("_local_scalar_dense.default", "item.default"):
            return self._number(at, node, arguments[0])
        if name == "cond":
            result = self._branch(at, *arguments)
        elif convert := fx.find_converter(node.target):
            result = convert(at, *arguments)
        elif name in _FROM_TVM:
            result = self.convert_map[name](node)
        elif torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise Refused("it is random: pass its result as an input, or call eval() on the model")
        else:
            raise Refused("no converter is known for it")
        if not isinstance(example, list | tuple):
            return self._conform(at, result, example)
        return self._conform_each(at, node, result)

    def _conform_each(self, at: Site, node: Any, results: Any) -> list[Any]:
        results = results if isinstance(results, list) else at.emit(results)
        conformed: list[Any] = [None] * len(at.examples)
        for index in sorted(fx.used_results(node)):
            if results[index] is None:
                raise Refused(f"its result {index} is not supported")
            conformed[index] = self._conform(at, results[index], at.examples[index])
        return conformed

    def _conform(self, at: Site, result: Any, example: Any) -> Any:
        """Give a result the dtype and the shape that PyTorch recorded for it."""
        if isinstance(result, relax.TupleGetItem):
            result = self.block_builder.emit(result)
        result = at.emit(result)
        if not isinstance(example, torch.Tensor):
            return result
        result = at.tensor(result, dtype_name(example.dtype))
        inferred = shape_of(result) if isinstance(result.ty.shape, relax.ShapeExpr) else None
        for axis, size in enumerate(map(expression_of, example.shape)):
            if not self._symbols.knows(size) and inferred:
                self._symbols.define(size, as_prim(inferred[axis]))
        shape = self._declared_shape(example)
        pairs = zip(inferred or (), shape, strict=False)
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differs or rank_of(result) not in (-1, len(shape)):
            raise Refused(f"TVM gives it the shape {inferred}, and PyTorch {shape}")
        return at.with_shape(result, shape)

    def _declared_shape(self, example: Any) -> list[Any]:
        for size in map(expression_of, example.shape):
            if not self._symbols.knows(size):
                self._symbols.declare(size, str(size))
        return [self._symbols.size(size) for size in example.shape]

    def _stand_in(self, example: Any) -> Any:
        if isinstance(example, list | tuple):
            return [self._stand_in(each) for each in example]
        with contextlib.suppress(Refused, ValueError):
            if isinstance(example, torch.Tensor):
                kind = relax.TensorType(self._declared_shape(example), dtype_name(example.dtype))
                return relax.Var("missing", kind)
        return tvm.ir.Var("missing", "int64")

    def _number(self, at: Site, node: Any, tensor: Any) -> Any:
        """`tensor.item()`. A float stays a tensor, and an integer becomes a size."""
        example = node.meta["val"]
        if isinstance(example, torch.SymFloat | float):
            return at.reshape(tensor, [])
        size = tvm.ir.Var(node.name, "int64")
        sizes = relax.op.tensor_to_shape(at.reshape(at.tensor(tensor, "int64"), [1]))
        self.block_builder.match_cast(at.emit(sizes), relax.ShapeType([size]))
        for symbol in node.meta["unbacked_bindings"]:
            self._symbols.define(symbol, size)
        return self._symbols.size(example)

    def _branch(self, at: Site, condition: Any, *arguments: Any) -> Any:
        """Inline, since TVM's converter makes functions that do not share the sizes of main."""
        *modules, operands = arguments
        builder, branches = self.block_builder, []
        condition = at.reshape(at.tensor(condition, "bool"), [])
        for module in modules:
            self.env.update(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))
            results = module.graph.output_node().args[0]
            builder._begin_binding_block()
            with self._symbols.inner_scope():
                nodes = fx.needed_nodes(module.graph, results)
                result = self._convert_nodes(module, nodes, results)
            result = builder.emit(result)
            branches.append(relax.SeqExpr([builder._end_block()], result))
        return builder.emit(relax.If(condition, *branches))
