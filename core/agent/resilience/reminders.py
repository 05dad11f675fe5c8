"""Says an alarm's own words when the model cannot say them in time, and never a second time."""

import dataclasses
import time
from collections.abc import Sequence

from core.agent.outcome import Outcome
from core.agent.turn import Turn
from core.base.chat import Post, inline
from core.base.conversation import OWNER_CHAT
from core.base.texts import Text
from core.requests.previews import Inert

_HELD_SECONDS = 2  # Behind other work, or behind a call.
_LATEST_SECONDS = 60  # Behind the model that is answering it.


class Patience:
    """How long a turn's reminders have waited."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def is_over(self, turn: Turn) -> bool:
        """Look at the turn, as happens each second, and tell whether to say its reminders now."""
        queued = any(item.reminder for item in turn.untaken())
        due = queued or bool(turn.state.reminders)
        is_held = queued or (due and bool(turn.calls_pending()))
        return self._lasted("held", is_held) >= _HELD_SECONDS or (
            self._lasted("due", due) >= _LATEST_SECONDS
        )

    def _lasted(self, what: str, holds: bool) -> float:
        if not holds:
            self._since.pop(what, None)
            return 0
        return time.monotonic() - self._since.setdefault(what, time.monotonic())


def say_reminders(turn: Turn) -> None:
    """Say those that the turn has taken, and those that wait behind it. The caller saves it."""
    state, chats = turn.state, turn.engine.chats
    queued = [item for item in turn.untaken() if item.reminder]
    words = list(dict.fromkeys([*state.reminders, *(item.reminder for item in queued)]))
    if not words:
        return
    askers = filter(None, [*state.askers, *(item.asker for item in queued)])
    chat = None if turn.session.conversation == OWNER_CHAT else next(askers, None)
    chat = chat and dataclasses.replace(chat, reply_to=None)
    exposed = turn.journal.holds_outside_text or any(item.outside for item in queued)
    chats.remind(turn.change, chat, Post(Text.lines(_lines(words, exposed))))
    for item in queued:
        turn.revise(dataclasses.replace(item, reminder="", reminded=item.reminder))
    taken = {entry.details.get("task") for entry in turn.inputs()}
    state.reminded += [each for each in state.reminders if each in taken]
    state.reminders = []


def with_reminders(outcome: Outcome, reminders: Sequence[str], *, exposed: bool) -> Outcome:
    """Say the alarms' own words, if the model failed or was stopped before it could."""
    if not reminders or (outcome.answer and outcome.stop == "end_turn"):
        return outcome
    notice = Text.lines(filter(None, [*_lines(reminders, exposed), outcome.notice]))
    return dataclasses.replace(outcome, notice=notice, rings=True)


def _lines(reminders: Sequence[str], exposed: bool) -> list[Text]:
    """Word them, with no live address if outside text may have dictated them."""
    lines = [Text("alarms.bare", words=inline(words, 500)) for words in reminders]
    return [Inert(line) if exposed else line for line in lines]
