import asyncio
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.base.conversation import HEARTBEAT, OWNER_CHAT, GroupChat
from core.base.rights import OWNER_SPACE, Role, Space
from core.base.texts import Problem
from core.config.settings import Settings

NOW = datetime(2026, 3, 2, 4, tzinfo=UTC)  # Monday noon in Shanghai.
GROUP = Space("feishu:oc_1")
OWNER, MEMBER = (Role.OWNER, OWNER_CHAT), (Role.MEMBER, GroupChat("feishu", "oc_1"))
FEED = "https://example.com/feed.xml"


@pytest.fixture
def reports():
    return []


@pytest.fixture
def alarms(home, reports):
    settings = Settings(timezone="Asia/Shanghai")
    return Alarms(home, lambda: settings, reports.append, lambda: NOW)


@pytest.fixture
def file(home):
    (home.root / "core").mkdir()
    return home.root / "core/cron.json"


def due(alarms, alarm):
    return f"{alarms.next_time(alarm):%m-%d %H:%M%z}"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"trigger_time": "8:05"}, "03-03 08:05+0800"),
        ({"trigger_time": "１３：３０"}, "03-02 13:30+0800"),
        ({"trigger_time": "09:00", "repeat_rule": "Weekly_7"}, "03-08 09:00+0800"),
        ({"trigger_time": "09:00", "timezone": "europe/paris"}, "03-02 09:00+0100"),
        ({"at": "2026/4/1 8:05"}, "04-01 08:05+0800"),
        ({"at": "2026-04-01T00:00:00Z"}, "04-01 08:00+0800"),
        ({"cron": "0 9 * * 0"}, "03-08 09:00+0800"),
        ({"cron": "0 9 * * 7"}, "03-08 09:00+0800"),
        ({"every": 420}, "03-02 12:07+0800"),
        ({"every": 3600, "at": "2026-03-05 07:10"}, "03-05 07:10+0800"),
    ],
)
async def test_each_schedule_is_due_at_the_users_time(alarms, fields, expected):
    await alarms.add(*MEMBER, fields)
    (alarm,) = await alarms.list(GROUP)
    assert due(alarms, alarm) == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"trigger_time": "24:00"}, "00:00 to 23:59"),
        ({"trigger_time": "8:00", "repeat_rule": "weekly_8"}, "weekly_7"),
        ({"at": "2026-03-02T11:59"}, "has passed: it is now 2026-03-02 12:00 Asia/Shanghai"),
        ({"at": "2026-04-01"}, "a date and a time"),
        ({"at": "2026-04-01 08:00", "trigger_time": "09:00"}, "more than one"),
        ({"at": "2026-04-01 08:00", "repeat_rule": "everyday"}, "more than one"),
        ({"cron": "0 9 * * *", "every": 600}, "more than one"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "0 9 31 2 *"}, "day-of-month"),
        ({"cron": "0 9 * * 1#1/2,5L"}, "cron is not valid"),
        ({"every": 0}, "at least 1"),
        ({"every": True}, "whole number"),
        ({"every": 600, "timezone": "Shanghai"}, "Asia/Shanghai"),
        ({"feed_url": "file:///feed.xml"}, "http"),
        ({"feed_url": "https://name:word@example.com/"}, "password"),
    ],
)
async def test_a_bad_schedule_is_refused_and_nothing_is_written(alarms, file, fields, cause):
    with pytest.raises(Problem, match=cause):
        await alarms.add(*OWNER, fields)
    assert not file.exists()


@pytest.mark.parametrize(
    "fields",
    [{"every": 299}, {"cron": "* * * * *"}, {"cron": "0,1 9 1 1 *"}, {"cron": "0,58 0,23 * * *"}],
)
async def test_only_the_owner_may_fire_within_the_gap(alarms, fields):
    await alarms.add(*OWNER, fields)
    with pytest.raises(Problem, match="300 seconds apart"):
        await alarms.add(*MEMBER, fields)


async def test_a_chat_has_a_cap_and_additions_at_once_are_all_kept(alarms):
    await asyncio.gather(*(alarms.add(*MEMBER, {"cron": "*/5 9 1 1 *"}) for _ in range(50)))
    assert len({alarm.id for alarm in await alarms.list(GROUP)}) == 50
    with pytest.raises(Problem, match="limit"):
        await alarms.add(*MEMBER, {"every": 600})
    await alarms.add(*OWNER, {"every": 600})


async def test_a_one_off_keeps_its_date(alarms):
    alarm = await alarms.add(*OWNER, {"trigger_time": "13:00"})
    assert alarm.at.isoformat() == "2026-03-02T13:00:00+08:00"
    assert alarm.next_time(alarm.at, ZoneInfo("Asia/Shanghai")) is None


@pytest.mark.parametrize(
    ("before", "change", "expected", "once"),
    [
        ({"at": "2026-04-01 08:00"}, {"trigger_time": "10:00"}, "04-01 10:00+0800", True),
        ({"trigger_time": "13:00"}, {"trigger_time": "08:00"}, "03-03 08:00+0800", True),
        ({"trigger_time": "13:00"}, {"repeat_rule": "weekly_2"}, "03-03 13:00+0800", False),
        ({"at": "2026-04-01 08:00"}, {"repeat_rule": "everyday"}, "03-03 08:00+0800", False),
        ({"trigger_time": "13:00"}, {"cron": "0 7 * * *"}, "03-03 07:00+0800", False),
        ({"every": 600}, {"every": 1200}, "03-02 12:20+0800", False),
        (
            {"every": 600},
            {"trigger_time": "13:00", "repeat_rule": "none"},
            "03-02 13:00+0800",
            True,
        ),
        ({"feed_url": FEED}, {"trigger_time": "08:00"}, "03-03 08:00+0800", False),
    ],
)
async def test_a_new_schedule_replaces_the_old(alarms, before, change, expected, once):
    alarm = await alarms.add(*OWNER, before)
    alarm = await alarms.update(*OWNER, alarm.id, change)
    assert (due(alarms, alarm), alarm.is_one_off) == (expected, once)


@pytest.mark.parametrize(("night", "time"), [("03-29", "03:00+0200"), ("10-25", "02:30+0200")])
def test_half_past_two_is_due_once_when_the_clocks_change(night, time):
    alarm, zone = Alarm(trigger_time="02:30", repeat_rule="everyday"), ZoneInfo("Europe/Paris")
    first = alarm.next_time(datetime.fromisoformat(f"2026-{night}T00:00+01:00"), zone)
    assert f"{first:%m-%d %H:%M%z}" == f"{night} {time}"
    for after in (first, first.replace(minute=10, fold=1)):
        assert alarm.next_time(after, zone).day == first.day + 1


async def test_a_chat_sees_and_touches_only_its_own(alarms):
    alarm = await alarms.add(*OWNER, {"title": "Pills", "every": 600})
    assert await alarms.list(GROUP) == []
    with pytest.raises(Problem, match=r"ids\.$"):
        await alarms.delete(GROUP, "Pills")
    with pytest.raises(Problem, match="no alarm"):
        await alarms.update(*MEMBER, alarm.id, {"active": False})


async def test_editing_lowers_an_entrys_role_and_never_raises_it(alarms):
    await alarms.add(*OWNER, {"title": "Tea", "every": 600})
    await alarms.update(Role.MEMBER, HEARTBEAT, "Tea", {"description": "Do it"})
    alarm = await alarms.update(*OWNER, "Tea", {"description": "Do it now"})
    assert (alarm.role, alarm.maker.conversation) == (Role.MEMBER, "owner")


async def test_a_feed_is_stored_once_and_a_time_makes_it_a_daily_digest(alarms):
    alarm = await alarms.add(*MEMBER, {"title": "News", "feed_url": FEED, "trigger_time": "8:00"})
    assert (alarm.feed_url, alarm.repeat_rule) == (FEED, "everyday")
    with pytest.raises(Problem, match="already subscribes"):
        await alarms.add(*MEMBER, {"title": "More news", "feed_url": FEED})
    with pytest.raises(Problem, match="already an entry"):
        await alarms.add(*MEMBER, {"title": "news", "every": 600})


BY_HAND = """[
  {"Title": "喝茶", "trigger_time": "16:00", "repeat_rule": "everyday", "colour": "green"},
  {"title": "Broken",
   "trigger_time": "25:00"},
  "stray",
  {"title": "Report", "trigger_time": "9:00", "task_hook": "weekly", "task_inputs": {"n": 1}}
]"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
async def test_a_bad_entry_is_reported_and_the_rest_works(alarms, file, reports, encoding):
    file.write_bytes(BY_HAND.replace("\n", "\r\n").encode(encoding))
    tea, report = await alarms.list(OWNER_SPACE)
    assert (tea.title, tea.role, report.task_inputs) == ("喝茶", Role.OWNER, {"n": 1})
    (message,) = map(str, reports)
    assert "core/cron.json, line 4: trigger_time must be" in message
    assert "line 5: each entry must be an object" in message
    assert 'line 2: unknown key "colour"' in message
    await alarms.update(*OWNER, tea.id, {"title": "Tea"})
    first, *others = json.loads(file.read_text())
    assert (first["title"], first["colour"], first["id"]) == ("Tea", "green", tea.id)
    assert others == json.loads(BY_HAND)[1:]


async def test_a_copied_entry_gets_an_id_of_its_own(alarms, file):
    file.write_text(json.dumps([{"id": "a", "title": "Tea", "every": n} for n in (60, 90)]))
    with pytest.raises(Problem, match="Use an id"):
        await alarms.delete(OWNER_SPACE, "Tea")
    await alarms.delete(OWNER_SPACE, (await alarms.list(OWNER_SPACE))[1].id)
    assert [alarm.every for alarm in await alarms.list(OWNER_SPACE)] == [60]


@pytest.mark.parametrize("source", ['[{"title": "Tea",}]', '{"title": "Tea"}'])
async def test_a_broken_file_is_never_overwritten(alarms, file, source):
    file.write_text(source)
    with pytest.raises(Problem, match="line 1"):
        await alarms.add(*OWNER, {"every": 600})
    with pytest.raises(Problem, match="until the owner"):
        await alarms.add(*MEMBER, {"every": 600})
    assert file.read_text() == source


async def test_a_new_time_keeps_the_days_of_a_repeating_alarm_or_is_refused(alarms):
    await alarms.add(*OWNER, {"title": "a", "cron": "30 8 * * 1-5"})
    assert (await alarms.update(*OWNER, "a", {"trigger_time": "9:00"})).cron == "0 9 * * 1-5"
    for schedule in ({"every": 600}, {"cron": "*/5 8 * * *"}):
        await alarms.update(*OWNER, "a", schedule)
        with pytest.raises(Problem, match="no single time of day"):
            await alarms.update(*OWNER, "a", {"trigger_time": "9:00"})


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"timezone": "Europe/London"}, "03-02 23:00+0000"),
        ({"at": "2026-03-02T22:00"}, "03-02 22:00+0800"),
        ({"trigger_time": "09:00"}, "03-03 09:00+0800"),
    ],
)
async def test_whatever_is_edited_by_hand_in_a_pinned_alarm_counts(alarms, file, edit, expected):
    await alarms.add(*OWNER, {"trigger_time": "07:00"})
    file.write_text(json.dumps([json.loads(file.read_text())[0] | edit]))
    assert due(alarms, *await alarms.list(OWNER_SPACE)) == expected


async def test_a_time_of_day_goes_along_to_the_zone_that_the_tool_gives(alarms):
    await alarms.add(*OWNER, {"title": "a", "trigger_time": "07:00"})
    moved = await alarms.update(*OWNER, "a", {"timezone": "Europe/London"})
    assert due(alarms, moved) == "03-03 07:00+0000"


async def test_a_feed_outlives_its_one_off_digest(alarms):
    await alarms.retire([await alarms.add(*OWNER, {"feed_url": FEED, "at": "2026-04-01 08:00"})])
    assert [(a.feed_url, a.schedule) for a in await alarms.list(OWNER_SPACE)] == [(FEED, "")]


async def test_a_broken_file_is_not_an_empty_list_and_only_the_owner_hears_why(alarms, file):
    file.write_text("[{,]")
    with pytest.raises(Problem, match="line 1"):
        await alarms.list(OWNER_SPACE)
    with pytest.raises(Problem, match=r"mends core/cron\.json\. $"):
        await alarms.list(GROUP)


async def test_a_title_is_found_however_its_accents_were_saved(alarms):
    await alarms.add(*OWNER, {"title": "Cafe\u0301", "trigger_time": "08:00"})
    assert (await alarms.delete(OWNER_SPACE, "caf\u00e9")).title == "Cafe\u0301"


async def test_an_entry_whose_conversation_cannot_be_read_costs_only_itself(alarms, file, reports):
    maker = {"role": "owner", "space": OWNER_SPACE.key, "conversation": "run/mine"}
    entries = [{"title": "bad", "every": 600, "maker": maker}, {"title": "good", "every": 600}]
    file.write_text(json.dumps(entries))
    assert [alarm.title for alarm in await alarms.list(OWNER_SPACE)] == ["good"]
    assert "maker" in str(reports[0])
