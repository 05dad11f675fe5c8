"""Takes what keeps crashing its turn out of the conversation, and keeps it for another try."""

import time
from dataclasses import dataclass

from core.agent.outcome import Outcome
from core.agent.recovery import withdraw_unanswered
from core.agent.turn import Turn
from core.agent.turn.inputs import take_new_input
from core.agent.words import said
from core.base.chat import Button, inline
from core.base.ids import short_id
from core.base.messages import UserMessage
from core.base.rights import Role
from core.base.texts import Text
from core.requests.request import OWNERS, Answerers, Request, RequestKind, Waiter
from core.store.database import Database
from core.store.inbox import Input
from core.store.journal import Entry, entries_since

_KEPT_SECONDS = 7 * 86_400
_LONGEST_QUOTE = 300
_MOST_BUTTONS = 10


@dataclass(frozen=True)
class SetAside:
    """An input, which the journal of the waiter's session still has as it was written."""

    seq: int
    role: Role
    quote: str


SET_ASIDE = RequestKind("set aside", SetAside)


def set_aside(turn: Turn) -> Outcome:
    """End a turn that has used up its tries."""
    if not turn.inputs() and not turn.state.compacting:
        take_new_input(turn, room=0)
    withdraw_unanswered(turn)
    if not turn.profile.offers_another_try or not turn.inputs():
        return Outcome(said(turn), Text("agent.gave_up"), "refusal")
    kept = [_keep(turn, entry) for entry in turn.inputs()]
    lines = [Text("agent.set_aside_line", quote=each.body.quote, id=each.id) for each in kept]
    notice = Text("agent.set_aside", lines=lines)
    return Outcome(said(turn), notice, "refusal", buttons=buttons_for(kept))


def buttons_for(kept: list[Request[SetAside]]) -> tuple[Button, ...]:
    return tuple(
        Button(Text("agent.try_again") if len(kept) == 1 else each.id, f"/recover {each.id}")
        for each in kept[:_MOST_BUTTONS]
    )


async def read_input(db: Database, request: Request[SetAside], key: str) -> Input | None:
    """Make the input anew, under `key`. None if retention has deleted it."""
    seq, role = request.body.seq, request.body.role
    entries = await db.read(lambda connection: entries_since(connection, request.waiter.id, seq))
    if not entries or entries[0].seq != seq:
        return None
    details, message = entries[0].details, entries[0].message
    assert isinstance(message, UserMessage)
    return Input(
        key,
        "event" if role is Role.EVENT else "alarm" if "alarm" in details else "message",
        role,
        _words(entries[0]),
        details["name"],
        pictures=message.pictures,
        files=tuple(details.get("files", ())),
        sender=details.get("sender", ""),
        outside=details.get("outside", False),
    )


def _keep(turn: Turn, entry: Entry) -> Request[SetAside]:
    session, state, sender = turn.session, turn.state, entry.details.get("sender")
    if state.role is Role.EVENT:
        answerers = OWNERS
    else:
        answerers = Answerers(Role.OWNER, (sender,)) if sender else Answerers(Role.MEMBER)
    request = Request(
        SET_ASIDE,
        short_id(6),
        SetAside(entry.seq, state.role, inline(_words(entry)[:10_000], _LONGEST_QUOTE)),
        Waiter(session.id, session.conversation),
        state.askers[-1] if state.askers else None,
        answerers,
        expires=time.time() + _KEPT_SECONDS,
    )
    turn.engine.requests.open(turn.change, request)
    return request


def _words(entry: Entry) -> str:
    return str(entry.details.get("task") or entry.details["said"])
