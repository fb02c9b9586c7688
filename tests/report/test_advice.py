"""Each piece of advice is followed, and must give the number of partitions that it promised."""

import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic
from tests.support.data import random
from tests.support.ir import op
from tests.support.machine import FRONTEND
from tvm_trt.report import Report
from tvm_trt_runtime.errors import FormatError

X = random(4, 4)


def report_of(build, inputs=(X,), **options):
    mod = ir.module(Case("", build, list(inputs)))
    partitioned = tvm_trt.partition_for_tensorrt(mod, options=tvm_trt.Options(**options))
    return tvm_trt.partition_report(partitioned)


def chain(x):
    return op.tanh(op.exp(ir.matmul(x, ir.const(X))))


def test_all_ops_of_a_lacking_dtype_share_a_remedy_that_names_its_source():
    report = report_of(lambda x: op.tanh(ir.root_in_tvm(op.exp(ir.root_in_tvm(x)))))
    (remedy,) = report.remedies
    casts = report.fallbacks[0].nodes
    assert remedy.advice == (
        f"Use float32 in the place of float64, which starts at {casts[0]!r}, {casts[1]!r}."
    )
    assert remedy.fallbacks == tuple(range(len(report.fallbacks)))
    followed = report_of(lambda x: op.tanh(op.sqrt(op.abs(op.exp(op.sqrt(op.abs(x)))))))
    assert remedy.partitions == len(followed.partitions) == 1
    assert str(report).endswith("Then 1 partition, not 3.")


def test_an_input_of_a_lacking_dtype_is_named():
    report = report_of(op.tanh, [random(2, dtype="float64")])
    assert report.remedies[0].advice.endswith("which starts at 'x0'.")


def test_a_size_to_fix_is_given_as_a_flag_that_works():
    def build(x):
        return op.exp(op.sort(op.tanh(x), axis=0))

    inputs = [Dynamic(("rows", 4), X)]
    report = report_of(build, inputs)
    label = report.partitions[0].inputs[0].shape[0]
    (remedy,) = report.remedies
    flag = "rows=SIZE" if FRONTEND == "relax" else f"'{label}=SIZE'"
    assert remedy.advice == f"Fix its dynamic size: --dim {flag}."
    followed = report_of(build, inputs, dims={label: 4})
    assert (len(report.partitions), followed.fallbacks) == (2, ())
    assert remedy.partitions == len(followed.partitions) == 1


def test_each_entry_of_keep_in_tvm_is_counted_alone():
    report = report_of(chain, keep_in_tvm=["op:exp", "op:tanh"])
    assert len(report.remedies) == 2
    for dropped, left in (("op:exp", "op:tanh"), ("op:tanh", "op:exp")):
        (remedy,) = (r for r in report.remedies if f"Drop {dropped!r} from" in r.advice)
        assert remedy.partitions == len(report_of(chain, keep_in_tvm=[left]).partitions)
    assert [remedy.partitions for remedy in report.remedies] == [1, 2]


@pytest.mark.parametrize("option", [{"min_partition_ops": 2}, {"require_products": True}])
def test_an_option_that_sent_a_partition_back_is_named(option):
    def build(x):
        return op.tanh(ir.root_in_tvm(chain(x)))

    report = report_of(build, **option)
    (remedy,) = (each for each in report.remedies if next(iter(option)) in each.advice)
    assert (len(report.partitions), remedy.partitions) == (1, len(report_of(build).partitions))


def test_an_op_without_a_rule_gets_the_decorator(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(ir.RULES.rules, "exp")
        (remedy,) = report_of(chain).remedies
    assert "@tvm_trt.rule('exp')" in remedy.advice
    assert remedy.partitions == len(report_of(chain).partitions)


def test_a_report_without_remedies_opens_and_one_with_a_stray_remedy_does_not():
    data = report_of(chain, keep_in_tvm=["op:exp"]).to_dict()
    with pytest.raises(FormatError, match="names a fallback that does not exist"):
        Report.from_dict(data | {"fallbacks": []})
    del data["remedies"]
    assert str(Report.from_dict(data)).endswith("keep_in_tvm has 'op:exp'")


def test_only_the_sizes_that_matter_are_to_be_fixed():
    def build(x):
        return op.exp(op.sort(op.tanh(x), axis=1))

    inputs = [Dynamic(("batch", "length"), X)]
    report = report_of(build, inputs)
    batch, length = report.partitions[0].inputs[0].shape
    (remedy,) = report.remedies
    assert length in remedy.advice and batch not in remedy.advice
    assert remedy.partitions == len(report_of(build, inputs, dims={length: 4}).partitions) == 1


def test_no_size_is_to_be_fixed_where_that_does_not_help():
    def build(x):
        return ir.matmul(x, ir.const(random(4096, 4096, dtype="int32")))

    inputs = [Dynamic(("rows", 4096), random(8, 4096, dtype="int32"))]
    report = report_of(build, inputs)
    assert report_of(build, [inputs[0].arrays[0]]).fallbacks == report.fallbacks != ()
    assert "--dim" not in str(report)


def test_advice_that_adds_a_cut_says_so():
    def build(x):
        return op.tanh(ir.root_in_tvm(chain(x)))

    assert "That adds a cut: 2 partitions in all." in str(report_of(build, require_products=True))


def test_an_obstacle_behind_the_first_is_named():
    report = report_of(lambda x: op.tanh(ir.root_in_tvm(x)), keep_in_tvm=["op:sqrt"])
    (remedy,) = (each for each in report.remedies if each.advice.startswith("Drop"))
    assert remedy.advice.endswith(": TensorRT has no float64.")
    assert remedy.partitions == len(report.partitions) == 2


def test_no_rule_is_suggested_for_a_rank_that_no_rule_is_asked_about():
    (remedy,) = report_of(op.tanh, [random(*[1] * 9)]).remedies
    assert remedy.advice == "Merge axes, so that no tensor has more than 8."
