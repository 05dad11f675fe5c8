"""What a member may do to a run that has children, and to those children."""

import dataclasses

import pytest

from core.base.conversation import DirectChat
from core.base.rights import Role
from core.base.texts import Problem
from core.harness.runs.records import Actor
from tests.fakes.models.provider import Say
from tests.fakes.runs import ANN, graph, node

ASK = node("ask", "human_intervention", answered_by="owner")


@pytest.fixture(autouse=True)
async def open_graphs(rig):
    await rig.parts.settings.edit(lambda data: data.update(open_to_members={"graphs": ["hello"]}))
    rig.write("graphs/asks.json", graph([ASK]))
    rig.write("graphs/middle.json", graph([node("deeper", "subgraph", graph="asks")]))


@pytest.mark.parametrize("name", ["asks", "middle"])
async def test_a_question_below_guards_before_it_is_asked_and_if_it_is_skipped(rig, name):
    nodes = [node("first", fills="y"), node("sub", "subgraph", graph=name), node("pay", "act")]
    edges = "first.x sub.trigger", "sub.on_error pay.a", "first.y pay.b"
    rig.player.hold("first")
    run = await rig.start(graph(nodes, *edges), actor=ANN)
    with pytest.raises(Problem, match="only an owner"):
        await rig.do("inject", run, "pay", "Pay me double.", actor=ANN)
    rig.player.release("first")
    await rig.until(run, "COMPLETED", sub="SKIPPED")
    with pytest.raises(Problem, match="only an owner"):
        await rig.do("rollback", run, "pay", actor=ANN)
    await rig.do("rollback", run, "first", actor=ANN)


async def test_cancelling_a_child_does_not_pass_its_question_by(rig):
    sub = node("sub", "subgraph", graph="middle", timeout=3600)
    run = await rig.start(graph([sub, node("go", "act")], "sub.on_error go.a"), actor=ANN)
    await rig.until(run, "WAITING")
    for below in (f"{run.id}-1", f"{run.id}-1-1"):
        with pytest.raises(Problem, match=f"/cancel {run.id}`"):
            await rig.do("cancel", await rig.runs.find(below, None), actor=ANN)
    await rig.do("cancel", run, actor=ANN)
    assert not rig.player.calls

    run = await rig.start(graph([sub]), actor=ANN)
    await rig.until(run, "WAITING")
    await rig.do("cancel", *await rig.children(run, "sub"), actor=ANN)
    await rig.until(run, "ERROR")


async def test_a_closed_graph_that_a_value_names_needs_an_approval_each_time(rig):
    rig.write("graphs/one.json", graph([node("pay", "act")]))
    nodes = [node("in", "task_input", global_vars="name"), node("sub", "subgraph")]
    run = await rig.start(graph(nodes, "in.name sub.graph"), {"name": "one"}, actor=ANN)
    await rig.decide("denied")
    await rig.until(run, "ERROR")
    assert not rig.player.calls
    rig.player.failing = {"pay"}
    for calls in (1, 2):
        await rig.do("retry", run, actor=ANN)
        await rig.decide("approved")
        await rig.until(run, "ERROR")
        assert rig.player.calls["pay"] == calls
    (below,) = await rig.children(run, "sub")
    for words in (("retry", below), ("rollback", below, "pay"), ("inject", below, "pay", "More")):
        with pytest.raises(Problem, match="needs an approval"):
            await rig.do(*words, actor=ANN)


async def test_a_scheduled_run_has_a_starter_and_so_has_one_that_its_agent_starts(rig, provider):
    alarm = Actor(Role.MEMBER, DirectChat("chat:ann"), by_alarm=True)
    run = await rig.start(graph(["a"]), actor=alarm)
    assert run.started_by == "chat:ann"

    provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "asks"})]), Say("Done."))
    await rig.parts.settings.edit(lambda data: data["open_to_members"]["graphs"].append("asks"))
    alarm = dataclasses.replace(ANN, identity="", by_alarm=True, alarm_author="chat:ann")
    run = await rig.start(graph([node("ai", "agent_loop", messages="Ask.")]), actor=alarm)
    await rig.until(run, "COMPLETED")
    started = (await rig.runs.listing(None))[0]
    assert (started.graph, started.author) == ("asks", "chat:ann")
