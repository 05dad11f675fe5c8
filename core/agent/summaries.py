"""Three ways to shorten a history, from the cheapest to the last resort."""

import contextlib
from collections.abc import Sequence

from core.agent import markup
from core.agent.turn import Turn
from core.base.messages import AssistantMessage, Transcript, UserMessage
from core.base.texts import Text
from core.models.model import ModelError, Overflow, Refused, Request, Unavailable
from core.store.journal import Entry

_MOST_PARTS = 16
_INSTRUCTION = (
    "The conversation so far is about to be replaced by a summary. Write that summary now, in the"
    " conversation's language, and call no tool. Keep who asked for what, decisions, facts, names,"
    " numbers, file paths, what has been done and what is still open. At most {words} words."
)


class _NoSummary(ModelError):
    pass


async def summarise(turn: Turn, dropped: Sequence[Entry], window: int) -> str:
    """Ask at the end of the old prefix, which is cached. If that is too large, ask in parts."""
    journal = turn.journal
    room = max(window - journal.fixed_tokens, 1000)
    instruction = UserMessage(markup.note(_INSTRUCTION.format(words=min(room // 20, 1000))))
    size = room * 3 // 5  # In bytes: a fifth of the room.
    if journal.tokens < window:
        with contextlib.suppress(Overflow, Refused, _NoSummary):
            request = Request(journal.transcript, (instruction,), key_id=journal.key_id)
            return await _ask(turn, request, size)

    text, step = "\n\n".join(map(_spelled, dropped)).encode(), window * 3 // 2
    if len(text) > step * _MOST_PARTS:
        raise ModelError(Text("agent.history_too_long"))
    summary = journal.prefix.summary
    for start in range(0, len(text), step):
        part = text[start : start + step].decode(errors="ignore")
        message = UserMessage(f"{summary}\n\nThe conversation went on:\n\n{part}")
        transcript = Transcript("You summarise conversations.", messages=[message])
        summary = await _ask(turn, Request(transcript, (instruction,)), size)
    return summary


async def is_model_away(turn: Turn) -> bool:
    """Tell whether even a greeting goes unanswered."""
    transcript = Transcript("", messages=[UserMessage("Say OK.")])
    try:
        await turn.ask(Request(transcript, probe=True))
    except ModelError as error:
        return isinstance(error, Unavailable)
    return False


def digest(earlier: str, dropped: Sequence[Entry], tokens: int) -> str:
    """Summarise with no model: the last summary, and how each message began."""
    said = (entry.details["said"] for entry in dropped if entry.kind == "input")
    asked = "\n".join(f"- {' '.join(text[:120].split())}" for text in said)
    lost = "Earlier messages were cut with no summary. Those of the people began:"
    return markup.clipped(f"{earlier}\n\n{lost}\n{asked}".strip(), tokens * 2)


async def _ask(turn: Turn, request: Request, size: int) -> str:
    reply = await turn.ask(request)
    if reply.finish != "complete" or reply.message.tool_calls or not reply.message.text.strip():
        raise _NoSummary(Text("agent.no_summary"))
    return markup.clipped(reply.message.text.strip(), size)


def _spelled(entry: Entry) -> str:
    message = entry.message
    if isinstance(message, AssistantMessage):
        calls = (f"\n(calls {call.name} {call.arguments})" for call in message.tool_calls)
        return f"Assistant: {message.text}{''.join(calls)}"
    return f"Tool result: {message.text}" if entry.kind == "result" else message.text
