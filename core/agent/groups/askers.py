"""Gives each person in a group a turn of their own, and tells those who have to wait for it."""

import dataclasses
import time
from collections.abc import Sequence

from core.agent.turn import Turn
from core.base.chat import Post, inline
from core.base.texts import Text
from core.requests.approvals import APPROVAL
from core.requests.confirmations import CONFIRMATION
from core.store.inbox import Input

_BEHIND_WORK_SECONDS = 10
_BEHIND_A_PAUSE_SECONDS = 1  # Behind a question or an outage, which may last for minutes.


def next_input(turn: Turn, due: Sequence[Input]) -> Input:
    """Pick the input that a new turn is for: the oldest, but in a group an owner's first."""
    return (turn.in_group and turn.owners_message()) or due[0]


def tell_those_who_wait(turn: Turn) -> bool:
    """Tell each person once that they wait for another's turn. If any was, the caller saves it."""
    waiting: dict[str, list[Input]] = {}
    for item in turn.untaken() if turn.in_group else ():
        is_owners = turn.gives_way and turn.is_owners(item)  # That one is not kept waiting.
        if item.kind == "message" and not turn.is_for(item) and not is_owners:
            waiting.setdefault(item.sender, []).append(item)
    if not waiting:
        return False
    text, patience = _why(turn)
    now, told = time.time(), False
    for first, *others in waiting.values():
        if now - first.at >= patience and not any(i.told_to_wait for i in (first, *others)):
            turn.revise(dataclasses.replace(first, told_to_wait=True))
            turn.profile.audience.tell(
                turn.change, [first.asker] if first.asker else [], Post(text)
            )
            told = True
    return told


def _why(turn: Turn) -> tuple[Text, float]:
    """Say what holds the others up, and after how many seconds they are to hear it."""
    requests, session = turn.engine.requests, turn.session.id
    if turn.state.outage_since:
        hours = turn.engine.settings().limits.outage_hours
        text = Text("agent.waiting_for_model", cause=Text("agent.model_away"), hours=hours)
        return text, _BEHIND_A_PAUSE_SECONDS
    name = inline(turn.askers_name) or Text("agent.earlier_request")
    if requests.open_for(CONFIRMATION, session) or requests.open_for(APPROVAL, session):
        return Text("agent.behind_a_question", name=name), _BEHIND_A_PAUSE_SECONDS
    return Text("agent.behind_a_turn", name=name), _BEHIND_WORK_SECONDS
