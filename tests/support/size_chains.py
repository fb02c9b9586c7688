"""ONNX models in which each layer computes its sizes from those of the layer before."""

import itertools

from tests.support.onnx import Case

END = 2**63 - 1
_SAME = 'auto_pad="SAME_UPPER", strides=[2,2], kernel_shape=[3,3]'
_DOUBLE = "{1.0, 1.0, 2.0, 2.0}"
# Or each layer would magnify the rounding errors of those before it.
_DAMP = "small@ = Mul(c@, {0.2})"
_SIZES = "shape@ = Shape(IN) old@ = Slice(shape@, {2}, {4})"
_PAD = "pads@ = Concat<axis=0>({0, 0, 0, 0, 0, 0}, more@) padded@ = Pad(IN, pads@)"

# A layer takes IN to OUT. Its own names end in @.
LAYERS = {
    "same_convolution": f"""c@ = Conv<{_SAME}>(IN, w2x2x3x3, w2) {_DAMP}
        OUT = Tanh(small@)""",
    "same_pools": f"""most@ = MaxPool<{_SAME}>(IN) mean@ = AveragePool<{_SAME}>(IN)
        sum@ = Add(most@, mean@) t@ = Tanh(sum@) OUT = Resize<mode="nearest">(t@, , {_DOUBLE})""",
    "ceil_mode_pool": f"""
        most@ = MaxPool<ceil_mode=1, strides=[3,3], kernel_shape=[3,3], pads=[1,1,1,1]>(IN)
        large@ = Resize<mode="nearest">(most@, , {_DOUBLE})
        OUT = AveragePool<kernel_shape=[2,2], pads=[1,1,1,1]>(large@)""",
    "pad_and_crop": f"""{_SIZES} rest@ = Mod(old@, {{7}}) gap@ = Sub({{7}}, rest@)
        more@ = Mod(gap@, {{7}}) {_PAD} n@ = Neg(padded@)
        OUT = Slice(n@, {{0, 0}}, old@, {{2, 3}})""",
    "growing_pad": f"""{_SIZES} rest@ = Mod(old@, {{3, 5}}) more@ = Add(rest@, {{1}}) {_PAD}
        OUT = Tanh(padded@)""",
    "clamped_slice": f"""{_SIZES} more@ = Div(old@, {{2}}) {_PAD}
        cut@ = Slice(padded@, {{-40, 1}}, {{{END}, 30}}, {{2, 3}})
        OUT = Pad<mode="edge">(cut@, {{0, 0, 0, 1, 0, 0, 1, 0}})""",
    "resize": f"""{_SIZES} real@ = Cast<to=1>(old@) scaled@ = Mul(real@, {{0.75}})
        whole@ = Ceil(scaled@) new@ = Cast<to=7>(whole@) wider@ = Add(new@, {{3}})
        sizes@ = Concat<axis=0>({{1, 2}}, wider@) OUT = Resize<mode="linear">(IN, , , sizes@)""",
    "skip_connection": f"""low@ = Conv<{_SAME}>(IN, w2x2x3x3)
        high@ = ConvTranspose<strides=[2,2]>(low@, w2x2x2x2) {_SIZES} large@ = Shape(high@)
        new@ = Slice(large@, {{2}}, {{4}}) more@ = Sub(new@, old@) {_PAD}
        both@ = Concat<axis=1>(padded@, high@) c@ = Conv(both@, w2x4x2x2, w2) {_DAMP}
        less@ = Mul(small@, {{0.2}}) t@ = Tanh(less@) OUT = Pad(t@, {{0, 0, 1, 1, 0, 0, 1, 0}})""",
}
RUNS = [{"h": 37, "w": 20}, {"h": 16, "w": 45}]


def repeated(layer, depth, first="x", last="y"):
    """The text of `depth` layers, which take `first` to `last`."""
    names = [first, *(f"before_{last}{index}" for index in range(1, depth)), last]
    return " ".join(
        layer.replace("IN", source).replace("OUT", result).replace("@", f"_{result}")
        for source, result in itertools.pairwise(names)
    )


def chain(layer, depth):
    return Case("chain", "float[1,2,h,w] x", repeated(layer, depth), 17, runs=RUNS)
