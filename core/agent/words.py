"""Gathers what the model has said to the person in a turn. All of it is delivered, in order.

Only the model itself can keep words back, by marking them as progress. Those show in the draft.
"""

from core.agent.audience import Draft
from core.agent.turn import Turn
from core.base.messages import AssistantMessage, ToolCall
from core.tools.control import (
    FINISH_TASK,
    YIELD_TO_HUMAN,
    as_markdown,
    question_of,
    summary_of,
    tool_key,
)

_PROGRESS = "⏳"  # The operating rules teach it.


def said(turn: Turn, then: str = "") -> str:
    """Join the words of all the turn's replies, with the summaries and questions of its calls."""
    replies = _replies(turn)
    words = (words_of(turn, each, is_last=each is replies[-1]) for each in replies)
    return joined(turn.state.said_before, *words, then)


def conclusion(turn: Turn) -> str:
    """Join only the words with which the model has tried to end the turn."""
    ends = [each for each in _replies(turn) if not each.tool_calls or ending_calls(turn, each)]
    return joined(*(words_of(turn, each, is_last=each is ends[-1]) for each in ends))


def show_draft(turn: Turn, writing: str = "", call: ToolCall | None = None) -> None:
    """Show all that has been said, and then what is being written, or else the latest progress."""
    turn.show(Draft(turn.key, said(turn, writing or latest_progress(turn)), call))


def words_of(turn: Turn, reply: AssistantMessage, *, is_last: bool = True) -> str:
    """Give what one reply says. A summary that is an object is replaced by any later reply."""
    words = "" if _is_progress(reply) else reply.text.strip()
    ending = ending_calls(turn, reply)
    if YIELD_TO_HUMAN in ending:
        return joined(words, question_of(ending[YIELD_TO_HUMAN]))
    summary = summary_of(ending[FINISH_TASK]) if FINISH_TASK in ending else ""
    return joined(words, as_markdown(summary)) if is_last or isinstance(summary, str) else words


def ending_calls(turn: Turn, reply: AssistantMessage) -> dict[str, ToolCall]:
    """Find a reply's calls of the control tools that have succeeded, by the tool's name."""
    return {
        name: call
        for call in reply.tool_calls
        if (name := tool_key(call.name)) in (FINISH_TASK, YIELD_TO_HUMAN)
        and any(made is call and not result.failed for made, result, _ in turn.results)
    }


def latest_progress(turn: Turn) -> str:
    """Give the model's latest words, if it marked them as progress."""
    latest = next((reply for reply in reversed(_replies(turn)) if reply.text.strip()), None)
    return latest.text.strip() if latest and _is_progress(latest) else ""


def joined(*texts: str) -> str:
    """Join texts. One that the very next repeats, paragraph for paragraph, is said only once."""
    kept: list[str] = []
    for text in filter(None, map(str.strip, texts)):
        if kept and f"\n\n{kept[-1]}\n\n" in f"\n\n{text}\n\n":
            kept.pop()
        kept.append(text)
    return "\n\n".join(kept)


def _is_progress(reply: AssistantMessage) -> bool:
    """Tell whether words beside tool calls are marked as progress, by the provider or our sign."""
    line = reply.text.strip()
    marked = reply.is_commentary or (line.startswith(_PROGRESS) and "\n" not in line)
    return marked and bool(reply.tool_calls)


def _replies(turn: Turn) -> list[AssistantMessage]:
    unsaid = (each for each in turn.entries if each.seq >= turn.state.said_seq)
    return [each.message for each in unsaid if isinstance(each.message, AssistantMessage)]
