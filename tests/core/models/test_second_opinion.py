"""Our requests beside pydantic-ai's, and under the vendors' SDK types. We wrote neither.

Both clients hold one conversation with each vendor's stand-in: a picture, reasoning, two calls, an
answer, and another question. Their last requests must say the same.
"""

import base64
import functools
import json
import re
from dataclasses import astuple

import anthropic.types.message_create_params as anthropic_params
import openai.types.chat.completion_create_params as chat_params
import openai.types.responses.response_create_params as responses_params
import pytest
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic import TypeAdapter, ValidationError
from pydantic_ai import Agent, BinaryContent, Tool
from pydantic_ai.models import infer_model
from pydantic_ai.providers import infer_provider_class

from core.base.messages import Picture, ToolResult, Transcript, UserMessage
from core.tools.specs import SPECS
from tests.fakes.models import vendors
from tests.fakes.models.provider import Say

PICTURE = b"\x89PNG not really"
SCRIPT = (
    Say("Looking.", [("Search", {"query": "猫"}, "callAAAAA"), ("Memo", {}, "callBBBBB")], "Hmm."),
    Say("A cat.", reasoning="So."),
    "You are welcome.",
)
# The stand-in, its model, and what pydantic-ai calls the provider.
CASES = {
    "deepseek": (vendors.DeepSeek, "deepseek-flash", "deepseek"),
    "qwen": (vendors.Qwen, "qwen3.7-plus", "alibaba"),
    "kimi": (vendors.Kimi, "kimi-k2.6", "moonshotai"),
    "glm": (vendors.GLM, "glm-5.4", "zai"),
    "minimax": (vendors.MiniMax, "MiniMax-M3", "openai-chat"),
    "openai": (vendors.OpenAI, "gpt-6.2-sol", "openai-responses"),
    "openai-chat": (vendors.OpenAI, "gpt-5.2", "openai-chat"),
    "azure": (vendors.Azure, "gpt-6.1-terra", "azure-responses"),
    "anthropic": (vendors.Anthropic, "claude-sonnet-5-5", "anthropic"),
    "openrouter": (vendors.OpenRouter, "anthropic/claude-sonnet-5.5", "openrouter"),
    "gemini": (vendors.Gemini, "gemini-3.8-flash", "openai-chat"),
    "ollama": (vendors.Ollama, "qwen3", "ollama"),
}
# Fields that only one client sends, none of which changes what the model reads.
OWN_CHOICES = {"tool_choice", "strict", "cache_control", "prompt_cache_key", "prompt_cache_options"}
# What a vendor adds to OpenAI's types.
ADDITIONS = {
    "deepseek": {"reasoning_content"},
    "qwen": {"reasoning_content"},
    "kimi": {"reasoning_content"},
    "glm": {"reasoning_content", "thinking", "tool_stream"},
    "openrouter": {"reasoning_details"},
    "gemini": {"extra_content"},
    "ollama": {"reasoning"},
}
TYPES = {
    "openai": chat_params.CompletionCreateParamsStreaming,
    "responses": responses_params.ResponseCreateParamsStreaming,
    "anthropic": anthropic_params.MessageCreateParamsStreaming,
}
adapter_for = functools.cache(lambda wire: TypeAdapter(TYPES[wire]))


async def ours(bench, vendor, model):
    bench.use({"main": vendor.entry(model, vendor.wires[0])})
    vendor.script(*SCRIPT)
    picture = Picture("image/png", base64.b64encode(PICTURE).decode())
    transcript = Transcript("Be brief.", SPECS, [UserMessage("What is this?", (picture,))])
    for _ in SCRIPT:
        reply = (await bench.send(transcript)).message
        results = [ToolResult(call.id, "found") for call in reply.tool_calls]
        transcript.messages += [reply, *(results or [UserMessage("Thanks.")])]
    return vendor.requests[-1]


async def theirs(vendor, model, provider):
    if provider == "anthropic":
        client = AsyncAnthropic(base_url=vendor.url.removesuffix("/v1"), api_key=vendor.key)
    else:
        vendor.keys.add("any")
        client = AsyncOpenAI(base_url=vendor.url, api_key=vendor.key or "any")

    def connect(name):
        field = "anthropic_client" if provider == "anthropic" else "openai_client"
        return infer_provider_class(name)(**{field: client})

    async def listen(_, events):
        async for _ in events:
            pass

    vendor.script(*SCRIPT)
    agent = Agent(
        infer_model(f"{provider}:{model}", connect),
        system_prompt="Be brief.",
        tools=[Tool.from_schema(lambda **_: "found", *astuple(spec)) for spec in SPECS],
        model_settings={"openai_store": False} if "responses" in provider else {},
    )
    async with client:
        question = ["What is this?", BinaryContent(PICTURE, media_type="image/png")]
        history = (await agent.run(question, event_stream_handler=listen)).all_messages()
        await agent.run("Thanks.", message_history=history, event_stream_handler=listen)
    return vendor.requests[-1]


def meaning(value, field=""):
    """A request without what two correct clients may spell differently."""
    if field in ("content", "system") and isinstance(value, str):
        value = [{"type": "text", "text": value}]
    if field == "arguments" and isinstance(value, str):
        return json.loads(value)
    if field in ("parameters", "input_schema"):  # pydantic-ai rewrites schemas for strict mode.
        return sorted(value["properties"])
    if isinstance(value, list):
        parts = [meaning(each) for each in value]
        has_picture = any("image" in str(part.get("type")) for part in parts if type(part) is dict)
        return sorted(parts, key=lambda part: part["type"]) if has_picture else parts
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if k not in OWN_CHOICES and v not in (None, "")}
        return {name: meaning(each, name) for name, each in kept.items()}
    if field == "signature":  # The stand-in checks it, against each client's own prefix.
        return "signed"
    if isinstance(value, str):
        return re.sub(r"\s+", " ", re.sub(r"^(rs|msg|fc)_\w+", r"\1", value))
    return value


def undeclared(sent, checked):
    """The names of the fields that validation has dropped. Lists are validated as they are read."""
    if isinstance(sent, dict):
        inner = (undeclared(sent[name], checked[name]) for name in sent if name in checked)
        return set(sent).difference(checked).union(*inner)
    if isinstance(sent, list):
        return set().union(*map(undeclared, sent, checked))
    return set()


@pytest.mark.parametrize("name", CASES)
async def test_we_send_what_pydantic_ai_sends(bench, name):
    kind, model, provider = CASES[name]
    async with kind() as vendor:
        mine = (await ours(bench, vendor, model)).body
        other = (await theirs(vendor, model, provider)).body
    assert meaning(mine) == meaning(other) and not vendor.rejected


@pytest.mark.parametrize("name", CASES)
async def test_our_requests_have_the_sdk_s_types(bench, name):
    kind, model, _ = CASES[name]
    async with kind() as vendor:
        request = await ours(bench, vendor, model)
    checked = adapter_for(request.wire).validate_python(request.body)
    assert undeclared(request.body, checked) == ADDITIONS.get(name, set())


def test_the_types_would_show_a_wrong_request():
    body = {"model": "m", "stream": True, "messages": [{"role": "tool", "content": "no id"}]}
    with pytest.raises(ValidationError, match="tool_call_id"):
        undeclared(body, adapter_for("openai").validate_python(body))
