import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.commands.families import FAMILIES
from bot.commands.framework import Commands
from core.base.rights import Role
from tests.fakes.models.provider import Say
from tests.fakes.workflows import start

COMMANDS = Commands(FAMILIES)
SECRET = "Zq81-very-secret-value"


@pytest.mark.parametrize(
    "text",
    ["/new Trip", "/NEW  Trip ", "／new\u3000Trip", "@PurrCat /new Trip", "/new@purr_bot Trip"],
)
def test_the_ways_of_typing_a_command_make_no_difference(text):
    typed = COMMANDS.read(text)
    assert (typed.name, typed.words) == ("new", "Trip")


@pytest.mark.parametrize(
    "text",
    ["/etc/hosts is broken", "/tmp is full", "see /new", "/", "// comment", "/2 of it", "/你好"],
)
def test_other_text_with_a_slash_is_a_message(text):
    assert COMMANDS.read(text) is None


@given(st.text("/／@ \nnewNEW_-猫"))
def test_reading_any_text_gives_a_message_or_a_command_of_that_text(text):
    typed = COMMANDS.read(text)
    assert typed is None or (typed.name in text.lower() and typed.words in text)


def test_the_docs_list_every_command_as_it_declares_itself():
    page = (Path(__file__).parents[3] / "docs/commands.md").read_text().replace("\\|", "|")
    assert [each.usage for each in COMMANDS.by_name.values() if f"`{each.usage}`" not in page] == []


async def test_a_mistyped_command_gets_a_suggestion_and_no_model_call(bot, provider):
    assert "Did you mean `/status`?" in await bot.chat.ask("/stauts")
    assert "/help lists them" in await bot.chat.ask("/xyzzy now")
    assert provider.requests == []


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_every_command_answers_without_its_argument(bot, provider, language, caplog):
    bot.configure(language=language)
    for name in COMMANDS.by_name:
        answer = await bot.chat.ask(f"/{name}")
        assert language == "en" or re.search(r"[\u4e00-\u9fff]", answer), name
    assert provider.requests == []
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


async def test_each_role_is_refused_and_not_shown_what_is_not_its_own(bot):
    bot.configure(limits={"member_messages_per_minute": 1000})
    for_member, in_group = (
        await bot.chat.ask("/help", "member"),
        await bot.chat.ask("/help", "owner", "team"),
    )
    for name, command in COMMANDS.by_name.items():
        assert (f"`{command.usage}`" in for_member) == (command.role < Role.OWNER)
        assert (f"`{command.usage}`" in in_group) != command.private
        if command.role is Role.OWNER:
            assert "Only the owner" in await bot.chat.ask(f"/{name}", "member")
        if command.private:
            assert "not for groups" in await bot.chat.ask(f"/{name}", "owner", "team")
    open_in_groups = {
        n for n, c in COMMANDS.by_name.items() if c.role is Role.OWNER and not c.private
    }
    assert open_in_groups == {"allow", "revoke", "chat", "library", "webhook"}


async def test_sessions_can_be_left_and_gone_back_to_but_only_in_their_own_chat(bot, provider):
    await bot.chat.ask("plums are ripe")
    await bot.chat.ask("/new Trip")
    await bot.chat.ask("pack a kayak")
    assert b"plums" not in provider.requests[-1].raw
    [back] = (await bot.chat.answer("/switch")).commands
    for place in (("member",), ("owner", "team")):
        assert "has no session" in await bot.chat.ask(back, *place)
        assert "plums" not in await bot.chat.ask("/sessions", *place)

    await bot.chat.ask(back.upper())
    await bot.restart()
    await bot.chat.ask("what is ripe?")
    assert b"plums" in provider.requests[-1].raw and b"kayak" not in provider.requests[-1].raw
    assert "Trip" in await bot.chat.ask("/switch trip")


async def test_a_title_stays_text(bot):
    assert (await bot.chat.ask("/new [x](y) <at>*")).endswith(r"\[x\](y) \<at>\*")


async def test_usage_shows_the_cache_hit_rate(bot, provider):
    for text in "abc":
        await bot.chat.ask(text)
    prompt = sum(request.prompt_tokens for request in provider.requests)
    cached = sum(request.cached_tokens for request in provider.requests)
    assert cached > prompt // 2
    assert f"This session: {prompt:,} in ({cached / prompt:.0%} from" in await bot.chat.ask(
        "/usage"
    )
    assert "This session: 0 in" in await bot.chat.ask("/usage", "member")


async def test_model_switches_the_default_and_keeps_the_conversation(bot, provider):
    models = provider.model_json()["main"] | provider.model_json("anthropic")["main"]
    bot.write("model.json", {"main": models})
    provider.script(Say(calls=[("FileSystem", {"action": "list"}, "list.files:0")], reasoning="hm"))
    await bot.chat.ask("plums")
    [choose] = (await bot.chat.answer("/model")).commands
    await bot.chat.ask(choose)
    await bot.chat.ask("and?")
    assert (provider.requests[-1].wire, provider.rejected) == ("anthropic", [])
    assert b"plums" in provider.requests[-1].raw


async def test_soul_is_replaced_from_the_next_turn_and_the_old_text_is_handed_back(bot):
    await bot.chat.ask("hi")
    assert "You are PurrCat" in await bot.chat.ask("/soul You keep a lighthouse.\nYou are gruff.")
    assert "You keep a lighthouse.\nYou are gruff." in await bot.chat.ask("who are you?")


async def test_forget_takes_a_fact_out_of_every_search(bot, provider):
    memo = {"action": "add", "memo_data": {"user_profile": "每周五写周报"}}
    provider.script(Say(calls=[("Memo", memo)]), "好的")
    await bot.chat.ask("记住：我每周五写周报")
    assert "每周五写周报" in await bot.chat.ask("/memory 周报")
    [forget] = (await bot.chat.answer("/forget")).commands
    assert "Forgotten" not in await bot.chat.ask(forget, "member")
    assert "Forgotten" in await bot.chat.ask(forget)
    assert "周报" not in await bot.chat.ask("/memory 周报") + await bot.chat.ask("/memory")


async def test_a_secret_goes_to_its_file_and_nowhere_else(bot, provider):
    attempts = [
        (f"/sensor set feishu FEISHU_APP_SECRET {SECRET}", "owner", "team"),
        (f"/sensro set feishu FEISHU_APP_SECRET {SECRET}",),
        (f"/sensor set {SECRET}",),
        (f"/sensor set feishu {SECRET} FEISHU_APP_SECRET",),
        (f"/password {SECRET}",),
    ]
    for attempt in attempts:
        await bot.chat.ask(*attempt)
    assert SECRET not in str(bot.read("activate_sensor.json"))
    assert "is saved" in await bot.chat.ask(f'/sensor set Feishu_Bot feishu_app_secret="{SECRET}"')
    assert bot.read("activate_sensor.json")["feishu"]["env"] == {"FEISHU_APP_SECRET": SECRET}
    await bot.chat.ask(f"I set it to {SECRET}")
    elsewhere = bot.everything_stored() + str(bot.chat.lines).encode() + provider.requests[0].raw
    assert SECRET.encode() not in elsewhere


async def test_a_broken_file_is_reported_once_and_the_old_version_serves(bot):
    await bot.chat.ask("/bind")
    bot.write("settings.json", '{\n"owners": [],\n}')
    assert "echo" in await bot.chat.ask("still there?")
    assert "settings.json, line 3" in await bot.chat.ask("/allow", "owner", "club")
    await bot.settled()
    [report] = [text for text in bot.chat.texts("dm-owner") if "settings.json" in text]
    assert "line 3" in report and "previous version" in report


async def test_commands_pasted_together_are_carried_out_in_turn(bot):
    lines = [
        "/sensor set feishu FEISHU_APP_ID cli_a",
        f"/sensor set feishu FEISHU_APP_SECRET {SECRET}",
    ]
    answers = await bot.chat.answers_to(
        await bot.chat.say("\r\n".join([*lines, "/sensors enable feishu"]))
    )
    saved = {"enabled": True, "env": {"FEISHU_APP_ID": "cli_a", "FEISHU_APP_SECRET": SECRET}}
    assert len(answers) == 3 and bot.read("activate_sensor.json")["feishu"] == saved
    assert "one line" in await bot.chat.ask(f"{lines[0]}\nthanks")
    assert bot.read("activate_sensor.json")["feishu"] == saved


async def test_near_misses_do_what_was_meant(bot, provider):
    assert "You are PurrCat" in await bot.chat.ask("/soul show") + await bot.chat.ask("/soul")
    assert "You are PurrCat" in (bot.home.root / "core/SOUL.md").read_text()
    assert "**Conversation**" in await bot.chat.ask("/help？")
    await bot.chat.ask("/paradigm plan-only")
    assert (await bot.chat.answer("/new")).commands == ["/paradigm plan-only"]
    assert provider.requests == []


async def test_stop_offers_to_cancel_a_running_graph(bot, provider):
    provider.gate.clear()
    run = await start(bot, "draft-review a note")
    assert (await bot.chat.answer("/stop")).commands == [f"/cancel {run}"]
