"""Gathers what the model has said to the person in a turn. All of it is delivered, in order.

Only the model itself can keep words back, by marking them as progress. Those show in the draft.
"""

import functools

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


def said(turn: Turn) -> str:
    """Join the words of all the turn's replies, with the summaries and questions of its calls."""
    replies = _replies(turn)
    pieces = (words_of(turn, reply, is_last=reply is replies[-1]) for reply in replies)
    return functools.reduce(joined, pieces, "")


def show_draft(turn: Turn, writing: str = "", call: ToolCall | None = None) -> None:
    """Show all that has been said, and then what is being written, or else the latest progress."""
    turn.show(Draft(turn.key, joined(said(turn), writing or latest_progress(turn)), call))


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


def joined(earlier: str, later: str) -> str:
    """Join two texts. One whose paragraphs stand word for word in the other is said only once."""
    earlier, later = earlier.strip(), later.strip()
    if not later or _holds(earlier, later):
        return earlier
    return later if not earlier or _holds(later, earlier) else f"{earlier}\n\n{later}"


def _holds(text: str, paragraphs: str) -> bool:
    return f"\n\n{paragraphs}\n\n" in f"\n\n{text}\n\n"


def _is_progress(reply: AssistantMessage) -> bool:
    """Tell whether words beside tool calls are marked as progress, by the provider or our sign."""
    line = reply.text.strip()
    marked = reply.is_commentary or (line.startswith(_PROGRESS) and "\n" not in line)
    return marked and bool(reply.tool_calls)


def _replies(turn: Turn) -> list[AssistantMessage]:
    return [each.message for each in turn.entries if isinstance(each.message, AssistantMessage)]
