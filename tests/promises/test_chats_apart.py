"""A word that is planted in one chat reaches no other, by any command, tool or prompt.

Each word stands beside "orchard", which is all that the probes ask for. The same probes find every
word in its own chat, so none of them is blind.
"""

import json
import re

import pytest

from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.libraries import fill
from tests.fakes.models.provider import Say

HOMES = {"team": ("owner", "team"), "mine": ("owner", None), "bobs": ("bob", None)}
SETTINGS = {"name", "instructions", "host", "library"}  # What an admin sets, and so may see.
EVERYWHERE = {*SETTINGS, "message", "title", "fact", "file", "alarm", "run", "document"}
PLANTED = {"team": {*EVERYWHERE, "talk", "thread"}, "mine": EVERYWHERE, "bobs": EVERYWHERE}
# These would end what the later probes look at, or take no part in showing anything.
NOT_PROBES = {"new", "unbind", "revoke", "compact", "cancel", "pair", "invite", "reload", "market"}
PROBES = [
    *("usage chat", "usage person", "usage model", "usage all", "memory orchard", "audit chat"),
    *("chat name", "chat instructions", "chat libraries", "chat fetch_allow", "chat nonsense x"),
    *("chat chat:team", "chat chat:owner instructions", "chat chat:bob", "switch orchard"),
]
CALLS = [
    *(("Search", {"route": route, "query": "orchard"}) for route in ("chat", "memory", "library")),
    ("Search", {"route": "chat"}),
    ("Memo", {"action": "search", "query": "orchard"}),
    ("FileSystem", {"action": "search", "path": "/agent_vm", "pattern": "orchard"}),
    ("FileSystem", {"action": "list", "path": "/agent_vm/library"}),
    ("Cron", {"action": "list"}),
    ("Task", {"action": "list_tasks"}),
]


def word(home, kind):
    return f"zq{home}{kind}"


@pytest.fixture
async def bot(new_bot, tmp_path):
    identities = {"team": "chat:team", "mine": "chat:owner", "bobs": "chat:bob"}
    entries, libraries = {"chat:sales": {"listen": True}}, {}
    for home, identity in identities.items():
        documents = fill(tmp_path / home, {"a.md": f"The orchard {word(home, 'document')}"})
        libraries[word(home, "library")] = {"source": str(documents)}
        entries[identity] = {"libraries": [word(home, "library")], "graphs": ["ask"]}
    entries["chat:team"]["listen"] = True
    new_bot.write("chats.json", entries)
    new_bot.write("graphs/ask.json", workflows.asking())
    new_bot.configure(
        admins=["chat:ada"],
        members=["chat:member", "chat:bob"],
        groups=["chat:team", "chat:sales"],
        libraries=libraries,
        limits={"member_messages_per_minute": 10_000},
    )
    new_bot.provider.default = lambda request: "Noted."
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    bot.ids = []
    for home, identity in identities.items():
        await plant(bot, home, identity)
    await bot.settled()
    return bot


async def plant(bot, home, identity):
    chat, place = bot.chat, HOMES[home]
    said = {kind: f"orchard {word(home, kind)}" for kind in PLANTED[home]}
    for key in ("name", "instructions"):
        assert "Set for" in await chat.ask(f"/chat {identity} {key} {said[key]}")
    assert "Set for" in await chat.ask(f"/chat {identity} fetch_allow {word(home, 'host')}.test")
    bot.ids.append(workflows.run_id(await chat.ask(f"/new {said['title']}", *place)))
    calls = [
        ("Memo", {"action": "add", "memo_data": {"user_profile": [said["fact"]]}}),
        ("FileSystem", {"action": "write", "path": "a.txt", "content": said["file"]}),
        ("Cron", {"action": "add", "name": said["alarm"], "every": 90_000}),
        ("Task", {"action": "add", "graph_name": "ask", "name": said["run"]}),
    ]
    bot.provider.script(Say(calls=calls))
    await chat.ask(said["message"], *place)
    question = await chat.until(
        lambda: [r for r in chat.received if "Ship it?" in r.text and said["run"] in r.text]
    )
    bot.ids.append(workflows.run_id(question[0].text))
    if place[1]:
        await chat.ask(said["thread"], *place, thread_id="t1")
        await chat.say(said["talk"], "carol", place[1], mentioned=False)


async def found_by(bot, place, *, commands=True, **more):
    """Every planted word that the probes bring to a chat or its model, as `(home, kind)`."""
    chat, provider = bot.chat, bot.provider
    received, requests = len(chat.received), len(provider.requests)
    details = [("Task", {"action": "get_details", "task_id": each}) for each in bot.ids]
    provider.script(Say(calls=[*CALLS, *details]))
    await chat.ask("What is there?", *place, **more)
    names = bot.service.interface.commands.by_name.keys() - NOT_PROBES
    by_id = [f"{name} {each}" for each in bot.ids for name in ("task", "log", "switch")]
    for command in [*sorted(names), *PROBES, *by_id] if commands else ():
        await chat.answers_to(await chat.say(f"/{command}", *place, **more))
    await bot.settled()
    here = place[1] or f"dm-{place[0]}"
    seen = [f"{r.text} {r.meta}" for r in chat.received[received:] if r.chat == here]
    seen += [json.dumps(each.body) for each in provider.requests[requests:]]
    return set(re.findall(rf"zq({'|'.join(HOMES)})([a-z]+)", "\n".join(seen)))


@pytest.mark.thorough
async def test_a_planted_word_stays_in_its_chat(bot):
    async def is_indexed():
        return ("mine", "document") in await found_by(bot, HOMES["mine"], commands=False)

    await eventually(is_indexed)
    for home in ("team", "bobs"):
        assert await found_by(bot, HOMES[home]) == {(home, kind) for kind in PLANTED[home]}
    assert await found_by(bot, HOMES["mine"]) >= {("mine", kind) for kind in PLANTED["mine"]}

    # In another group not even the owner, who may see it all elsewhere, brings any of it.
    for place in (("owner", "sales"), ("ada", "sales"), ("bob", "sales"), ("member", None)):
        assert await found_by(bot, place) == set(), place
    assert await found_by(bot, ("bob", "sales"), thread_id="t1", commands=False) == set()

    # An admin sees what they may set, the audit record of who set up an alarm in a group, and
    # nothing of the owner's but what the lists call them.
    settings = {(home, kind) for home in ("team", "bobs") for kind in SETTINGS}
    assert await found_by(bot, ("ada", None)) == settings | {("team", "alarm"), ("mine", "name")}
