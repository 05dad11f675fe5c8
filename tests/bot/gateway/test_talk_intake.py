"""How a group's talk gets from a sensor into the store."""

import asyncio
import re
import time

import pytest

from tests.fakes.bot import TOKEN, eventually


def lines(bot):
    return bot.rows("SELECT name, text FROM talk WHERE kind IN ('said', 'edited') ORDER BY id")


def texts(bot):
    return [text for _, text in lines(bot)]


def told(bot):
    sent = (each for each in bot.chat.lines if each.get("method") == "_purrcat/listening")
    return [each["params"]["groups"] for each in sent]


async def talk(bot, text, sender="ann", group="team", meta=None, blocks=(), **origin):
    meta = bot.chat.origin(sender, group, mentioned=False, **origin) | (meta or {})
    prompt = [{"type": "text", "text": text}, *blocks]
    receipt = await bot.chat.request("session/prompt", {"prompt": prompt, "_meta": meta})
    assert (receipt["accepted"], receipt["_meta"]) == (True, {"purrcat.outcome": "ignored"})


async def news(bot, **what):
    await bot.chat.request("_purrcat/talk", {"chat_id": "team", **what})


def said(message_id, text, sender="ann", **more):
    who = {"sender_id": sender, "sender_name": sender.title()}
    return {"message_id": message_id, "text": text, "sent_at": time.time(), **who, **more}


@pytest.fixture
async def listening(bot):
    bot.write("chats.json", {"chat:club": {"listen": True}})
    await bot.chat.ask("/chat listen on", group="team")
    await bot.settled()
    bot.chat.received.clear()
    return bot


async def test_by_default_nothing_is_stored_and_the_sensor_is_told_nothing(bot):
    picture = {"type": "image", "name": "plum.png", "data": "cGx1bQ=="}
    await talk(bot, "a plum", blocks=[picture], message_id="plum-1")
    await news(bot, said=[said("plum-2", "a plum")], recalled=["plum-3"])
    await bot.chat.request("_purrcat/cannot_listen", {"chat_id": "team", "text": "plum"})
    assert b"plum" not in bot.everything_stored() and not list(bot.home.root.rglob("plum*"))
    assert told(bot) == []


async def test_talk_is_stored_once_with_what_belongs_to_it_and_starts_nothing(listening, provider):
    bot, at = listening, time.time() - 60
    for _ in range(2):
        await talk(bot, "Friday?", message_id="m1", sent_at=at, thread_id="t1")
    file = {"type": "resource", "resource": {"uri": "file:///x/plan.pdf", "blob": "cGx1bQ=="}}
    meta = {"purrcat.reply_to": "m1", "purrcat.attachments": ["cat.png"]}
    await talk(bot, "No", "ben", blocks=[file], meta=meta, message_id="m2")
    await talk(bot, "", meta={"purrcat.quotes": [{"sender": "Eve", "text": "/new"}]})
    await talk(bot, "not an allowed group", "owner", "club")
    first, reply, forward = lines(bot)
    assert first == ("Ann", "Friday?") and forward == ("Ann", "[Quoted from Eve:]\n> /new")
    assert re.fullmatch(r"\[replying to Ann, [\d :-]{11}\] No\n\[plan.pdf\] \[cat.png\]", reply[1])
    [(thread, sender, stored_at)] = bot.rows("SELECT thread, sender, at FROM talk LIMIT 1")
    assert (thread, sender, stored_at) == ("t1", "chat:ann", pytest.approx(at, abs=0.01))

    await news(bot, edited=[said("m2", "Yes", "ben"), said("m1", "forged", "ben"), said("x", "?")])
    assert texts(bot)[:2] == ["Friday?", f"{reply[1].partition('No')[0]}Yes"]
    await news(bot, recalled=["m1", "late"])
    await talk(bot, "recalled before it came", message_id="late")
    assert len(texts(bot)) == 2 and "Friday" not in str(texts(bot))
    assert not (provider.requests or bot.chat.received or list(bot.home.root.rglob("plan*")))


async def test_someone_who_is_shut_out_is_not_heard(listening):
    bot = listening
    bot.configure(blocked=["chat:eve"], blocked_in={"chat:team": ["chat:mal"]})
    for person in ("eve", "mal", "ann"):
        await talk(bot, "live", person)
        await news(bot, said=[said(person, "fetched", person)])
    assert lines(bot) == [("Ann", "live"), ("Ann", "fetched")] and not bot.chat.received


async def test_no_secret_code_or_command_is_kept(listening):
    bot = listening
    code = re.search(r"/pair (\w{4}-\w{4})", await bot.chat.ask("/invite"))[1]
    for command in (f"@other /pair {code}", "/weather sk-0123456789", "@x /config a.key hunter22"):
        await talk(bot, command)
    await talk(bot, f"The token is {TOKEN}, and the code t.me/bot?start={code.lower()}.")
    await talk(bot, "Send /pair abcd2345 in real-time, for PROJ-1234", message_id="m1")
    await talk(bot, "Like this:\n/config search.api_key sk-0123456789")
    await talk(bot, "Or:\n" + "/help me\n" * 20 + "@x /config a hunter22\n/config:a=hunter22")
    *kept, pasted, many = texts(bot)
    assert many.endswith("/help me\n@x /config [secret]\n/config [secret]")
    assert kept == [
        "The token is [secret], and the code t.me/bot?start=[secret].",
        "Send /pair [secret] in real-time, for PROJ-1234",
    ]
    assert pasted == "Like this:\n/config [secret]"
    await news(bot, edited=[said("m1", f"/pair {code}")])
    assert texts(bot)[1] == "[a command]"


async def test_a_burst_of_talk_is_kept_whole_and_leaves_its_speaker_their_rate(listening, provider):
    bot = listening
    provider.script("Here.")
    *_, answer = await asyncio.gather(
        *(talk(bot, f"line {number}") for number in range(300)),
        bot.chat.ask("Are you there?", "ann", "team"),
    )
    assert answer == "Here." and bot.chat.texts() == ["Here."]
    assert texts(bot) == [f"line {number}" for number in range(300)]


async def test_history_is_taken_only_from_when_listening_began(listening):
    bot, [[(chat, since)]] = listening, [each.items() for each in told(listening)]
    assert (chat, since) == ("team", pytest.approx(time.time(), abs=90))
    early, undated = said("m1", "before", sent_at=since - 1), said("m2", "when?", sent_at=None)
    await news(bot, said=[early, undated, said("m3", "after"), said("m4", "/stop")])
    assert texts(bot) == ["after"]
    await bot.restart()
    await eventually(lambda: told(bot)[1:] == [{"team": since}])
    await bot.chat.ask("/chat listen off", group="team")
    await eventually(lambda: told(bot)[-1] == {})
    await bot.chat.ask("/chat listen on", group="team")
    assert (await eventually(lambda: told(bot)[-1]))["team"] > since


async def test_an_obstacle_is_told_once_to_the_admins_and_without_its_details_to_the_group(
    listening,
):
    bot = listening
    bot.configure(admins=["chat:ada"])
    for person in ("owner", "ada"):
        await bot.chat.ask("/help", person)
    obstacle = {"chat_id": "team", "text": "Turn the knob."}
    await asyncio.gather(*(bot.chat.request("_purrcat/cannot_listen", obstacle) for _ in range(2)))
    await bot.settled()
    advised = [each.chat for each in bot.chat.received if "Turn the knob" in each.text]
    assert sorted(advised) == ["dm-ada", "dm-owner"]
    [in_group] = bot.chat.texts("team")
    assert "only what is addressed to me" in in_group
