"""Places a graph in rows from top to bottom, and wraps a long one into columns, like text.

Rows hold a bounded number of nodes and of passing edges, so the work is linear in the graph.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

NODE_WIDTH, NODE_HEIGHT = 156, 42
_ROW_PITCH, _GAP, _GUTTER = 72, 18, 90
_MOST_NODES_IN_ROW, _MOST_LANES_IN_ROW = 10, 16
_LEAST_ROWS_IN_COLUMN = 16
_ASPECT = 1.0
_MOST_DRIFT = 90

Point = tuple[int, int]


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    # Empty where the rows between the two have no room for another edge.
    points: list[Point]


@dataclass(frozen=True)
class Layout:
    centres: list[Point]
    edges: list[Edge]


@dataclass(eq=False)
class _Slot:
    """The place of a node in its row, or of a lane in which a node's edges pass the row."""

    row: int
    width: int
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)


def lay_out(predecessors: Sequence[Sequence[int]]) -> Layout:
    """Each node's predecessors must come before it."""
    if not predecessors:
        return Layout([], [])
    grid = _Grid(_rows(predecessors))
    pairs = [(source, target) for target, each in enumerate(predecessors) for source in each]
    # Short edges get their lanes first.
    pairs.sort(key=lambda pair: grid.nodes[pair[1]].row - grid.nodes[pair[0]].row)
    routes = [grid.route(*pair) for pair in pairs]
    grid.arrange()
    edges = [Edge(*pair, grid.points(route)) for pair, route in zip(pairs, routes, strict=True)]
    return Layout(list(map(grid.centre, grid.nodes)), edges)


def _rows(predecessors: Sequence[Sequence[int]]) -> list[int]:
    """Each node goes as low as it can, so that work on a weight stands beside its use."""
    heights = [0] * len(predecessors)
    sizes: Counter[int] = Counter()
    next_with_room: dict[int, int] = {}
    for node in reversed(range(len(predecessors))):
        passed, height = [], heights[node]
        while sizes[height] >= _MOST_NODES_IN_ROW:
            passed.append(height)
            height = next_with_room.get(height, height + 1)
        next_with_room.update(dict.fromkeys(passed, height))
        heights[node] = height
        sizes[height] += 1
        for source in predecessors[node]:
            heights[source] = max(heights[source], height + 1)
    read = {source for each in predecessors for source in each}
    for node, sources in enumerate(predecessors):
        if sources and node not in read:
            height = min(heights[source] for source in sources) - 1
            if sizes[height] < _MOST_NODES_IN_ROW:
                sizes.update({height: 1})
                sizes.subtract({heights[node]: 1})
                heights[node] = height
    rows = {height: row for row, height in enumerate(sorted(set(heights), reverse=True))}
    return [rows[height] for height in heights]


class _Grid:
    def __init__(self, rows: Sequence[int]) -> None:
        self.nodes = [_Slot(row, NODE_WIDTH) for row in rows]
        self._rows: list[list[_Slot]] = [[] for _ in range(max(rows) + 1)]
        for slot in self.nodes:
            self._rows[slot.row].append(slot)
        self._lanes: dict[int, dict[int, _Slot]] = defaultdict(dict)
        widths = sorted(map(len, self._rows))
        width = (widths[len(widths) * 19 // 20] + 0.5) * (NODE_WIDTH + _GAP) + _GUTTER
        fitting = math.sqrt(len(widths) * width / (_ASPECT * _ROW_PITCH))
        columns = math.ceil(len(widths) / max(fitting, _LEAST_ROWS_IN_COLUMN))
        self._column_rows = math.ceil(len(widths) / columns)
        self._gutters: list[int] = []

    def route(self, source: int, target: int) -> list[_Slot]:
        """The slots that an edge passes. It goes over the top of the columns between its ends."""
        first, last, height = self.nodes[source], self.nodes[target], self._column_rows
        end_of_first = min(last.row, (first.row // height + 1) * height)
        start_of_last = max(end_of_first, last.row // height * height)
        rows = [*range(first.row + 1, end_of_first), *range(start_of_last, last.row)]
        for lanes in (self._lanes[row] for row in rows):
            if source not in lanes and len(lanes) >= _MOST_LANES_IN_ROW:
                return []
        for row in rows:
            if source not in self._lanes[row]:
                self._lanes[row][source] = _Slot(row, 0)
                self._rows[row].append(self._lanes[row][source])
        slots = [first, *(self._lanes[row][source] for row in rows), last]
        for upper, lower in pairwise(slots):
            if self._column(upper) == self._column(lower) and upper not in lower.above:
                lower.above.append(upper)
                upper.below.append(lower)
        return slots

    def arrange(self) -> None:
        left = 0.0
        for start in range(0, len(self._rows), self._column_rows):
            rows = self._rows[start : start + self._column_rows]
            for is_downwards in (False, True, False, True):
                for row in rows if is_downwards else reversed(rows):
                    _arrange_row(row, is_downwards)
            slots = [slot for row in rows for slot in row]
            shift = left - min(slot.x - slot.width / 2 for slot in slots)
            for slot in slots:
                slot.x += shift
            left = max(slot.x + slot.width / 2 for slot in slots) + _GUTTER
            self._gutters.append(round(left - _GUTTER / 2))

    def centre(self, slot: _Slot) -> Point:
        return round(slot.x), slot.row % self._column_rows * _ROW_PITCH

    def points(self, route: Sequence[_Slot]) -> list[Point]:
        points: list[Point] = []
        for upper, lower in pairwise(route):
            (x, y), (next_x, next_y) = self.centre(upper), self.centre(lower)
            points.append((x, y + NODE_HEIGHT // 2))
            if self._column(upper) != self._column(lower):
                gutter, bottom, top = self._gutters[self._column(upper)], y + 48, -48
                points += [(x, bottom), (gutter, bottom), (gutter, top), (next_x, top)]
            points.append((next_x, next_y - NODE_HEIGHT // 2))
        return [
            point
            for place, point in enumerate(points)
            if not (0 < place < len(points) - 1)
            or not points[place - 1][0] == point[0] == points[place + 1][0]
        ]

    def _column(self, slot: _Slot) -> int:
        return slot.row // self._column_rows


def _arrange_row(row: list[_Slot], is_downwards: bool) -> None:
    """Move each slot as near to its neighbours in the row before as the others let it."""
    for slot in row:
        if near := slot.above if is_downwards else slot.below:
            slot.x = sum(each.x for each in near) / len(near)
    row.sort(key=lambda slot: slot.x)
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    # Slots that would overlap are pooled into a block, which stands at their mean.
    blocks: list[tuple[float, int]] = []
    for slot, offset in zip(row, offsets, strict=True):
        total, count = slot.x - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            other_total, other_count = blocks.pop()
            total, count = total + other_total, count + other_count
        blocks.append((total, count))
    starts = [total / count for total, count in blocks for _ in range(count)]
    middle = (starts[0] + starts[-1] + offsets[-1]) / 2
    # A block that repeats would move its column sideways a little each time.
    excess = middle - min(max(middle, -_MOST_DRIFT), _MOST_DRIFT)
    for slot, start, offset in zip(row, starts, offsets, strict=True):
        slot.x = start + offset - excess
