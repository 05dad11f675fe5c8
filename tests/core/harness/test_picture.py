import io
import itertools

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image, ImageColor

from core.config.document import Document
from core.harness.definition.graph import Graph
from core.harness.diagram.geometry import HEIGHT, WIDTH, lay_out
from core.harness.diagram.paint import _COLOURS
from core.harness.diagram.picture import MOST_NODES, draw, outline
from core.harness.runs.records import NodeRecord, State


def graph_of(nodes, edges=()):
    """Each node is its id, name and type; each edge its source, port and target."""
    data = {
        "nodes": [dict(zip(("id", "name", "type"), each, strict=True)) for each in nodes],
        "edges": [dict(zip(("source", "sourceHandle", "target"), e, strict=True)) for e in edges],
    }
    return Graph("g", Document("g", "", data), None, {})


def records(**states):
    return {node: NodeRecord(State(state)) for node, state in states.items()}


async def drawn(graph, title="Report", nodes=None):
    return Image.open(io.BytesIO(await draw(graph, title, "zh", nodes)), formats=["PNG"])


def fan(count, failed):
    steps = [f"step{n}" for n in range(count)]
    edges = [edge for n in steps for edge in (("a", "x", n), (n, "x", "z"))]
    graph = graph_of([(n, "", "string") for n in ["a", *steps, "z"]], edges)
    return graph, records(**dict.fromkeys(graph.nodes, "READY") | {failed: "ERROR"})


async def test_each_state_has_its_colour_from_top_to_bottom():
    states = ["COMPLETED", "ERROR", "WAITING", "RUNNING", "SKIPPED", None]
    ids = list(map(str, states))
    edges = [(a, "x", b) for a, b in itertools.pairwise(ids)]
    graph = graph_of([(each, "", "string") for each in ids[::-1]], edges)
    picture = await drawn(graph, nodes=records(**{state: state for state in states if state}))
    column = [picture.getpixel((picture.width // 2 - WIDTH + 12, y)) for y in range(picture.height)]
    runs = [colour for colour, run in itertools.groupby(column) if len(list(run)) > HEIGHT]
    fills = [ImageColor.getrgb(_COLOURS[state or ""][0]) for state in states]
    assert [colour for colour in runs if colour != (255, 255, 255)] == fills


async def test_chinese_names_are_drawn_as_themselves():
    first, second = [await drawn(graph_of([("a", name, "string")])) for name in ("审核", "發佈")]
    assert first.tobytes() != second.tobytes()  # Missing characters would be equal boxes.


async def test_empty_cyclic_and_odd_graphs_are_drawn():
    nodes = [("a", "\ud800\n🙂" + "W" * 9999, "x" * 999 + "router"), ("b", "长" * 99, "")]
    edges = [("a", "p" * 999, "b"), ("b", "", "a"), ("a", "", "gone")]
    assert (await drawn(graph_of(nodes, edges), "题" * 999)).height > (
        await drawn(graph_of([]))
    ).height


async def test_large_graph_shows_what_needs_attention_and_says_what_it_leaves_out():
    graph, nodes = fan(9998, failed="step5000")
    picture, text = await drawn(graph, nodes=nodes), outline(graph, "Big", "en", nodes)
    assert picture.width < 2000 and picture.height <= 6000
    assert "- ❌ `step5000` `string` → `z`" in text and "9992 more" in text
    assert f"{MOST_NODES} of 10000 nodes are shown." in text and "Not started 9999" in text


def test_outline_labels_branches_and_keeps_names_as_text():
    nodes = [("y", "`[a](http://b)", "string"), ("r", "", "if_else_router")]
    text = outline(graph_of(nodes, [("r", "True", "y")]), "**T**", "zh", records(r="COMPLETED"))
    assert "- ✅ `r` `if_else_router` → `'[a](http://b)` (`True`)\n" in text and "已完成 1" in text
    page = MarkdownIt().render(text)
    assert "<a" not in page and "<strong" not in page


@given(st.sets(st.tuples(st.integers(0, 15), st.integers(0, 15)), max_size=40))
def test_boxes_never_overlap_and_lines_pass_between_them(pairs):
    links = [(str(a), str(b), "") for a, b in sorted(pairs) if a < b]
    layout = lay_out([str(n) for n in range(16)], links)
    for (x, y), (other_x, other_y) in itertools.combinations(layout.boxes.values(), 2):
        assert abs(x - other_x) > WIDTH or abs(y - other_y) > HEIGHT
    for (source, target, _), line in zip(links, layout.lines, strict=True):
        x, y = layout.boxes[source]
        assert (line[0], line[-1]) == ((x, y + HEIGHT), layout.boxes[target])
        assert all(a[1] < b[1] for a, b in itertools.pairwise(line))
        for (lane, top), (_, bottom) in zip(line[1::2], line[2::2], strict=False):
            passed = [x for x, y in layout.boxes.values() if top <= y < bottom]
            assert all(abs(x - lane) > WIDTH / 2 for x in passed)


def test_lines_that_need_not_cross_do_not():
    boxes = lay_out("abcxyz", [("a", "z", ""), ("b", "x", ""), ("c", "y", "")]).boxes
    assert [boxes[each][0] for each in "abc"] == [boxes[each][0] for each in "zxy"]
