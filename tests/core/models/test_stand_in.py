"""The vendors' own SDKs confirm that the stand-in speaks the real wires."""

import json

import anthropic
import openai
import pytest

from tests.fakes.models.provider import Provider, Say, embed

HELLO = {"role": "user", "content": "hello"}
ANSWER = Say("Looking.", calls=[("Search", {"q": "猫"})], reasoning="Hmm.")


async def test_openai_sdk_reads_the_stand_in():
    async with Provider() as p, openai.AsyncOpenAI(base_url=p.url, api_key=p.key) as client:
        p.script("first", ANSWER)
        for _ in range(2):
            async with client.chat.completions.stream(model="m", messages=[HELLO]) as stream:
                reply = await stream.get_final_completion()
        message = reply.choices[0].message
        assert (message.content, message.reasoning_content) == ("Looking.", "Hmm.")
        assert json.loads(message.tool_calls[0].function.arguments) == {"q": "猫"}
        assert reply.usage.prompt_tokens_details.cached_tokens == reply.usage.prompt_tokens > 0
        vectors = await client.embeddings.create(model="m", input=["a cat"])
        assert vectors.data[0].embedding == embed("a cat")
        orphan = {"role": "tool", "tool_call_id": "x", "content": "y"}
        with pytest.raises(openai.BadRequestError, match="answers no call"):
            await client.chat.completions.create(model="m", messages=[orphan], stream=True)


async def test_anthropic_sdk_reads_the_stand_in():
    async with (
        Provider() as p,
        anthropic.AsyncAnthropic(base_url=p.url.removesuffix("/v1"), api_key=p.key) as client,
    ):

        async def ask(*messages):
            async with client.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
                return await stream.get_final_message()

        p.script(ANSWER)
        thinking, text, call = (await ask(HELLO)).content
        assert (thinking.thinking, text.text, call.input) == ("Hmm.", "Looking.", {"q": "猫"})
        said = [block.model_dump(exclude_none=True) for block in (thinking, text, call)]
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id}]}
        reply = await ask(HELLO, {"role": "assistant", "content": said}, result)
        assert reply.usage.cache_read_input_tokens == 0  # Nothing was marked.
        with pytest.raises(anthropic.BadRequestError, match="thinking was not sent back"):
            await ask(HELLO, {"role": "assistant", "content": said[1:]}, result)
        with pytest.raises(anthropic.BadRequestError, match="exactly one tool_result"):
            await ask(HELLO, {"role": "assistant", "content": said}, HELLO)
