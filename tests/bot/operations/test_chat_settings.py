"""What each of a chat's keys does, there and nowhere else."""

import pytest

from core.base.conversation import GroupChat
from core.store.database import Change
from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.mcp_servers import unruly
from tests.fakes.models import prefixes
from tests.fakes.models.provider import Fail, Say
from tests.fakes.web.sites import Site

TEAM, SALES = ("member", "team"), ("member", "sales")


@pytest.fixture
async def bot(new_bot, provider):
    (entry,) = provider.model_json()["main"].values()
    new_bot.write("model.json", {"main": dict.fromkeys(["openai:stand-in", "openai:own"], entry)})
    new_bot.write("graphs/count.json", workflows.working())
    new_bot.configure(groups=["chat:team", "chat:sales"])
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    return bot


def system(request):
    return request.messages[0]["content"]


async def request_for(bot, text, *place, **more):
    await bot.chat.ask(text, *place, **more)
    return bot.provider.requests[-1]


async def test_instructions_and_reach_arrive_as_notes_and_then_in_the_prompt(bot, provider):
    first = await request_for(bot, "Hello", *TEAM)
    assert "This is a group" in system(first) and "talk is not heard" in system(first)
    assert "Bash has no network" in system(first) and "Open graphs: hello." in system(first)

    entry = {"instructions": "Rhyme.", "listen": True, "network": True, "graphs": ["count"]}
    bot.write("chats.json", {"chat:team": entry | {"fetch_allow": ["http://me:pw@wiki.lan"]}})
    note = "".join((await request_for(bot, "Again", *TEAM)).new_texts)
    for words in ("Rhyme.", "talk is heard", "has network", "hello, count", "http://wiki.lan"):
        assert words in note
    assert len((await request_for(bot, "Same", "owner", "team")).new_texts) == 1
    await bot.chat.ask("/chat instructions reset", "owner", "team")
    assert "no longer applies" in "".join((await request_for(bot, "More", *TEAM)).new_texts)
    assert len(provider.requests) == 4 and not prefixes.breaks(provider.requests)

    await bot.chat.ask("/chat instructions Whisper.", "owner", "team")
    await bot.chat.ask("/new", *TEAM)
    for more in ({}, {"thread_id": "t1"}):
        prompt = system(await request_for(bot, "Hello", *TEAM, **more))
        assert prompt.index("You are PurrCat") < prompt.index("Whisper.") < prompt.index("# System")
    assert "private chat with the owner" in system(await request_for(bot, "Hello"))

    hooks = {"on_build_system_prompt": [{"injection": {"content": "Hi"}}]}
    bot.write("paradigms/bare.yaml", {"name": "bare", "hooks": hooks})
    await bot.chat.ask("/chat paradigm bare", "owner", "team")
    prompt = system(await request_for(bot, "Hello", *TEAM, thread_id="t2"))
    assert prompt == "Hi\n\n# Who you are in this chat\nWhisper."


async def test_a_chats_model_answers_its_turns_and_nodes_and_has_fallbacks(bot, provider):
    await request_for(bot, "Hello", *TEAM)
    entry = {"model": "own", "graphs": ["count"], "instructions": "Rhyme."}
    bot.write("chats.json", {"chat:team": entry})
    places = TEAM, SALES, ("owner",), TEAM
    asked = [(await request_for(bot, "Hello", *place)).body["model"] for place in places]
    assert asked == ["own", "stand-in", "stand-in", "own"]
    assert "openai:own" in await bot.chat.ask("/status", *TEAM)

    count = len(provider.requests)
    await bot.chat.ask("/run count", *TEAM)
    await provider.wait_for(count + 1)
    assert provider.requests[count].body["model"] == "own"
    assert "Rhyme." in system(provider.requests[count])
    await bot.settled()

    await bot.chat.ask("/model replace own newer")
    assert bot.read("chats.json")["chat:team"]["model"] == "openai:newer"
    provider.rule = lambda request: request.body["model"] == "newer" and Fail(404, "No such model")
    assert (await request_for(bot, "Hello", *TEAM)).body["model"] == "stand-in"


async def test_its_feeds_are_read_with_its_model_and_language_but_not_its_reach(bot, provider):
    entry = {"model": "own", "language": "zh", "instructions": "Rhyme.", "graphs": ["count"]}
    bot.write("chats.json", {"chat:team": entry})
    await bot.chat.ask("/status", *TEAM)
    place = bot.parts.destinations.find(GroupChat("chat", "team"))
    bot.parts.news.add(change := Change(), place, "", "Plums are ripe", held=False)
    await bot.parts.db.commit(change)
    assert (await bot.chat.gets("Plums are ripe", "team")).text.startswith("**订阅")
    (request,) = provider.requests
    assert request.body["model"] == "own" and "in Chinese" in "".join(request.new_texts)
    assert "Rhyme." in system(request) and "Open graphs" not in system(request)


async def test_a_chats_paradigm_outlasts_new_and_a_session_can_leave_it(bot):
    async def in_use(**more):
        await bot.chat.ask("Hello", *TEAM, **more)
        return (await bot.chat.ask("/trace", *TEAM, **more)).splitlines()[0]

    await bot.chat.ask("/paradigm coder", "owner", "team")
    await bot.chat.ask("/chat paradigm plan-only", "owner", "team")
    assert "plan-only" in await in_use() and "plan-only" in await in_use(thread_id="t1")
    await bot.chat.ask("/new", *TEAM)
    assert "plan-only" in await bot.chat.ask("/status", *TEAM)
    assert "plan-only" not in await bot.chat.ask("/status", *SALES)
    await bot.chat.ask("/paradigm default", "owner", "team")
    assert "default" in await in_use()

    for words in ("chat paradigm coder", "paradigm default"):
        await bot.chat.ask(f"/{words}")
    assert "this chat's paradigm, coder" in await bot.chat.ask("/new")


async def test_the_bots_own_words_are_in_each_chats_language(bot, provider):
    bot.write("chats.json", {"chat:team": {"language": "zh"}, "chat:member": {"language": "zh"}})
    for place, language in ((TEAM, "zh"), (("member",), "zh"), (SALES, "en"), (("owner",), "en")):
        answer = await bot.chat.answer("/graphs", *place)
        assert ("一" <= max(answer.text) <= "\uffff") == (language == "zh"), place
        assert answer.meta["purrcat.language"] == language
    assert "Write in Chinese" in system(await request_for(bot, "Hello", *TEAM))

    await bot.chat.say("/run count", *TEAM)
    asked = await bot.chat.gets("chat:team", "dm-owner")
    assert [each["label"] for each in asked.meta["purrcat.buttons"]][-1] == "Deny"
    await bot.chat.ask(asked.commands[-1])
    await bot.chat.gets("批准", "team")
    assert not [each for each in bot.chat.texts("team")[1:] if "approv" in each]


async def test_what_is_opened_to_one_chat_is_not_opened_to_another(bot, provider):
    async def result(place, tool, **arguments):
        provider.script(Say(calls=[(tool, arguments)]), "Done.")
        await bot.chat.ask("/new", *place)
        await bot.chat.ask(f"Look at {page}", *place)
        return provider.requests[-1].new_results[0]

    def approvals():
        return [each for each in bot.chat.received if "/approve" in str(each.commands)]

    bot.write("mcp_config.json", {"mcpServers": {"desk": unruly.entry()}})
    async with Site() as site:
        page = site.serve("/wiki", "Plums are ripe.", "text/plain")
        feed = site.serve("/feed", "<rss><channel><title>Orchard</title></channel></rss>")
        entry = {"mcp": ["desk"], "graphs": ["count"], "fetch_allow": [site.host], "network": True}
        bot.write("chats.json", {"chat:team": entry, "chat:sales": {"network": True}})
        get = (  # Plain Bash, since Python would wait for its packages.
            "p=${http_proxy#http://}; exec 3<>/dev/tcp/${p%:*}/${p##*:};"
            f" printf 'GET {page} HTTP/1.1\\r\\nHost: {site.host}\\r\\n\\r\\n' >&3; cat <&3"
        )
        for place, is_open in ((SALES, False), (("member",), False), (TEAM, True)):
            assert ("Plums" in await result(place, "Fetch", source="web", url=page)) == is_open
            assert ("Plums" in await result(place, "Bash", command=get)) == is_open
            assert ("Orchard" in await bot.chat.ask(f"/feeds add {feed}", *place)) == is_open
            assert bool(site.requests) == is_open
            assert ('"desk"' in await result(place, "Search", route="mcp", query="desk")) == is_open

        await bot.chat.ask("/chat network off", "owner", "team")
        assert "Plums" not in await result(TEAM, "Bash", command=get)

    assert "Tools of" in await result(TEAM, "Fetch", source="mcp", server_name="desk")
    await workflows.milestone(bot.chat, await workflows.start(bot, "count", *TEAM), "")
    assert not approvals()
    await bot.chat.say("/run count", *SALES)
    assert len(await eventually(approvals)) == 1
