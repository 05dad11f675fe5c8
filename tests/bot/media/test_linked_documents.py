"""Which documents a sensor is asked for, and for whom."""

import base64
import json
import time

import pytest

from bot.media.remote_library import RemoteLibrary
from core.base.rights import Space
from core.base.texts import Problem
from core.libraries.source import Unavailable
from core.memory.talk.store import Line
from core.store.database import Change
from tests.fakes.bot import CAPABLE
from tests.fakes.models.provider import Say

SITE = "https://team.docs.invalid"
PLAN, PAY = f"{SITE}/d/plan", f"{SITE}/d/pay"


@pytest.fixture
async def bot(new_bot):
    """Its sensor `chat` reads documents. `answers` overrides that, by address or cursor."""
    bot, chat, hear = new_bot, new_bot.chat, new_bot.chat.hear
    bot.asked, bot.answers = [], {}

    async def answer(line):
        request = json.loads(line)
        if "_document" not in request.get("method", ""):
            return await hear(line)
        bot.asked.append(params := request["params"])
        text = f"计划 of {params['url']}, see {PAY}".encode()
        usual = {"name": "Plan.md", "content_b64": base64.b64encode(text).decode()}
        result = bot.answers.get(params.get("cursor", params["url"]), usual)
        return await chat.raw(json.dumps({"id": request["id"], "result": result}).encode())

    chat.hear = answer
    links = ["https://*.Docs.invalid/d/*"]
    bot.activate("chat", capabilities=CAPABLE | {"documents": True}, links=links)
    bot.add_sensor("other", capabilities=CAPABLE)
    bot.configure(groups=["chat:team", "chat:quiet"], members=["chat:member", "other:pat"])
    bot.write("chats.json", {"chat:team": {"listen": True}})
    return await bot.start()


async def fetch(bot, url, said, *who, chat=None):
    bot.provider.script(Say(calls=[("Fetch", {"source": "web", "url": url})]), "Done.")
    assert await (chat or bot.chat).ask(said, *who) == "Done."
    return bot.provider.requests[-1].new_results[0]


async def test_only_a_link_that_was_put_in_this_chat_is_read_and_for_whoever_asks(bot):
    result = await fetch(bot, f"{PLAN}?sheet=2", f"请看{PLAN}?from=copy，谢谢", "ann", "quiet")
    assert "计划 of" in result and "outside content" in result
    assert bot.rows("SELECT count(*) FROM journal WHERE kind = 'outside'") == [(1,)]
    await bot.restart()
    bot.answers[PLAN] = {"refusal": "Share it with them."}
    assert "Share it with them." in await fetch(bot, PLAN, "and for me?", "bob", "quiet")
    assert [each["asker"] for each in bot.asked] == [
        {"ids": [person], "group": "quiet"} for person in ("ann", "bob")
    ]

    bot.asked.clear()
    assert "paste the link" in await fetch(bot, PAY, "follow its link", "ann", "quiet")
    assert "paste the link" in await fetch(bot, PLAN, "the plan", "member")
    assert "paste the link" in await fetch(bot, PLAN, f"{PLAN}-b", "ann", "team")
    other = bot.messengers["other"]
    assert "no chat account" in await fetch(bot, PAY, f"[pay]({PAY}).", "pat", chat=other)
    assert not bot.asked

    talk = [Line("m1", "chat:eve", "Eve", f"见 {PAY}吧", time.time())]
    bot.parts.talk.add(change := Change(), Space("chat:team"), talk)
    await bot.parts.db.commit(change)
    assert "计划 of" in await fetch(bot, PAY, "read Eve's link", "ann", "team")
    bot.parts.talk.recall(change := Change(), Space("chat:team"), "m1")
    await bot.parts.db.commit(change)
    assert "paste the link" in await fetch(bot, PAY, "again", "ann", "team")

    bot.answers[PAY] = {"name": "a.md", "content_b64": "not base64"}
    assert "failed to read" in await fetch(bot, PAY, PAY)
    assert bot.asked[-1]["asker"] == {"ids": ["owner"], "group": ""}


async def test_a_listing_keeps_what_cannot_be_listed_and_ends_whatever_the_sensor_says(bot):
    def listed(name, **more):
        return {"name": name, "url": f"{SITE}/d/{name}", "version": "1", **more}

    below = [{"cursor": "a", "folder": "A"}, {"cursor": "b", "folder": "B"}, {"cursor": "2"}]
    bot.answers |= {
        "": {"documents": [listed("one")], "more": below, "pause": 40},
        "2": {"documents": [listed("two", fault="A mind map.")], "more": below, "pause": 40},
        "a": {"documents": [listed("three")]},
        "b": {"refusal": "Not shared."},
    }
    source = RemoteLibrary(bot.service.storage.current, bot.parts.documents, PLAN)
    listing = await source.list()
    found = {each.names: str(each.fault or "") for each in listing.documents}
    assert found == {("one",): "", ("two",): "A mind map.", ("A", "three"): ""}
    assert (list(listing.unreachable), source.pause) == ([("B",)], 80)

    one, first = listing.documents[0], bot.answers[""]
    assert await source.latest(one) == one
    bot.answers[""] = {"documents": [listed("one", version="2")]}
    assert (await source.latest(one)).version != one.version
    for gone in ({"documents": [listed("one", parent="HR"), listed("two")]}, {"refusal": "Gone."}):
        bot.answers[""] = gone
        assert await source.latest(one) is None
    bot.answers[""] = {"refusal": "Too fast.", "later": True}
    with pytest.raises(Unavailable, match="Too fast"):
        await source.latest(one)

    bot.answers[""] = first
    bot.answers[f"{SITE}/d/one"] = bot.answers["2"] = {"refusal": "Gone."}
    with pytest.raises(Problem, match="Gone"):
        await source.fetch(listing.documents[0])
    with pytest.raises(Unavailable, match="Gone"):
        await source.list()
    bot.answers |= {"2": {}, "b": {"refusal": "Too fast.", "later": True}}
    with pytest.raises(Unavailable, match="Too fast"):
        await source.list()
