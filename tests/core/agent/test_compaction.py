import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.agent.compaction import divide
from core.base.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from core.store.journal import Entry
from tests.fakes.models.prefixes import breaks, extends
from tests.fakes.models.provider import Fail, Say

WINDOW = 12_000


def asks_for_summary(request):
    return (
        "about to be replaced by a summary" in request.new_texts[-1] if request.new_texts else False
    )


def answering(summary, otherwise="ok"):
    return lambda request: summary if asks_for_summary(request) else otherwise


@pytest.fixture
async def small(new_bot, provider):
    provider.window, provider.default = WINDOW, answering("THE SUMMARY")
    new_bot.write("model.json", provider.model_json(max_token=WINDOW, max_output=500))
    return await new_bot.start()


async def test_compact_summarises_on_the_cached_prefix_and_deletes_nothing(small, provider):
    assert "nothing to compact" in await small.chat.ask("/compact")
    for number in range(9):
        await small.chat.ask(f"fact {number}")
    assert "Compacted" in await small.chat.ask("/compact")
    assert extends(provider.requests[-1], provider.requests[-2])

    await small.chat.ask("after")
    await small.restart()
    await small.chat.ask("after a restart")
    sent = provider.requests[-1].raw.decode()
    assert "THE SUMMARY" in sent and "fact 8" in sent and "fact 0" not in sent
    assert breaks(provider.requests) == [10]
    assert len(small.rows("SELECT 1 FROM journal WHERE kind = 'input'")) == 11


async def test_compact_during_a_turn_waits_for_it(small, provider):
    provider.gate.clear()
    asked = await small.chat.say("hello")
    await provider.wait_for(1)
    compact = await small.chat.say("/compact")
    provider.gate.set()
    assert [each.text for each in await small.chat.answers_to(asked)] == ["ok"]
    assert "Compacted" in (await small.chat.answers_to(compact))[-1].text


async def test_a_long_history_in_chinese_is_compacted_in_time(small, provider):
    for _ in range(30):
        assert await small.chat.ask("今天的会议讨论了下个季度的预算安排。" * 40) == "ok"
    assert provider.rejected == []
    assert 1 <= sum(map(asks_for_summary, provider.requests)) <= 5


async def test_twenty_rounds_that_fill_the_window_keep_the_request(small, provider):
    (small.home.root / "agent_vm/part.txt").write_text("a line of the report\n" * 150)
    rounds = iter(range(20))
    reading = Say(calls=[("FileSystem", {"action": "read", "path": "part.txt"})])

    def step(request):
        if asks_for_summary(request):
            return "THE SUMMARY"
        return reading if next(rounds, None) is not None else "all read"

    provider.default = step
    assert await small.chat.ask("review the quarterly report") == "all read"
    assert provider.rejected == []
    assert all(b"review the quarterly report" in request.raw for request in provider.requests)
    assert b"THE SUMMARY" in provider.requests[-1].raw


async def test_when_the_summary_fails_nothing_is_cut_until_it_must_be_and_then_with_notice(
    small, provider
):
    provider.default = answering(Fail(400, "no summaries today"))
    await small.chat.ask("the first words")
    assert "nothing was lost" in await small.chat.ask("/compact")
    for _ in range(14):
        assert await small.chat.ask("word " * 500) == "ok"
        told = any("no summary could be made" in text for text in small.chat.texts())
        assert told == (b"cut with no summary" in provider.requests[-1].raw)
    assert told and b"the first words" in provider.requests[-1].raw


async def test_when_the_window_is_smaller_than_set_the_summary_is_made_in_parts(bot, provider):
    provider.default = answering("THE SUMMARY")
    for number in range(10):
        await bot.chat.ask(f"topic-{number} " + "word " * 1500)
    provider.window = WINDOW
    assert await bot.chat.ask("and now?") == "ok"
    summarised = b"".join(r.raw for r in provider.requests if asks_for_summary(r) and not r.reason)
    final = provider.requests[-1].raw
    assert all(b"topic-%d" % number in summarised + final for number in range(10))
    assert b"THE SUMMARY" in final and len(provider.rejected) == 1


async def test_a_message_larger_than_the_window_is_clipped_with_notice(small, provider):
    told, answer = await small.chat.answers_to(
        await small.chat.say("BEGIN " + "x" * 200_000 + " END")
    )
    assert "only its beginning and its end" in told.text and answer.text == "ok"
    assert b"BEGIN" in provider.requests[-1].raw and b"END" in provider.requests[-1].raw
    await small.restart()
    assert await small.chat.ask("thanks") == "ok"
    assert (provider.rejected, breaks(provider.requests)) == ([], [])


SIZES = st.integers(0, 900)


@given(st.lists(st.lists(st.lists(SIZES, max_size=3), max_size=4), min_size=1, max_size=5), SIZES)
def test_a_cut_keeps_the_request_whole_turns_and_calls_with_their_results(turns, budget):
    entries, rounds = [], []

    def add(kind, message, turn):
        entries.append(Entry(len(entries), kind, message, {"turn": turn}))
        return entries[-1].seq

    for turn, its_rounds in enumerate(turns):
        request = add("input", UserMessage("do it"), turn)
        for sizes in its_rounds:
            calls = tuple(ToolCall(str(n), "Bash", "{}") for n in range(len(sizes)))
            rounds.append({add("reply", AssistantMessage("", calls), turn)})
            rounds[-1] |= {add("result", ToolResult("", "x" * size), turn) for size in sizes}

    kept, dropped = divide(entries, turn, budget)
    staying = {entry.seq for entry in kept}
    assert sorted(kept + dropped, key=lambda entry: entry.seq) == entries
    assert request in staying
    assert all(each <= staying or not each & staying for each in rounds)
    earlier = {entry.details["turn"] for entry in kept} - {turn}
    assert not earlier & {entry.details["turn"] for entry in dropped}


async def test_a_summary_that_was_cut_off_replaces_nothing(small, provider):
    provider.default = answering(Say("You have", cut_off=True))
    await small.chat.ask("the first words")
    assert "no whole summary" in await small.chat.ask("/compact")
