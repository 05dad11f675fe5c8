import json
import re
from datetime import UTC, datetime

import pytest

from core.alarms.alarms import Alarms
from core.alarms.feed_finder import FeedFinder
from core.base.conversation import GroupChat
from core.base.errors import ToolError
from core.base.rights import Role
from core.config.settings import Settings
from core.tools.cron import CronTool
from core.tools.tool import Caller
from tests.fakes.models.provider import Say
from tests.fakes.tool_use import use


@pytest.fixture
def tool(home):
    settings, now = Settings(timezone="Asia/Shanghai"), datetime(2026, 3, 2, 4, tzinfo=UTC)
    return CronTool(
        Alarms(home, lambda: settings, print, lambda: now), FeedFinder(lambda: settings), None
    )


@pytest.fixture
def cron(tool):
    async def cron(role=Role.MEMBER, **arguments):
        action = await tool.prepare(
            arguments, Caller(role, GroupChat("chat", "group", "thread"), "s1", sender="chat:ann")
        )
        assert action.read_only == (arguments["action"] == "list")
        return (await action.run()).text

    return cron


def test_the_spec_is_small(tool):
    spec = {
        "name": "Cron",
        "description": tool.spec.description,
        "parameters": tool.spec.parameters,
    }
    assert len(json.dumps(spec, separators=(",", ":"))) <= 1400


async def test_an_alarm_is_added_renamed_paused_and_deleted(cron, home):
    added = await cron(action="add", name="Tea", trigger_time="8:05", cron="", every="", at=None)
    assert "once; next due Tue 2026-03-03 08:05 Asia/Shanghai" in added
    (entry,) = json.loads((home.root / "core/cron.json").read_text())
    assert entry["maker"] == {
        "role": "member",
        "person": "chat:ann",
        "space": "chat:group",
        "conversation": "chat:group#thread",
    }
    await cron(action="update", id=re.search(r"\[(\w+)\]", added)[1], name="Coffee", active=False)
    assert "Coffee: once; paused" in await cron(action="list")
    await cron(action="delete", name="coffee")
    assert "no alarms" in await cron(action="list")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ({"action": "add", "trigger_time": "08:00"}, "needs name"),
        ({"action": "add", "name": "Tea"}, "no time is given"),
        ({"action": "add", "name": "Tea\ud800", "every": 600}, "title"),
        ({"action": "update", "name": "Tea"}, "something to change"),
        ({"action": "delete", "name": "Tea"}, "no alarm"),
        ({"action": "list", "role": Role.EVENT}, "event cannot"),
    ],
)
async def test_a_bad_call_says_how_to_correct_it(cron, arguments, hint):
    with pytest.raises(ToolError, match=hint):
        await cron(**arguments)


async def test_no_call_makes_an_alarm_ring_within_a_minute(bot, provider):
    bot.configure(limits={"alarm_gap_seconds": 1})
    bot.write("core/cron.json", [{"title": "By hand", "every": 5, "active": False}])

    async def result(who, **arguments):
        provider.script(Say(calls=[("Cron", arguments)]), Say("Done."))
        await bot.chat.ask("go", who)
        return provider.requests[-1].body["messages"][-1]["content"]

    for who in ("owner", "member"):
        assert "60 seconds apart" in await result(who, action="add", name="Tea", every=59)
        assert "Stored" in await result(who, action="add", name="Tea", every=60)
        assert "60 seconds apart" in await result(who, action="update", name="Tea", every=1)
    assert "60 seconds apart" in await result("owner", action="update", name="By hand", active=True)
    assert "Updated" in await result("owner", action="update", name="By hand", description="Mine")
    assert [entry["every"] for entry in bot.read("core/cron.json")] == [5, 60, 60]


BLANKS = dict.fromkeys(
    ["id", "description", "trigger_time", "at", "cron", "timezone", "feed_url"], ""
)
FILLERS = [
    {"repeat_rule": "none", "active": False},
    BLANKS | {"every": 0, "repeat_rule": "none", "active": False},
    BLANKS | {"every": 0, "repeat_rule": "None", "active": True, "timezone": "Asia/Shanghai"},
]


@pytest.mark.parametrize("fillers", FILLERS)
async def test_fillers_neither_end_a_schedule_nor_switch_an_alarm(bot, fillers):
    async def stored(action, **meant):
        result = await use(bot, "Cron", **fillers | {"action": action, "name": "Work"} | meant)
        (entry,) = bot.read("core/cron.json")
        assert ("paused" in result) != entry["active"]
        return entry.get("cron"), entry["active"]

    assert await stored("add", cron="0 9 * * 1-5") == ("0 9 * * 1-5", True)
    assert await stored("update", description="Stand up") == ("0 9 * * 1-5", True)
    assert await stored("update", trigger_time="10:00") == ("0 10 * * 1-5", True)
    assert await stored("update", description="Stand up", active=False) == ("0 10 * * 1-5", False)
    assert await stored("update", description="Sit down") == ("0 10 * * 1-5", False)
    assert await stored("update", active=True) == ("0 10 * * 1-5", True)
    assert await stored("update", repeat_rule="off", active=None) == (None, True)


async def test_the_model_is_told_what_was_taken_for_a_filler(cron):
    assert "active was not applied" in await cron(action="add", name="Tea", every=600, active=False)
    result = await cron(action="update", name="Tea", repeat_rule="none", cron="")
    assert "every 600 s" in result and 'repeat_rule "off"' in result
    result = await cron(action="update", name="Tea", trigger_time="13:00", repeat_rule="none")
    assert result.endswith("once; next due Mon 2026-03-02 13:00 Asia/Shanghai")
    await cron(action="update", name="Tea", active=False)
    assert "next due" in await cron(action="update", name="Tea", every=900, active=True, cron="")


@pytest.mark.parametrize("fillers", FILLERS)
async def test_fillers_do_not_end_a_digest(cron, home, fillers):
    digest = {"trigger_time": "08:00", "repeat_rule": "everyday"}
    (home.root / "core").mkdir(exist_ok=True)
    entry = {"title": "News", "feed_url": "https://news.example/feed", **digest}
    entry["maker"] = {
        "role": "member",
        "person": "chat:ann",
        "space": "chat:group",
        "conversation": "chat:group",
    }
    (home.root / "core/cron.json").write_text(json.dumps([entry]))
    for meant in ({"description": "Briefly"}, {"active": False}, {"active": True}):
        assert "everyday at" in await cron(**fillers | meant, action="update", name="News")
    assert "everyday at" not in await cron(action="update", name="News", repeat_rule="none")


async def test_a_turn_of_an_alarm_may_pause_it_among_fillers(tool, cron):
    await cron(action="add", name="Tea", every=600)
    caller = Caller(
        Role.MEMBER,
        GroupChat("chat", "group", "thread"),
        "s1",
        by_alarm=True,
        alarm_author="chat:ann",
    )
    action = await tool.prepare(FILLERS[1] | {"action": "update", "name": "Tea"}, caller)
    assert "every 600 s; paused" in (await action.run()).text
