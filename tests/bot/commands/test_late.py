import base64
import json
import time
from datetime import UTC, datetime

import pytest

from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.models.provider import Say, Stall

HOUR = 3600
ASKED = "Does it still stand?"
SECRET = "sk-late-0123456789abcdef"


def ago(seconds):
    return time.time() - seconds


def titles(bot):
    return [title for (title,) in bot.rows("SELECT title FROM sessions WHERE title != ''")]


async def question(bot, text, *who, **more):
    """The button of the question that a command of two hours ago gets."""
    receipt = await bot.chat.say(text, *who, sent_at=ago(2 * HOUR), **more)
    (asked,) = await bot.chat.answers_to(receipt)
    assert ASKED in asked.text and receipt["_meta"]["purrcat.outcome"] == "declined"
    button, refusal = asked.commands
    assert refusal == f"{button} no"
    return button


async def age_questions(bot, seconds):
    await bot.settled()
    await bot.stop()
    bot.rows("UPDATE requests SET asked = ?1, expires = expires - asked + ?1", ago(seconds))
    await bot.start()


async def test_a_late_command_waits_through_a_kill_and_is_obeyed_once(process):
    button = await question(process, "/new Plums", message_id="m1")
    await process.settled()
    await process.kill()
    await process.start()
    repeat = await process.chat.say("/new Plums", message_id="m1", sent_at=ago(2 * HOUR))
    assert repeat["_meta"]["purrcat.outcome"] == "ignored" and titles(process) == []
    assert "Plums" in await process.chat.ask(button)
    assert "Nothing like that" in await process.chat.ask(button)
    assert titles(process) == ["Plums"]


async def test_the_model_is_told_of_an_old_message_after_an_unchanged_prefix(process, provider):
    await process.chat.ask("first", sent_at=ago(29 * 60))
    sent = ago(3 * HOUR)
    await process.chat.ask("Remind me in ten minutes.", sent_at=sent)
    before, after = (request.body["messages"] for request in provider.requests)
    assert after[: len(before)] == before and before[-1]["content"].endswith("first")
    words, _, note = after[-1]["content"].partition("\n<purrcat-note>")
    assert words.endswith("Owner: Remind me in ten minutes.") and "3 h 0 min ago" in note
    assert f"{datetime.fromtimestamp(sent + 8 * HOUR, UTC):%Y-%m-%d %a %H:%M} +0800" in note


async def test_each_spelling_of_a_time_is_read_and_a_bad_one_costs_no_message(bot):
    old = ago(31 * 60)
    iso = datetime.fromtimestamp(old, UTC).isoformat()
    local = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(old))
    for given in (old, int(old), str(int(old)), int(old * 1000), iso, iso[:19] + "Z", local):
        assert ASKED in await bot.chat.ask("/usage", sent_at=given), given
    for given in (ago(29 * 60), ago(-HOUR), None, 0, -5, "", "yesterday", True, [], 1e99):
        assert "Tokens" in await bot.chat.ask("/usage", "member", sent_at=given), given


async def test_a_message_stored_before_the_service_went_down_is_old_too(new_bot, provider):
    bot = await new_bot.start()
    provider.script(Stall(), Say("Late."))
    await bot.chat.say("first")
    await provider.wait_for(1)
    await bot.chat.say("second")
    await eventually(lambda: bot.rows("SELECT 1 FROM sessions WHERE busy"))
    await bot.stop()
    bot.rows("UPDATE inbox SET body = json_set(body, '$.at', ?) WHERE body NOT NULL", ago(HOUR))
    bot.rows("UPDATE sessions SET turn = json_set(turn, '$.time_told', ?)", ago(2 * HOUR))
    await bot.start()
    await bot.chat.gets("Late.")
    before, after = (request.body["messages"] for request in provider.requests)
    assert after[: len(before)] == before
    added = "".join(message["content"] for message in after[len(before) :])
    assert "2 h 0 min have passed" in added and "1 h 0 min ago" in added


async def test_an_old_event_is_marked_and_an_old_launch_of_its_sensor_runs(new_bot, provider):
    feed = new_bot.add_sensor("feed", capabilities={"observe": True})
    await new_bot.start()
    await feed.say("The door is open.", None, sent_at=ago(HOUR))
    await provider.wait_for(1)
    assert (
        "</purrcat-event>\n<purrcat-note>\nThis event is old" in provider.requests[0].new_texts[-1]
    )
    launch = {"graph_name": "hello", "inputs": {"who": "Ann"}}
    meta = feed.origin(None, sent_at=ago(HOUR))
    assert (await feed.request("_purrcat/launch_task", launch | {"_meta": meta}))["task_id"]


async def test_only_the_sender_confirms_there_and_with_the_rights_of_the_moment(bot):
    button = await question(bot, "/new Plums", "member", "team")
    for who in (("guest", "team"), ("owner", "team"), ("member",)):
        assert "Nothing like that" in await bot.chat.ask(button, *who)
    assert not (await bot.chat.say(button, "nobody"))["accepted"] and titles(bot) == []
    assert "Plums" in await bot.chat.ask(button, "member", "team")

    assert "Only the owner" in await bot.chat.ask("/allow", "member", "team", sent_at=ago(HOUR))
    assert "Did you mean" in await bot.chat.ask("/usgae", sent_at=ago(HOUR))
    button = await question(bot, "/revoke", "owner", "team")
    bot.configure(owners=["chat:heir"])
    await bot.chat.ask("/reload", "heir")
    assert "Only the owner" in await bot.chat.ask(button, "owner", "team")
    assert bot.read("settings.json")["groups"] == ["chat:team"]


async def test_a_stranger_is_asked_only_about_pairing(bot):
    code = (await bot.chat.ask("/invite")).split("/pair ")[1][:9]
    assert not (await bot.chat.say("/new", "nobody", sent_at=ago(HOUR)))["accepted"]
    await bot.chat.gets("I do not know you", "dm-nobody")
    button = await question(bot, f"/pair {code}", "nobody")
    assert "chat:nobody" not in bot.read("settings.json")["members"]
    assert not (await bot.chat.say(button, "thief"))["accepted"]
    await bot.chat.ask(button, "nobody")
    assert bot.read("settings.json")["members"] == ["chat:member", "chat:nobody"]


async def test_a_late_secret_is_neither_shown_nor_stored(bot):
    command = f"/config search.api_key {SECRET}"
    button = await question(bot, command)
    await bot.restart()
    asked, closed = await bot.chat.gets(ASKED), await bot.chat.gets("send it again")
    assert closed.meta["purrcat.key"] == asked.meta["purrcat.key"] and not closed.commands
    assert "Nothing like that" in await bot.chat.ask(button)
    button = await question(bot, command)
    assert "search" not in bot.read("settings.json")
    await bot.chat.ask(button)
    assert bot.read("settings.json")["search"] == {"api_key": SECRET}
    assert SECRET.encode() not in bot.everything_stored()
    assert SECRET not in json.dumps(bot.chat.lines)


async def test_all_that_is_not_secret_is_shown_and_lasts_through_a_restart(bot):
    whole = [
        *(
            "/config language zh",
            "/config set members add chat:ann",
            "/config search.api_key reset",
        ),
        *("/sensor disable chat now", "/sensor set feishu FEISHU_STREAM 2", "/approve a1b2 always"),
        *(
            "/install skill https://example.com/a.zip",
            "/mcp logout",
            "/sensors",
            "/soul " + "Be kind. " * 40 + "!",
        ),
    ]
    in_part = {
        "/config search.api_key hunter2": "/config search.api_key ••••••",
        "/config model.key add hunter2": "add ••••••",
        "/config serach.api_key hunter2": "/config ••••••",
        "/sensor set feishu FEISHU_APP_SECRET=hunter2": "feishu FEISHU_APP_SECRET ••••••",
        "/sensor set feishu hunter2 FEISHU_APP_SECRET": "/sensor set feishu ••••••",
        "/sensors set feishu FEISHU_APP_SECRET hunter2": "feishu FEISHU_APP_SECRET ••••••",
        "/install skill https://me:hunter2@example.com/a": "https://••••••@example.com/a",
        "/mcp login hunter2": "/mcp login ••••••",
        "/pair hunter2": "/pair ••••••",
    }
    for command, shown in ({each: each for each in whole} | in_part).items():
        assert f"{shown} at " in await bot.chat.ask(command, sent_at=ago(HOUR))
    assert b"hunter2" not in bot.everything_stored()
    await bot.restart()
    await bot.settled()
    waiting = (await bot.chat.answer("/confirm")).commands
    assert len(waiting) == len(whole)
    await bot.chat.ask(waiting[0])
    assert bot.read("settings.json")["language"] == "zh"


async def test_its_sender_can_say_no(bot):
    button = await question(bot, "/new Plums", "member", "team")
    assert "Nothing like that" in await bot.chat.ask(f"{button} no", "guest", "team")
    await question(bot, "/new Pears", "member", "team")
    assert (await bot.chat.answer("/confirm 不", "member", "team")).commands[0] == f"{button} no"
    assert "Dropped" in await bot.chat.ask(f"{button} No", "member", "team", sent_at=ago(HOUR))
    assert "Nothing like that" in await bot.chat.ask(button, "member", "team")
    assert "/new Pears" in await bot.chat.ask("/confirm no", "member", "team")
    assert titles(bot) == []


async def test_a_wrong_clock_locks_nobody_out_and_the_owner_is_told_once(bot):
    await bot.chat.ask("/usage", "member", sent_at=ago(-HOUR))
    for title in ("Plums", "Pears"):
        button = await question(bot, f"/new {title}")
        assert title in await bot.chat.ask(button, sent_at=ago(2 * HOUR))
    await bot.chat.gets("differ by at least 120 minutes")
    await bot.settled()
    assert sum("clock" in text for text in bot.chat.texts()) == 1


async def test_a_message_from_the_future_shows_a_clock_that_is_behind(bot):
    await bot.chat.ask("/bind")
    assert "Tokens" in await bot.chat.ask("/usage", sent_at=ago(-HOUR))
    await bot.chat.gets("differ by at least 60 minutes")


async def test_a_late_confirmation_is_asked_about_again_and_a_question_lasts_a_day(bot):
    button = await question(bot, "/new Plums")
    await age_questions(bot, 3 * HOUR)
    again = await question(bot, button)
    assert "Nothing like that" in await bot.chat.ask(button)
    await age_questions(bot, 25 * HOUR)
    assert "Nothing like that" in await bot.chat.ask(again)
    assert titles(bot) == []


async def test_pasted_commands_are_each_asked_about_and_the_latest_twenty_wait(bot):
    for first in (0, 7, 14):
        pasted = "\n".join(f"/new n{number}" for number in range(first, first + 7))
        asked = await bot.chat.answers_to(await bot.chat.say(pasted, sent_at=ago(HOUR)))
        assert [ASKED in each.text for each in asked] == [True] * 7
    picker = await bot.chat.answer("/confirm")
    assert len(picker.commands) == 20 and "/new n0" not in picker.text
    await bot.chat.ask(picker.commands[0])
    assert titles(bot) == ["n1"]


async def test_an_attached_file_waits_with_its_command_and_the_card_is_closed(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"edit": True})
    bot = await new_bot.start()
    blob = base64.b64encode(b"Ann").decode()
    file = {"type": "resource", "resource": {"uri": "ann.txt", "blob": blob}}
    await question(bot, "/run hello", blocks=[file])
    await bot.restart()
    await bot.chat.say("/confirm")
    await bot.chat.gets("Hello, /agent_vm/sensor/files/chat/ann.txt")
    asked, closed = await bot.chat.gets(ASKED), await bot.chat.gets("Confirmed: /run hello")
    assert asked.meta["purrcat.key"] == closed.meta["purrcat.key"] and not closed.commands


@pytest.mark.parametrize(
    ("method", "params", "result"),
    [
        ("session/cancel", {}, "Nothing"),
        ("session/set_mode", {"modeId": "coder"}, "coder"),
        ("_purrcat/launch_task", {"graph_name": "hello", "inputs": {"who": "Ann"}}, "Ann"),
    ],
)
async def test_a_persons_late_call_is_asked_about_once(bot, method, params, result):
    meta = bot.chat.origin(sent_at=ago(HOUR))
    for _ in range(2):
        answer = await bot.chat.call(method, params | {"_meta": meta})
        assert "not carried out" in answer["error"]["message"]
    await bot.settled()
    (asked,) = bot.chat.received
    assert bot.rows("SELECT 1 FROM runs") == bot.rows("SELECT 1 FROM sessions") == []
    await bot.chat.say(asked.commands[0])
    await bot.chat.until(lambda: any(result in text for text in bot.chat.texts()[1:]))
