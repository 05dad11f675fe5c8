import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest

from core.models.error_answers import failure_of, window_in
from core.models.failures import Cause
from core.models.limits import Limiter
from core.models.model import ModelError, Overflow, Refused, Unavailable
from tests.fakes.models.provider import Cut, Fail, Raw, Stall

SECOND_KEY = "sk-second-0123456789"


def with_fallback(p, **entry):
    config = p.model_json()
    config["main"]["anthropic:spare"] = {"api_keys": p.key, "base_url": p.url, **entry}
    return config


@pytest.mark.parametrize(
    "trouble",
    [
        Fail(500),
        Fail(529, b"<html>Overloaded</html>"),
        Fail(429),
        Cut(),
        Raw([]),
        Raw([b'data: {"choices": [{"del\n\n', "[DONE]"]),
        Raw([b"\xff\x00 rubbish"]),
        Raw([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
    ],
)
async def test_passing_trouble_is_retried(bench, p, wire, trouble):
    p.script(trouble, "Fine.")
    shown = []
    reply = await bench.ask(listener=lambda d: shown.append(d.text) if d.text else shown.clear())
    assert reply.message.text == "".join(shown) == "Fine."
    assert p.requests[0].raw == p.requests[1].raw


@pytest.mark.parametrize(
    ("trouble", "words", "calls"),
    [
        (Fail(402, "Insufficient Balance"), "run out of credit", 1),
        (Fail(429, {"error": {"code": "insufficient_quota"}}), "run out of credit", 1),
        (Fail(400, "Model Not Exist"), "Check the model's name", 1),
        (Raw([b"<!doctype html><p>Welcome"], "text/html"), "base_url", 1),
        (Fail(307, "", {"Location": "/v1/messages"}), "base_url", 1),
        (Fail(503), "a fault on its side", 5),
        (Fail(429, "Slow down", {"Retry-After": "3600"}), "limiting requests", 1),
        (Raw([b"data: " + b"x" * 2**20] * 65), "64 MB", 1),
    ],
)
async def test_lasting_trouble_ends_in_one_plain_message(bench, p, trouble, words, calls):
    bench.use(p.model_json())
    p.default = lambda _: trouble
    with pytest.raises(ModelError, match=words) as caught:
        await bench.ask()
    kind = Unavailable if words in ("a fault on its side", "limiting requests") else ModelError
    assert type(caught.value) is kind and len(p.requests) == calls
    assert "openai:stand-in" in caught.value.text.render("zh")


async def test_a_wrong_key_is_not_quoted_and_is_tried_again_next_time(bench, p, wire):
    p.keys.clear()
    with pytest.raises(ModelError, match="did not accept the key") as caught:
        await bench.ask()
    assert "[secret]" in str(caught.value) and p.key not in str(caught.value)
    p.keys.add(p.key)
    assert (await bench.ask()).message.text == "echo: hi"


async def test_a_host_that_is_not_listening_is_named(bench, p):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{held.getsockname()[1]}"
        bench.use(p.model_json(base_url=f"http://{host}"))
        with pytest.raises(ModelError, match=f"Cannot reach {host}"):
            await bench.ask()


@pytest.mark.parametrize("keep_alive", [None, 0.01])
async def test_a_stalled_stream_times_out(bench, p, keep_alive):
    bench.use(p.model_json(timeout=0.1))
    p.default = lambda _: Stall(keep_alive=keep_alive)
    with pytest.raises(ModelError, match="stopped answering"):
        await bench.ask()


async def test_objectionable_content_is_refused_without_retries(bench, p, wire):
    p.script(Fail(400, "Content Exists Risk"))
    with pytest.raises(Refused, match="Content Exists Risk"):
        await bench.ask()


async def test_an_overflow_teaches_the_window(bench, p, wire):
    p.window = 4096
    with pytest.raises(Overflow):
        await bench.ask("猫" * 5000)
    assert await bench.registry.window() == 4096


async def test_an_overflow_that_names_no_window_shrinks_it_below_the_request(bench, p, wire):
    p.script(Fail(413, b"<html>Too large</html>"))
    with pytest.raises(Overflow):
        await bench.ask("猫" * 8000)
    assert 4000 < await bench.registry.window() < 8000


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8,192 tokens. However, you requested 9000",
        "Invalid request: Your request exceeded model token limit: 8192",
        "Range of input length should be [1, 8192]",
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    ],
)
def test_providers_words_for_overflow_are_understood(message):
    failure = failure_of(400, json.dumps({"error": {"message": message}}).encode(), {})
    assert (failure.cause, window_in(failure.detail)) == (Cause.OVERFLOW, 8192)


async def test_retry_after_is_waited_out(bench, p, wire):
    p.script(Fail(429, headers={"Retry-After": "0.3"}))
    start = time.monotonic()
    await bench.ask()
    assert time.monotonic() - start >= 0.3


def test_retry_after_may_be_a_date_or_nonsense():
    def read(value):
        return failure_of(429, b"", {"Retry-After": value}).retry_after

    assert 3000 < read(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert (read("soon"), read("nan"), read("-4")) == (None, None, 0)


async def test_sessions_spread_over_the_keys_and_each_keeps_its_own(bench, p):
    p.keys.add(SECOND_KEY)
    bench.use(p.model_json(api_keys=[p.key, SECOND_KEY]))
    first, second = await bench.ask(), await bench.ask()
    for reply in (second, second, first):
        await bench.ask(key_id=reply.key_id)
    assert [each.key == p.key for each in p.requests] == [True, False, False, False, True]


@pytest.mark.parametrize("trouble", [Fail(401), Fail(429, headers={"Retry-After": "100"})])
async def test_a_failing_key_is_benched(bench, p, trouble):
    p.keys.add(SECOND_KEY)
    bench.use(p.model_json(api_keys=[p.key, SECOND_KEY]))
    p.script(trouble)
    for _ in range(3):
        await bench.ask()
    assert [each.key for each in p.requests] == [p.key, *[SECOND_KEY] * 3]


@pytest.mark.parametrize(
    ("trouble", "tries"),
    [(Fail(500), 2), (Fail(402), 1), (Fail(429, "", {"Retry-After": "999"}), 1)],
)
async def test_a_fallback_answers_and_its_window_counts_only_for_a_request_above_it(
    bench, p, trouble, tries
):
    bench.use(with_fallback(p, max_token=9000))
    p.default = lambda request: trouble if request.wire == "openai" else "Spare here."
    assert (await bench.ask()).message.model == "anthropic:spare"
    assert len(p.requests) == tries + 1
    assert await bench.registry.window() == 128_000
    with pytest.raises(Overflow, match="anthropic:spare") as caught:
        await bench.ask("word " * 6000)
    assert (caught.value.window, await bench.registry.window()) == (9000, 128_000)
    assert sum(each.wire == "anthropic" for each in p.requests) == 1


async def test_a_refusal_is_not_taken_for_a_small_fallback_s_overflow(bench, p):
    bench.use(with_fallback(p, max_token=9000))
    p.default = Fail(400, "Content Exists Risk")
    with pytest.raises(Refused):
        await bench.ask("word " * 6000)


async def test_a_conversation_is_not_shortened_for_a_fallback_in_a_brief_outage(bench, p):
    bench.use(with_fallback(p, max_token=9000))
    p.script(Fail(503), Fail(503), Fail(503))
    assert (await bench.ask("word " * 6000)).message.model == "openai:stand-in"
    assert await bench.registry.window() == 128_000


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            Fail(200, {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}),
            "credit",
        ),
        (
            Fail(503, {"error": {"type": "invalid_request_error", "message": "Busy"}}),
            "failed to run",
        ),
    ],
)
async def test_an_error_is_not_judged_by_its_status_or_its_type_alone(bench, p, answer, words):
    bench.use(p.model_json())
    p.default = answer
    with pytest.raises(ModelError, match=words):
        await bench.ask()


async def test_a_stream_with_no_finish_reason_is_whole_only_if_the_server_never_gives_one(bench, p):
    bench.use(p.model_json())
    half = Raw([{"choices": [{"delta": {"content": "Half an"}}]}, "[DONE]"])
    p.script(half, "Whole.", half, "Half an hour.")
    texts = [(await bench.ask()).message.text for _ in range(3)]
    assert texts == ["Half an", "Whole.", "Half an hour."]
    p.default = half
    assert (await bench.ask()).message.text == "Half an"  # It has stopped giving them.


async def test_when_every_entry_fails_each_reason_is_given(bench, p):
    bench.use(with_fallback(p, api_keys="sk-wrong-0123456789"))
    p.default = lambda _: Fail(500)
    with pytest.raises(ModelError, match=r"failed to run openai.*\n.*key for anthropic:spare"):
        await bench.ask()


async def test_many_chats_call_at_once(bench, p):
    bench.use(p.model_json())
    p.gate.clear()
    calls = asyncio.gather(*(bench.ask(str(number)) for number in range(120)))
    await p.wait_for(120)
    p.gate.set()
    assert [reply.message.text for reply in await calls] == [f"echo: {n}" for n in range(120)]


async def test_concurrency_holds_calls_back_and_cancelling_frees_the_place(bench, p):
    bench.use(p.model_json(concurrency=1))
    p.script(Stall())
    first = asyncio.create_task(bench.ask())
    await p.wait_for(1)
    second = asyncio.create_task(bench.ask("second"))
    await asyncio.sleep(0.1)
    assert len(p.requests) == 1
    first.cancel()
    assert (await second).message.text == "echo: second"
    while p.active:  # The provider sees the first connection close.
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("limit", [{"rpm": 1}, {"tpm": 10}])
async def test_an_entry_s_rate_limits_apply(bench, p, limit):
    bench.use(p.model_json(**limit))
    await bench.ask()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(bench.ask(), 0.2)
    assert len(p.requests) == 1


@pytest.mark.parametrize(("rpm", "tpm"), [(2, 0), (0, 250)])
async def test_a_limit_lets_calls_through_as_the_period_passes(rpm, tpm):
    limiter, times = Limiter(rpm, tpm, 0, period=0.1), []
    for _ in range(5):
        async with limiter.admit(100):
            times.append(asyncio.get_running_loop().time())
    assert all(later - earlier >= 0.09 for earlier, later in zip(times, times[2:], strict=False))
