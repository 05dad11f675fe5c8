"""A graph as a picture, coloured by state, and as text for channels without pictures."""

import asyncio
import dataclasses
import json
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.base.processes import run_script
from core.base.texts import Language, Problem, Text
from core.harness.diagram import geometry
from core.harness.diagram.geometry import Link

MOST_NODES = 40
MOST_LINKS = 120
_MOST_TARGETS = 6  # In a line of the outline.
_LONGEST_NAME = 60
_SECONDS = 120
_STATES = {  # Those that need attention come first.
    "ERROR": ("❌", "nodes.state_error"),
    "WAITING": ("⏸", "nodes.state_waiting"),
    "RUNNING": ("⏳", "nodes.state_running"),
    "COMPLETED": ("✅", "nodes.state_completed"),
    "READY": ("⚪", "nodes.state_ready"),
    "SKIPPED": ("⏭", "nodes.state_skipped"),
}


@dataclass(frozen=True)
class Box:
    id: str
    name: str
    type: str
    state: str | None = None  # Such as "RUNNING".


@dataclass(frozen=True)
class Arrow:
    source: str
    port: str  # The source's.
    target: str


async def draw(
    nodes: Sequence[Box], edges: Sequence[Arrow], title: str, language: Language
) -> bytes:
    """Draw a graph as a PNG. Raises `Problem`."""
    scene = await asyncio.to_thread(lambda: _scene(_Excerpt(nodes, edges), title, language))
    picture = await run_script(Path(__file__).with_name("paint.py"), given=scene, seconds=_SECONDS)
    if not picture:
        raise Problem(Text("nodes.no_drawing"))
    return picture


def outline(nodes: Sequence[Box], edges: Sequence[Arrow], title: str, language: Language) -> str:
    """Write a graph as Markdown, a line for each node in the order in which they can run."""
    excerpt, lines = _Excerpt(nodes, edges), []
    for node in excerpt.shown:
        targets = [
            _code(_name(excerpt.nodes[target])) + (f" ({_code(label)})" if label else "")
            for target, label in list(excerpt.targets[node.id].items())[:_MOST_TARGETS]
        ]
        if (more := len(excerpt.targets[node.id]) - len(targets)) > 0:
            targets.append(Text("nodes.more", count=more).render(language))
        mark = f"{_STATES[node.state][0]} " if node.state else ""
        onward = f" → {', '.join(targets)}" if targets else ""
        its_id = f" ({_code(node.id)})" if _name(node) != _line(node.id) else ""
        lines.append(f"- {mark}{_code(_name(node))}{its_id} {_code(node.type)}{onward}")
    legend = " · ".join(f"{_STATES[state][0]} {words}" for state, words in excerpt.legend(language))
    parts = [_code(title), "\n".join(lines), legend, *excerpt.remarks(language)]
    return "\n\n".join(filter(None, parts))


class _Excerpt:
    """All of a small graph; of a large one, what needs attention and its surroundings."""

    def __init__(self, nodes: Sequence[Box], edges: Sequence[Arrow]) -> None:
        self.nodes = {node.id: node for node in nodes}
        self.targets = defaultdict[str, dict[str, str]](dict)  # With the label of each.
        self._sources = defaultdict[str, list[str]](list)
        for edge in dict.fromkeys(edges):
            if edge.source in self.nodes and edge.target in self.nodes:
                targets = self.targets[edge.source]
                if edge.target not in targets:
                    self._sources[edge.target].append(edge.source)
                label = edge.port if self.nodes[edge.source].type.endswith("router") else ""
                targets[edge.target] = ", ".join(filter(None, (targets.get(edge.target), label)))
        order = self._in_order()
        chosen = self._chosen(order)
        self.shown = [self.nodes[each] for each in order if each in chosen]

    def links(self) -> list[Link]:
        place = {node.id: index for index, node in enumerate(self.shown)}
        return [
            (source, target, label)
            for source in place
            for target, label in self.targets[source].items()
            if place.get(target, -1) > place[source]
        ]

    def legend(self, language: Language) -> list[tuple[str, str]]:
        counts = Counter(node.state for node in self.nodes.values())
        return [(s, f"{_state(s, language)} {counts[s]}") for s in _STATES if counts[s]]

    def remarks(self, language: Language) -> list[str]:
        text = Text("nodes.part_shown", shown=len(self.shown), total=len(self.nodes))
        return [text.render(language)] if len(self.shown) < len(self.nodes) else []

    def _in_order(self) -> list[str]:
        waiting = {node: len(self._sources[node]) for node in self.nodes}
        order = [node for node, count in waiting.items() if not count]
        for node in order:
            for target in self.targets[node]:
                waiting[target] -= 1
                if not waiting[target]:
                    order.append(target)
        return order + [node for node, count in waiting.items() if count]  # Those in a cycle.

    def _chosen(self, order: list[str]) -> set[str]:
        if len(order) <= MOST_NODES:
            return set(order)
        urgent = [n for state in list(_STATES)[:3] for n in order if self.nodes[n].state == state]
        chosen, ahead, rest = set[str](), deque(urgent[: MOST_NODES // 2]), iter(order)
        while len(chosen) < MOST_NODES:
            node = ahead.popleft() if ahead else next(rest)
            if node not in chosen:
                chosen.add(node)
                # A few at a time, or the branches of a wide fan would crowd out where they join.
                ahead += [*self._sources[node][:8], *list(self.targets[node])[:8]]
        return chosen


def _scene(excerpt: _Excerpt, title: str, language: Language) -> bytes:
    links, remarks = excerpt.links(), excerpt.remarks(language)
    if len(links) > MOST_LINKS:
        remark = Text("nodes.edges_shown", shown=MOST_LINKS, total=len(links))
        remarks.append(remark.render(language))
        place = {node.id: index for index, node in enumerate(excerpt.shown)}
        links = sorted(links, key=lambda link: place[link[1]] - place[link[0]])[:MOST_LINKS]
    layout = geometry.lay_out([node.id for node in excerpt.shown], links)
    boxes = [
        {
            "at": layout.boxes[node.id],
            "name": _name(node),
            "state": node.state or "",
            "notes": [*([_state(node.state, language)] if node.state else []), _line(node.type)],
        }
        for node in excerpt.shown
    ]
    lines = [
        {
            "points": points,
            "label": _line(label),
            "used": all(excerpt.nodes[each].state != "SKIPPED" for each in ends),
        }
        for (*ends, label), points in zip(links, layout.lines, strict=True)
    ]
    scene = dataclasses.asdict(layout) | {"boxes": boxes, "lines": lines, "title": _line(title)}
    scene |= {"legend": excerpt.legend(language), "remarks": remarks}
    return json.dumps(scene | {"box": (geometry.WIDTH, geometry.HEIGHT)}).encode()


def _state(state: str, language: Language) -> str:
    return Text(_STATES[state][1]).render(language)


def _name(node: Box) -> str:
    return _line(node.name) or _line(node.id)


def _line(text: str) -> str:
    words = " ".join("".join(c for c in text[:1000] if c.isprintable() or c.isspace()).split())
    return words if len(words) <= _LONGEST_NAME else f"{words[: _LONGEST_NAME - 1]}…"


def _code(text: str) -> str:
    """Put a name in a code span, where it cannot become a link or a mention."""
    return f"`{line}`" if (line := _line(text).replace("`", "'")) else ""
