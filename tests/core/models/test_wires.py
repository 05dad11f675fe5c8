import json
from dataclasses import asdict
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.base.messages import Picture, ToolResult, ToolSpec, Transcript, Usage, UserMessage
from core.models.quirks import Dialect
from core.models.transport import Events
from core.models.wires import CODECS
from core.models.wires.chat import ChatDraft
from tests.fakes.models import rules
from tests.fakes.models.prefixes import extends
from tests.fakes.models.provider import Fail, Raw, Say

LOOK = ToolSpec("Look", "Looks.", {"type": "object", "properties": {}, "required": []})
PICTURE = Picture("image/png", "UElDVFVSRQ==")
MARK = b',"cache_control":{"type":"ephemeral"}'


def opened():
    return Transcript("Be brief.", (LOOK,), [UserMessage("你好")])


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


async def round_trip(bench, transcript, **result):
    reply = await bench.send(transcript)
    results = [ToolResult(call.id, "", **result) for call in reversed(reply.message.tool_calls)]
    transcript.messages += [reply.message, *results, UserMessage("and"), UserMessage("more")]
    return reply


async def test_a_reply_streams_with_its_reasoning_and_calls(bench, p, wire):
    p.script(Say("Looking.", [("Look", {"at": "猫"}), ("Look", {})], "Hmm."))
    deltas = []
    message = (await bench.send(opened(), listener=deltas.append)).message
    thoughts = [] if wire == "responses" else ["Hm", "m."]  # There it is sealed.
    assert (message.text, message.reasoning) == ("Looking.", "".join(thoughts))
    assert [json.loads(call.arguments) for call in message.tool_calls] == [{"at": "猫"}, {}]
    assert [each.text for each in deltas if each.kind == "text"] == ["Look", "ing."]
    assert [each.text for each in deltas if each.kind == "thought"] == thoughts


async def test_each_request_extends_the_last_and_finds_all_of_it_cached(bench, p, wire):
    p.script("Hi.", Say("", [("Look", {})] * 30, "Hmm."), Say("", [("Look", {})]), "Done.")
    transcript = opened()
    usages = [(await round_trip(bench, transcript)).usage for _ in range(4)]
    assert [usage.cached for usage in usages[1:]] == [usage.prompt for usage in usages[:-1]]
    assert usages[-1].prompt == p.requests[-1].prompt_tokens
    for before, after in pairwise(each.raw.replace(MARK, b"") for each in p.requests):
        assert after.startswith(before.rstrip(b"]}"))


async def test_a_tail_is_sent_once_and_a_restart_gives_the_same_bytes(bench, p, wire):
    p.script(Say("", [("Look", {})], "Hmm."))
    transcript = opened()
    await round_trip(bench, transcript)
    reply = await bench.send(transcript, tail=(UserMessage("Summarise."),))
    assert reply.message.text == "echo: and\nmore\nSummarise."
    await bench.send(transcript)
    await bench.send(Transcript(transcript.system, transcript.tools, transcript.messages))
    assert p.requests[-1].raw == p.requests[-2].raw


async def test_a_history_moves_between_providers_without_their_private_fields(bench, p):
    transcript = opened()
    for wire in ("openai", "openai", "anthropic", "openai", "anthropic"):
        bench.use(p.model_json(wire))
        p.script(Say("", [("Look", {}, "functions.Look:0")], f"thought on {wire}"))
        await round_trip(bench, transcript)
    on_openai, on_anthropic = (each.raw.decode() for each in p.requests[-2:])
    assert "thought on openai" in on_openai and "thought on anthropic" not in on_openai
    assert "thought on anthropic" in on_anthropic and "thought on openai" not in on_anthropic
    assert "functions.Look:0" in on_openai
    assert not p.rejected


async def test_a_thought_signature_and_a_reasoning_field_go_back_as_received(bench, p):
    bench.use(p.model_json())
    signature = {"google": {"thought_signature": "abc"}}
    call = {"function": {"name": "Look", "arguments": "{}"}, "extra_content": signature}
    p.script(Raw([chunk(reasoning="Hmm."), chunk("stop", tool_calls=[call, call])]))
    transcript = opened()
    await round_trip(bench, transcript)
    await bench.send(transcript)
    sent = p.requests[-1].body["messages"][2]
    assert sent["reasoning"] == "Hmm."
    assert [each["extra_content"] for each in sent["tool_calls"]] == [signature] * 2


async def test_a_provider_that_demands_reasoning_on_every_call_gets_a_blank(bench, p):
    bench.use(p.model_json())
    p.script(Say("", [("Look", {})]), Fail(400, "reasoning_content is missing at index 2"))
    transcript = opened()
    await round_trip(bench, transcript)
    await bench.send(transcript)
    assert p.requests[-1].body["messages"][2]["reasoning_content"] == " "


@pytest.mark.parametrize("sight", ["sees", "said_blind", "found_blind"])
async def test_pictures_reach_only_a_model_that_sees(bench, p, wire, sight):
    bench.use(p.model_json(wire, vision=sight != "said_blind"))
    p.sees = sight == "sees"
    p.script(Say("", [("Look", {})] * 2))
    transcript = Transcript("", (LOOK,), [UserMessage("", (PICTURE,))])
    await round_trip(bench, transcript, pictures=(PICTURE,))
    await bench.send(transcript)
    assert p.requests[-1].raw.count(PICTURE.data.encode() if p.sees else b"cannot see") == 3
    assert bool(p.rejected) == (sight == "found_blind")


@pytest.mark.parametrize("trouble", [Fail(413), Fail(400, "You uploaded an unsupported image.")])
async def test_one_bad_picture_spoils_neither_its_chat_nor_the_others(bench, p, wire, trouble):
    def showing(picture):
        return Transcript("", messages=[UserMessage("See?", (picture,))])

    p.script(trouble)
    reply = await bench.send(showing(Picture("image/png", "A" * 2**21)))
    assert "cannot see" in reply.message.text
    await bench.send(showing(PICTURE))
    assert PICTURE.data.encode() in p.requests[-1].raw
    assert await bench.registry.window() == 128_000


@pytest.mark.parametrize(
    "cached",
    [
        {"prompt_tokens_details": {"cached_tokens": 7}},
        {"prompt_cache_hit_tokens": 7, "prompt_tokens_details": None},
        {"cached_tokens": 7},
    ],
)
async def test_every_spelling_of_cached_tokens_counts(bench, p, cached):
    bench.use(p.model_json())
    usage = {"prompt_tokens": 9, "completion_tokens": 2, **cached}
    p.script(Raw([chunk("stop", content="Hi"), {"usage": usage}]))
    assert (await bench.ask()).usage == Usage(9, 7, 2)


async def test_an_answer_that_is_not_streamed_is_read(bench, p, wire):
    whole = {
        "openai": {"choices": [{"message": {"content": "Hi"}}]},
        "responses": {
            "object": "response",
            "status": "completed",
            "output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}],
        },
        "anthropic": {"type": "message", "content": [{"type": "text", "text": "Hi"}]},
    }
    p.script(Raw([json.dumps(whole[wire], indent=1).encode()], "application/json"))
    reply = await bench.ask()
    assert reply.message.text == "Hi" and reply.usage.prompt > 0


async def test_an_empty_reply_is_retried_once_and_can_be_sent_back(bench, p, wire):
    p.script("", " \n", "Now.")
    transcript = opened()
    assert (await round_trip(bench, transcript)).message.text == ""
    assert (await bench.send(transcript)).message.text == "Now."


async def test_a_call_that_is_cut_off_carries_a_fault_and_can_be_sent_back(bench, p, wire):
    p.script(Say("", [("Look", {"a": 1}), ("Look", '{"at": "th')], cut_off=True))
    transcript = opened()
    reply = await round_trip(bench, transcript, failed=True)
    whole, cut = reply.message.tool_calls
    assert (reply.finish, whole.fault, cut.arguments) == ("length", "", "{}")
    assert "output limit" in cut.fault
    assert (await bench.send(transcript)).message.text == "echo: and\nmore"


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_stream_reads_the_same_however_it_is_split(size):
    stream = (
        ': hello\r\n\r\ndata:{"choices":[{"delta":{"content":"猫\\ud83d"}}]}\r\n\r\n'
        'data: {"choices":\ndata: [{"delta":{"content":"\\ude00"}}]}\n\ndata: [DONE]'
    ).encode()
    draft = ChatDraft()
    events = Events(draft.take)
    for start in range(0, len(stream), size):
        events.feed(stream[start : start + size])
    events.close()
    assert (draft.reply(Dialect("m"), (), "", 1).message.text, events.done) == ("猫😀", True)


WORDS = ["", " ", "\ud83d", "a", "a.b:0", "call_1", "x" * 99, "{", "{}", "[1]", '"{}"', "猫"]
WORDS += ['{"a": NaN}', '{"a": 1e999}', '{"\\ud83d": "\\udc00"}', '{"a":' * 2000]
word = st.sampled_from(WORDS)
junk = st.sampled_from([None, True, -1, 0, 1, float("nan"), [], [[]], {}, {"\udc00": ["\ud83d"]}])
loose = st.one_of(word, word.map(str), junk)


def some(**fields):
    return st.fixed_dictionaries(fields, optional={"unknown": junk})


odd_call = some(
    index=junk, id=loose, function=some(name=loose, arguments=loose), extra_content=junk
)
odd_delta = some(
    content=loose,
    reasoning=loose,
    reasoning_details=junk,
    tool_calls=st.lists(odd_call, max_size=3),
)
finish = st.sampled_from(["length", "max_tokens", None, []])
openai_event = some(
    choices=st.lists(some(delta=odd_delta | junk, finish_reason=finish)), usage=junk
)
kind = st.sampled_from(["tool_use", "text", "thinking", "redacted_thinking", None])
anthropic_event = some(
    type=st.sampled_from(["content_block_start", "content_block_delta", "message_delta", []]),
    index=junk,
    content_block=some(type=kind, id=loose, name=loose, input=junk, text=loose, data=loose),
    delta=some(text=loose, thinking=loose, partial_json=loose, stop_reason=finish) | junk,
    usage=some(input_tokens=junk, cache_read_input_tokens=junk),
)
item = some(
    type=st.sampled_from(["function_call", "message", "reasoning", None]),
    id=loose,
    call_id=loose,
    name=loose,
    arguments=loose,
    encrypted_content=loose,
    summary=junk,
    content=st.lists(some(text=loose), max_size=2) | junk,
)
steps = ["output_item.done", "output_item.added", "output_text.delta", "incomplete"]
responses_event = some(
    type=st.sampled_from([f"response.{step}" for step in steps]),
    item=item,
    delta=loose,
    response=some(output=st.lists(item, max_size=3), usage=junk, incomplete_details=junk),
)
EVENTS = {"openai": openai_event, "anthropic": anthropic_event, "responses": responses_event}
odd_answer = st.one_of(
    st.tuples(st.just(wire), st.lists(event, max_size=5)) for wire, event in EVENTS.items()
)


@settings(max_examples=150)
@given(st.lists(odd_answer, min_size=1, max_size=3))
def test_whatever_a_provider_sends_is_valid_to_send_back_on_every_wire(answers):
    transcript = opened()
    for wire, events in answers:
        draft = CODECS[wire][1]()
        draft.extra |= CODECS[wire][0].of(transcript, (), Dialect(wire, wire=wire)).origin()
        for event in events:
            draft.take(event)
        message = draft.reply(Dialect(wire, wire=wire), ["Look"], "", 1).message
        json.dumps(asdict(message), ensure_ascii=False, allow_nan=False).encode()  # The journal.
        results = [ToolResult(call.id, "", failed=True) for call in message.tool_calls]
        transcript.messages += [message, *(results or [UserMessage("\udc00")])]
    strict = Dialect("openai", strict_turns=True, marks_cache=True)
    for dialect in (strict, *(Dialect(wire, wire=wire) for wire in CODECS)):
        body = CODECS[dialect.wire][0].of(transcript, (), dialect).body(1, {})
        rules.CHECKS[dialect.wire](json.loads(body.decode(), parse_constant=rules.not_json), {})


async def test_a_passing_refusal_changes_nothing(bench, p, wire):
    transcript = opened()
    p.script(Say("", [("Look", {})], "Hmm."), Fail(400, "Provider returned error"))
    await round_trip(bench, transcript)
    await bench.send(transcript)
    assert p.requests[-1].raw == p.requests[-2].raw


async def test_a_conversation_keeps_its_dialect_across_a_restart_but_not_a_compaction(bench, p):
    bench.use(p.model_json())
    p.rule = lambda request: len(request.pictures) > 1 and Fail(400, "No.")
    transcript = Transcript("", messages=[UserMessage("See?", (PICTURE, PICTURE))])
    await round_trip(bench, transcript)
    p.rejected.clear()
    await bench.send(Transcript("", messages=transcript.messages))
    assert extends(p.requests[-1], p.requests[-2]) and not p.rejected
    await bench.send(
        Transcript("", messages=[UserMessage("Sum", (PICTURE,)), *transcript.messages[1:]])
    )
    assert len(p.requests[-1].pictures) == 1


async def test_only_a_parameter_that_an_error_names_is_left_out(bench, p):
    bench.use(p.model_json("responses"))
    p.rule = lambda request: request.pictures and Fail(400, "Valid formats include png.")
    await bench.send(Transcript("", messages=[UserMessage("See?", (PICTURE,))]))
    assert "include" in p.requests[-1].body
    p.rule = lambda request: "include" in request.body and Fail(400, "Unknown parameter: 'include'")
    for _ in range(2):
        await bench.ask()
    assert ["include" in each.body for each in p.requests[-3:]] == [True, False, False]
