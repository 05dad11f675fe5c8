"""What real providers and models do, each through the real command. The tests share one service."""

import base64
import dataclasses
import io
import itertools
import json
import time
from pathlib import Path

import pytest
import pytest_asyncio
from PIL import Image

from core.config.home import Home
from tests.fakes.bot import ProcessBot, eventually
from tests.fakes.models import prefixes
from tests.fakes.models.provider import Fail, Provider, Raw, Say
from tests.fakes.models.vendors import Internet, Qwen, error
from tests.fakes.workflows import asking

pytestmark = pytest.mark.asyncio(loop_scope="module")

LIST = ("FileSystem", {"action": "list", "path": "/agent_vm"})
RIDDLE = error(400, "E4711: unacceptable.", kind="")  # A refusal in words that say nothing.
timeouts = itertools.count(100)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    async with Internet(folder) as vendors:
        bot = ProcessBot(Home(folder / "home"), vendors["qwen"])
        bot.environment |= vendors.environment
        bot.write("graphs/ship.json", asking())
        try:
            yield await bot.start(), vendors
        finally:
            await bot.close()


class Chat:
    """The owner's chat, in a new session."""

    def __init__(self, bot, vendors, any_server):
        self.bot, self.vendors, self.any = bot, vendors, any_server
        self.ask, self.messenger = bot.chat.ask, bot.chat

    def use(self, *entries, **roles):
        """An entry that differs from the last test's has learnt nothing yet."""
        main = {name: entry for each in entries for name, entry in each.items()}
        fresh = {name: entry | {"timeout": next(timeouts)} for name, entry in main.items()}
        self.bot.write("model.json", {"main": fresh, **roles})

    def at(self, name, model=None, **more):
        self.use(self.vendors.entry(name, model, **more))
        return self.vendors[name]

    async def show(self, colour):
        Image.new("RGB", (30, 30), colour).save(file := io.BytesIO(), "PNG")
        data = base64.b64encode(file.getvalue()).decode()
        block = {"type": "image", "mimeType": "image/png", "data": data}
        return data, await self.ask(f"This is {colour}.", blocks=[block])

    async def told(self):
        await self.bot.settled()
        return "\n".join(self.messenger.texts())


@pytest_asyncio.fixture(loop_scope="module")
async def chat(service):
    bot, vendors = service
    for vendor in vendors.values():
        vendor.requests.clear()
        vendor.rejected.clear()
    async with Provider() as any_server:
        chat = Chat(bot, vendors, any_server)
        chat.use(any_server.model_json()["main"])
        await chat.ask("/new")
        await bot.settled()
        bot.chat.received.clear()
        yield chat


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def quote_result(request):
    return "Result: " + request.new_results[0]


async def use_a_tool(chat, vendor):
    vendor.script(Say("⏳ Looking.", [LIST], "Hmm."), Say("Done.", reasoning="So."))
    assert await chat.ask("What is there?") == "Done."


# Providers


@pytest.mark.parametrize(
    ("name", "model", "wire", "refusals"),
    [
        ("openai", "gpt-6.2-sol", "responses", 0),
        ("openai", "gpt-5.2", "openai", 0),
        ("azure", "gpt-6-luna", "responses", 0),
        ("azure", "team-chat", "responses", 2),
        ("azure", "team-old", "openai", 1),
    ],
)
async def test_openai_s_models_get_the_wire_and_the_limit_that_they_take(
    chat, name, model, wire, refusals
):
    vendor = chat.at(name, model, max_output=5000)
    await use_a_tool(chat, vendor)
    last = vendor.requests[-1]
    limit = "max_output_tokens" if wire == "responses" else "max_completion_tokens"
    assert (last.wire, last.body[limit], len(vendor.rejected)) == (wire, 5000, refusals)
    assert last.cached_tokens == vendor.requests[-2].prompt_tokens


async def test_gpt_at_another_host_has_openai_s_rules_and_falls_back_on_the_older_wire(chat):
    chat.any.wires = ("openai",)
    chat.use({"openai:gpt-6-luna": chat.any.model_json(max_output=77)["main"]["openai:stand-in"]})
    await use_a_tool(chat, chat.any)
    assert [each.body["max_completion_tokens"] for each in chat.any.requests] == [77, 77]


async def test_responses_gets_its_reasoning_back_and_the_older_wire_s_parameters(chat):
    vendor = chat.at("openai", extra_body={"reasoning_effort": "low"})
    await use_a_tool(chat, vendor)
    first, second = (each.body for each in vendor.requests)
    assert first["reasoning"] == {"effort": "low", "context": "all_turns"}
    assert first["prompt_cache_key"] == second["prompt_cache_key"]
    thought, said, call, _ = second["input"][len(first["input"]) :]
    assert thought["encrypted_content"] and said["phase"] == "commentary" and call["id"]


async def test_claude_s_thoughts_go_back_in_order_and_never_under_another_prefix(chat):
    vendor = chat.at("anthropic")
    for _ in range(4):
        await use_a_tool(chat, vendor)
    kinds = [block["type"] for block in vendor.requests[-1].messages[-2]["content"]]
    assert kinds == ["thinking", "text", "thinking", "tool_use"]
    assert vendor.requests[-1].body["max_tokens"] == 128_000
    await chat.ask("/compact")
    vendor.requests.clear()
    await use_a_tool(chat, vendor)
    before, after = (each.raw.count(b'"signature"') for each in vendor.requests)
    assert b"Looking." in vendor.requests[0].raw and (before, after) == (0, 2)
    assert not vendor.rejected


async def test_a_provider_s_own_limits_count_before_the_catalogue_s(chat, monkeypatch):
    vendor = chat.at("anthropic")
    limits = {"max_input_tokens": 345_000, "max_tokens": 21_000}
    monkeypatch.setattr(vendor, "listed", [vendor.listed[0] | limits])
    await chat.ask("hi")
    assert vendor.requests[0].body["max_tokens"] == 21_000
    assert "345,000" in await chat.ask("/status")


async def test_openrouter_gets_whole_thoughts_and_caches_claude(chat):
    vendor = chat.at("openrouter")
    await use_a_tool(chat, vendor)
    first, second = vendor.requests
    [detail] = second.messages[-2]["reasoning_details"]
    assert detail["text"] == "Hmm." and second.cached_tokens == first.prompt_tokens
    assert "$2 in and $10 out" in await chat.ask("/model")


async def test_deepseek_gets_a_reasoning_field_on_replies_that_had_none(chat):
    vendor = chat.at("deepseek")
    vendor.script(Say("", [LIST]), "Done.")
    await chat.ask("What is there?")
    assert "thanks" in await chat.ask("thanks") and not vendor.rejected


async def test_an_unknown_model_at_deepseek_is_not_blamed_on_the_account(chat):
    chat.at("deepseek", "deepseek-flsh")
    answer = await chat.ask("hi")
    assert "does not serve" in answer and "deepseek-v4-pro" in answer and "account" not in answer


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("deepseek", "insufficient_system_resource"),
        ("deepseek", "aborted"),
        ("glm", "network_error"),
    ],
)
async def test_half_an_answer_that_a_provider_gave_up_on_is_asked_for_again(chat, name, reason):
    chat.at(name).script(Say("The answer is", finish=reason), "The answer is four.")
    assert await chat.ask("Two and two?") == "The answer is four."


@pytest.mark.parametrize("name", ["glm", "openai", "anthropic"])
async def test_an_unknown_finish_reason_is_not_a_whole_answer(chat, name):
    chat.at(name).script(Say("The answer is", finish="moon_phase"))
    answer = await chat.ask("Two and two?")
    assert answer.startswith("The answer is") and "may not be whole" in answer


async def test_a_reply_that_fills_glm_s_window_brings_a_compaction(chat):
    vendor = chat.at("glm")
    for number in range(4):
        vendor.script("Noted.")
        await chat.ask(f"Part {number}: " + "word " * 3000)
    vendor.script(Say("The ans", finish="model_context_window_exceeded"))
    vendor.script(*[lambda r: "Four." if "Two and two" in r.new_texts[-1] else "Words."] * 9)
    assert await chat.ask("Two and two?") == "Four."
    assert b"purrcat-summary>" in vendor.requests[-1].raw
    vendor._steps.clear()


@pytest.mark.parametrize(("name", "model"), [("glm", "glm-5.3"), ("deepseek", "deepseek-v4-pro")])
async def test_a_picture_for_the_vision_entry_does_not_fail_a_text_model(chat, name, model):
    chat.use(chat.vendors.entry(name, model), vision=chat.any.model_json()["main"])
    picture, _ = await chat.show("red")
    assert chat.any.requests[0].pictures == [picture]
    for word in ("one", "two"):
        assert word in await chat.ask(word)
    assert len(chat.vendors[name].rejected) == (name == "glm")  # The catalogue knows of the other.


async def test_qwen_s_limit_for_a_minute_is_waited_out(chat):
    busy = dataclasses.replace(Qwen.MINUTE_SPENT, headers={"Retry-After": "0.1"})
    chat.at("qwen-intl").script(busy, "Here.")
    assert await chat.ask("hi") == "Here."


async def test_gemini_takes_over_another_model_s_call_and_the_owner_is_told(chat):
    gemini = chat.vendors["gemini"]
    chat.use(chat.any.model_json()["main"], chat.vendors.entry("gemini"))
    chat.any.script(Say("", [LIST]), Fail(503), Fail(503))
    gemini.script("Done.")
    await chat.ask("What is there?")
    told = await chat.told()
    assert "Done." in told and not gemini.rejected
    assert "failed to run openai:stand-in" in told and "openai:gemini-3.8-flash answers" in told
    for command in ("/status", "/model"):
        assert "as the fallback for openai:stand-in" in await chat.ask(command)


async def test_gemini_s_wait_is_read_from_the_body(chat):
    vendor, times = chat.at("gemini"), []
    steps = vendor.quota_spent("0.3s"), "Here.", vendor.quota_spent("4000s")
    vendor.script(*(lambda _, step=step: times.append(time.monotonic()) or step for step in steps))
    assert await chat.ask("hi") == "Here." and times[1] - times[0] >= 0.3
    await chat.messenger.say("again")
    await chat.messenger.gets("4000 s")
    await chat.ask("/stop")


async def test_a_request_above_groq_s_allowance_is_made_smaller(chat, monkeypatch):
    vendor = chat.at("groq")
    monkeypatch.setattr(vendor, "allowance", 8000)
    monkeypatch.setattr(vendor, "default", "Noted.")
    for number in range(6):
        assert await chat.ask(f"Part {number}: " + "word " * 1000) == "Noted."
    assert len(vendor.rejected) == 1 and "of 8,000 tokens" in await chat.ask("/status")


@pytest.mark.parametrize("window", [4096, 12_000])
async def test_ollama_at_any_address_is_never_sent_more_than_its_window(chat, monkeypatch, window):
    vendor = chat.at("ollama")
    for name, value in {"context_length": window, "is_loaded": False, "default": "Noted."}.items():
        monkeypatch.setattr(vendor, name, value)
    for number in range(6):
        assert await chat.ask(f"Part {number}: " + "word " * (window // 10)) == "Noted."
    assert f"of {window:,} tokens" in await chat.ask("/status") and not vendor.truncated


async def test_free_form_arguments_survive_constrained_decoding(chat):
    bot, vendor = chat.bot, chat.at("ollama")
    server = Path(__file__).parents[3] / ".cache/mcp-time/bin/mcp-server-time"
    bot.write("mcp_config.json", {"mcpServers": {"time": {"command": str(server)}}})
    call = {"server_name": "time", "tool_name": "get_current_time"}
    vendor.script(Say("", [("CallMCP", call | {"arguments": {"timezone": "Asia/Tokyo"}})]))
    vendor.script(quote_result)
    assert "+09:00" in await chat.ask("The time in Tokyo?")
    bot.write("mcp_config.json", {})

    start = {"action": "add", "graph_name": "ship", "inputs": {"colour": "red"}}
    vendor.script(Say("", [("Task", start)]), quote_result)
    assert "colour" in await chat.ask("Ship it in red.")  # The graph has no such input.


# What models write


@pytest.mark.parametrize(
    "text", ["<think>x</think>It is four.", "Let me add.\n</think>\n\nIt is four."]
)
async def test_reasoning_in_the_text_stays_out_of_the_chat_and_goes_back(chat, text):
    chat.any.script(text)
    assert await chat.ask("Two and two?") == "It is four."
    await chat.ask("thanks")
    assert chat.any.requests[-1].messages[-2]["content"].endswith("</think>\n\nIt is four.")


async def test_a_call_that_is_written_into_the_text_is_run_or_asked_for_again(chat):
    write = {"action": "write", "path": "/agent_vm/written.txt", "content": "done"}
    call = json.dumps({"name": "FileSystem", "arguments": write})
    chat.any.script(
        f"<tool_call>{call[:-5]}</tool_call>", f"<tool_call>{call}</tool_call>", "Saved."
    )
    assert await chat.ask("Save it.") == "Saved."
    assert "Make it again as a tool call" in chat.any.requests[1].new_results[0]
    assert [each.read_text() for each in chat.bot.home.root.rglob("written.txt")] == ["done"]
    assert "tool_call" not in await chat.told()


async def test_arguments_that_a_proxy_sent_twice_are_run_once(chat):
    whole = json.dumps({"action": "write", "path": "/agent_vm/twice.txt", "content": "once"})
    pieces = [{"index": 0, "id": "c", "function": {"name": "FileSystem", "arguments": "{}"}}]
    pieces += [{"index": 0, "function": {"arguments": whole}}] * 2
    chat.any.script(Raw([*(chunk(tool_calls=[each]) for each in pieces), chunk("tool_calls")]))
    await chat.ask("Save it.")
    assert len(chat.any.requests[1].new_results) == 1
    assert [each.read_text() for each in chat.bot.home.root.rglob("twice.txt")] == ["once"]


@pytest.mark.parametrize("says_how_many", [True, False])
async def test_a_picture_too_many_pushes_out_the_oldest(chat, says_how_many):
    vendor = chat.at("groq") if says_how_many else chat.any
    chat.any.rule = lambda request: len(request.pictures) > 3 and RIDDLE
    pictures = [(await chat.show(colour))[0] for colour in ("red", "blue", "tan", "gold", "pink")]
    assert vendor.requests[-1].pictures == pictures[2:]
    await chat.ask("thanks")
    assert prefixes.extends(vendor.requests[-1], vendor.requests[-2])


@pytest.mark.parametrize("host_is_known", [True, False])
async def test_a_history_is_respelled_for_a_provider_with_stricter_rules(chat, host_is_known):
    await use_a_tool(chat, chat.at("kimi"))
    await chat.show("red")
    mistral = chat.at(
        "mistral", **{} if host_is_known else {"base_url": chat.vendors["mistral"].url}
    )
    for _ in range(2):
        await use_a_tool(chat, mistral)
    assert bool(mistral.rejected) != host_is_known and mistral.requests[-1].pictures
    assert prefixes.breaks([r for r in mistral.requests if not r.reason][1:]) == []


# Refusals that we do not know


async def test_a_picture_that_is_refused_in_unknown_words_does_not_lose_its_message(chat):
    chat.any.rule = lambda request: request.pictures and RIDDLE
    _, answer = await chat.show("red")
    assert "This is red." in answer and "cannot see" in answer


async def test_an_overflow_in_unknown_words_brings_a_compaction(chat):
    chat.any.rule = lambda request: len(request.raw) > 40_000 and RIDDLE
    chat.any.default = "Noted."
    for number in range(8):
        assert await chat.ask(f"Part {number}: " + "word " * 1500) == "Noted."
    assert b"purrcat-summary>" in chat.any.requests[-1].raw


async def test_one_message_that_overflows_in_unknown_words_is_clipped(chat):
    chat.any.rule = lambda request: len(request.raw) > 20_000 and RIDDLE
    chat.any.default = "Noted."
    await chat.ask("First words " + "word " * 10_000 + "last words")
    assert "Noted." in await chat.told()
    assert all(words in chat.any.requests[-1].raw for words in (b"First words", b"last words"))


@pytest.mark.parametrize(
    "refusal", [RIDDLE, Fail(418), Fail(403, b"<html>Blocked</html>"), Fail(500)]
)
async def test_content_that_is_refused_in_any_way_does_not_fail_the_chat_for_good(chat, refusal):
    if refusal.status == 500:
        refusal = dataclasses.replace(refusal, headers={"Retry-After": "0.01"})
    chat.any.rule = lambda request: b"poison" in request.raw and refusal
    await chat.ask("Remember the number 17.")
    assert "echo" not in await chat.ask("poison")
    await chat.ask("Still there?")
    assert "Still there?" in await chat.told()
    assert b"the number 17" in chat.any.requests[-1].raw


@pytest.mark.parametrize("place", [0, 2, 4])
async def test_only_the_exchange_that_a_provider_objects_to_is_given_up(chat, place):
    texts = [f"number {number}" for number in range(4)]
    for text in [*texts[:place], "poison", *texts[place:]]:
        await chat.ask(text)
    chat.any.rule = lambda request: b"poison" in request.raw and RIDDLE
    await chat.ask("Still there?")
    told = await chat.told()
    assert "Still there?" in told and "left that out" in told
    assert all(text.encode() in chat.any.requests[-1].raw for text in texts)


async def test_a_summary_that_a_provider_objects_to_is_given_up(chat):
    for text in ("one", "two", "three"):
        await chat.ask(text)
    chat.any.script("They spoke of poison.")
    await chat.ask("/compact")
    chat.any.rule = lambda request: b"poison" in request.raw and RIDDLE
    await chat.ask("Still there?")
    told = await chat.told()
    assert "Still there?" in told and "out of view" in told


async def test_a_filter_that_judges_the_last_message_costs_only_that_message(chat):
    await chat.ask("Remember the number 17.")
    chat.any.rule = lambda request: "poison" in request.new_texts[-1] and RIDDLE
    assert "left that out" in await chat.ask("poison")
    await chat.ask("Still there?")
    assert prefixes.extends(chat.any.requests[-1], chat.any.requests[0])


@pytest.mark.parametrize(("status", "only_large"), [(500, False), (503, True)])
async def test_an_outage_withdraws_nothing(chat, status, only_large):
    outage = Fail(status, headers={"Retry-After": "0.01"})
    chat.any.rule = lambda request: (b"first" in request.raw or not only_large) and outage
    first = await chat.messenger.say("first")
    await chat.messenger.until(lambda: "failed to run" in "".join(chat.messenger.texts()[-1:]))
    await chat.messenger.say("second")
    await eventually(lambda: any(b"second" in each.raw for each in chat.any.requests))
    chat.any.rule = lambda request: None
    await chat.ask("third")
    answer = (await chat.messenger.answers_to(first))[-1].text
    assert "first" in answer and "second" in answer


# Keys


@pytest.mark.parametrize(
    ("name", "key"),
    [("openai:glm-5.4", "a-key"), ("openai:qwen3:8b", "a-key"), ("anthropic:MiniMax-M3", "a-key")],
)
async def test_a_key_is_not_sent_to_a_guessed_host(chat, name, key):
    chat.use({name: {"api_keys": [key]}})
    assert "guessed host" in await chat.ask("hi")
    chat.use({name: {"api_keys": [key]}}, chat.any.model_json()["main"])
    await chat.ask("hi")
    assert "Meanwhile openai:stand-in answers" in await chat.told()
    assert not any(vendor.requests for vendor in chat.vendors.values())


async def test_a_key_that_is_given_in_the_chat_goes_to_the_provider_that_was_named(chat):
    chat.use()
    assert "base_url" in await chat.ask("/config model.azure.key azure-key-0123456789")
    await chat.ask(f"/config model.openai.key {chat.vendors['openai'].key}")
    await chat.ask(f"/config model.azure.url https://{chat.vendors['azure'].host}")
    for name in ("azure", "qwen", "qwen-intl"):
        await chat.ask(f"/config model.{name}.key {chat.vendors[name].key}")
    assert "guess" in await chat.ask("/config model.vision.openai:qwen4-max.key another-key")
    names = list(chat.bot.read("model.json")["main"])
    for entry, name in zip(names, ("openai", "azure", "qwen", "qwen-intl"), strict=True):
        await chat.ask(f"/model {entry}")
        await chat.ask("hi")
        assert [each.key for each in chat.vendors[name].requests] == [chat.vendors[name].key]
