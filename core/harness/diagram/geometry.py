"""Where boxes and lines go: rows from top to bottom, ordered so that few lines cross."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 172, 62  # Of a box.
_ACROSS = 4  # Boxes in a row: more would be too small on a phone.
_GAP, _LANE, _DROP = 16, 8, 50
_SWEEPS = 12

Point = tuple[float, float]
Link = tuple[str, str, str]  # From, to, and a label.
# A row holds nodes, and lanes for the lines that pass through it.
_Slot = Hashable
_Neighbours = dict[_Slot, list[_Slot]]


@dataclass(frozen=True)
class Layout:
    boxes: dict[str, Point]  # The middle of each one's upper side.
    # Each line goes from its first point to its second across a gap, then straight down to its
    # third through a row, and so on.
    lines: list[list[Point]]
    width: float
    height: float


def lay_out(nodes: Sequence[str], links: Sequence[Link]) -> Layout:
    """Place boxes and lines. `nodes` are in an order in which every link leads forward."""
    row_of = _rows(nodes, links)
    paths = _paths(links, row_of)
    above, below = defaultdict[_Slot, list[_Slot]](list), defaultdict[_Slot, list[_Slot]](list)
    for upper, lower in dict.fromkeys(step for path in paths for step in itertools.pairwise(path)):
        below[upper].append(lower)
        above[lower].append(upper)
    rows: list[list[_Slot]] = [[] for _ in range(max(row_of.values(), default=-1) + 1)]
    for slot, row in row_of.items():
        rows[row].append(slot)
    x = _places(_untangled(rows, above, below), above, below)
    left = min((x[slot] - _width(slot) / 2 for slot in x), default=0)
    right = max((x[slot] + _width(slot) / 2 for slot in x), default=0)

    labelled = {row_of[source] for source, _, label in links if label}
    drops = (HEIGHT + _DROP + 26 * (row in labelled) for row in range(len(rows) - 1))
    tops = list(itertools.accumulate(drops, initial=0))

    def span(slot: _Slot) -> tuple[Point, Point]:
        """Give a slot's top and bottom. Lines join a lane high in a gap, and leave one low."""
        row = row_of[slot]
        top, bottom = tops[row], tops[row] + HEIGHT
        if not isinstance(slot, str) and len(above[slot]) > 1:
            top = tops[row - 1] + HEIGHT + 24
        if not isinstance(slot, str) and len(below[slot]) > 1:
            bottom = tops[row + 1] - 30
        return (x[slot] - left, top), (x[slot] - left, bottom)

    lines = [[point for slot in path for point in span(slot)][1:-1] for path in paths]
    return Layout({node: span(node)[0] for node in nodes}, lines, right - left, tops[-1] + HEIGHT)


def _rows(nodes: Sequence[str], links: Sequence[Link]) -> dict[_Slot, int]:
    row_of: dict[_Slot, int] = {}
    filled = Counter[int]()
    for node in nodes:
        row = max((row_of[source] + 1 for source, target, _ in links if target == node), default=0)
        while filled[row] == _ACROSS:
            row += 1
        row_of[node] = row
        filled[row] += 1
    for node in nodes:
        if any(target == node for _, target, _ in links):
            continue
        # What nothing feeds sits just above what it feeds.
        row = min((row_of[target] for source, target, _ in links if source == node), default=0) - 1
        if row > row_of[node] and filled[row] < _ACROSS:
            filled.update({row: 1, row_of[node]: -1})
            row_of[node] = row
    return row_of


def _paths(links: Sequence[Link], row_of: dict[_Slot, int]) -> list[list[_Slot]]:
    """Route the lines. Long ones from or to one node share a lane, which is added to `row_of`."""
    leaving, arriving = Counter(link[0] for link in links), Counter(link[1] for link in links)
    paths: list[list[_Slot]] = []
    for source, target, label in links:
        by_source = label or leaving[source] >= arriving[target]
        owner = ("from", source, label) if by_source else ("to", target)
        lanes = {(owner, row): row for row in range(row_of[source] + 1, row_of[target])}
        row_of.update(lanes.items())
        paths.append([source, *lanes, target])
    return paths


def _untangled(
    rows: list[list[_Slot]], above: _Neighbours, below: _Neighbours
) -> list[list[_Slot]]:
    best = [list(row) for row in rows]
    for sweep in range(_SWEEPS):
        ordered, toward = (rows[::-1], below) if sweep % 2 else (rows, above)
        for fixed, row in itertools.pairwise(ordered):
            place = {slot: (index + 0.5) / len(fixed) for index, slot in enumerate(fixed)}
            pull = {
                slot: statistics.fmean([place[n] for n in toward[slot]] or [(i + 0.5) / len(row)])
                for i, slot in enumerate(row)
            }
            row.sort(key=pull.__getitem__)
        if _crossings(rows, below) < _crossings(best, below):
            best = [list(row) for row in rows]
    return best


def _crossings(rows: list[list[_Slot]], below: _Neighbours) -> int:
    count = 0
    for upper, lower in itertools.pairwise(rows):
        place = {slot: index for index, slot in enumerate(lower)}
        ends = [end for slot in upper for end in sorted(place[each] for each in below[slot])]
        count += sum(first > second for first, second in itertools.combinations(ends, 2))
    return count


def _width(slot: _Slot) -> int:
    return WIDTH if isinstance(slot, str) else _LANE


def _places(rows: list[list[_Slot]], above: _Neighbours, below: _Neighbours) -> dict[_Slot, float]:
    x: dict[_Slot, float] = {}
    for row in rows:
        x |= _spread(row, [0] * len(row))
    # No row may stray beyond the widest, or the picture would grow for straighter lines' sake.
    reach = max((sum(_width(slot) + _GAP for slot in row) - _GAP for row in rows), default=0) / 2
    for sweep in range(_SWEEPS + 1):
        ordered, toward = (rows[::-1], below) if sweep % 2 else (rows, above)
        for row in ordered:
            wanted = [statistics.median([x[n] for n in toward[slot]] or [x[slot]]) for slot in row]
            x |= _spread(row, wanted, reach)
    return x


def _spread(row: list[_Slot], wanted: list[float], reach: float = 1e9) -> dict[_Slot, float]:
    """Place things as near to `wanted` as spacing allows. Those that collide move as one block."""
    if not row:
        return {}
    steps = ((_width(a) + _width(b)) / 2 + _GAP for a, b in itertools.pairwise(row))
    offsets = list(itertools.accumulate(steps, initial=0.0))
    blocks: list[list[float]] = []
    for wish, offset in zip(wanted, offsets, strict=True):
        blocks.append([wish - offset])
        while len(blocks) > 1 and statistics.fmean(blocks[-2]) > statistics.fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    least, most = _width(row[0]) / 2 - reach, reach - _width(row[-1]) / 2 - offsets[-1]
    starts = [min(max(statistics.fmean(block), least), most) for block in blocks for _ in block]
    return {slot: start + offset for slot, start, offset in zip(row, starts, offsets, strict=True)}
