"""Which model and host a home ends up with: retired models, set-up, and the doctor."""

import json
from datetime import timedelta

import pytest

from core.models.catalogue import today
from tests.fakes.models.provider import Fail
from tests.fakes.models.vendors import Anthropic, DeepSeek, Internet, Ollama, OpenAI
from tests.fakes.terminal import terminal


def in_days(days):
    return (today() + timedelta(days=days)).isoformat()


async def findings(bot):
    _, out, _ = await bot.command("doctor", "--json")
    rows = json.loads(out)["findings"]
    return [(row["status"], row["message"]) for row in rows if row["check"] == "model"]


async def test_a_home_with_a_retired_model_is_told_its_successor_once_with_a_button(new_process):
    async with DeepSeek() as vendor:
        entry = vendor.entry("deepseek-chat", rpm=50)
        spare = new_process.read("model.json")["main"]
        new_process.write("model.json", {"main": entry, "task": spare | entry})
        bot = await new_process.start()
        assert "Its successor is deepseek-flash" in await bot.chat.ask("hi")
        notice = await bot.chat.until(
            lambda: next((r for r in bot.chat.received if r.commands), None)
        )
        assert "openai:deepseek-chat was retired on 2026-07-24" in notice.text
        assert ("fault", notice.text) in await findings(bot)

        await bot.restart()
        assert (await bot.chat.answer("/model")).commands == notice.commands
        assert "owner" in await bot.chat.ask(notice.commands[0], "member")
        assert "deepseek-flash" in await bot.chat.ask(notice.commands[0])
        assert "there?" in await bot.chat.ask("Are you there?")
        renamed = {"openai:deepseek-flash": entry["openai:deepseek-chat"]}
        assert bot.read("model.json") == {"main": renamed, "task": spare | renamed}
        assert list(bot.read("model.json")["task"]) == [*spare, *renamed]
        assert bot.chat.texts().count(notice.text) == 2  # The notice, and the answer to "hi".


async def test_a_retired_model_that_variables_name_is_replaced_without_storing_the_key(new_process):
    async with DeepSeek() as vendor:
        new_process.write("model.json", {})
        new_process.environment |= {"DEEPSEEK_API_KEY": vendor.key, "DEEPSEEK_BASE_URL": vendor.url}
        new_process.environment["PURRCAT_MODEL"] = "deepseek-reasoner"
        bot = await new_process.start()
        await bot.chat.ask((await bot.chat.answer("/model")).commands[0])
        assert "there?" in await bot.chat.ask("Are you there?")
    entry = {"api_keys": ["${DEEPSEEK_API_KEY}"], "base_url": vendor.url}
    assert bot.read("model.json") == {"main": {"openai:deepseek-flash": entry}}


async def test_a_host_that_still_lists_a_retired_name_is_believed(new_bot, provider):
    provider.listed = [{"id": "deepseek-chat"}]
    entry = provider.model_json()["main"]["openai:stand-in"]
    new_bot.write("model.json", {"main": {"openai:deepseek-chat": entry}})
    bot = await new_bot.start()
    assert "retired" not in await bot.chat.ask("/model")


@pytest.mark.parametrize("words", ["", "stand-in", "stand-in NEW", "stand-in a b", "nobody new"])
async def test_a_replacement_that_is_not_clear_changes_nothing(bot, words):
    before = bot.read("model.json")
    answer = await bot.chat.ask(f"/model replace {words}")
    assert "/model replace" in answer or "no such model" in answer
    assert bot.read("model.json") == before


async def test_the_doctor_warns_sixty_days_ahead_and_of_every_role(new_process):
    async with OpenAI() as vendor:
        soon, later = vendor.models[:2]
        vendor.listed[0]["shutdown_date"], vendor.listed[1]["shutdown_date"] = map(
            in_days, (59, 62)
        )
        main, image = vendor.entry(soon) | vendor.entry(later), vendor.entry("gpt-image-1")
        new_process.write("model.json", {"main": main, "image": image})
        found = await findings(new_process)
    [warning] = (message for status, message in found if status == "warning")
    assert warning.startswith(
        f"openai:{soon} will be retired on {vendor.listed[0]['shutdown_date']}"
    )
    [fault] = (message for status, message in found if status == "fault")
    assert "gpt-image-1 was retired" in fault and "gpt-image-2.6-flare" in fault


async def test_set_up_passes_over_a_candidate_that_the_provider_has_retired(new_process):
    async with Anthropic() as vendor:
        vendor.listed[0] |= {"lifecycle": "retired", "retires_at": f"{in_days(-1)}T00:00:00Z"}
        flags = "--provider", "anthropic", "--base-url", vendor.url, "--api-key", vendor.key
        assert (await new_process.command("setup", *flags))[0] == 0
    assert next(iter(new_process.read("model.json")["main"])) == f"anthropic:{vendor.models[1]}"


async def test_a_model_that_refuses_tools_fails_set_up_and_the_doctor(new_process, provider):
    provider.rule = lambda request: "tools" in request.body and Fail(400, "No tools here.")
    status, _, errors = await new_process.command("setup", "--yes")
    assert status == 1 and "No tools here." in errors
    [(status, message)] = await findings(new_process)
    assert status == "fault" and "No tools here." in message


async def test_set_up_and_the_doctor_say_how_to_widen_ollama_s_window(new_process):
    async with Ollama() as vendor:
        vendor.context_length = 4096
        _, out, _ = await new_process.command(
            "setup", "--provider", "ollama", "--base-url", vendor.url
        )
        warnings = [text for status, text in await findings(new_process) if status == "warning"]
    assert all("4,096" in text and "OLLAMA_CONTEXT_LENGTH" in text for text in (out, *warnings))
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("flags", "has_a_model", "words"),
    [
        (["--model", "glm-5.4"], False, "guessed host"),
        (["--model", "gpt-6-luna"], True, "guessed host"),
        (["--provider", "azure"], False, "AZURE_OPENAI_ENDPOINT"),
    ],
)
async def test_set_up_does_not_guess_where_a_key_goes(new_process, flags, has_a_model, words):
    if not has_a_model:
        new_process.write("model.json", {})
    before = new_process.read("model.json")
    status, _, errors = await new_process.command("setup", *flags, "--api-key", "k", "--no-check")
    assert status == 1 and words in errors and new_process.read("model.json") == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--provider", "openai", "--api-key", "sk-new"], "another key"),
        (["--api-key", "sk-new"], "another key"),
        (["--base-url", "https://api.openai.com/v1"], "needs a key"),
    ],
)
async def test_a_relay_s_key_and_address_are_used_only_together(new_process, flags, words):
    new_process.write("model.json", {})
    new_process.environment |= {
        "OPENAI_API_KEY": "sk-relay",
        "OPENAI_BASE_URL": "http://relay.test",
    }
    status, _, errors = await new_process.command("setup", *flags, "--no-check")
    assert status == 1 and words in errors and new_process.read("model.json") == {}


async def test_set_up_moves_a_saved_model_that_is_retired_on_to_its_successor(new_process):
    async with DeepSeek() as vendor:
        [entry] = vendor.entry(rpm=50).values()
        for is_interactive in (False, True):
            new_process.write("model.json", {"main": {"openai:deepseek-chat": entry}})
            if is_interactive:
                with terminal(new_process, "setup") as screen:
                    for question in ("Language", "Time zone", "Switch to openai:deepseek-flash"):
                        await screen.answer(question)
                    await screen.see("is saved")
            else:
                assert (await new_process.command("setup", "--yes"))[0] == 0
            assert new_process.read("model.json") == {"main": {"openai:deepseek-flash": entry}}


async def test_set_up_keeps_another_provider_s_entry_of_the_usual_name(new_process, tmp_path):
    async with Internet(tmp_path) as vendors:
        new_process.environment |= vendors.environment
        new_process.write("model.json", {"main": (azure := vendors.entry("azure"))})
        await new_process.command(
            "setup", "--provider", "openai", "--api-key", vendors["openai"].key
        )
    first, second = new_process.read("model.json")["main"].items()
    assert first[1]["api_keys"] == [vendors["openai"].key] and dict([second]) == azure


async def test_two_retired_names_become_one_entry_and_a_misspelt_one_is_pointed_out(new_bot):
    async with DeepSeek() as vendor:
        main = vendor.entry("deepseek-chat") | vendor.entry("deepseek-reasoner")
        new_bot.write("model.json", {"main": main})
        bot = await new_bot.start()
        for command in (await bot.chat.answer("/model")).commands[1:]:
            assert "does not list" not in await bot.chat.ask(command)
        assert bot.read("model.json") == {"main": vendor.entry("deepseek-flash")}
        assert "does not list" in await bot.chat.ask("/model replace deepseek-flash deepseek-flahs")


async def test_an_entry_at_a_relay_stays_there_when_its_model_or_key_changes(new_process, provider):
    new_process.environment |= {"OPENAI_API_KEY": provider.key, "OPENAI_BASE_URL": provider.url}
    entry = {"api_keys": ["${OPENAI_API_KEY}"]}
    new_process.write("model.json", {"main": {"openai:deepseek-chat": entry}})
    bot = await new_process.start()
    await bot.chat.ask("/model replace deepseek-chat deepseek-flash")
    assert bot.read("model.json") == {"main": {"openai:deepseek-flash": entry}}
    await bot.command("setup", "--api-key", "sk-renewed", "--no-check")
    renewed = {"api_keys": ["sk-renewed"], "base_url": provider.url}
    assert bot.read("model.json") == {"main": {"openai:deepseek-flash": renewed}}


async def test_a_successor_does_not_take_the_place_of_another_account(new_process, provider):
    async with DeepSeek() as vendor:
        reseller = {"openai:deepseek-flash": provider.model_json()["main"]["openai:stand-in"]}
        new_process.write(
            "model.json", before := {"main": vendor.entry("deepseek-chat") | reseller}
        )
        assert (await new_process.command("setup", "--yes"))[0] == 1
    assert new_process.read("model.json") == before


async def test_a_key_that_is_given_alone_goes_to_the_provider_that_it_shows(new_process):
    new_process.environment["DEEPSEEK_API_KEY"] = "sk-deepseek"
    new_process.write("model.json", {})
    assert "another key" in (await new_process.command("setup", "--api-key", "k", "--no-check"))[2]
    await new_process.command("setup", "--api-key", "sk-ant-0", "--no-check")
    [entry] = new_process.read("model.json")["main"].values()
    assert entry == {"api_keys": ["sk-ant-0"], "base_url": "https://api.anthropic.com/v1"}
