"""The report as one HTML page, which needs no other file and no network."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

from tvm_trt_runtime.errors import FormatError
from tvm_trt_runtime.format.bundle import Bundle

from . import text
from .graph import Graph
from .layers import graph_of_layers
from .layout import NODE_HEIGHT, NODE_WIDTH, lay_out
from .summary import Report, headline

_SCRIPTS = ("model.js", "canvas.js", "panels.js", "main.js")


def render_page(bundle: Bundle, title: str) -> str:
    """Names reach the page only as JSON, and its scripts show them only as text."""
    report = Report.from_dict(bundle.manifest.report)
    graph = Graph.unpack(bundle.graph) if bundle.graph else graph_of_layers(bundle, report)
    _check_places(graph, report)
    content = _printable(_texts(bundle, report, graph, title)) | _geometry(graph)
    data = json.dumps(content, separators=(",", ":"))
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),
    )


def _texts(bundle: Bundle, report: Report, graph: Graph, title: str) -> dict[str, Any]:
    return {
        "title": title,
        "headline": headline(report),
        "isWhole": bool(bundle.graph),
        "bounds": [text.describe_bounds(*each) for each in bundle.manifest.bounds.items()],
        "partitions": [
            {
                "size": text.describe_size(partition),
                "inputs": list(map(text.describe_tensor, partition.inputs)),
                "outputs": list(map(text.describe_tensor, partition.outputs)),
                "precision": text.precision_lines(partition.precision),
                "keptFloat32": list(partition.precision.kept_fp32.items()),
                "notQuantized": list(partition.precision.not_quantized.items()),
            }
            for partition in report.partitions
        ],
        "fallbacks": [{"op": f.op, "reason": f.reason, "count": f.count} for f in report.fallbacks],
        "remedies": [
            vars(remedy) | {"gain": text.describe_gain(remedy, len(report.partitions))}
            for remedy in report.remedies
        ],
        "nodes": list(map(vars, graph.nodes)),
    }


def _geometry(graph: Graph) -> dict[str, Any]:
    layout = lay_out(graph.predecessors())
    return {
        "nodeSize": (NODE_WIDTH, NODE_HEIGHT),
        "centres": layout.centres,
        "edges": [(edge.source, edge.target, edge.points) for edge in layout.edges],
    }


def _check_places(graph: Graph, report: Report) -> None:
    for place, node in enumerate(graph.nodes):
        lists = ((node.partition, report.partitions), (node.fallback, report.fallbacks))
        if not all(index is None or 0 <= index < len(items) for index, items in lists):
            raise FormatError(f"graph.nodes[{place}] does not fit the report")


def _printable(data: Any) -> Any:
    """A control character, such as one that reverses text, could disguise a name."""
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_printable, data))
    return text.printable(data) if isinstance(data, str) and not data.isprintable() else data


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
