"""TVM's BYOC flow in whichever IR is installed, and a second back end to share a module with."""

import numpy as np
import tvm
from tvm import te

from tests.support import ir
from tests.support.cases import Case
from tests.support.data import random
from tests.support.machine import FRONTEND, LLVM

IS_RELAX = FRONTEND == "relax"
if IS_RELAX:
    from tvm import relax
    from tvm.relax.dpl import is_op, wildcard
else:
    from tvm import relay
    from tvm.relay.dataflow_pattern import is_op, wildcard

MARK = "Codegen" if IS_RELAX else "Compiler"
IMAGE = random(1, 2, 6, 6)


def name_of(entry):
    return entry.name if IS_RELAX else entry[0]


def op_pattern(op):
    """For a call with one operand."""
    return is_op(f"relax.{op}" if IS_RELAX else op)(wildcard())


def partitions(mod, codegen="tvm_trt"):
    """By name."""
    functions = sorted(mod.functions.items(), key=lambda item: item[0].name_hint)
    return {
        variable.name_hint: function
        for variable, function in functions
        if function.attrs and dict(function.attrs.items()).get(MARK) == codegen
    }


def module(build, *inputs):
    return ir.module(Case("model", build, list(inputs)))


def padded_convolution(value=-1.0):
    """nn.pad, nn.conv2d, add, nn.relu, negative and exp, on `IMAGE`."""

    def build(x):
        widths = [(0, 0), (0, 0), (1, 1), (1, 1)]
        if IS_RELAX:
            x = ir.op.nn.pad(x, np.ravel(widths).tolist(), pad_value=value)
        else:
            x = ir.op.nn.pad(x, widths, value)
        x = ir.op.nn.conv2d(x, ir.const(random(3, 2, 3, 3, seed=1)))
        x = ir.op.nn.relu(ir.op.add(x, ir.const(random(3, 1, 1, seed=2))))
        return ir.op.exp(ir.op.negative(x))

    return module(build, IMAGE)


def run(mod, *arrays):
    """Build with TVM's own calls, and give the results."""
    return ir.plain_tvm(relax.transform.RunCodegen()(mod) if IS_RELAX else mod)(*arrays)


def offload_negation(mod):
    """To the back end "other". Its negation also adds one, which shows that it has run."""
    patterns = [("other.negative", op_pattern("negative"))]
    if IS_RELAX:
        tvm.register_global_func("relax.ext.other", lambda found, *_: [*map(_kernel, found)], True)
        return relax.transform.FuseOpsByPattern(patterns, annotate_codegen=True)(mod)
    tvm.register_func("relay.ext.other", _kernel, True)
    return ir.stock_passes(mod, patterns)


def _kernel(function):
    (param,), symbol = function.params, str(function.attrs["global_symbol"])
    x = te.placeholder(list(param.ty.shape if IS_RELAX else param.checked_type.shape))
    y = te.compute(x.shape, lambda *index: 1 - x(*index))
    if IS_RELAX:
        return tvm.compile(te.create_prim_func([x, y]).with_attr("global_symbol", symbol), LLVM).mod
    return tvm.build(te.create_schedule(y.op), [x, y], LLVM, name=symbol)


def annotate_by_hand(build, array, symbol="by_hand"):
    """A module whose main only calls a marked function, which has no composites."""
    function = module(build, array)["main"]
    marks = {MARK: "tvm_trt", "global_symbol": symbol}
    if not IS_RELAX:
        callee, x = relay.GlobalVar(symbol), relay.var("x", shape=array.shape)
        mod = tvm.IRModule({callee: function.with_attr(marks | {"Primitive": 1, "Inline": 1})})
        mod = relay.transform.InferType()(mod)
        mod["main"] = relay.Function([x], callee(x))
        return mod
    builder, x = relax.BlockBuilder(), relax.Var("x", function.params[0].ty)
    callee = builder.add_func(function.with_attrs(marks), symbol)
    with builder.function("main", [x]):
        builder.emit_func_output(callee(x))
    return builder.get()


def with_first_result_alone(mod):
    """main returns a tuple. What only its other fields need is removed."""
    mod, main = (mod.clone() if IS_RELAX else mod), mod["main"]
    if IS_RELAX:
        (block,) = main.body.blocks
        *bindings, last = block.bindings
        first = last.value.fields[0]
        result = relax.Var("result", first.ty)
        block = relax.DataflowBlock([*bindings, relax.VarBinding(result, first)])
        body = relax.SeqExpr([block], result)
        mod["main"] = relax.Function(main.params, body, first.ty, attrs=main.attrs)
        main = relax.analysis.remove_all_unused(relax.transform.Normalize()(mod)["main"])
        called = {binding.value.op for binding in main.body.blocks[0].bindings if _is_call(binding)}
        kept = {variable: mod[variable] for variable in mod.get_global_vars() if variable in called}
        return tvm.IRModule({**kept, "main": main}, mod.attrs)
    lets, body = [], main.body
    while isinstance(body, relay.Let):
        lets.append(body)
        body = body.body
    body = body.fields[0]
    for let in reversed(lets):
        if let.var in relay.analysis.free_vars(body):
            body = relay.Let(let.var, let.value, body)
    mod["main"] = relay.Function(main.params, body)
    return relay.transform.RemoveUnusedFunctions()(mod)


def _is_call(binding):
    return isinstance(binding.value, relax.Call)


def with_op_replaced(mod, old, new):
    """In every partition, as a pass of the user's would do it."""
    old, new = (tvm.ir.Op.get(f"relax.{op}" if IS_RELAX else op) for op in (old, new))
    if IS_RELAX:

        @relax.expr_functor.mutator
        class Replacer(relax.PyExprMutator):
            def visit_call_(self, call):
                call = self.visit_expr_post_order(call)
                return relax.Call(new, call.args) if call.op == old else call

        visit = Replacer(mod).visit_expr
    else:

        class Replacer(relay.ExprMutator):
            def visit_call(self, call):
                call = super().visit_call(call)
                return relay.Call(new, call.args) if call.op == old else call

        visit = Replacer().visit
    for name, function in partitions(mod).items():
        mod[name] = visit(function)
    return mod
