"""Joins and branches: what fails when it runs, and what checking warns of beforehand."""

import re

import pytest

from bot.bundled import GRAPHS
from core.harness.definition.library import graph_files
from tests.fakes.runs import graph, node


def text(name, value=None):
    return node(name, "string", value=value or name)


def router(name):
    return node(name, "if_else_router", var_a=1, var_b=1)


def out(name="out"):
    return node(name, "task_output", target_vars=["a", "b"])


@pytest.mark.parametrize("second", ["approved", "rejected"])
@pytest.mark.parametrize("end", ["out", "out2"])
async def test_only_equal_values_may_reach_one_port(rig, second, end):
    nodes = [text("one", "approved"), text("two", second), out(), out("out2")]
    run = await rig.start(graph(nodes, "one.text out.a", f"two.text {end}.a"))
    records = await rig.until(run, "COMPLETED" if second == "approved" else "ERROR")
    if second == "approved":
        assert (await rig.runs.outputs(run))["a"] == "approved"
    else:
        assert '"a", from one.text and from two.text' in records[end].error


CLAIM = (
    *("big.True ok.trigger", "big.False pay.trigger", "ok.True pay.trigger"),
    *("ok.False no.trigger", "pay.text out.a", "no.text out.a"),
)


@pytest.mark.parametrize(
    ("edges", "warning"),
    [
        (["pay.text out.a", "no.text out.a"], 'pay.text and no.text can both reach "a"'),
        (["ok.False out.a", "pay.text out.a"], 'can both reach "a"'),
        (["ok.False out.a", "big.True out.a"], 'can both reach "a"'),
        (["ok.True out.a", "pay.text out.b"], "even when the branch ok.True is not taken"),
        (["ok.True pay.trigger", "no.text pay.trigger"], "because no.text still feeds it"),
        (["ok.True out.a", "ok.False out.a", "pay.text out.b"], None),
        (["ok.True out.a", "ok.False out.b"], None),
        (["ok.True out.trigger", "pay.text out.b"], None),
        (["pay.text out.a", "pay.text out.a"], None),
        (["own.x out.a", "own.y out.a"], None),
        (CLAIM, None),
    ],
)
async def test_checking_warns_of_wires_that_can_be_live_together(rig, edges, warning):
    nodes = [router("big"), router("ok"), text("pay"), text("no"), "own", out()]
    plan = await rig.graphs.check("claim", graph(nodes, *edges))
    told = [each for each in map(str, plan.warnings) if "nothing feeds" not in each]
    assert [warning in each for each in told] == [True] if warning else not told


async def test_any_setting_that_a_built_in_node_lacks_is_named(rig):
    ask = node("ask", "human_intervention", approver="owner", color="red")
    plan = await rig.graphs.check("claim", graph([ask, node("own", whatever=1)]))
    (warning,) = map(str, plan.warnings)
    assert 'no setting "approver"' in warning and "answered_by" in warning


async def test_the_bundled_graphs_and_the_docs_examples_draw_no_warning(rig):
    sources = [path.read_text() for _, path in graph_files(GRAPHS)]
    for page in (GRAPHS.parent / "docs").glob("*.md"):
        blocks = re.findall(r"(?s)```json\n(.*?)```", page.read_text())
        sources += (block for block in blocks if '"edges"' in block)
    plans = [await rig.graphs.check("example", source) for source in sources]
    assert len(plans) > 4 and [str(each) for plan in plans for each in plan.warnings] == []


@pytest.mark.parametrize(
    ("reply", "meant"),
    [
        *((each, "Approve") for each in ("approve", "ＡＰＰＲＯＶＥ", "Approve!", "approve。")),
        ("send  BACK", "↩️ Send back"),
        ("ok", "ok"),
        *((each, each) for each in ("Ok", "back", "do not approve", "approve?")),
    ],
)
async def test_a_reply_comes_out_as_the_option_that_it_is(rig, reply, meant):
    ask = node("ask", "human_intervention", options=["Approve", "↩️ Send back", "OK", "ok"])
    await rig.until(run := await rig.start(graph([ask])), "WAITING")
    await rig.until(await rig.do("reply", run, "ask", reply), "COMPLETED")
    assert await rig.output(run, "ask", "human_reply") == meant


@pytest.mark.parametrize(("text", "count"), [("{{ a }} {{ b }}", 1), ("{{ a or b }}", 0)])
async def test_checking_warns_of_a_node_that_needs_two_branches(rig, text, count):
    nodes = [router("ok"), node("say", "send_message", text=text)]
    plan = await rig.graphs.check("claim", graph(nodes, "ok.True say.a", "ok.False say.b"))
    assert ["never runs" in str(each) for each in plan.warnings] == [True] * count
