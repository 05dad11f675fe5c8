"""Nodes that wait for a timer and for a child run. The harness knows neither."""

import asyncio

import pytest

from core.base.texts import Problem
from core.harness.execution.job import Failed
from core.harness.runs.records import UNFINISHED, Actor
from core.store.database import Change
from core.store.key_values import KeyValues
from tests.fakes.bot import eventually
from tests.fakes.runs import graph, node

SUSPENDING = """from core.harness.execution.job import Suspended
if context.job.resumed is None:
    note('suspended')
    return Suspended(self.config['on'], self.config['details'])
note('resumed')
return {'x': context.job.resumed, 'y': force_push_msgs}"""
CHILD = graph(
    [node("ask", "human_intervention"), node("out", "task_output", target_vars=["said"])],
    "ask.human_reply out.said",
)


class Timer:
    """Waits for a clock that the test sets."""

    is_work = False

    def __init__(self):
        self.now, self.abandoned = 0, []

    async def wait(self, run_state, job, details, slots):
        while self.now < details["until"]:
            await asyncio.sleep(0.003)
        return {"woke": self.now}

    async def abandon(self, change, run, node_id, life):
        change.then(lambda: self.abandoned.append((node_id, life)))


class ChildRun:
    """Starts a graph with the parent's rights, and waits for its outputs."""

    is_work = False

    def __init__(self, rig):
        self.rig = rig

    async def wait(self, run_state, job, details, slots):
        runs, run, marks = self.rig.runs, run_state.run, KeyValues(self.rig.db)
        mark = f"child {run.id} {job.node_id} {run_state.nodes[job.node_id].life}"
        if not (child_id := await marks.get(mark)):
            actor, change = Actor(run.role, run.conversation), Change()
            child_id = (await runs.start(change, actor, details["graph"], {})).id
            marks.set(change, mark, child_id)
            await self.rig.db.commit(change)
        while (child := await runs.find(child_id, None)).state in UNFINISHED:
            await asyncio.sleep(0.003)
        return await runs.outputs(child) if child.state == "COMPLETED" else Failed("No result.")

    async def abandon(self, change, run, node_id, life):
        child_id = await KeyValues(self.rig.db).get(f"child {run.id} {node_id} {life}")
        if child_id and (child := await self.rig.runs.find(child_id, None)).state in UNFINISHED:
            await self.rig.runs.cancel(change, Actor(run.role, run.conversation), child)


@pytest.fixture(autouse=True)
async def timer(rig):
    rig.waits |= {"timer": Timer(), "child": ChildRun(rig)}
    rig.add_type("suspending", SUSPENDING, side_effects=True)
    rig.write("graphs/child.json", CHILD)
    await rig.limit(run_concurrency=1, node_concurrency=1)  # So a slot that is kept would show.
    return rig.waits["timer"]


def sleeper(name="nap", until=5):
    return node(name, "suspending", on="timer", details={"until": until})


def parent(child="child"):
    return graph([node("sub", "suspending", on="child", details={"graph": child})])


async def waiting_child(rig):
    return (await eventually(lambda: rig.runs.listing(None, ["WAITING"])))[0]


async def test_a_timer_holds_no_slot_and_outlasts_a_crash(rig, timer):
    run = await rig.start(graph([sleeper(), "other", "after"], "nap.x after.a"))
    await rig.until(run, "RUNNING", nap="WAITING", other="COMPLETED", after="READY")
    await rig.crash()
    await rig.until(run, "RUNNING", nap="WAITING")
    timer.now = 7
    await rig.until(run, "COMPLETED")
    assert rig.player.jobs["after"].inputs["a"] == {"until": 5, "woke": 7}
    assert rig.effects() == ["suspended", "resumed"] and not rig.told["asked"]
    assert [job.attempt for job in rig.player.passed_on] == [0, 1]


async def test_timers_that_ran_out_while_the_service_was_down_end_at_its_start(rig, timer):
    run = await rig.start(graph([sleeper("a", 1), sleeper("b", 9), sleeper("c", 2)]))
    await rig.until(run, a="WAITING", b="WAITING", c="WAITING")
    await rig.close()
    timer.now = 3
    await rig.open()
    await rig.until(run, "RUNNING", a="COMPLETED", b="WAITING", c="COMPLETED")


async def test_a_timer_takes_no_reply_and_an_instruction_does_not_start_it_again(rig, timer):
    run = await rig.start(graph([sleeper()]))
    await rig.until(run, nap="WAITING")
    with pytest.raises(Problem, match="not waiting for a reply"):
        await rig.do("reply", run, None, "wake up")
    await rig.do("inject", run, "nap", "gently")
    timer.now = 5
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "nap", "y") == ["gently"]
    assert rig.effects() == ["suspended", "resumed"] and not timer.abandoned


async def test_rollback_and_cancel_abandon_a_timer(rig, timer):
    run = await rig.start(graph([sleeper()]))
    await rig.until(run, nap="WAITING")
    await rig.do("rollback", run, "nap")
    await rig.until(run, nap="WAITING")
    await rig.do("cancel", run)
    timer.now = 5
    await rig.crash()
    await rig.until(run, "CANCELLED", nap="ERROR")
    assert timer.abandoned == [("nap", 0), ("nap", 1)] and rig.effects() == ["suspended"] * 2


async def test_a_child_run_is_started_once_across_a_crash_and_gives_its_outputs(rig):
    run = await rig.start(parent())
    child = await waiting_child(rig)
    await rig.crash()
    await rig.do("reply", child, None, "plums")
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "sub") == {"graph": "child", "said": "plums"}
    assert len(await rig.runs.listing(None)) == 2 and rig.effects() == ["suspended", "resumed"]


async def test_a_child_run_is_cancelled_with_its_parent_and_retry_starts_another(rig):
    run = await rig.start(parent())
    first = await waiting_child(rig)
    await rig.do("cancel", run)
    await rig.crash()
    await rig.until(first, "CANCELLED")
    await rig.do("retry", run)
    second = await waiting_child(rig)
    await rig.do("cancel", second)
    assert second.id != first.id and (await rig.until(run, "ERROR"))["sub"].error == "No result."


async def test_a_wait_that_fails_or_does_not_exist_is_the_nodes_error(rig):
    assert (
        'no graph "gone"'
        in (await rig.until(await rig.start(parent("gone")), "ERROR"))["sub"].error
    )
    run = await rig.start(graph([node("a", "suspending", on="godot", details={})]))
    assert '"godot"' in (await rig.until(run, "ERROR"))["a"].error
