"""Makes one model call of a turn: checks its budget, makes room, and shows its draft."""

import asyncio

from core.agent.audience import Thought, WindowUsed
from core.agent.compaction import make_room, window_of
from core.agent.recovery import Recovery
from core.agent.turn import Turn
from core.agent.words import show_draft
from core.base.charges import OverBudget
from core.base.messages import AssistantMessage
from core.models.model import Delta, ModelError, Reply, Request

_DRAFT_SECONDS = 0.1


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
        show_draft(self._turn, "".join(self._pieces))


async def ask_model(turn: Turn) -> AssistantMessage:
    _check_budget(turn)
    window = await window_of(turn)
    await make_room(turn, window)
    recovery = Recovery(turn, window)
    while True:
        try:
            reply = await _complete(turn, recovery.errors_are_refusals)
            break
        except ModelError as error:
            await recovery.recover(error)

    tokens = reply.usage.prompt + reply.usage.output
    entry = turn.append(
        "reply",
        reply.message,
        tokens=tokens,
        key_id=reply.key_id,
        end=reply.finish,
        outside=turn.journal.holds_outside_text,
    )
    turn.state.reply_seq, turn.state.window = entry.seq, recovery.window
    if reply.message.reasoning:
        turn.show(Thought(reply.message.reasoning))
    turn.show(WindowUsed(tokens, recovery.window))
    return reply.message


async def _complete(turn: Turn, errors_are_refusals: bool) -> Reply:
    drafter, journal = _Drafter(turn), turn.journal
    saving = turn.save()
    # A turn's first request can be rebuilt from the inbox, so it need not wait for the disk.
    if turn.epoch > 1:
        await saving
    role, key_id = turn.model_role, journal.key_id
    request = Request(
        journal.transcript, (), role, key_id, drafter.hear, errors_are_refusals=errors_are_refusals
    )
    try:
        return await turn.ask(request)
    finally:
        drafter.stop()


def _check_budget(turn: Turn) -> None:
    """Raise `OverBudget` unless the person whom the turn works for has budget left."""
    if refusal := turn.engine.ledger.budgets.refusal(turn.claimant):
        raise OverBudget(refusal)
