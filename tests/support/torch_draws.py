"""Draws PyTorch expressions, and inputs with edge values, from a seed.

An input called `number` has no NaN. It serves the ops in which TensorRT may drop one.
"""

import dataclasses
import math
import random

import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int8, torch.uint8)


@dataclasses.dataclass
class Trial:
    """Expressions over `inputs`, by how near to PyTorch's each element must be."""

    inputs: dict
    exact: list = dataclasses.field(default_factory=list)
    # Within rounding of the element, however small it is.
    relative: list = dataclasses.field(default_factory=list)
    # Within rounding of the element or of 1: PyTorch's own formula cancels, or sums in its order.
    absolute: list = dataclasses.field(default_factory=list)
    # Axes to export as dynamic, by input, and inputs of other sizes.
    axes: dict = dataclasses.field(default_factory=dict)
    others: list = dataclasses.field(default_factory=list)

    def kinds(self):
        kinds = ("exact", "relative", "absolute")
        return {expression: kind for kind in kinds for expression in getattr(self, kind)}


class Draw(random.Random):
    def edges(self, dtype, drawn=8):
        """Zeros, ties, extremes and what is not finite, then some values of any size."""
        if not dtype.is_floating_point:
            info = torch.iinfo(dtype)
            values = [0, 1, 2, 3, 7, -1, -2, -7, 2**24 + 1, info.max, info.max - 1, info.min]
            values += [
                self.randint(info.min, info.max) >> self.randrange(info.bits) for _ in "abcd"
            ]
            return torch.tensor([x for x in values if info.min <= x <= info.max], dtype=dtype)
        info = torch.finfo(dtype)
        sizes = [0.0, 0.1, 0.5, 1, 2.5, 3, 4, 9, 20, 100, 1e-4, 1e-20, 1e8, 3e20, math.inf]
        sizes += [info.tiny * 4, info.max / 8]
        values = [math.nan, *sizes, *(-size for size in sizes)]
        values += [self.gauss(0, 1) * 10 ** self.uniform(-3, 3) for _ in range(drawn)]
        return torch.tensor(values, dtype=torch.float64).to(dtype)

    def tensor(self, shape, dtype=torch.float32, special=()):
        """Multiples of a quarter, so that there are ties, with a few of `special` among them."""
        values = [self.randint(-12, 12) for _ in range(math.prod(shape))]
        if dtype.is_floating_point:
            values = [x / 4 for x in values]
        for value in special if values else ():
            values[self.randrange(len(values))] = value
        return (
            torch.tensor(values, dtype=torch.float64 if dtype.is_floating_point else None)
            .to(dtype)
            .reshape(shape)
        )

    def sizes(self, count, low=1, high=7):
        return tuple(self.randint(low, high) for _ in range(count))

    def flag(self):
        return self.random() < 0.5


def each(template, names):
    return [template.format(name) for name in names.split()]


def unary(draw, dtype):
    x, slope = draw.edges(dtype, 40), draw.choice([0.2, 1.5, -0.5])
    low, high = draw.choices([-math.inf, -2.5, 0, 1e-20, 3, 1e8, math.inf], k=2)
    exact = each("torch.{}(x)", "abs neg sign ceil floor trunc round frac isnan isinf isfinite")
    exact += each("torch.{}(x)", "isposinf isneginf logical_not nan_to_num")
    exact += [*each("F.{}(number)", "relu relu6 hardtanh"), "F.hardshrink(x)", "x.bool()"]
    exact += [f"number.clamp({low}, {high})", f"number.clamp(min={low})", "F.threshold(x, 0.5, 7)"]
    relative = each("torch.{}(x)", "sqrt rsqrt reciprocal square exp exp2 expm1 erfc")
    relative += each("torch.{}(x)", "log log2 log10 log1p asin acos atan sinh cosh tanh")
    relative += each("torch.{}(x)", "asinh acosh atanh deg2rad special.entr")
    relative += each("F.{}(x)", "elu selu celu softplus softsign softshrink logsigmoid mish")
    relative += each("x ** {}", "0 1 2 3 4 -1 -2 0.5 -0.5 1.5") + each("{} ** x", "2 0.5 1 0")
    relative += [f"F.leaky_relu(x, {slope})", f"F.elu(x, {slope})", "F.softplus(x, 2, 5)"]
    relative += each("angle.round(decimals={})", "0 -1") + each("x.round(decimals={})", "2 -2")
    absolute = [*each("torch.{}(angle)", "sin cos tan sinc"), "x.logit()", "number.logit(0.0625)"]
    absolute += each("F.{}(number)", "hardsigmoid hardswish")
    absolute += ["F.gelu(finite)", "F.gelu(finite, approximate='tanh')", "F.tanhshrink(x)"]
    absolute += ["torch.special.ndtr(x)", "x.erf()", "x.sigmoid()", "F.silu(x)"]
    inputs = {"x": x, "number": x[~x.isnan()], "finite": x[x.isfinite()]}
    return Trial(inputs | {"angle": x[~(x.abs() > 100)]}, exact, relative, absolute)


def binary(draw, dtype):
    x, y = draw.edges(dtype)[:, None], draw.edges(dtype)
    exact = each("x {} y", "== != < <= > >=") + each("torch.{}(x, y)", "logical_and logical_xor")
    exact += ["x[1:].maximum(y[1:])", "x[1:].minimum(y[1:])", "x[1:].clamp(y[1:], y[1:].flip(0))"]
    exact += ["torch.where(x > y, x, y)", "torch.heaviside(x, y)"]
    relative = each("x {} y", "+ - * / **") + each("torch.{}(x, y)", "hypot atan2 xlogy")
    relative += ["torch.special.xlog1py(x, y)", "F.prelu(x.expand(-1, len(y)), y)"]
    return Trial({"x": x, "y": y}, exact, relative, ["torch.logaddexp(x, y)"])


def mixed(draw, dtype):
    """Python numbers that the dtype cannot hold, and operands of other dtypes."""
    x, other = draw.edges(dtype), draw.choice([*FLOATS[:3], *INTEGERS])
    inputs = {"x": x, "number": x[x == x], "y": draw.tensor(x.shape, other)}
    inputs |= {
        "flag": inputs["y"] > 0,
        "scalar": draw.tensor((), other),
        "plain": draw.tensor((9,), dtype),
    }
    number = draw.choice([0, -1, 3, 0.1, 1e-10, 70000, 1e10, "inf"])
    exact = each(f"x {{}} {number}", "== != < >=") + each("x {} y", "== < >=")
    exact += each("plain.{}()", "long int char bool half bfloat16") + each(
        "flag.{}()", "sum max argmax"
    )
    exact += [f"torch.where(flag, x, {number})", f"number.clamp(max={number})", "x.where(flag, y)"]
    exact += [f"torch.full_like(x, {number})", "torch.cat([x, y])", "x * flag", "flag + flag"]
    exact += ["torch.bucketize(plain, y.sort()[0])", "plain // scalar.clamp(min=1)"]
    relative = each(f"x {{}} {number}", "* /") + each("x {} scalar", "* /") + [f"{number} / x"]
    relative += each("x {} y", "* /")
    absolute = [*each(f"plain {{}} {number}", "+ -"), f"{number} - plain", "plain + scalar"]
    absolute += [f"torch.add(plain, plain, alpha={number})", "plain.lerp(plain.flip(0), 0.75)"]
    absolute += ["torch.addmm(x[:1], plain[None], plain[:, None], beta=0)"]
    return Trial(inputs, exact, relative, absolute)


def division(draw, dtype):
    """Quotients that are whole, or nearly so. They are small enough for every float type."""
    y = torch.tensor([0.1, -0.3, 3, -7, draw.uniform(0, 9), draw.uniform(-1, 0)]).to(dtype)
    multiples = (torch.arange(-21, 22)[:, None] * y.double()).to(dtype)
    number = draw.choice([0.1, -0.3, 3, -7, 1, 2, -4, 0.5, math.inf])
    a, b = torch.cartesian_prod(draw.edges(dtype), draw.edges(dtype)).T
    # Where the quotient overflows, PyTorch's vectorized remainder is NaN and its plain one is not.
    kept = ~((a / b).isinf() & a.isfinite() & (b != 0))
    inputs = {
        "x": multiples,
        "y": y,
        "a": a[kept],
        "b": b[kept],
        "c": a[(a.double().abs().log10().abs() < 30)].unique(),
    }
    exact = ["x // y", "x.div(y, rounding_mode='trunc')", f"x // {number}", "a.fmod(b)"]
    relative = ["x % y", "a % b", f"c % {number}", f"{number} % c", f"c.fmod({number})"]
    relative += ["a // b", f"c // {number}", "a.div(b, rounding_mode='trunc')"]
    return Trial(inputs, exact, relative)


def integers(draw, dtype):
    x, y, bits = draw.edges(dtype)[:, None], draw.edges(dtype), torch.iinfo(dtype).bits
    number = draw.choice([2, 3, 7, 100] + [-2, -3] * dtype.is_signed)
    # The lowest integer over -1 ends PyTorch's process.
    inputs = {"x": x, "y": y, "d": y[(y != 0) & (y + 1 != 0)]}
    inputs["n"] = torch.tensor([0, 1, 2, 5, bits - 1, bits, 100], dtype=dtype)
    exact = each("x {} y", "+ - * & | ^ == < >=") + each("x {} d", "// %") + each("x {} n", "<< >>")
    exact += each(f"x {{}} {number}", "// % & * >") + each("x ** {}", "0 2 5") + ["(x % 3) ** n"]
    exact += each("torch.{}(x)", "abs neg sign relu bitwise_not logical_not round isfinite")
    exact += each("x.{}()", "long int char byte bool float") + each("y.{}(0)", "sum cumsum argmax")
    exact += each("x.div(d, rounding_mode='{}')", "trunc floor") + each("x {} 2.5", "< ==")
    exact += ["x.fmod(d)", "x.maximum(y)", "x.clamp(2, 100)", "y.sort()", "y.min(0)", "x << 3"]
    exact += [f"F.pad(y, (1, 2), value={min(torch.iinfo(dtype).max, 2**24 + 1)})"]
    exact += [f"x.masked_fill(x > 2, {torch.iinfo(dtype).max})", "x < 1000", "x == -1", "x + 1000"]
    return Trial(inputs, exact, ["x / y", "x * 0.5", "x.sqrt()", "x % 2.5", "x // 2.5"])


def reductions(draw, dtype):
    shape = draw.sizes(draw.randint(1, 3))
    axis, keep = draw.randrange(-len(shape), len(shape)), draw.flag()
    along, count = f"({axis}, keepdim={keep})", draw.randint(1, shape[axis])
    inputs = {
        "x": draw.tensor(shape, dtype, draw.sample([math.inf, -math.inf, math.nan, -0.0], 2)),
        "number": draw.tensor(shape, dtype, [math.inf, -math.inf, -0.0]),
        "plain": draw.tensor(shape, dtype),
        "empty": draw.tensor((2, 0), dtype),
        "scalar": draw.tensor((), dtype),
    }
    exact = [*each(f"number.{{}}{along}", "amax amin max min argmax argmin"), "number.argmax()"]
    exact += [*each(f"x.{{}}{along}", "any all"), f"x.count_nonzero({axis})", "number.median()"]
    exact += [f"number.sort(dim={axis}, descending={keep}, stable=True)"]
    exact += [f"number.topk({count}, {axis}, {keep})[0]", f"number.kthvalue({count}, {axis})[0]"]
    exact += [
        f"number.median({axis})[0]",
        f"torch.bucketize(x, plain.flatten().sort()[0], right={keep})",
    ]
    exact += each("empty.{}(1)", "sum prod mean any all cumsum softmax")
    exact += each("scalar.{}(0)", "sum amax argmax any cumsum softmax log_softmax sort")
    absolute = each(f"x.{{}}{along}", "sum mean prod var std nansum nanmean")
    absolute += each(f"x.{{}}({axis})", "cumsum cumprod softmax log_softmax")
    absolute += [*each(f"number.norm({{}}, {axis})", "inf -inf"), f"number.logsumexp{along}"]
    absolute += [
        *each(f"x.norm({{}}, {axis})", "0 1 2 3 -1 0.5"),
        f"F.normalize(plain, dim={axis})",
    ]
    absolute += [*each(f"plain.var({axis}, correction={{}})", "0 2 9"), "torch.var_mean(plain)"]
    absolute += [
        f"(plain * 100).{name}({axis})" for name in ("softmax", "log_softmax", "logsumexp")
    ]
    return Trial(inputs, exact, absolute=absolute)


def movement(draw, dtype):
    shape = draw.sizes(3, 2)
    axis, other = draw.sample(range(3), 2)
    size = shape[axis]

    def cut():
        start, end = (draw.choice(["", draw.randint(-9, 9)]) for _ in "ab")
        return f"{start}:{end}:{draw.randint(1, 3)}"

    def place():
        return draw.randrange(-size, size)

    inputs = {
        "x": draw.tensor(shape, dtype, [math.nan, math.inf, -0.0] * dtype.is_floating_point),
        "plain": draw.tensor(shape, dtype),
        "i": torch.tensor([place() for _ in range(4)]),
        "grid": torch.tensor(draw.choices(range(size), k=math.prod(shape))).reshape(shape),
    }
    exact = [f"x[{cut()}, {cut()}, {cut()}]" for _ in range(3)]
    for mode in ("constant", "reflect", "replicate", "circular") * 2:
        widths = [draw.randint(-2, 3) for _ in range(draw.choice([2, 4]))]
        if mode == "circular":
            # PyTorch reads memory that it has not written, if it wraps more than the crop leaves.
            left = min(shape) + 2 * min(0, *widths)
            widths = [min(width, max(left, 0)) for width in widths]
        exact.append(f"F.pad(x, {widths}, {mode!r})")
    exact += [f"F.pad(x, (1, 2, -1, 0), value={draw.choice(['-inf', 'nan', 0.1, -3])})"]
    exact += [f"x.roll({draw.randint(-9, 9)}, {axis})", f"x.roll({place()})", f"x.flip({axis})"]
    exact += [*each(f"x.{{}}({draw.randint(-8, 8)})", "tril triu"), f"x.select({axis}, {place()})"]
    exact += [f"x.diagonal({draw.randint(-8, 8)}, {axis}, {other})", f"x.rot90({place()})"]
    exact += [f"x.unfold({axis}, {draw.randint(1, size)}, {draw.randint(1, 3)})"]
    exact += each(f"x.{{}}({draw.randint(1, 4)}, {axis})", "chunk split tensor_split")
    exact += [f"x.repeat{draw.sizes(4, 0, 2)}", f"x.repeat_interleave(2, {axis})", "x[0].diag()"]
    exact += [f"x.movedim({axis}, 0)[i]", f"x.movedim({axis}, 1)[:, i[:, None], {cut()}]"]
    exact += [f"x.gather({axis}, grid)", f"x.index_fill({axis}, i, 2)", "x.take(i)"]
    exact += ["x.slice_scatter(plain[:, ::2], 1, step=2)", f"x.scatter({axis}, grid, 3)"]
    exact += [f"plain.scatter_reduce({axis}, grid, plain, {how!r})" for how in ("sum", "amax")]
    exact += [f"x.select_scatter(plain.select({axis}, 0), {axis}, {place()})", "x[0].diag_embed()"]
    exact += ["x.masked_scatter(plain > 0, plain)", f"F.one_hot(grid, {size})", "x[plain > 1]"]
    step = draw.choice([0.1, 0.3, -0.7, 3])
    absolute = [f"torch.arange({place()}, {step * 20.5}, {step})"]
    return Trial(inputs, exact, absolute=[*absolute, f"torch.linspace({place()}, {step}, {size})"])


def resizing(draw, dtype):
    choices = 0.3, 0.5, 0.75, 1, 1.01, 1.1, 1.5, 1.7, 2, 2.05, 3
    inputs, exact, absolute = {}, [], []
    for name, linear in (("line", "linear"), ("image", "bilinear"), ("volume", "trilinear")):
        rank = len(inputs) + 1
        largest = (150, 70, 9)[rank - 1]
        inputs[name] = draw.tensor((1, 2, *draw.sizes(rank, 4, draw.choice([8, largest]))), dtype)
        for mode in ("nearest", "nearest-exact", linear):
            scales = draw.choices(choices, k=rank)
            targets = [f"size={draw.sizes(rank, 1, largest)}", f"scale_factor={scales}"]
            for target in [*targets, f"scale_factor={scales[0]}"]:
                aligns = f", align_corners={draw.flag()}" * (mode == linear)
                call = f"F.interpolate({name}, {target}, mode={mode!r}{aligns})"
                (absolute if mode == linear else exact).append(call)
    for target in (f"size={draw.sizes(2, 1, 30)}", "scale_factor=2"):
        absolute += [f"F.interpolate(image, {target}, mode='bicubic', align_corners={draw.flag()})"]
    return Trial(inputs, exact, absolute=absolute)


def windows(draw, dtype):
    rank = draw.randint(1, 3)
    shape = (2, 2, *draw.sizes(rank, 3, 9))
    inputs = {
        "x": draw.tensor(shape, dtype),
        "number": draw.tensor(shape, dtype, [math.inf]) - 4,
        "kernel": draw.tensor((2, 2, *draw.sizes(rank, 1, 3)), dtype),
        "image": draw.tensor((1, 2, *draw.sizes(2)), dtype),
        "grid": draw.tensor((1, 3, 5, 2), dtype) / 2,
    }
    exact, absolute = [], []
    for _ in range(2):
        size, strides, dilation = (draw.sizes(rank, 1, high) for high in (3, 3, 2))
        window = f"{size}, {strides}, {tuple(draw.randint(0, each // 2) for each in size)}"
        exact += [f"F.max_pool{rank}d(number, {window}, {dilation}, {draw.flag()})"]
        absolute += [f"F.avg_pool{rank}d(x, {window}, {draw.flag()}, {draw.flag()})"]
        absolute += [f"F.adaptive_avg_pool{rank}d(x, {draw.sizes(rank, 1, 10)})"]
        padding, extra = draw.sizes(rank, 0, 2), tuple(draw.randrange(each) for each in strides)
        absolute += [f"F.conv{rank}d(x, kernel, None, {strides}, {padding}, {dilation})"]
        absolute += [f"F.conv_transpose{rank}d(x, kernel, None, {strides}, {padding}, {extra})"]
    for mode in ("bilinear", "nearest", "bicubic"):
        border = draw.choice(["zeros", "border", "reflection"])
        absolute += [f"F.grid_sample(image, grid, {mode!r}, {border!r}, {draw.flag()})"]
    absolute += ["F.layer_norm(x, x.shape[-1:])", "F.group_norm(x, 2)", "F.instance_norm(x)"]
    absolute += ["F.rms_norm(x, x.shape[-1:])", "x @ x.mT", "F.cosine_similarity(x, x.flip(0))"]
    return Trial(inputs, [*exact, "F.unfold(image, 2, padding=1)"], absolute=absolute)
