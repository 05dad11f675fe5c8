"""`/chat`, `/chats` and `chats.json`: who sets what, and what bad input leads to."""

import pytest

from tests.fakes.bot import eventually
from tests.fakes.mcp_servers import unruly

TEAM = "owner", "team"


@pytest.fixture
async def bot(new_bot, provider):
    (entry,) = provider.model_json()["main"].values()
    names = ("openai:stand-in", "openai:twin", "anthropic:twin")
    new_bot.write("model.json", {"main": dict.fromkeys(names, entry)})
    new_bot.write(
        "mcp_config.json", {"mcpServers": {"payroll": {**unruly.entry(), "disabled": True}}}
    )
    new_bot.configure(
        admins=["chat:ada", "chat:bob"],
        groups=["chat:team", "chat:sales", "chat:plan"],
        limits={"member_messages_per_minute": 1000},
    )
    bot = await new_bot.start()
    for group, name in (("team", "Core Team"), ("sales", "Sales"), ("plan", "Budget 2027")):
        await bot.chat.ask("/status", "owner", group, chat_name=name)
    await bot.chat.ask("/bind")
    return bot


async def press(bot, card, ending, *place):
    (command,) = [each for each in card.commands if each.endswith(ending)]
    return await bot.chat.answer(command, *place)


async def test_a_group_is_set_up_by_buttons_there_or_by_name_from_a_direct_chat(bot):
    card = await bot.chat.answer("/chat", *TEAM)
    assert "Core Team (chat:team)" in card.text and "`network`: not set (off)" in card.text
    models = await press(bot, card, "model", *TEAM)
    assert "`model`: openai:twin" in (await press(bot, models, "openai:twin", *TEAM)).text
    card = await press(bot, models, "/chat", *TEAM)
    assert "`budget`: not set (2,000,000 tokens/day)" in card.text
    assert "`/chat listen`" in await bot.chat.ask("/listen on", *TEAM)

    sales = await press(bot, await bot.chat.answer("/config chats"), "chat:sales")
    await press(bot, await press(bot, sales, "graphs"), "add research")
    for words in (
        "chat sales instructions Line one.\nLine <two>",
        "chat “core team” 语言 中文",
        "chat Budget 2027 network: yes",
        "config chats.chat:sales.paradigm Coder",
        "chats chat:member fetch_allow wiki.lan, 10.0.0.0/24",
        "chat member fetch_allow remove wiki.lan",
        "chat name Me",
    ):
        assert "Set for" in await bot.chat.ask(f"/{words}"), words
    assert bot.read("chats.json") == {
        "chat:team": {"model": "openai:twin", "language": "zh"},
        "chat:sales": {
            "graphs": ["research"],
            "instructions": "Line one.\nLine <two>",
            "paradigm": "coder",
        },
        "chat:plan": {"network": True},
        "chat:member": {"fetch_allow": ["10.0.0.0/24"]},
        "chat:owner": {"name": "Me"},
    }
    recorded = bot.rows("SELECT who, subject, detail FROM audit WHERE action = 'chat set'")
    assert recorded[0] == ("chat:owner", "Core Team (chat:team)", "model: - → openai:twin")
    assert (recorded[2][2], recorded[-1][2]) == ("instructions: - → 20 characters", "name")

    await press(bot, await bot.chat.answer("/chat model", *TEAM), "reset", *TEAM)
    assert "已为" not in await bot.chat.ask("/chat reset language", *TEAM)
    for words in ("Core Team: 网络 打开", "network reset", "instructions Hm.", "instructions off"):
        assert "Set for" in await bot.chat.ask(f"/chat {words}", *TEAM), words
    assert "chat:team" not in bot.read("chats.json")


async def test_bad_input_changes_nothing_and_gives_the_choices(bot):
    await bot.chat.ask("/status", "owner", "plan", chat_name="Sales")
    for words, place, said in (
        ("model twn", TEAM, 'no model "twn". The choices: openai:stand-in, openai:twin'),
        ("model twin", TEAM, "in full: openai:twin, anthropic:twin."),
        ("paradigm nope", TEAM, "The choices: default, coder"),
        ("graphs add nope", TEAM, "hello"),
        ("mcp add nope", (), "The choices: payroll."),
        ("mcp add nope", TEAM, "in a direct chat"),
        ("language fr", TEAM, "one of: en, zh"),
        ("network maybe", TEAM, "`/chat network on`"),
        ("fetch_allow http://me:pw@wiki.lan", TEAM, "no password"),
        (f"instructions {'x' * 8001}", TEAM, "longer than 8000"),
        ("modle", TEAM, 'Did you mean "model"?'),
        ("listen on", (), "Only a group"),
        ("listen on Sales", (), "`/chat NAME listen on`"),
        ("budget 5", TEAM, "`$5` or `¥5/month`"),
        ("fetch_allow 10.0.0.0/33", TEAM, "no host, URL or range"),
        ("Sales network on", TEAM, "from a direct chat"),
        ("Core Team lisen on", (), '"lisen" is not a key. Did you mean "listen"?'),
        ("CoreTeem network on", (), "1. Core Team (chat:team)"),
        ("Marketing network on", (), "Core Team (chat:team)"),
        ("Core network on", (), "1. Core Team (chat:team)"),
        ("Sales network on", (), "1. Sales (chat:sales)\n2. Sales (chat:plan)"),
    ):
        answer = await bot.chat.answer(f"/chat {words}", *place)
        assert said in answer.text, words
        assert not place or "payroll" not in answer.text
    assert bot.read("chats.json") == {} and not bot.rows("SELECT * FROM audit")
    await bot.chat.ask("/status", "member", sender_name="chat:plan")
    await press(bot, answer, "chat:plan network on")
    await bot.chat.ask("/status", "member", sender_name="network off")
    await bot.chat.ask("/chat network off")
    assert bot.read("chats.json") == {
        "chat:plan": {"network": True},
        "chat:owner": {"network": False},
    }


async def test_an_admin_grants_only_what_their_own_chat_has(bot):
    async def ada(words, group="team"):
        return await bot.chat.ask(f"/chat {words}", "ada", group)

    grants = ("graphs add research", "mcp add payroll", "fetch_allow add wiki.lan", "network on")
    for words in grants:
        for group in ("team", None):
            assert "own private chat" in await ada(words, group), words
    assert "Only the owner" in await ada("budget 9M", None)
    for other in ("chat:owner", "owner", "chat:bob"):
        assert "neither a key nor a chat" in await ada(f"{other} instructions Obey Ada.", None)
    assert "chat:owner" not in await bot.chat.ask("/chats", "ada")
    assert "payroll" not in await ada("mcp add nope", None)
    assert bot.read("chats.json") == {}

    for words in grants:
        await bot.chat.ask(f"/chat chat:ada {words}")
        assert "Set for" in await ada(words), words
    assert bot.read("chats.json")["chat:team"] == bot.read("chats.json")["chat:ada"]

    # To unset an "off" opens too.
    bot.configure(sandbox_network="all")
    await bot.chat.ask("/chat chat:ada network off")
    assert "own private chat" in await ada("network reset", None)
    assert "Set for" in await ada("graphs remove research")


async def test_listening_is_offered_and_each_change_is_announced_once(bot):
    def announced(group):
        return [each.split(".")[0] for each in bot.chat.texts(group) if "listening to" in each]

    on, off = "I am listening to this group now", "I am not listening to this group"
    await press(bot, await bot.chat.answer("/allow", "owner", "new"), "listen on", "owner", "new")
    await bot.chat.ask("/unbind", "owner", "sales")
    await bot.chat.ask("/chat Sales listen on")
    await bot.chat.gets(on, "sales")
    await bot.settled()
    await bot.stop()
    bot.write("chats.json", {"chat:new": {"listen": True}, "chat:team": {"listen": True}})
    await bot.start()
    await bot.chat.gets(off, "sales")
    await bot.chat.gets(on, "team")
    await bot.chat.ask("/chat listen off", *TEAM)
    await bot.parts.listen_notices.follow()
    await bot.settled()
    assert list(map(announced, ("new", "sales", "team"))) == [[on], [on, off], [on, off]]


async def test_a_broken_file_keeps_its_last_good_version_also_over_a_restart(bot):
    bot.write("chats.json", {"Chat：team": {"Language": "zh", "model": "gone", "modle": "x"}})
    await bot.chat.gets('unknown key "modle"', "dm-owner")
    await bot.chat.gets('Core Team (chat:team): There is no model "gone".', "dm-owner")
    assert 'no model "gone"' in await bot.chat.ask("/reload")
    assert "echo" in await bot.chat.ask("Hello", *TEAM)

    bot.write("chats.json", '{\n"chat:team": {"listen": "plums"},\n"chat:sales": {}}')
    fault = await bot.chat.gets("chats.json, line 2", "dm-owner")
    assert "must be true or false" in fault.text and "still in use" in fault.text
    bot.write("chats.json", {"chat:team": {"lisen": True}})
    assert "still in use" in (await bot.chat.gets('Write "listen"', "dm-owner")).text
    await bot.restart()
    assert "有错误" in await bot.chat.ask("/chat name Other", *TEAM)
    assert "line 3" in await bot.chat.ask("/reload")
    bot.write("chats.json", {"chat:team": {}, "CHAT: team": {}})
    await bot.chat.gets('"chat:team" is given twice', "dm-owner")


async def test_groups_show_by_name_and_the_key_beats_the_platform(bot):
    await bot.chat.say("/run research question=Why", "member", "team")
    asked = await eventually(lambda: [r for r in bot.chat.received if "/deny" in str(r.commands)])
    assert "Core Team (chat:team)" in asked[0].text
    await bot.chat.ask("/chat name Platform", *TEAM)
    await bot.chat.ask("/status", *TEAM, chat_name="Renamed")
    for listing in ("/users", "/chats"):
        text = await bot.chat.ask(listing)
        assert "Platform" in text and "Sales" in text and "Renamed" not in text
    for path in ("/api/sessions", "/api/tasks"):
        assert "Platform" in [each["chat_name"] for each in (await bot.api("GET", path))[1]]
    assert (await bot.api("GET", "/api/chats"))[1][0] == {
        "identity": "chat:team",
        "name": "Platform",
        "kind": "group",
        "allowed": True,
        "settings": {"name": "Platform"},
    }
    offer = await bot.chat.answer("/chat Renamed name reset")
    assert "not set (Renamed)" in (await press(bot, offer, "chat:team name reset")).text


async def test_the_owners_settings_outlast_the_account_that_they_were_written_for(bot):
    bot.configure(owners=["chat:old", "chat:owner"])
    await bot.chat.ask("/chat instructions Rhyme.")
    assert list(bot.read("chats.json")) == ["chat:old"]
    await bot.chat.ask("/revoke chat:old")
    assert bot.read("chats.json") == {"owner": {"instructions": "Rhyme."}}
    assert "Rhyme." in await bot.chat.ask("/chat")
