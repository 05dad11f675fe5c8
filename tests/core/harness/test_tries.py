"""`retries`, `timeout`, `on_error` and `delay`, where the reference evaluator does not reach."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from core.base.texts import Problem
from tests.fakes.bot import eventually
from tests.fakes.runs import graph, node

FAILING_TWICE = """note('try')
if len(open(context.services.home.root / 'effects').readlines()) < 3:
    raise ValueError('not yet')
return {'x': 'at last'}"""
HANGING = "import asyncio\nnote(self.node_id)\ncontext.log('begun')\nawait asyncio.sleep(60)"
ASKING = """from core.harness.execution.job import NeedsAnswer
from core.harness.runs.records import Question
if force_push_msgs or context.job.resumed:
    return {'x': force_push_msgs or context.job.resumed}
return NeedsAnswer(Question('Well?'), until=self.config['until'])"""


async def test_code_that_raises_is_retried_and_nobody_hears_of_it(rig):
    rig.add_type("odd", FAILING_TWICE, side_effects=True)
    run = await rig.start(graph([node("a", "odd", retries="2", retry_seconds=0.01)]))
    await rig.until(run, "COMPLETED")
    assert (await rig.output(run, "a"), rig.effects()) == ("at last", ["try"] * 3)
    assert sum("Retry" in line.text for line in await rig.runs.log(run)) == 2
    assert not rig.told["failed"] and len(rig.told["ended"]) == 1


async def test_a_timeout_is_retried_only_if_it_leaves_no_side_effect_in_doubt(rig):
    rig.add_type("reads", HANGING)
    rig.add_type("pays", HANGING, side_effects=True)
    tries = {"timeout": 0.05, "retries": 2, "retry_seconds": 0}
    nodes = [node("read", "reads", **tries), node("pay", "pays", **tries), "sorry", "next"]
    run = await rig.start(graph(nodes, "read.on_error sorry.a", "read.x next.a"))
    records = await rig.until(run, "ERROR", read="COMPLETED", sorry="COMPLETED", next="SKIPPED")
    assert sorted(rig.effects()) == ["pay", "read", "read", "read"]
    assert "timeout of 0.05 s" in rig.player.jobs["sorry"].inputs["a"]
    assert "may or may not" in records["pay"].error
    begun, _, why = (line.text for line in await rig.runs.log(run, "pay"))
    assert begun == "begun" and "not retried" in why


async def test_a_name_that_the_node_uses_is_its_own(rig):
    nodes = [
        node("say", "template_renderer", template="{{ timeout }}", timeout="soon"),
        node("pick", "switch_router", match_value="on_error", cases=["on_error"]),
        node("broken", "json_extractor", data="words", extract_keys=["on_error"]),
        "after",
    ]
    run = await rig.start(graph(nodes, "pick.on_error after.a", "broken.on_error after.b"))
    await rig.until(run, "ERROR", broken="ERROR")
    assert await rig.output(run, "say", "rendered_text") == "soon"


async def test_the_two_ways_out_of_a_node_may_join_with_no_warning(rig):
    plan = await rig.graphs.check("g", graph(["a", "b"], "a.x b.a", "a.on_error b.a"))
    assert not plan.warnings
    plan = await rig.graphs.check("g", graph([node("a", "string", value=1, retry=3)]))
    assert "retry_seconds" in str(plan.warnings[0]) or "retries" in str(plan.warnings[0])


async def test_settings_that_make_no_sense_are_refused_by_name(rig):
    for kind, config, words in [
        ("step", {"retries": -1}, "retries cannot be"),
        ("step", {"retries": 1.5}, "whole number from 0 to 100"),
        ("step", {"retry_seconds": "soon"}, "retry_seconds cannot be"),
        ("step", {"timeout": 0}, "timeout cannot be"),
        ("delay", {"seconds": 1e9}, "366 days"),
        ("delay", {"seconds": 1, "until": "9:00"}, "Remove one"),
        ("delay", {"until": "tomorrow"}, "Write it like"),
        ("delay", {"until": "1e400"}, "366 days"),
        ("for_each", {"graph": "g", "items": "a, b"}, "must be a list"),
        ("for_each", {"graph": "g", "items": [0] * 10_001}, "limit is 10,000"),
        ("for_each", {"graph": "g", "items": [], "concurrency": 0}, "concurrency cannot be"),
        ("subgraph", {"graph": "g", "max_rounds": 1001}, "max_rounds cannot be"),
    ]:
        with pytest.raises(Problem, match=words):
            await rig.graphs.check("g", graph([node("a", kind, **config)]))


async def test_delays_are_read_in_the_time_zone_and_rest_with_no_executor(rig, clock):
    def at(day, hour):
        return datetime(2030, 3, day, hour, tzinfo=ZoneInfo("Asia/Shanghai")).timestamp()

    await rig.parts.settings.edit(lambda data: data.update(timezone="Asia/Shanghai"))
    clock.now = at(1, 12)
    ends = {
        "１５：００": at(1, 15),
        "9:00": at(2, 9),
        "2030/3/5 08:00": at(5, 8),
        "2030-03-05T08:00:00Z": at(5, 16),
        "2030-03-06": at(6, 0),
        at(7, 1): at(7, 1),
    }
    nodes = [node(f"n{n}", "delay", until=until) for n, until in enumerate(ends)]
    run = await rig.start(graph([*nodes, node("past", "delay", until="2020-01-01 09:00")]))
    waiting = dict.fromkeys((each["id"] for each in nodes), "WAITING")
    records = await rig.until(run, "RUNNING", past="COMPLETED", **waiting)
    assert [records[each].wakes for each in waiting] == list(ends.values())
    assert records["n1"].note == "Waiting until 2030-03-02 09:00:00."
    await eventually(lambda: not rig.executors._at_work)
    assert not await rig.store.with_work()
    clock.now = at(9, 0)
    await rig.crash()
    await rig.until(run, "COMPLETED")


async def test_a_question_can_end_at_a_time(rig, clock):
    rig.add_type("asking", ASKING)
    until = clock.now + 100
    run = await rig.start(graph([node(name, "asking", until=until) for name in "ab"]))
    await rig.until(run, "WAITING")
    await rig.do("reply", run, "a", "yes")
    await rig.until(run, "WAITING", a="COMPLETED")
    clock.now = until
    await rig.crash()
    await rig.until(run, "COMPLETED")
    assert [await rig.output(run, name) for name in "ab"] == [["yes"], {"woke": until}]
    assert not await rig.db.rows("SELECT 1 FROM requests")
