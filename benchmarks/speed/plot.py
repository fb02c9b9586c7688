"""The results as a chart: each contender's time over that of the parser with a CUDA graph."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .cases import (
    ONNXRUNTIME,
    OURS,
    PARSER,
    PARSER_GRAPH,
    TITLES,
    TORCH,
    TORCH_TENSORRT,
    TUNED,
    TVM,
)
from .results import Results, label, median_ms
from .tables import describe_run

# A colour, a marker, and the distance from the case's line.
_STYLES = {
    OURS: ("#0072b2", "o", -0.2),
    TUNED: ("#56b4e9", "*", -0.2),
    PARSER: ("#009e73", "s", 0),
    TORCH_TENSORRT: ("#cc79a7", "v", 0.2),
    ONNXRUNTIME: ("#e69f00", "P", 0),
    TORCH: ("#d55e00", "^", 0.2),
    TVM: ("#777777", "D", 0),
}


def write_plot(results: Results, path: Path) -> None:
    """The suffix of `path` is the format. TVM alone is far off, so it has an axis of its own."""
    cases = [case for case in results["cases"] if median_ms(case["contenders"].get(PARSER_GRAPH))]
    figure = Figure((9, 1.8 + 0.36 * len(cases)), layout="constrained")
    if any(TVM in case["contenders"] for case in cases):
        near, far = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    else:
        near = far = figure.subplots()
    for name, (colour, marker, offset) in _STYLES.items():
        axes, title = far if name == TVM else near, TITLES[name]
        for row, case in enumerate(cases):
            record, unit = case["contenders"].get(name), median_ms(case["contenders"][PARSER_GRAPH])
            if median := median_ms(record):
                times = record["milliseconds"]
                spread = [[(median - min(times)) / unit], [(max(times) - median) / unit]]
                axes.errorbar(
                    median / unit, row + offset, xerr=spread, fmt=marker, color=colour, label=title
                )
                title = None
    near.axvline(1, color="black", linewidth=1, label=TITLES[PARSER_GRAPH])
    near.set_yticks(range(len(cases)), [label(case) for case in cases])
    near.set_ylim(max(1, len(cases)) - 0.5, -0.5)
    near.set_xlabel("Time over that of the parser with a CUDA graph (less is faster)")
    far.axvline(1, color="black", linewidth=1)
    for axes, ticks in ((far, (1, 3)), (near, (1, 1.2, 1.5, 2, 3, 5, 6, 8))):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=ticks))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    near.set_title(f"fp16 on {describe_run(results)}", loc="left", fontsize=8)
    # Text stays text, which keeps an SVG small.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tvm_trt"}):
        figure.savefig(path, dpi=110)
