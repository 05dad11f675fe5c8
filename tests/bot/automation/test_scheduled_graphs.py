"""Graphs that a chat has put on a schedule, by `/cron add` or through the Cron tool."""

import pytest

from bot.commands.automation.schedules import typed_schedule
from core.base.texts import Problem
from tests.bot.automation.test_clock import HandClock
from tests.fakes.tool_use import use
from tests.fakes.workflows import graph, names

DAILY = {"trigger_time": "09:30", "repeat_rule": "everyday"}
COUNT = graph(
    {
        "in": ("task_input", {"global_vars": names("who", "times")}),
        "out": ("task_output", {"target_vars": names("who", "times")}),
    },
    *("in.who > out.who", "in.times > out.times"),
    global_schema={"who": {"type": "string"}, "times": {"type": "integer", "default": 1}},
)


@pytest.mark.parametrize(
    ("words", "fields"),
    [
        *((each, DAILY) for each in ("9:30", "daily 09:30", "every day at 9:30", "每天９：３０")),
        *((each, {"cron": "30 9 * * 1-5"}) for each in ("Weekdays 9:30", "工作日 09:30")),
        *((each, {"cron": "30 9 * * 1-5"}) for each in ("30 9 * * 1-5", "“30 9 * * 1-5”")),
        *((each, DAILY | {"repeat_rule": "weekly_7"}) for each in ("sun 9:30", "每周日 9:30")),
        *((each, {"every": 7200}) for each in ("every 2h", "every 120 minutes", "every 7200")),
        *((each, {"every": 3600}) for each in ("every hour", "每小时", "每隔60分钟")),
        ("*/15 9-17 * * MON", {"cron": "*/15 9-17 * * MON"}),
        *((each, DAILY) for each in ("9:30am", "9:30 AM", "每天早上9点半", "9点30分")),
        *((each, DAILY | {"trigger_time": "15:00"}) for each in ("3pm", "下午3点", "下午 15:00")),
        ("12am", DAILY | {"trigger_time": "00:00"}),
        ("12pm", DAILY | {"trigger_time": "12:00"}),
        ("@hourly", {"cron": "0 * * * *"}),
        ("once 9:30", {"trigger_time": "09:30"}),
        ("2027-03-14 08:30", {"at": "2027-03-14 08:30"}),
    ],
)
def test_a_schedule_is_read_as_people_type_it(words, fields):
    assert typed_schedule(f"{words} daily who=Ａ 10:00") == (fields, "daily who=Ａ 10:00")


@pytest.mark.parametrize(
    "words", ["", "hello", "25:00 hello", "晚上12点 hello", "9 ample", "every hello", "9 * * hello"]
)
def test_anything_else_is_answered_with_the_forms(words):
    with pytest.raises(Problem, match="weekdays 09:30"):
        typed_schedule(words)


async def test_a_group_schedules_a_graph_which_then_runs_there(new_bot, monkeypatch):
    hand = HandClock(new_bot, monkeypatch)
    new_bot.write("graphs/count.json", COUNT)
    bot = await new_bot.start()
    team, ask = ("owner", "team"), bot.chat.ask
    for words, cause in (
        ("09:30", "name the graph"),
        ("09:30 cuont", "count"),
        ("09:30 count", "who"),
        ("09:30 count who=us times=often", "whole number"),
        ("every 10s count who=us", "at least"),
        (f"09:30 count who={'x' * 10_000}", "10,000 characters"),
    ):
        assert cause in await ask(f"/cron add {words}", *team)
    assert bot.read("core/cron.json") == []

    answer = await ask("/cron add weekdays 09:30 count who=the team times=3", *team)
    assert "`30 9 * * 1-5`; runs the graph count" in answer and "approval" not in answer
    assert "scheduled already" in await ask(
        "/cron add 30 9 * * 1-5 count times=3 who=the team", *team
    )
    assert (await hand.strike()).strftime("%H:%M") == "01:30"
    assert "3" in (await bot.chat.gets("the team", "team")).text
    assert bot.provider.requests == []

    theirs = await ask("/cron add 08:00 count who=Ann", "member", "team")
    assert "count 2" in theirs and "each run will ask for an approval" in theirs


async def test_the_model_schedules_one_and_changes_its_inputs(bot):
    bot.write("graphs/count.json", COUNT)

    async def cron(action, **more):
        return await use(bot, "Cron", action=action, name="Tally", **more)

    assert "who" in await cron("add", every=3600, graph_name="count")
    assert "graph_name too" in await cron("add", every=3600, inputs={"who": "us"})
    assert "Stored" in await cron("add", every=3600, graph_name="Count", inputs={"who": "us"})
    await cron("update", inputs={"who": "all", "times": "2"})
    await cron("update", every=7200, graph_name="", inputs={})
    [entry] = bot.read("core/cron.json")
    assert (entry["task_hook"], entry["task_inputs"]) == ("count", {"who": "all", "times": 2})
