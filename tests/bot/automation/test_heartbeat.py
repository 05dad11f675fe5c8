from datetime import UTC, datetime, timedelta

import pytest

from bot.automation.heartbeat.silence import says_nothing
from core.alarms.heartbeat import HeartbeatConfig
from core.store.database import Change
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Fail, Say, Stall


@pytest.fixture
def bot(bot):
    bot.write("core/GOAL.md", "Watch the releases")
    return bot


async def beat(bot):
    assert "starting a round" in await bot.chat.ask("/heartbeat now")
    await bot.settled()


async def fall_due(bot):
    """What the clock's word does, for an owner who has been silent long enough."""
    heart = bot.parts.heartbeat
    (slot,) = await heart.slots()
    heart._owner_spoke = 0
    await slot.ring(change := Change(), None)
    await bot.parts.db.commit(change)
    await bot.settled()


async def test_it_is_off_at_first_and_only_for_the_owner(bot):
    assert "is off" in await bot.chat.ask("/heartbeat")
    assert "Only the owner" in await bot.chat.ask("/heartbeat on", "member")
    assert "23:00–08:00" in await bot.chat.ask("/heartbeat ON")
    assert bot.read("core/heartbeat.json")["active"] is True


async def test_goals_and_rules_are_set_from_the_chat(bot, provider):
    assert "Watch the releases" in await bot.chat.ask("/heartbeat goals Water\nthe Fern")
    await bot.chat.ask("/heartbeat rules Spend nothing.")
    assert "Water\nthe Fern" in await bot.chat.ask("/heartbeat Goals")
    await beat(bot)
    assert b"the Fern" in provider.requests[0].raw and b"Spend nothing." in provider.requests[0].raw


async def test_idle_beats_have_a_small_context_keep_to_the_budget_and_stay_silent(
    bot, provider, sensor
):
    await bot.chat.ask("a long history " * 5000)
    await bot.settled()
    provider.default = lambda request: "NOTHING_TO_REPORT"
    bot.write("core/GOAL.md", "Watch the kettle <!-- not this -->")
    bot.write("core/heartbeat.json", {"active": True, "interval": 1})
    clock = await sensor("clock")
    await provider.wait_for(3)
    await clock.kill()
    await bot.settled()
    first, second = provider.requests[1:3]
    assert first.prompt_tokens == second.prompt_tokens < 5000
    text = first.new_texts[0]
    assert text.index("Absolute rules") < text.index("Expected") < text.index("Watch the kettle")
    assert b"long history" not in first.raw and b"not this" not in first.raw

    heart, calls = bot.parts.heartbeat, len(provider.requests)
    budget = await heart.rounds.spent_today() + first.prompt_tokens * 3 // 2
    bot.write("core/heartbeat.json", {"active": True, "daily_token_budget": budget})
    for _ in range(3):
        await fall_due(bot)
    assert len(provider.requests) == calls + 1
    assert await heart.rounds.spent_today() <= budget
    assert len(bot.chat.texts()) == 1


@pytest.mark.parametrize(
    "words", ["Nothing to report.", "**NOTHING_TO_REPORT**", "All checked. NOTHING_TO_REPORT", ""]
)
async def test_nothing_to_report_reaches_no_chat_however_it_is_put(bot, provider, words):
    provider.default = lambda request: Say(words)
    await beat(bot)
    assert len(bot.chat.texts()) == 1


async def test_a_report_reaches_the_owner_their_session_and_the_next_beat(bot, provider):
    provider.script(Say("Version 2 is out. Otherwise nothing to report."), Say("NOTHING_TO_REPORT"))
    await beat(bot)
    assert bot.chat.texts()[-1].startswith("**Heartbeat**\n\nVersion 2 is out.")
    await beat(bot)
    assert b"Version 2 is out" in provider.requests[-1].raw
    assert '<purrcat-quote source="heartbeat"' in await bot.chat.ask("what was that?")


async def test_it_keeps_quiet_hours_and_waits_for_an_owner_who_spoke_lately(bot, provider):
    bot.configure(timezone="UTC")
    await bot.chat.ask("/status")
    ends = (datetime.now(UTC) + timedelta(hours=hours) for hours in (-2, 2))
    bot.write("core/heartbeat.json", {"active": True, "quiet_hours": [f"{t:%R}" for t in ends]})
    await fall_due(bot)
    assert provider.requests == []
    bot.write("core/heartbeat.json", {"active": True})
    await fall_due(bot)
    await bot.chat.ask("hello")
    await bot.settled()
    (slot,) = await bot.parts.heartbeat.slots()
    assert await slot.ring(change := Change(), None) and not change.steps
    assert len(provider.requests) == 2


async def test_it_reads_the_host_freely_and_asks_before_it_writes(bot, provider, tmp_path):
    (folder := tmp_path / "host").mkdir()
    (folder / "old").write_text("old words")
    bot.write("file.json", {"permissions": {"writable": [str(folder)]}})
    read = {"action": "read", "path": str(folder / "old")}
    write = {"action": "write", "path": str(folder / "new"), "content": "x"}
    calls = [read, write | {"path": "notes.md"}, write]
    provider.script(*(Say(calls=[("FileSystem", each)]) for each in calls), Say("Written."))
    await bot.chat.ask("/heartbeat now")
    question = await bot.chat.until(lambda: next((r for r in bot.chat.received if r.commands), 0))
    assert b"old words" in provider.requests[-1].raw and not (folder / "new").exists()
    assert (bot.home.root / "agent_vm/notes.md").exists()
    await bot.chat.ask(question.commands[0])
    await bot.chat.gets("Written.")
    assert (folder / "new").read_text() == "x"


async def test_it_gives_way_to_the_owner(bot, provider):
    provider.script(Stall())
    await bot.chat.ask("/heartbeat now")
    await provider.wait_for(1)
    assert "already under way" in await bot.chat.ask("/heartbeat now")
    assert "I am back" in await bot.chat.ask("I am back")
    await eventually(lambda: not bot.parts.agent.running())
    assert len(bot.chat.texts()) == 3


async def test_a_failure_is_told_once_a_day(bot, provider):
    await bot.chat.ask("/status")
    provider.default = lambda request: Fail(400, "No.")
    bot.write("core/heartbeat.json", {"active": True})
    for _ in range(2):
        await fall_due(bot)
    await bot.chat.gets("stopped early")
    bot.write("core/SOLO.md", "rule " * 10_000)
    assert "core/SOLO.md has more than" in await bot.chat.ask("/heartbeat now")
    assert sum("stopped early" in text for text in bot.chat.texts()) == 1


@pytest.mark.parametrize(
    "hours",
    ["23:00-8:00", "23：00～08：00", "23-8", ["23:00", "08:00"], {"start": 23, "end": "8:00"}],
)
def test_quiet_hours_are_read_as_people_write_them(hours):
    day = (datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in range(24))
    quiet = [now.hour for now in day if HeartbeatConfig(quiet_hours=hours).is_quiet(now)]
    assert quiet == [*range(8), 23]


def test_quiet_hours_can_be_the_whole_day():
    pulse = HeartbeatConfig(quiet_hours="00:00-24:00")
    assert all(pulse.is_quiet(datetime(2026, 1, 1, hour, 59, tzinfo=UTC)) for hour in range(24))


@pytest.mark.parametrize(
    ("answer", "silent"),
    [
        ("Nothing to report. All goals are on track.", True),
        ("没有需要汇报的内容。", True),
        ("Version 2.0 is out! For the other goal: NOTHING_TO_REPORT", False),
        ("NOTHING_TO_REPORT, except that the disk is full", False),
        ("2.0 发布了，没有需要汇报的内容。", False),
    ],
)
def test_only_an_answer_without_news_is_dropped(answer, silent):
    assert says_nothing(answer) == silent


@pytest.mark.parametrize(
    "call",
    [("cron", {"action": "delete", "name": "Tea"}), ("Memo", {"action": "forget", "id": "a"})],
)
async def test_it_asks_before_it_deletes_an_alarm_or_forgets(bot, provider, call):
    bot.write("core/cron.json", [{"title": "Tea", "every": 600}])
    provider.script(Say(calls=[call]))
    await bot.chat.ask("/heartbeat now")
    await bot.chat.gets("asked in /heartbeat")
    assert len(bot.read("core/cron.json")) == 1


async def test_without_goals_or_rules_of_ones_own_the_model_is_not_called(bot, provider):
    bot.write("core/GOAL.md", "<!-- none -->")
    assert "no goals" in await bot.chat.ask("/heartbeat on")
    bot.write("core/heartbeat.json", {"active": True})
    await fall_due(bot)
    assert "no goals" in await bot.chat.ask("/heartbeat now")
    assert provider.requests == [] and len(bot.chat.texts()) == 2
    bot.write("core/SOLO.md", "Tidy the workspace.")
    await beat(bot)


async def test_it_can_be_switched_off_while_its_file_is_broken(bot):
    await bot.chat.ask("/heartbeat on")
    bot.write("core/heartbeat.json", '{"active": tru')
    await bot.chat.ask("/heartbeat off")
    await bot.chat.gets("has stopped")
    assert await bot.parts.heartbeat.slots() == []
