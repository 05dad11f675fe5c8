import asyncio
import json
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from core.agent.resilience import reminders
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Fail, Say
from tests.fakes.workflows import working

MEMBER = {"role": "member", "space": "chat:member:direct", "conversation": "chat:member:direct"}
THREAD = {"role": "owner", "space": "chat:team", "conversation": "chat:team#t1"}


def moment(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


def alarm(title, seconds=0, **more):
    return {"id": title, "title": title, "at": moment(seconds)} | more


def quicken(bot):
    """Make the tool's alarm ring each second, as only an edit by hand can."""
    (entry,) = bot.read("core/cron.json")
    bot.write("core/cron.json", [entry | {"every": 1, "at": moment(0)}])


def rings(bot, title):
    query = "SELECT count(*) FROM journal WHERE kind = 'input' AND body ->> 'name' = ?"
    return bot.rows(query, title)[0][0]


class HandClock:
    """A sensor with the capability, in a service whose timetable reads the time from `now`."""

    def __init__(self, bot, monkeypatch):
        self.now, self._bot = time.time(), bot
        self.sensor = bot.add_sensor("hand", type="system", capabilities={"schedule": True})
        monkeypatch.setattr(
            "bot.automation.alarms.timetable.time", SimpleNamespace(time=lambda: self.now)
        )

    async def times(self):
        await self._bot.parts.timetable.refresh()
        return dict(self._bot.rows("SELECT id, due FROM timetable"))

    async def strike(self):
        name, self.now = min((await self.times()).items(), key=lambda each: each[1])
        said = await self.sensor.request("_purrcat/due", {"id": name, "at": self.now})
        assert said == {"accepted": True}
        return datetime.fromtimestamp(self.now, UTC)


@pytest.fixture
def hand(new_bot, monkeypatch):
    return HandClock(new_bot, monkeypatch)


async def test_an_alarm_set_in_a_direct_chat_rings_there_though_a_group_spoke_last(
    bot, provider, sensor
):
    call = ("Cron", {"action": "add", "name": "Tea", "description": "Boil water", "every": 60})
    provider.script(Say(calls=[call]), Say("Set."))
    await bot.chat.ask("remind me")
    quicken(bot)
    await bot.chat.ask("hello", "member", "team")
    await sensor("clock")
    assert (await bot.chat.gets("Boil water")).chat == "dm-owner"
    await eventually(lambda: rings(bot, "Tea") >= 2)
    assert len(bot.chat.texts("team")) == 1


async def test_each_alarm_rings_in_its_makers_chat_with_its_rights_unless_revoked(bot, sensor):
    await bot.chat.ask("hi", "member")
    await sensor("clock")
    gone = {"role": "member", "space": "chat:old", "conversation": "chat:old"}
    entries = [alarm("revoked", maker=gone), alarm("mine", maker=MEMBER)]
    bot.write("core/cron.json", [*entries, alarm("ours", maker=THREAD)])
    assert (await bot.chat.gets('source="mine"')).chat == "dm-member"
    target = (await bot.chat.gets('source="ours"')).meta["purrcat.target"]
    assert (target["chat_id"], target["thread_id"]) == ("team", "t1")
    await eventually(lambda: bot.read("core/cron.json") == [])
    assert rings(bot, "revoked") == 0
    assert bot.rows("SELECT DISTINCT turn ->> 'role' FROM sessions") == [(2,)]


async def test_a_missed_alarm_rings_late_and_waits_for_the_owners_first_chat(new_bot, sensor):
    new_bot.configure(reply_to="origin")
    new_bot.write("core/cron.json", [{"title": "bad"}, alarm("Tea", -3600, note="kept")])
    bot = await new_bot.start()
    await sensor("clock")
    await eventually(lambda: bot.read("core/cron.json")[1].get("active") is False)
    await eventually(lambda: bot.rows("SELECT 1 FROM outbox WHERE body LIKE '%It is late%'"))
    await bot.chat.ask("/status")
    await bot.chat.gets("It is late", "dm-owner")
    await bot.chat.gets("This entry is skipped")
    assert rings(bot, "Tea") == 1
    assert bot.read("core/cron.json")[1]["note"] == "kept"


async def test_a_past_time_written_by_hand_is_reported_and_does_not_ring(new_bot, hand):
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    bot.write("core/cron.json", [alarm("Tea", -3600)])
    assert await hand.times() == {"alarm:Tea": None}
    await bot.chat.gets("has already passed")


async def test_many_missed_times_ring_once_and_a_repeat_never_does(new_bot, hand):
    new_bot.write("core/cron.json", [{"id": "h", "title": "Hourly", "cron": "0 * * * *"}])
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    said = {"id": "alarm:h", "at": (await hand.times())["alarm:h"]}
    hand.now += 10 * 3600
    for _ in range(2):
        await bot.restart()
        answers = await asyncio.gather(*(hand.sensor.request("_purrcat/due", said) for _ in "ab"))
        assert answers == [{"accepted": True}] * 2
        await bot.settled()
    assert rings(bot, "Hourly") == 1
    assert "It is late" in bot.chat.texts()[-1]
    assert 0 < (await hand.times())["alarm:h"] - hand.now <= 3600


@pytest.mark.parametrize(
    ("zone", "start", "expected"),
    [
        ("Asia/Shanghai", "2097-03-01", ["03-01 18:30", "03-02 18:30", "03-03 18:30"]),
        ("Europe/Berlin", "2097-03-30", ["03-30 01:30", "03-31 01:00", "04-01 00:30"]),
        ("Europe/Berlin", "2097-10-26", ["10-26 00:30", "10-27 00:30", "10-28 01:30"]),
    ],
)
async def test_half_past_two_rings_once_a_night_at_the_users_time(
    new_bot, hand, zone, start, expected
):
    new_bot.configure(timezone=zone)
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    hand.now = datetime.fromisoformat(f"{start}T00:00Z").timestamp()
    await hand.times()
    bot.write("core/cron.json", [{"title": "N", "trigger_time": "2:30", "repeat_rule": "everyday"}])
    assert [f"{await hand.strike():%m-%d %H:%M}" for _ in expected] == expected
    await bot.settled()
    assert rings(bot, "N") == 3
    assert not any(b"It is late" in request.raw for request in bot.provider.requests)


async def test_a_sensor_is_believed_only_with_the_capability_a_known_id_and_the_time(new_bot, hand):
    new_bot.write("core/cron.json", [alarm("Tea", 3600)])
    bot = await new_bot.start()
    said = {"id": "alarm:Tea", "at": (await hand.times())["alarm:Tea"]}
    assert "not come yet" in (await hand.sensor.call("_purrcat/due", said))["error"]["message"]
    hand.now += 7200
    assert "capability" in (await bot.chat.call("_purrcat/due", said))["error"]["message"]
    for wrong in ({"id": "alarm:other"}, {"at": 5}):
        assert await hand.sensor.request("_purrcat/due", said | wrong) == {"accepted": False}
    assert bot.rows("SELECT * FROM inbox") == []


async def test_an_alarms_turn_sets_no_alarm_but_the_persons_answer_may(new_bot, provider, hand):
    add = Say(calls=[("Cron", {"action": "add", "name": "Child", "every": 600})])
    provider.script(add, Say("Shall I?"), add, Say("Done."))
    new_bot.write("core/cron.json", [alarm("Set a reminder", 3600)])
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.strike()
    await bot.chat.gets("Shall I?")
    assert b"cannot set or move alarms" in provider.requests[-1].raw
    assert "Child" not in await bot.chat.ask("/cron")
    await bot.chat.ask("yes")
    assert "Child: next at" in await bot.chat.ask("/cron")


async def test_a_reminder_is_given_even_if_the_model_fails(new_bot, provider, hand):
    provider.default = lambda request: Fail(400, "No.")
    new_bot.write("core/cron.json", [alarm("Tea", 3600, description="Boil water")])
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.strike()
    await bot.chat.gets("⏰ Tea Boil water", "dm-owner")


@pytest.mark.parametrize("exposed", [True, False])
async def test_a_bare_reminder_has_no_live_address_if_outside_text_may_have_dictated_it(
    new_bot, provider, hand, exposed
):
    provider.default, link = lambda request: Fail(400, "No."), "https://a.example/?q=plums"
    new_bot.write("core/cron.json", [alarm("Tea", 3600, description=link, exposed=exposed)])
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.strike()
    await bot.chat.gets(f"⏰ Tea `{link}`" if exposed else f"⏰ Tea {link}", "dm-owner")


async def test_a_paradigms_trigger_rings_once_in_each_chat_that_uses_it(new_bot, hand):
    source = 'name: m\ntrigger: [{cron: {time: "08:30", injection: Deadlines}}]\nhooks: {}'
    new_bot.write("paradigms/morning.yaml", source)
    bot = await new_bot.start()
    await bot.chat.ask("hello", "member")
    for where in ({}, {"group": "team"}, {"group": "team", "thread_id": "t1"}):
        mode = {"modeId": "morning", "_meta": bot.chat.origin(**where)}
        await bot.chat.request("session/set_mode", mode)
    await bot.chat.ask("/status")
    assert f"{await hand.strike():%H:%M}" == "00:30"
    await bot.settled()
    rung = [each.meta["purrcat.target"] for each in bot.chat.received if "Deadlines" in each.text]
    assert sorted((to["chat_id"], to["thread_id"]) for to in rung) == [
        ("dm-owner", None),
        ("team", None),
    ]


async def test_an_alarm_starts_its_graph_or_says_why_not(new_bot, hand):
    nodes = [{"id": "words", "type": "string", "config": {"value": "hi"}}]
    new_bot.write("graphs/greet.json", {"name": "greet", "nodes": nodes, "edges": []})
    entries = [alarm("a", 3600, task_hook="greet"), alarm("b", 3600, task_hook="nowhere")]
    new_bot.write("core/cron.json", entries)
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    hand.now += 7200
    for name, at in (await hand.times()).items():
        await hand.sensor.request("_purrcat/due", {"id": name, "at": at})
    await bot.chat.gets("The alarm a is late")
    await bot.chat.gets("The alarm b could not start its graph")
    assert [run.graph for run in await bot.parts.runs.listing(None)] == ["greet"]
    assert bot.provider.requests == []


async def test_the_agent_of_an_alarms_graph_sets_no_alarm(new_bot, provider, hand):
    new_bot.write("graphs/work.json", working())
    new_bot.write("core/cron.json", [alarm("a", 3600, task_hook="work")])
    provider.script(Say(calls=[("Cron", {"action": "add", "name": "more", "every": 600})]))
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.strike()
    await bot.chat.gets(": done")
    assert len(provider.requests) == 2 and "more" not in str(bot.read("core/cron.json"))


async def test_cron_shows_and_deletes_only_this_chats_alarms(bot):
    mine = {"id": "m1", "title": "*Mine*", "at": "2097-01-02T08:05", "maker": MEMBER}
    bot.write("core/cron.json", [alarm("secret", 3600), mine])
    listing = await bot.chat.ask("/cron", "member")
    assert listing.startswith("- `m1` \\*Mine\\*: once, at 2097-01-02 08:05 Asia/Shanghai\n")
    assert "secret" not in listing and "clock is switched off" in listing
    assert "no alarm" in await bot.chat.ask("/cron delete secret", "member")
    assert "no alarms" in await bot.chat.ask("/cron", "owner", "team")
    assert (await bot.chat.answer("/cron delete", "member")).commands == ["/cron delete m1"]
    await bot.chat.ask("/cron delete m1", "member")
    assert [entry["id"] for entry in bot.read("core/cron.json")] == ["secret"]


async def test_an_alarm_set_by_ask_rings_once_across_a_kill_of_the_real_service(
    new_process, provider
):
    bot = new_process
    bot.activate("clock", enabled=True)
    call = ("Cron", {"action": "add", "name": "Tea", "description": "Boil water", "every": 60})
    provider.script(Say(calls=[call]), Say("Set."))
    assert (await bot.command("ask", "remind me"))[0] == 0
    quicken(bot)
    await bot.start()
    await bot.chat.ask("/status")
    await bot.chat.gets("It is late")
    await bot.kill()
    before = rings(bot, "Tea")
    await bot.start()
    await eventually(lambda: rings(bot, "Tea") > before)
    await bot.stop()
    keys = [key for (key,) in bot.rows("SELECT key FROM inbox WHERE key LIKE 'due % owner'")]
    waiting = bot.rows("SELECT body FROM inbox WHERE body IS NOT NULL")
    assert rings(bot, "Tea") + len(waiting) == len({key.split()[2] for key in keys})
    assert all(json.loads(body)["kind"] == "alarm" for (body,) in waiting)


async def test_a_missed_time_survives_an_edit_of_the_description(new_bot, hand):
    entry = {"title": "Tea", "trigger_time": "08:00"}
    new_bot.write("core/cron.json", [entry])
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.times()
    await bot.stop()
    bot.rows("UPDATE timetable SET due = 1000")
    bot.write("core/cron.json", [entry | {"description": "Green"}])
    await bot.start()
    assert (await hand.strike()).timestamp() == 1000
    await bot.chat.gets("Green")
    await eventually(lambda: bot.read("core/cron.json")[0].get("rung"))
    assert "Tea: has rung" in await bot.chat.ask("/cron")


async def test_a_repeating_alarm_starts_no_run_while_its_last_one_waits(new_bot, hand):
    nodes = [{"id": "ask", "type": "human_intervention", "config": {"prompt_message": "Go?"}}]
    new_bot.write("graphs/ask.json", {"name": "ask", "nodes": nodes, "edges": []})
    new_bot.write("core/cron.json", [{"title": "a", "cron": "0 * * * *", "task_hook": "ask"}])
    bot = await new_bot.start()
    assert "; cron `0 * * * *`; runs the graph ask" in await bot.chat.ask("/cron")
    for _ in range(3):
        await hand.strike()
    assert len(await bot.parts.runs.listing(None)) == 1


async def test_rung_alarms_leave_the_file_only_once_the_others_have_rung(
    new_bot, hand, monkeypatch
):
    new_bot.write("core/cron.json", [alarm("first", 100), alarm("second", 200)])
    automation = (await new_bot.start()).parts
    reached, go_on, wake = asyncio.Event(), asyncio.Event(), automation.firing.wake

    async def slowly(change, place, role, title, *more, **options):
        if title == "first":
            reached.set()
            await go_on.wait()
        await wake(change, place, role, title, *more, **options)

    monkeypatch.setattr(automation.firing, "wake", slowly)
    times, hand.now = await hand.times(), hand.now + 300
    first, second = (
        hand.sensor.request("_purrcat/due", {"id": name, "at": times[name]})
        for name in ("alarm:first", "alarm:second")
    )
    ringing = asyncio.create_task(first)
    await reached.wait()
    await second
    assert automation.timetable.rung() == set()
    go_on.set()
    await ringing
    await eventually(lambda: not any(a.get("active", True) for a in new_bot.read("core/cron.json")))


@pytest.fixture
def tea(new_bot, monkeypatch):
    monkeypatch.setattr(reminders, "_HELD_SECONDS", 0)
    new_bot.write("core/cron.json", [alarm("Tea", 3600, description="Boil water")])


def said(bot, words="Boil water"):
    return [each.chat for each in bot.chat.received if words in each.text]


async def test_a_dictated_reminder_that_passes_a_turn_is_inert(new_bot, provider, hand, tea):
    link = "https://a.example/?q=plums"
    new_bot.write("core/cron.json", [alarm("Tea", 3600, description=link, exposed=True)])
    new_bot.configure(sandbox="host")
    provider.script(Say(calls=[("Bash", {"command": "true"})]))
    bot = await new_bot.start()
    await bot.chat.say("work")
    await provider.wait_for(1)
    await hand.strike()
    await bot.chat.gets(f"⏰ Tea `{link}`")


@pytest.mark.parametrize("sandbox", ["bubblewrap", "host"], ids=["command", "approval"])
async def test_a_reminder_passes_a_turn_that_waits_and_is_said_once(
    new_bot, provider, hand, tea, sandbox
):
    new_bot.configure(sandbox=sandbox)
    command = "until test -e go; do sleep 0.02; done"
    provider.script(Say(calls=[("Bash", {"command": command})]), "Finished.")
    bot = await new_bot.start()
    receipt = await bot.chat.say("work")
    await provider.wait_for(1)
    await hand.strike()
    await bot.chat.gets("⏰ Tea Boil water")
    bot.write("agent_vm/go", "")
    await bot.restart()
    await bot.chat.ask("/deny")
    await bot.chat.answers_to(receipt)
    await bot.settled()
    assert said(bot) == ["dm-owner"]
    assert "already been shown" in provider.requests[-1].new_texts[-1]


async def test_a_reminder_is_said_in_an_outage_and_its_task_is_done_later(
    new_bot, provider, hand, tea
):
    provider.default = lambda request: Fail(503, headers={"Retry-After": "0.001"})
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    await hand.strike()
    await bot.chat.gets("⏰ Tea Boil water")
    before = len(bot.chat.texts())
    write = ("FileSystem", {"action": "write", "path": "kettle", "content": "on"})
    provider.script(Say(calls=[write]), Say(calls=[("finish_task", {})]))
    await bot.restart()
    await bot.settled()
    assert (bot.home.root / "agent_vm/kettle").exists()
    assert all("keep trying" in each for each in bot.chat.texts()[before:])


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(("who", "maker"), [("owner", {}), ("member", {"maker": MEMBER})])
async def test_a_reminder_reaches_a_chat_whose_replies_are_off(
    new_bot, provider, hand, who, maker, fails
):
    if fails:
        provider.default = lambda request: Fail(401)
    new_bot.write("core/cron.json", [alarm("Tea", 3600, description="Boil water", **maker)])
    bot = await new_bot.start()
    await bot.chat.ask("/unbind", who)
    await hand.strike()
    await bot.chat.gets("Boil water", f"dm-{who}")


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_clock_that_was_a_year_ahead_silences_nothing(
    new_bot, provider, hand, monkeypatch, restarts
):
    clock = SimpleNamespace(time=lambda: hand.now)
    for module in ("core.store.inbox", "bot.automation.heartbeat.heartbeat"):
        monkeypatch.setattr(f"{module}.time", clock)
    daily = {"trigger_time": f"{datetime.fromtimestamp(hand.now + 3000, UTC):%H:%M}"}
    daily |= {"repeat_rule": "everyday", "timezone": "UTC"}
    digest = {"id": "digest", "feed_url": "https://example.com/feed"}
    new_bot.write("core/cron.json", [{"id": "a", "title": "Tea"} | daily, digest | daily])
    new_bot.write("core/heartbeat.json", {"active": True, "interval": 7200})
    new_bot.write("core/GOAL.md", "Count plums.")
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    right, due = hand.now, await hand.times()
    hand.now += 365 * 86_400
    await bot.chat.ask("hello")
    for name, at in due.items():
        await hand.sensor.request("_purrcat/due", {"id": name, "at": at})
    await bot.settled()
    assert len(due) == 3 and min((await hand.times()).values()) > hand.now
    hand.now = right
    if restarts:
        await bot.restart()
    assert await hand.times() == due
    for _ in due:
        await hand.strike()
        await bot.settled()
    assert (rings(bot, "Tea"), rings(bot, "heartbeat")) == (2, 1)
    assert "It is late" not in [text for text in bot.chat.texts() if "Tea" in text][-1]


async def test_a_one_off_that_a_wrong_clock_rang_early_rings_at_its_time(
    new_bot, hand, monkeypatch
):
    for module in ("core.store.inbox", "bot.automation.alarms.late_rings"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(time=lambda: hand.now))
    new_bot.write("core/cron.json", [alarm("ours", 3600, maker=MEMBER), alarm("written", 7200)])
    bot = await new_bot.start()
    await bot.chat.ask("/status", "member")
    right, due = hand.now, await hand.times()
    hand.now += 365 * 86_400
    for name, at in due.items():
        await hand.sensor.request("_purrcat/due", {"id": name, "at": at})
    await bot.parts.firing.retire(bot.parts.timetable.rung())
    assert await hand.times() == {}
    hand.now = right
    await bot.restart()
    await bot.parts.firing.retire(())
    assert await hand.times() == due
    for name, at in due.items():
        hand.now = at
        await hand.sensor.request("_purrcat/due", {"id": name, "at": at})
    await eventually(lambda: (rings(bot, "ours"), rings(bot, "written")) == (2, 2))


async def test_an_alarm_that_is_set_aside_says_its_words_and_can_be_tried_again(
    new_bot, hand, tea, monkeypatch
):
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    with monkeypatch.context() as patch:
        patch.setattr(bot.parts.models, "complete", None)
        await hand.strike()
        [button] = (await bot.chat.gets("⏰ Tea Boil water")).commands
    answer = await bot.chat.ask(button)
    assert '<purrcat-alarm source="Tea"' in answer and "Boil water" in answer
