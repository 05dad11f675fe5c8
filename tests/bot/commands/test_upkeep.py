import asyncio
import contextlib
import json
import re

import pytest

from core.requests.requests import AlreadySettled
from core.store.database import Change
from tests.fakes.bot import eventually
from tests.fakes.models.prefixes import breaks
from tests.fakes.workflows import asking, milestone, start, working


async def test_a_reload_says_what_is_in_use_and_what_is_broken(bot):
    bot.write("graphs/ask.json", asking())
    bot.write("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brew.\n---\nBoil.")
    sound = await bot.chat.ask("/reload")
    assert "skills 1" in sound and "model.json" in sound and "Broken" not in sound

    broken = ["model.json", "graphs/ask.json", "paradigms/new.yaml", "core/cron.json"]
    for name in (*broken, "nodes/mine/mine.json", "skills/bad/SKILL.md"):
        bot.write(name, "{ oops")
    for _ in range(2):
        text = await bot.chat.ask("/reload")
        assert "Broken (6)" in text and "model.json, line 1" in text
        assert "previous version of ask is still in use" in text and "new is not in use" in text
    status, body = await bot.api("POST", "/api/config/reload")
    assert (status, len(body["faults"]), body["counts"]["models"]) == (200, 6, 1)
    assert "model.json" not in body["files"] and "settings.json" in body["files"]
    assert "plums" in await bot.chat.ask("plums")


async def test_turns_and_runs_go_on_through_a_reload(bot, provider):
    bot.write("graphs/work.json", working())
    provider.gate.clear()
    run, receipt = await start(bot, "work"), await bot.chat.say("plums", "member")
    await provider.wait_for(2)
    bot.write("graphs/work.json", asking())
    bot.write("model.json", provider.model_json(rpm=1000))
    assert "Reloaded" in await bot.chat.ask("/reload")
    provider.gate.set()
    assert "plums" in (await bot.chat.answers_to(receipt))[-1].text
    await milestone(bot.chat, run, ": done")


async def test_sensors_run_on_while_their_file_is_broken(bot):
    bot.write("activate_sensor.json", "{ oops")
    assert "were not restarted" in await bot.chat.ask("/reload sensors")


async def test_no_message_is_lost_when_a_sensor_is_reloaded_from_its_own_chat(process, provider):
    """Like a real sensor, this one sends a message again until it is told `accepted`."""
    chat, number = process.chat, 0

    async def deliver(text):
        params = {"prompt": [{"type": "text", "text": text}], "_meta": chat.origin()}
        while True:
            connection, call = chat.connections, f"{text} {chat.connections}"
            message = {"id": call, "method": "session/prompt", "params": params}
            with contextlib.suppress(ConnectionError):
                await chat.raw(json.dumps(message).encode() + b"\n")
            await chat.until(lambda c=call, n=connection: answered(c) or chat.connections > n)
            if answered(call):
                return

    def answered(call):
        return any(line.get("id") == call and "result" in line for line in chat.lines)

    await deliver("/reload sensors")
    after = 0
    while after < 3:
        await deliver(f"note-{number}.")
        number, after = number + 1, after + (chat.connections > 1)
        await asyncio.sleep(0.02)
    await chat.gets(f"note-{number - 1}.")
    await process.settled()
    heard = "\n".join(text for request in provider.requests for text in request.new_texts)
    for text in (heard, "\n".join(chat.texts())):
        assert re.findall(r"note-(\d+)\.", text) == list(map(str, range(number)))
    assert sum("Restarting the sensors" in text for text in chat.texts()) == 1
    assert (chat.connections, breaks(provider.requests)) == (2, [])


async def test_every_decision_is_recorded_with_who_made_it(new_bot):
    new_bot.write("graphs/ask.json", asking())
    bot = await new_bot.start()
    chat = bot.chat

    async def requested():
        await chat.ask("/run ask", "member")
        return (await eventually(bot.parts.approvals.open_requests))[0]

    code = re.search(r"\w{4}-\w{4}", await chat.ask("/invite"))[0]
    await chat.ask(f"/pair {code}", "ann")
    await chat.ask("/allow", "owner", "club")
    await chat.ask("/revoke ann")
    denied = await requested()
    await chat.ask("/deny not today")
    bot.parts.approvals.decide(late := Change(), denied, "approved", "chat:ann")
    with pytest.raises(AlreadySettled):
        await bot.parts.db.commit(late)
    granted = await requested()
    await chat.ask("/approve always")
    await chat.ask(f"/grants withdraw {granted.id}")
    await chat.ask("/config approval_seconds 0.01")
    await chat.ask("/run ask", "member")
    await chat.gets("nobody answered")

    newest_first = (await bot.api("GET", "/api/audit"))[1]
    assert [(each["who"], each["action"]) for each in reversed(newest_first)] == [
        ("chat:owner", "invited"),
        ("chat:ann", "paired"),
        *(("chat:owner", action) for action in ("allowed", "revoked", "denied", "granted")),
        *(("chat:owner", action) for action in ("approved", "grant withdrawn", "configured")),
        ("service", "expired"),
    ]
    assert code not in str(newest_first) and newest_first[1]["detail"] == "900 → 0.01"
    page = await bot.api("GET", f"/api/audit?limit=2&before={newest_first[0]['id']}")
    assert page == (200, newest_first[1:3])
    shown = await chat.ask("/audit Denied")
    assert "not today" in shown and "paired" not in shown
    assert "Only the owner" in await chat.ask("/audit", "member")


async def test_the_api_lists_the_sessions_of_people_only(bot, provider):
    bot.write("graphs/work.json", working())
    bot.write("core/GOAL.md", "Count the plums.")
    await milestone(bot.chat, await start(bot, "work"), ": done")
    await bot.chat.ask("hello", "member")
    await bot.chat.say("/heartbeat now")
    await eventually(lambda: bot.rows("SELECT 1 FROM sessions WHERE title = 'Heartbeat'"))
    listed = {each["conversation"] for each in (await bot.api("GET", "/api/sessions"))[1]}
    assert listed - {"owner"} == {"chat:member:direct"}
