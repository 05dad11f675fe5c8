"""Whether a reply ends its turn, and what the person is then told."""

from collections import Counter
from dataclasses import dataclass

from core.agent.hooks import Stage
from core.agent.turn import Turn
from core.chat import StopReason, inline
from core.memory.words import terms
from core.models.messages import AssistantMessage
from core.texts import Text
from core.tools.control import FINISH_TASK, YIELD_TO_HUMAN, words_of

_SAME_FAILURES = 4
_SUBSTANTIAL = 300  # Bytes. Less is a remark, such as "let me look" or "saved".
_REPLAY = (
    "The turn cannot end yet, and the person has not seen your answer. Do what is asked above,"
    " then give your whole answer."
)


@dataclass(frozen=True)
class Outcome:
    answer: str = ""  # The model's words.
    notice: Text | None = None  # Ours, after them.
    stop: StopReason = "end_turn"


async def conclude(turn: Turn, reply: AssistantMessage) -> Outcome | None:
    """None if the loop goes on."""
    state = turn.state
    latest = turn.results()[-len(reply.tool_calls) :] if reply.tool_calls else []
    done = {call.name.lower(): call for call, result, _ in latest if not result.failed}
    if YIELD_TO_HUMAN in done:
        return Outcome(merged(merged(state.unsent, reply.text), words_of(done[YIELD_TO_HUMAN])))
    if reply.tool_calls and FINISH_TASK not in done:
        if len(reply.text.encode()) >= _SUBSTANTIAL:
            state.unsent = merged(state.unsent, reply.text)
        return _going_in_circles(turn)

    verdict = await turn.check(Stage.LOOP_END)
    summary = words_of(done[FINISH_TASK]) if reply.tool_calls else ""
    answer = merged(state.unsent, merged(reply.text, summary))
    if not verdict.unmet:
        turn.hint(verdict.hints)
        return _answered(turn, answer, finished=bool(reply.tool_calls))
    if state.replays >= turn.hooks.max_replays:
        checks = [f"- {inline(check, 300)}" for check in verdict.unmet]
        return Outcome(answer, Text("agent.released", paradigm=turn.hooks.name, checks=checks))
    turn.hint([*verdict.hints, _REPLAY])
    state.replays, state.unsent = state.replays + 1, answer
    return None


def out_of_steps(turn: Turn) -> Outcome:
    notice = Text("agent.out_of_steps", limit=turn.engine.settings().limits.model_calls)
    return Outcome(turn.state.unsent, notice, "max_turn_requests")


def merged(earlier: str, later: str) -> str:
    """The substance of two answers, once. The later one replaces the earlier if it restates it or
    is a whole answer itself; if it is only a remark, such as "saved", it follows the earlier."""
    earlier, later = earlier.strip(), later.strip()
    if not earlier or not later or later in earlier:
        return earlier or later
    before = set(terms(earlier))
    restated = len(before & set(terms(later))) * 3 >= len(before) * 2
    whole = len(later.encode()) >= max(_SUBSTANTIAL, len(earlier.encode()) // 2)
    return later if restated or whole else f"{earlier}\n\n{later}"


def _answered(turn: Turn, answer: str, *, finished: bool) -> Outcome:
    end = next(entry.details["end"] for entry in turn.entries if entry.seq == turn.state.reply_seq)
    if end == "length":
        return Outcome(answer, Text("agent.cut_off"), "max_tokens")
    if end == "filtered":
        return Outcome(answer, Text("agent.filtered"), "refusal")
    if answer:
        return Outcome(answer)
    return Outcome(notice=Text("agent.done") if finished else Text("agent.empty"))


def _going_in_circles(turn: Turn) -> Outcome | None:
    """The same call has failed in several rounds, and nothing has worked in between."""
    rounds: Counter[tuple[str, str]] = Counter()
    counted = set()
    replies = [entry.seq for entry in turn.entries if entry.kind == "reply"]
    for call, result, entry in reversed(turn.results()):
        if not result.failed:
            break
        same = call.name, call.arguments
        in_round = same, max(seq for seq in replies if seq < entry.seq)
        rounds[same] += in_round not in counted
        counted.add(in_round)
        if rounds[same] == _SAME_FAILURES:
            cause = inline(result.text, 300)
            notice = Text("agent.circling", tool=inline(call.name), times=rounds[same], cause=cause)
            return Outcome(turn.state.unsent, notice, "max_turn_requests")
    return None
