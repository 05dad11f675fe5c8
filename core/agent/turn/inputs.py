"""Takes what waits in the inbox into a turn, and words it for the model."""

import math
import time
from collections.abc import Callable

from core.agent import markup
from core.agent.turn import Turn
from core.base.messages import (
    UserMessage,
    estimate_tokens,
)
from core.memory.talk.store import Line
from core.store.inbox import LATE_SECONDS, Input

_TITLE_LENGTH = 40


def take_new_input(
    turn: Turn, room: float = math.inf, *, also: Callable[[Input], bool] = lambda item: False
) -> None:
    """Take what waits for this turn, and what `also` picks, while the turn's inputs fit in
    `room` tokens. The first always does."""
    zone, now, told = turn.engine.settings().zone, time.time(), turn.state.time_told
    if told and now - told > LATE_SECONDS:  # The service was down, or the work is long.
        turn.append("note", UserMessage(markup.time_passed(told, now, zone)))
        turn.state.time_told = now
    used = sum(estimate_tokens(e.message) for e in turn.inputs()) if room < math.inf else 0
    for item in turn.untaken():
        if item.kind == "compact" or not (turn.is_for(item) or also(item)):
            continue
        message = UserMessage(markup.said(item, zone, now), item.pictures)
        if item.kind != "report" and room < math.inf:
            size = estimate_tokens(message)
            if used and used + size > room:
                break
            used += size
        turn.take(item)
        if outside := item.outside or item.kind == "event":
            turn.expose()
        if item.kind == "report":
            turn.append("note", message)
            continue
        turn.state.time_told = now
        details: dict[str, object] = {"name": item.name, "outside": outside}
        if item.kind == "alarm":  # Its text is not talk, for the memory to keep each time.
            task, details["author"] = item.reminder or item.reminded, item.author
            turn.append("input", message, said=item.name, alarm=True, task=task, **details)
            turn.state.reminded += filter(None, [item.reminded])
            continue
        turn.state.outage_since = 0
        turn.append(
            "input", message, said=item.text, files=item.files, sender=item.sender, **details
        )
        _add_to_talk(turn, item)
        if not turn.session.title and len(turn.inputs()) == 1:
            title = " ".join(item.text[:1000].split())[:_TITLE_LENGTH]
            turn.engine.sessions.rename(turn.change, turn.session, title)
    if turn.state.reminded:
        turn.append("note", UserMessage(markup.reminded(turn.state.reminded)))
        turn.state.reminded, turn.state.may_be_silent = [], True


def _add_to_talk(turn: Turn, item: Input) -> None:
    """Put a message to the bot among its group's talk, if that is kept."""
    if turn.in_group and (chat := item.asker):
        message_id, at = chat.reply_to or item.key, item.sent_at or item.at
        thread = chat.thread_id or ""
        line = Line(message_id, item.sender, item.name, item.text, at, thread, "asked")
        turn.engine.talk.add(turn.change, turn.session.space, [line])
