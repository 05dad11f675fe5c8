"""One model call of a turn: its budget, its room in the window, and its draft."""

import asyncio

from core.agent import markup
from core.agent.audience import Draft, Thought, WindowUsed
from core.agent.compaction import make_room, window_of
from core.agent.substance import latest_words
from core.agent.turn import Turn
from core.models.messages import AssistantMessage, Transcript, UserMessage
from core.models.model import ChatRole, Delta, ModelError, Overflow, Refused, Reply, Request
from core.texts import Problem, Text

_DRAFT_SECONDS = 0.1
_OVERFLOWS = 3


class _Drafter:
    """Shows the reply so far, a few times a second."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._pieces: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def hear(self, delta: Delta) -> None:
        if delta.kind == "restart":
            self._pieces.clear()
        elif delta.kind == "text":
            self._pieces.append(delta.text)
        if self._timer is None:  # A thought gives a draft too, which shows that work goes on.
            self._timer = asyncio.get_running_loop().call_later(_DRAFT_SECONDS, self._show)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _show(self) -> None:
        self._timer = None
        self._turn.show(Draft(self._turn.key, "".join(self._pieces) or latest_words(self._turn)))


async def ask_model(turn: Turn) -> AssistantMessage:
    await _check_budget(turn)
    window = await window_of(turn)
    await make_room(turn, window)
    for overflows in range(_OVERFLOWS + 1):
        try:
            reply = await _complete(turn)
            break
        except Overflow:
            # The provider knows better than our count, even if it did not say by how much.
            window = min(await window_of(turn), turn.journal.tokens * 4 // 5)
            if overflows == _OVERFLOWS or window <= turn.journal.fixed_tokens:
                withdraw_unanswered(turn)
                raise
            await make_room(turn, window)
        except Refused as refusal:
            await _require_content_at_fault(turn)
            withdraw_unanswered(turn)
            cause = refusal.text if turn.session.space.is_owner else Text("agent.provider_objects")
            raise Problem(Text("agent.refused", cause=cause)) from None

    tokens = reply.usage.prompt + reply.usage.output
    entry = turn.append(
        "reply", reply.message, tokens=tokens, key_id=reply.key_id, end=reply.finish
    )
    turn.state.reply_seq = entry.seq
    turn.count(reply)
    if reply.message.reasoning:
        turn.show(Thought(reply.message.reasoning))
    turn.show(WindowUsed(tokens, window))
    return reply.message


async def _require_content_at_fault(turn: Turn) -> None:
    """Providers word their refusals in every way, so ask: if one refuses a bare greeting too, the
    set-up or the account is to blame, and nobody's message should be withdrawn for it."""
    journal = turn.journal
    greeting = Transcript(journal.prefix.system, journal.prefix.tools, [UserMessage("Say OK.")])
    try:
        reply = await turn.engine.model.complete(Request(greeting, key_id=journal.key_id))
    except Refused as refusal:
        raise ModelError(Text("agent.refuses_all", cause=refusal.text)) from None
    turn.count(reply)


def withdraw_unanswered(turn: Turn) -> None:
    """Take what the model has not answered out of later requests, which it might spoil too."""
    for entry in reversed(turn.journal.entries):
        if entry.kind == "reply":
            break
        if "sections" not in entry.details:
            text = "Something stood here that could not be processed."
            if entry.kind == "result":
                text += " It was this call's result. Its outcome is unknown: check before a repeat."
            turn.journal.amend(turn.change, entry.seq, markup.note(text))


async def _complete(turn: Turn) -> Reply:
    seeing = any(getattr(entry.message, "pictures", ()) for entry in turn.entries)
    role: ChatRole = "vision" if seeing else "main"
    drafter, journal = _Drafter(turn), turn.journal
    saving = turn.save()
    # A turn's first request can be rebuilt from the inbox, so it need not wait for the disk.
    if turn.epoch > 1:
        await saving
    try:
        return await turn.engine.model.complete(
            Request(journal.transcript, role=role, key_id=journal.key_id, listener=drafter.hear)
        )
    finally:
        drafter.stop()


async def _check_budget(turn: Turn) -> None:
    space, budget = turn.session.space, turn.engine.settings().limits.chat_tokens_per_day
    if not space.is_owner and await turn.engine.ledger.spent_today(space) >= budget:
        raise Problem(Text("agent.budget_spent", budget=budget))
