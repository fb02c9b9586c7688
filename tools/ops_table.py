"""Write the installed front end's part of docs/ops.md from its rules."""

import importlib
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tvm_trt_runtime import bridge

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"


def updated_page() -> str:
    frontend = str(bridge.installed_frontend())
    table = importlib.import_module(f"tvm_trt.{frontend}.rules").RULES
    limits = {op: rule.limits for op, rule in table.rules.items()}
    lines = [
        f"{len(limits)} ops have a rule.\n",
        *_grouped("Stays in TVM for", limits),
        "\nThese ops have no rule:\n",
        *_grouped("Why", table.declined),
    ]
    start, end = (
        f"<!-- {edge} of the generated part for {frontend} -->" for edge in ("start", "end")
    )
    generated = "\n".join([start, *lines, end])
    return re.sub(f"{start}.*{end}", lambda _: generated, PAGE.read_text(), flags=re.DOTALL)


def _grouped(heading: str, texts: Mapping[str, str]) -> list[str]:
    groups = defaultdict(list)
    for op in sorted(texts):
        groups[texts[op]].append(_code(op))
    ordered = sorted(groups.items(), key=lambda group: (bool(group[0]), group[1]))
    rows = [
        f"| {', '.join(ops)} | {text or '(only the general limits)'} |" for text, ops in ordered
    ]
    return [f"| Ops | {heading} |", "| --- | --- |", *rows]


def _code(op: str) -> str:
    return f"`{op}`"


if __name__ == "__main__":
    PAGE.write_text(updated_page())
