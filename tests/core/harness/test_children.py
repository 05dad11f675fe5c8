"""Child runs, where the reference evaluator does not reach: values, rights, limits and kills."""

import asyncio
import random
from collections import Counter

import pytest

from core.base.rights import Role
from core.base.texts import Problem
from core.harness.child_runs import tally
from core.store.database import Change
from tests.fakes.bot import eventually
from tests.fakes.runs import ANN, BOB, graph, node

HUMAN = "human_intervention"


def child(*nodes, edges=(), takes="item", gives="x", **more):
    ends = (
        node("in", "task_input", global_vars=takes),
        node("out", "task_output", target_vars=gives),
    )
    return graph([ends[0], *nodes, ends[1]], *edges, **more)


def working(kind="step", **config):
    return child(node("work", kind, **config), edges=["in.item work.tag", "work.x out.x"])


def each(items, *after, edges=(), name="one", **config):
    return graph([node("each", "for_each", graph=name, items=items, **config), *after], *edges)


async def open_to_members(rig, *graphs):
    await rig.parts.settings.edit(lambda data: data.update(open_to_members={"graphs": graphs}))


async def test_items_and_shared_inputs_reach_the_child_and_a_bad_item_fails_alone(rig):
    say = node("say", "template_renderer", template="{{ word }}{{ n + 1 }}")
    edges = ["in.word say.word", "in.n say.n", "say.rendered_text out.x"]
    schema = {"n": {"type": "integer"}, "word": {"type": "string"}}
    rig.write("graphs/one.json", child(say, edges=edges, takes="n, word", global_schema=schema))
    items = '```json\n[1, "2", "three", 4]\n```'
    run = await rig.start(each(items, "log", edges=["each.errors log.a"], item_input="n", word=7))
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "each", "results") == [{"x": "72"}, {"x": "73"}, None, {"x": "75"}]
    (error,) = await rig.output(run, "each", "errors")
    assert (error["index"], error["item"], error["run"]) == (2, "three", f"{run.id}-3")
    assert "whole number" in error["error"] and not rig.parts.approvals.open_requests()
    assert [listed.id for listed in await rig.runs.listing(None)] == [run.id]
    assert len(rig.told["ended"]) == 1 and not rig.told["failed"]
    empty = await rig.start(each([], item_input="n", word=7))
    await rig.until(empty, "COMPLETED")
    assert await rig.output(empty, "each", "results") == []


async def test_a_retry_takes_the_mended_child_and_the_mended_inputs_for_failed_items_only(rig):
    parse = node("parse", "json_extractor", extract_keys="a")
    edges = ["in.item paid.tag", "paid.x work.a", "in.item work.tag", "in.data parse.data"]

    def write(**config):
        nodes = node("paid", "act"), node("work", **config), parse
        rig.write("graphs/one.json", child(*nodes, edges=edges, takes="item, data"))

    write()
    rig.player.failing = {"b/work"}
    run = await rig.start(each(["a", "b"], data="{}"))
    assert f"Item 2 ({run.id}-2): work: It broke." in (await rig.until(run, "ERROR"))["each"].error
    write(broken=True, fills="y")
    await rig.do("retry", run)
    await rig.until(run, "ERROR")
    assert rig.player.jobs["b/work"].config["fills"] == "y"
    assert rig.player.calls == {"a/paid": 1, "a/work": 1, "b/paid": 1, "b/work": 2}

    write()
    rig.player.failing.clear()
    replaced = (await rig.children(run, "each"))[1]
    rig.write("graphs/hello.json", each(["a", "b"], data='{"a": 1}'))
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")
    assert [one.id for one in await rig.children(run, "each")] == [f"{run.id}-1", f"{run.id}-3"]
    with pytest.raises(Problem, match="left behind"):
        await rig.do("retry", replaced)


async def test_rounds_feed_each_other_until_an_output_is_true(rig):
    rig.add_type(
        "count",
        "note(inputs['a'])\nreturn {'x': inputs['a'] + 1, 'y': ['No.', 'Yes'][inputs['a'] > 3]}",
    )
    edges = ["in.n add.a", "add.x out.n", "add.y out.enough"]
    rig.write(
        "graphs/one.json", child(node("add", "count"), edges=edges, takes="n", gives="n, enough")
    )

    def looping(rounds, *edges):
        loop = node("loop", "subgraph", graph="one", n=1, repeat_until="enough", max_rounds=rounds)
        return graph([loop, "after"], "loop.n after.a", *edges)

    run = await rig.start(looping(2))
    assert "after 2 rounds" in (await rig.until(run, "ERROR"))["loop"].error
    rig.write("graphs/hello.json", looping(9))
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")
    assert (await rig.output(run, "loop", "n"), rig.effects()) == (5, ["1", "2", "3", "4"])
    with pytest.raises(Problem, match="left behind"):
        await rig.do("rollback", (await rig.children(run, "loop"))[0], "add")
    run = await rig.start(looping(2, "loop.enough after.b"))
    await rig.until(run, "COMPLETED")
    assert rig.player.jobs["after"].inputs == {"need": 0, "a": 3, "b": "No."}


async def test_a_call_that_does_not_fit_is_warned_of_and_starts_nothing(rig):
    rig.write("graphs/one.json", working())
    nodes = [node("a", "subgraph", graph="one", itme=1), node("b", "subgraph", graph="on"), "c"]
    run = await rig.start(graph(nodes, "a.z c.a"))
    records = await rig.until(run, "ERROR")
    warnings = "\n".join(map(str, await rig.graphs.warnings(await rig.graphs.plan("hello"))))
    for words in ('no input "itme"', 'no output "z"', 'needs its input "item"'):
        assert words in records["a"].error and words in warnings
    assert 'no graph "on"' in records["b"].error and 'no graph "on"' in warnings
    assert not await rig.store.children.count_below(run.id)


async def test_a_graph_that_runs_itself_comes_to_an_end(rig, monkeypatch):
    await rig.limit(
        run_concurrency=1, node_concurrency=1
    )  # So that a slot that is kept would show.
    run = await rig.start(graph([node("a", "subgraph", graph="hello")]))
    assert "only 8 deep" in (await rig.until(run, "ERROR"))["a"].error
    assert await rig.store.children.count_below(run.id) == 8
    twice = graph([node(name, "subgraph", graph="hello") for name in "ab"])
    for limit, most in (("MOST_WAITING_NODES", 500), ("MOST_BELOW_A_RUN", 7)):
        monkeypatch.setattr(tally, limit, 7)
        await rig.until(run := await rig.start(twice), "ERROR")
        assert await rig.store.children.count_below(run.id) <= most


async def test_a_members_children_have_their_rights_and_their_share(rig):
    await open_to_members(rig, "hello")
    await rig.limit(node_concurrency=8, chat_runs=2)  # A speaker's share of the nodes is 2.
    rig.write("graphs/one.json", working())
    rig.player.hold(*(f"{item}/work" for item in "abcdef"))
    run = await rig.start(each(list("abcdef"), concurrency=6), actor=ANN)
    await eventually(lambda: rig.player.calls.total() == 2)
    await rig.until(await rig.start(graph(["bobs"]), actor=BOB), "COMPLETED")
    assert rig.player.calls.total() == 3 and len(await rig.children(run, "each")) == 6
    job = next(iter(rig.player.jobs.values()))
    assert (job.role, job.conversation) == (Role.MEMBER, ANN.conversation)
    with pytest.raises(Problem, match="Someone else"):
        await rig.do("cancel", (await rig.children(run, "each"))[0], actor=BOB)
    rig.player.release(*list(rig.player.gates))
    await rig.until(run, "COMPLETED")


async def test_a_members_children_start_a_few_at_a_time_however_many_nodes_have_some(rig):
    """Otherwise one turn of the event loop takes seconds, for everyone."""
    await open_to_members(rig, "hello")
    takes = node("in", "task_input", global_vars="item")
    rig.write("graphs/one.json", graph([takes]))
    wide = [node(name, "for_each", graph="one", items=[0] * 16, concurrency=16) for name in "abcd"]
    backlog, sizes = rig.store.backlog, []
    backlog.on_added.append(lambda _: sizes.append(len(backlog.runs)))
    await rig.until(await rig.start(graph(wide), actor=ANN), "COMPLETED")
    assert len(sizes) == 65 and max(sizes) <= 17


async def test_a_question_guards_what_follows_it_across_parent_and_child(rig):
    await open_to_members(rig, "hello")
    ask = node("ask", HUMAN, answered_by="owner")
    rig.write("graphs/one.json", working("act"))
    rig.write("graphs/asks.json", graph([ask, node("pay", "act")], "ask.human_reply pay.a"))
    rig.player.failing = {"pay"}
    sub = node("sub", "subgraph", graph="asks")
    run = await rig.start(graph([sub, node("then", "act")], "sub.on_error then.a"), actor=ANN)
    await rig.until(run, "WAITING")
    (asker,) = await rig.runs.asking_below(await rig.runs.find(run.id, None), 5)
    await rig.do("reply", asker, None, "yes")
    await rig.until(run, "COMPLETED")
    for words in (("rollback", run, "then"), ("retry", run), ("retry", asker)):
        with pytest.raises(Problem, match="only an owner"):
            await rig.do(*words, actor=ANN)

    sub = node("sub", "subgraph", graph="one", item="a")
    run = await rig.start(graph([ask, sub], "ask.human_reply sub.trigger"), actor=ANN)
    await rig.until(run, "WAITING")
    await rig.do("reply", run, None, "yes")
    await rig.until(run, "COMPLETED")
    for words in (("rollback", run, "sub"), ("rollback", *await rig.children(run, "sub"), "work")):
        with pytest.raises(Problem, match="only an owner"):
            await rig.do(*words, actor=ANN)
    assert rig.player.calls == {"pay": 1, "then": 1, "a/work": 1}


async def test_secrets_pass_whole_in_both_directions_and_show_nowhere(rig):
    keys = node("keys", "env_loader", exposed_keys="key")
    edges = ["in.item work.a", "keys.key work.b", "work.x out.x"]
    rig.write("graphs/one.json", child(keys, "work", edges=edges, env={"key": "of-the-child"}))
    nodes = [keys, node("sub", "subgraph", graph="one"), "after"]
    run = await rig.start(
        graph(nodes, "keys.key sub.item", "sub.x after.a", env={"key": "of-the-parent"})
    )
    await rig.until(run, "COMPLETED")
    assert rig.player.jobs["after"].inputs["a"][1] == {"a": "of-the-parent", "b": "of-the-child"}
    run, (below,) = await rig.runs.find(run.id, None), await rig.children(run, "sub")
    shown = [await rig.runs.values(run, "after"), await rig.runs.values(below, "work")]
    stored = [file.read_bytes() for file in rig.home.database.parent.glob("purrcat.db*")]
    assert "of-the-" not in repr([shown, stored]) and not await rig.runs.is_outdated(run)


async def test_a_child_that_a_person_cancelled_is_not_retried_by_itself(rig):
    rig.write("graphs/one.json", working())
    rig.player.hold("a/work")
    rig.player.flaky["b/work"] = 1
    run = await rig.start(each(["a", "b"], retries=3, retry_seconds=0))
    await eventually(lambda: rig.player.calls["a/work"])
    await rig.do("cancel", (await rig.children(run, "each"))[0])
    assert "1 of 2 items failed" in (await rig.until(run, "ERROR"))["each"].error
    assert rig.player.calls == {"a/work": 1, "b/work": 2}


async def test_a_child_that_was_replaced_no_longer_counts(rig):
    rig.write("graphs/one.json", working())
    rig.player.failing = {"a/work"}
    run = await rig.start(graph([node("sub", "subgraph", graph="one", item="a")]))
    await rig.until(run, "ERROR")
    (replaced,) = await rig.children(run, "sub")
    rig.write("graphs/hello.json", graph([node("sub", "subgraph", graph="one", item="b")]))
    rig.player.hold("b/work")
    await rig.do("retry", run)
    await eventually(lambda: rig.player.calls["b/work"])
    await rig.do("cancel", replaced)
    await rig.until(replaced, "CANCELLED")
    rig.player.release("b/work")
    await rig.until(run, "COMPLETED")


async def test_a_mended_graph_outlives_retention_until_its_first_child_starts(rig):
    rig.write("graphs/one.json", working())
    rig.player.hold("a/work")
    run = await rig.start(each(["a", "b"], concurrency=1))
    await eventually(lambda: rig.player.calls["a/work"])
    await rig.do("cancel", run)
    rig.write("graphs/one.json", working() | {"description": "Mended."})
    await rig.do("retry", run)
    await eventually(lambda: rig.player.calls["a/work"] == 2)
    used = "SELECT json_extract(body, '$.version') FROM runs"
    await rig.db.commit(Change().sql(f"DELETE FROM run_graphs WHERE version NOT IN ({used})"))
    rig.player.release("a/work")
    await rig.until(run, "COMPLETED")
    assert not await rig.db.rows(f"{used} EXCEPT SELECT version FROM run_graphs")


async def test_a_child_can_be_answered_while_its_parent_waits_for_a_slot(rig):
    await rig.limit(run_concurrency=1)
    rig.write("graphs/one.json", graph([node("ask", HUMAN)]))
    nodes = [node("sub", "subgraph", graph="one"), "busy"]
    run = await rig.start(graph(nodes))
    await rig.until(run, "WAITING")
    (below,) = await rig.children(run, "sub")
    await rig.do("reply", below, None, "one")
    await rig.until(run, "COMPLETED")
    rig.player.hold("busy")
    await rig.do("rollback", run, "busy")
    await rig.do("rollback", below, "ask")
    await rig.until(below, "WAITING")
    await rig.do("reply", below, None, "two")
    rig.player.release("busy")
    await rig.until(run, "COMPLETED")
    assert await rig.output(below, "ask", "human_reply") == "two"


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.thorough)])
async def test_kills_at_any_point_repeat_no_side_effect_and_lose_no_item(rig, seed):
    """Whatever its `retries`, each `pay` is begun once or, if a kill came first, not at all."""
    dice, items = random.Random(seed), [f"i{n}" for n in range(30)]
    tries = {"retries": 3, "retry_seconds": 0}
    nodes = node("work"), node("nap", "delay", seconds=0.01), node("pay", "act", **tries)
    edges = ["in.item work.tag", "work.x nap.trigger", "nap.done pay.trigger", "in.item pay.tag"]
    rig.write("graphs/one.json", child(*nodes, edges=[*edges, "pay.x out.x"]))
    rig.player.flaky = Counter({f"{item}/work": dice.choice([0, 0, 1, 2]) for item in items})
    run = await rig.start(each(items, "log", edges=["each.errors log.a"], **tries))
    for _ in range(6):
        await asyncio.sleep(dice.uniform(0.005, 0.06))
        await rig.crash()
    await rig.until(run, "COMPLETED")
    errors = await rig.output(run, "each", "errors")
    assert all("may or may not" in error["error"] for error in errors)
    for item, result in zip(items, await rig.output(run, "each", "results"), strict=True):
        assert rig.player.calls[f"{item}/pay"] in ((1,) if result else (0, 1))
        assert result is None or result["x"][0] == f"{item}/pay"
    assert await rig.store.children.count_below(run.id) == 30
