"""A graph as a picture, coloured by state, and as text for channels without pictures."""

import asyncio
import dataclasses
import json
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from pathlib import Path

from core.base.processes import run_script
from core.base.texts import Language, Problem, Text
from core.harness.definition.graph import Graph, Node
from core.harness.diagram import geometry
from core.harness.diagram.geometry import Link
from core.harness.runs.records import NodeRecord, State

MOST_NODES = 40
MOST_LINKS = 120
_MOST_TARGETS = 6  # In a line of the outline.
_LONGEST_NAME = 60
_SECONDS = 120
NODE_STATES = {  # Those that need attention come first.
    State.ERROR: ("❌", "nodes.state_error"),
    State.WAITING: ("⏸", "nodes.state_waiting"),
    State.RUNNING: ("⏳", "nodes.state_running"),
    State.COMPLETED: ("✅", "nodes.state_completed"),
    State.READY: ("⚪", "nodes.state_ready"),
    State.SKIPPED: ("⏭", "nodes.state_skipped"),
}
_Records = Mapping[str, NodeRecord] | None


async def draw(graph: Graph, title: str, language: Language, nodes: _Records = None) -> bytes:
    """Draw a graph as a PNG, with the states of a run's `nodes`. Raises `Problem`."""
    scene = await asyncio.to_thread(lambda: _scene(_Excerpt(graph, nodes), title, language))
    picture = await run_script(Path(__file__).with_name("paint.py"), given=scene, seconds=_SECONDS)
    if not picture:
        raise Problem(Text("nodes.no_drawing"))
    return picture


def outline(graph: Graph, title: str, language: Language, nodes: _Records = None) -> str:
    """Write a graph as Markdown, a line for each node in the order in which they can run."""
    excerpt, lines = _Excerpt(graph, nodes), []
    for node in excerpt.shown:
        targets = [
            _code(_name(excerpt.nodes[target])) + (f" ({_code(label)})" if label else "")
            for target, label in list(excerpt.targets[node.id].items())[:_MOST_TARGETS]
        ]
        if (more := len(excerpt.targets[node.id]) - len(targets)) > 0:
            targets.append(Text("nodes.more", count=more).render(language))
        mark = f"{NODE_STATES[state][0]} " if (state := excerpt.states.get(node.id)) else ""
        onward = f" → {', '.join(targets)}" if targets else ""
        its_id = f" ({_code(node.id)})" if _name(node) != _line(node.id) else ""
        lines.append(f"- {mark}{_code(_name(node))}{its_id} {_code(node.type)}{onward}")
    legend = " · ".join(
        f"{NODE_STATES[state][0]} {words}" for state, words in excerpt.legend(language)
    )
    parts = [_code(title), "\n".join(lines), legend, *excerpt.remarks(language)]
    return "\n\n".join(filter(None, parts))


class _Excerpt:
    """All of a small graph; of a large one, what needs attention and its surroundings."""

    def __init__(self, graph: Graph, nodes: _Records) -> None:
        self.nodes, self.states = graph.nodes, {n: each.state for n, each in (nodes or {}).items()}
        self.targets = defaultdict[str, dict[str, str]](dict)  # With the label of each.
        self._sources = defaultdict[str, list[str]](list)
        for source, edges in graph.out_of.items():
            targets, is_router = self.targets[source], self.nodes[source].type.endswith("router")
            for target, port in dict.fromkeys((edge.target, edge.source_port) for edge in edges):
                if target not in targets:
                    self._sources[target].append(source)
                label = port if is_router else ""
                targets[target] = ", ".join(filter(None, (targets.get(target), label)))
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

    def legend(self, language: Language) -> list[tuple[State, str]]:
        counts = Counter(self.states.values())
        return [(s, f"{_state(s, language)} {counts[s]}") for s in NODE_STATES if counts[s]]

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
        urgent = [n for s in list(NODE_STATES)[:3] for n in order if self.states.get(n) == s]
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
            "state": (state := excerpt.states.get(node.id)) or "",
            "notes": [*([_state(state, language)] if state else []), _line(node.type)],
        }
        for node in excerpt.shown
    ]
    lines = [
        {
            "points": points,
            "label": _line(label),
            "used": all(excerpt.states.get(each) is not State.SKIPPED for each in ends),
        }
        for (*ends, label), points in zip(links, layout.lines, strict=True)
    ]
    scene = dataclasses.asdict(layout) | {"boxes": boxes, "lines": lines, "title": _line(title)}
    scene |= {"legend": excerpt.legend(language), "remarks": remarks}
    return json.dumps(scene | {"box": (geometry.WIDTH, geometry.HEIGHT)}).encode()


def _state(state: State, language: Language) -> str:
    return Text(NODE_STATES[state][1]).render(language)


def _name(node: Node) -> str:
    return _line(node.title) or _line(node.id)


def _line(text: str) -> str:
    words = " ".join("".join(c for c in text[:1000] if c.isprintable() or c.isspace()).split())
    return words if len(words) <= _LONGEST_NAME else f"{words[: _LONGEST_NAME - 1]}…"


def _code(text: str) -> str:
    """Put a name in a code span, where it cannot become a link or a mention."""
    return f"`{line}`" if (line := _line(text).replace("`", "'")) else ""
