import asyncio
import dataclasses
import json

import pytest

from core.base.conversation import OWNER_CHAT, SensorEvents
from core.base.rights import Role
from core.base.texts import Problem
from core.harness.execution.job import Done
from core.harness.runs.operations import UnknownRun
from core.harness.runs.questions import RUN_QUESTION
from core.store.database import Change
from tests.fakes.bot import eventually
from tests.fakes.runs import ANN, BOB, OWNER, TEAM, graph, node

CHAIN = graph(["a", "b", "c"], "a.x b.a", "b.x c.a")


def question(**config):
    ask = node("ask", "human_intervention", prompt="Go?", **config)
    out = node("out", "task_output", target_vars=[{"name": "said"}])
    return graph([ask, out], "ask.human_reply out.said")


async def test_a_node_starts_without_waiting_for_unrelated_ones(rig):
    rig.player.hold("slow")
    run = await rig.start(graph(["slow", "a", "b", "c"], "a.x b.a", "b.x c.a", "slow.x c.b"))
    await rig.until(run, "RUNNING", slow="RUNNING", b="COMPLETED", c="READY")
    rig.player.release("slow")
    await rig.until(run, "COMPLETED")


async def test_empty_edges_skip_and_branches_join(rig):
    nodes = ["router", "gated", "needy", "starved", "later", "partly", "join"]
    run = await rig.start(
        graph(
            nodes,
            *("router.y gated.trigger", "router.x gated.a", "router.y needy.need"),
            *("router.x needy.a", "router.y starved.a", "starved.x later.a"),
            *("router.y partly.a", "router.x partly.b", "later.x join.need", "partly.x join.need"),
        )
    )
    records = await rig.until(run, "COMPLETED")
    skipped = [name for name, each in records.items() if each.state == "SKIPPED"]
    assert skipped == ["gated", "needy", "starved", "later"]
    assert rig.player.jobs["join"].inputs == {"need": await rig.output(run, "partly")}


async def test_an_error_holds_back_only_its_own_branch_and_retry_repeats_nothing_else(rig):
    rig.player.failing.add("b")
    run = await rig.start(graph(["a", "b", "c", "d"], "a.x b.a", "b.x c.a", "a.x d.a"))
    await rig.until(run, "ERROR", b="ERROR", c="READY", d="COMPLETED")
    rig.player.failing.clear()
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")
    assert rig.player.calls == {"a": 1, "b": 2, "c": 1, "d": 1}
    assert [errors for _, _, errors in rig.told["ended"]] == [{"b": "It broke."}, {}]


async def test_a_run_keeps_its_version_but_retry_takes_the_failed_nodes_mending(rig):
    run = await rig.start(graph([node("a", broken=True), node("b", b="old")], "a.x b.a"))
    await rig.until(run, "ERROR")
    rig.write("graphs/hello.json", graph([node("a"), node("b", b="new"), "c"], "a.x b.a"))
    await rig.do("retry", run)
    assert list(await rig.until(run, "COMPLETED")) == ["a", "b"]
    assert rig.player.jobs["b"].inputs["b"] == "old"


async def test_rollback_clears_what_is_downstream_and_drops_a_late_result(rig):
    rig.player.hold("c")
    rig.player.stubborn.add("c")
    run = await rig.start(CHAIN)
    await eventually(lambda: rig.player.calls["c"])
    await rig.do("rollback", run, "b")
    await eventually(lambda: rig.player.calls["c"] == 2)
    rig.player.release("c")
    await rig.until(run, "COMPLETED")
    assert rig.player.calls == {"a": 1, "b": 2, "c": 2}
    assert await rig.output(run, "c") != "late"


async def test_injecting_into_an_ended_node_rolls_it_back_first(rig):
    run = await rig.start(CHAIN)
    await rig.until(run, "COMPLETED")
    await rig.do("inject", run, "B", "shorter")
    await rig.until(run, "COMPLETED")
    assert rig.player.calls == {"a": 1, "b": 2, "c": 2}
    assert rig.player.jobs["b"].force_push_msgs == ["shorter"]


async def test_after_a_crash_only_an_interrupted_side_effect_is_an_error(rig):
    rig.player.hold("pure", "effect")
    ask = node("ask", "human_intervention")
    run = await rig.start(graph([node("done", "act"), "pure", node("effect", "act"), ask]))
    await rig.until(run, done="COMPLETED", ask="WAITING")
    await eventually(lambda: rig.player.calls["effect"] and rig.player.calls["pure"])
    await rig.crash()
    await eventually(lambda: rig.player.calls["pure"] == 2)
    rig.player.release("pure")
    records = await rig.until(run, "WAITING", pure="COMPLETED", effect="ERROR", ask="WAITING")
    assert "may or may not have taken effect" in records["effect"].error
    assert rig.player.calls == {"done": 1, "pure": 2, "effect": 1}
    assert len(rig.told["asked"]) == 1


async def test_a_runner_that_kept_an_interrupted_attempts_result_may_give_it(rig):
    async def remembered(job, progress):
        return Done({"x": [*job.key, job.in_doubt]})

    rig.player.hold("effect")
    run = await rig.start(graph([node("effect", "act")]))
    await eventually(lambda: rig.player.calls["effect"])
    rig.player.run = remembered
    await rig.crash()
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "effect") == [*rig.player.jobs["effect"].key, True]


async def test_nothing_happens_unless_the_callers_change_is_committed(rig):
    rig.write("graphs/hello.json", CHAIN)
    run = await rig.runs.start(Change(), OWNER, "hello", {})
    with pytest.raises(UnknownRun):
        await rig.runs.find(run.id, None)


async def test_a_reply_that_was_committed_just_before_a_crash_is_carried_out(rig):
    run = await rig.start(question(options=["Yes", "No"]))
    await rig.until(run, "WAITING")
    assert rig.told["asked"][0][2].options == ("Yes", "No")
    await rig.runs.reply(change := Change(), OWNER, run, None, "Yes")
    change.followers.clear()
    await rig.db.commit(change)
    await rig.crash()
    await rig.until(run, "COMPLETED")
    assert await rig.runs.outputs(run) == {"said": "Yes"}


async def test_of_two_replies_at_once_the_second_is_told_that_it_came_late(rig):
    run = await rig.start(question())
    await rig.until(run, "WAITING")
    changes = Change(), Change()
    for change, text in zip(changes, ("first", "second"), strict=True):
        await rig.runs.reply(change, OWNER, run, None, text)
    first, second = await asyncio.gather(*map(rig.db.submit, changes), return_exceptions=True)
    await rig.until(run, "COMPLETED")
    assert await rig.runs.outputs(run) == {"said": "first"}
    assert first is None and "not waiting any more" in str(second)
    with pytest.raises(Problem, match="not waiting any more"):
        await rig.do("reply", run, "ask", "third")


async def test_a_question_is_one_open_request_for_as_long_as_its_node_waits(rig):
    def numbers():
        return [each.body.number for each in rig.parts.requests.all_open(RUN_QUESTION)]

    run = await rig.start(question())
    await rig.until(run, "WAITING")
    await rig.crash()
    assert numbers() == [1]
    await rig.do("rollback", run, "ask")
    await eventually(lambda: numbers() == [2])
    await rig.do("cancel", run)
    assert numbers() == [] and not await rig.db.rows("SELECT 1 FROM requests")


async def test_a_reply_that_a_cancel_overtakes_is_told_that_it_came_late(rig):
    run = await rig.start(question())
    await rig.until(run, "WAITING")
    await rig.runs.cancel(change := Change(), OWNER, run)
    await rig.runs.reply(change, OWNER, run, None, "Yes")
    await rig.db.commit(change)
    await rig.until(run, "CANCELLED")
    assert "not waiting any more" in str(rig.told["refused"][0][2])


@pytest.mark.parametrize(
    ("who", "may"), [("starter", "ann boss"), ("owner", "boss"), ("anyone", "ann bob boss")]
)
async def test_answered_by_binds_replies_and_injections(rig, who, may):
    run = await rig.start(question(answered_by=who), actor=ANN)
    await rig.until(run, "WAITING")
    boss = dataclasses.replace(BOB, role=Role.OWNER)
    model = dataclasses.replace(OWNER, is_model=True)
    for name, actor in {"ann": ANN, "bob": BOB, "boss": boss, "model": model}.items():
        for operation in (rig.runs.reply, rig.runs.inject):
            if name in may:
                await operation(Change(), actor, run, "ask", "yes")
            else:
                with pytest.raises(Problem, match="can answer"):
                    await operation(Change(), actor, run, "ask", "yes")


async def test_a_chat_sees_and_steers_only_its_own_runs(rig):
    run, theirs = await rig.start(question()), await rig.start(question(), actor=ANN)
    assert [each.id for each in await rig.runs.listing(TEAM)] == [theirs.id]
    assert len(await rig.runs.listing(None)) == 2
    with pytest.raises(UnknownRun):
        await rig.runs.find(run.id, TEAM)
    with pytest.raises(UnknownRun):
        await rig.do("cancel", run, actor=ANN)
    with pytest.raises(Problem, match="Only an owner or a member"):
        await rig.start(
            CHAIN, actor=dataclasses.replace(ANN, role=Role.EVENT, conversation=SensorEvents("e"))
        )


async def test_a_run_takes_the_lower_rights_of_whoever_injects(rig):
    run = await rig.start(CHAIN)
    await rig.until(run, "COMPLETED")
    lowered = dataclasses.replace(ANN, conversation=OWNER_CHAT)
    assert (await rig.do("inject", run, "b", "this way", actor=lowered)).role is Role.MEMBER
    await rig.until(run, "COMPLETED")
    assert rig.player.jobs["c"].role == Role.MEMBER


async def test_a_members_run_of_a_closed_graph_waits_for_approval_across_a_crash(rig):
    run = await rig.start(CHAIN, actor=ANN, name="closed")
    await eventually(rig.parts.approvals.open_requests)
    await rig.crash()
    await rig.decide("denied")
    await rig.until(run, "CANCELLED")
    assert not rig.player.calls
    await rig.do("retry", run, actor=ANN)
    await rig.decide("approved")
    await rig.until(run, "COMPLETED")


async def test_a_node_that_awaits_approval_has_not_begun_and_holds_no_slot(rig, tmp_path):
    await rig.limit(run_concurrency=1, node_concurrency=1)
    rig.write("file.json", {"default_permission": "writable"})
    path = tmp_path / "host.txt"
    writer = node("write", "file_writer", content="hi", file_path=str(path))
    run = await rig.start(graph([writer, "other"]), actor=ANN)
    await rig.until(run, write="RUNNING", other="COMPLETED")
    await eventually(rig.parts.approvals.open_requests)
    await rig.crash()
    assert not path.exists()
    await rig.decide("approved")
    await rig.until(run, "COMPLETED")
    assert path.read_text() == "hi"


async def test_cancel_ends_the_nodes_and_retry_takes_the_run_up_again(rig):
    rig.player.hold("b")
    run = await rig.start(CHAIN)
    await eventually(lambda: rig.player.calls["b"])
    await rig.do("cancel", run)
    await rig.crash()
    await rig.until(run, "CANCELLED", a="COMPLETED", b="ERROR", c="READY")
    rig.player.release("b")
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")


async def test_concurrency_is_capped_for_each_run_and_overall(rig):
    await rig.limit(run_concurrency=2, node_concurrency=3)
    rig.player.hold(*"abcdef")
    first = await rig.start(graph([node("ask", "human_intervention"), *"abc"]))
    await eventually(lambda: len(rig.player.calls) == 2)
    second = await rig.start(graph("def"))
    await rig.until(second, d="RUNNING")
    await eventually(lambda: len(rig.player.calls) >= 3)
    assert set(rig.player.calls) == set("abd")
    rig.player.release(*"abcdef")
    await rig.until(first, "WAITING", c="COMPLETED")
    await rig.until(second, "COMPLETED")


async def test_a_node_that_queues_for_a_slot_while_an_order_comes_runs_once(rig):
    await rig.limit(run_concurrency=1, node_concurrency=1)
    rig.player.hold("hog")
    await rig.start(graph(["hog"]))
    await eventually(lambda: rig.player.calls["hog"])
    run = await rig.start(graph([node("a", "act"), "b"], "a.x b.a"))
    await rig.runs.find(run.id, None)
    await rig.do("inject", run, "b", "shorter")
    rig.player.release("hog")
    await rig.until(run, "COMPLETED")
    assert rig.player.calls == {"hog": 1, "a": 1, "b": 1}


async def test_a_chat_that_is_not_the_owners_has_only_so_many_unfinished_runs(rig):
    await rig.limit(chat_runs=1)
    run = await rig.start(question(), actor=ANN)
    with pytest.raises(Problem, match="1 unfinished runs"):
        await rig.start(question(), actor=BOB)
    await rig.do("cancel", run, actor=ANN)
    await rig.start(question(), actor=BOB)


async def test_env_values_reach_nodes_but_nothing_that_is_shown(rig):
    secret = "hunter2-of-the-graph"
    nodes = [
        node("env", "env_loader", exposed_keys=[{"name": "KEY"}]),
        node("use", log=[f"using {secret}"]),
        node("ask", "human_intervention"),
        node("out", "task_output", target_vars=[{"name": "all"}]),
    ]
    edges = "env.KEY use.a", "use.x out.all", "use.x ask.context_data"
    run = await rig.start(graph(nodes, *edges, env={"KEY": secret}))
    await rig.until(run, "WAITING")
    assert rig.player.jobs["use"].inputs["a"] == secret
    shown = [await rig.runs.values(run, each["id"]) for each in nodes]
    shown += [await rig.runs.log(run), await rig.runs.outputs(run), rig.told]
    assert "using [secret]" in str(shown)
    assert secret not in str(shown)


async def test_a_large_value_is_stored_once_and_a_log_is_bounded(rig):
    big = "long " * 2000
    nodes = [
        node("in", "task_input", global_vars=["text"]),
        node("a", log=list(map(str, range(900)))),
    ]
    nodes.append(node("out", "task_output", target_vars=["text"]))
    run = await rig.start(graph(nodes, "in.text out.text"), {"text": big})
    await rig.until(run, "COMPLETED")
    await rig.do("rollback", run, "a")
    await rig.until(run, "COMPLETED")
    assert [json.loads(body) for (body,) in await rig.db.rows("SELECT body FROM run_values")] == [
        big
    ]
    assert (await rig.db.rows("SELECT count(*) FROM run_logs"))[0][0] == 250
    assert (await rig.runs.log(run, "a"))[-1].text == "899"


async def test_files_go_to_the_watcher_and_a_watcher_that_fails_stops_nothing(rig):
    async def broken(*_):
        raise RuntimeError

    rig.watcher.changed = broken
    run = await rig.start(graph([node("page", "html_viewer", content="<p>Hi</p>")]))
    await rig.until(run, "COMPLETED")
    ((_, made_by, (path,)),) = rig.told["made"]
    assert (made_by, path.endswith(".html")) == ("page", True)
