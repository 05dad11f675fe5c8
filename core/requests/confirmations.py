"""Asks the person before their turn acts on what outside text may have dictated.

Assume that a model obeys every page, mail and file that it has read. A tool says what may come of
a call, and that and the context's `Exposure` decide whether the person is asked, or only told.
"""

import dataclasses
import hashlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from core.base.chat import Button, Post, Target, fenced
from core.base.conversation import Conversation, is_a_groups
from core.base.errors import ToolError
from core.base.ids import short_id
from core.base.rights import Role, Space, highest_role
from core.base.texts import Text
from core.config.settings import Settings
from core.requests.approvals import RequestAudience, ShownAction, escape_invisible
from core.requests.previews import without_links
from core.requests.request import Answer, Answerers, Request, RequestKind, Waiter
from core.requests.requests import Requests
from core.store import links
from core.store.audit import record
from core.store.database import Change, Database
from core.store.inbox import Inbox, Input
from core.store.sessions import Session

CONFIRMATION = RequestKind("confirmation", ShownAction, keep_settled=True)
Confirmation = Request[ShownAction]

_LONGEST_SHOWN = 6000
_HOST_GRANT = "send to "
_GIVE_UP = "Do not try it another way."
_REFUSALS = {  # What the model is told, or a run's chat; and the advice for the model alone.
    "no": (Text("confirmations.refusal_no"), _GIVE_UP),
    "expired": (Text("confirmations.refusal_expired"), _GIVE_UP),
    "withdrawn": (
        Text("confirmations.refusal_withdrawn"),
        "Read it, and make the same call again only if they want it.",
    ),
}


class Exposure(IntEnum):
    """Whether a context holds outside text, and since when."""

    NONE = 0
    EARLIER = 1
    THIS_TURN = 2


@dataclass(frozen=True)
class Consequence:
    """What may come of an action, beyond its chat or its turn."""

    kind: Literal["way out", "lasting", "destructive"]
    what: Text  # For the person.
    grant: str = ""  # What "always" allows in this chat; "" for no such offer.
    address: str = ""  # Of a way out. If the chat was given it, it carries nothing out.

    @classmethod
    def fetching(cls, url: str, host: str) -> "Consequence":
        return cls("way out", Text("confirmations.fetch", host=host), _HOST_GRANT + host, url)

    @classmethod
    def connecting(cls, host: str) -> "Consequence":
        return cls("way out", Text("confirmations.connect", host=host), _HOST_GRANT + host)

    def needs_asking(self, exposure: Exposure) -> bool:
        least = {"destructive": Exposure.NONE, "way out": Exposure.EARLIER}
        return exposure >= least.get(self.kind, Exposure.THIS_TURN)


@dataclass(frozen=True)
class Asker:
    """Whom a turn or a run works for."""

    chat: Target | None  # None: the owner, in all their chats.
    people: tuple[str, ...] = ()  # Identities. With none, anyone who belongs to the chat.


class Confirmations:
    def __init__(
        self,
        db: Database,
        requests: Requests,
        inbox: Inbox,
        settings: Callable[[], Settings],
        audience: RequestAudience,
    ) -> None:
        self._db, self._requests, self._settings, self._audience = db, requests, settings, audience
        requests.on_expiry(CONFIRMATION, self._report_expiry)
        inbox.on_arrival.append(self._give_way)

    async def unconfirmed(
        self, consequences: Iterable[Consequence], exposure: Exposure, space: Space
    ) -> list[Consequence]:
        """Pick the consequences that the person has to confirm."""
        doubtful = [each for each in consequences if each.needs_asking(exposure)]
        if not doubtful:
            return []
        digests = {each.address: links.digest_of(each.address) for each in doubtful}
        given = await links.supplied(self._db, space, digests.values())
        granted = await self._granted(space)
        return [c for c in doubtful if c.grant not in granted and digests[c.address] not in given]

    async def open_hosts(self, space: Space) -> list[str]:
        """List the hosts that a space may always reach."""
        grants = await self._granted(space)
        return [each.removeprefix(_HOST_GRANT) for each in grants if each.startswith(_HOST_GRANT)]

    async def obtain(
        self, key: str, asked: Sequence[Consequence], shown: str, waiter: Waiter, asker: Asker
    ) -> None:
        """Return once the person confirms, or raise `ToolError`. A restart finds it by `key`."""
        what = "\n".join(self._words(each.what, waiter.conversation.space) for each in asked)
        key = f"{key} {hashlib.sha256(f'{what}{shown}'.encode()).hexdigest()[:16]}"
        request = await self._requests.find_by_key(CONFIRMATION, key)
        if request is None:
            request = await self._ask(key, asked, f"{what}\n{_as_code(shown)}", waiter, asker)
        request = await self._requests.wait(request)
        if (answer := request.answer.value if request.answer else request.state) != "yes":
            raise ToolError(*_REFUSALS[answer])

    def show(self, change: Change, chat: Target | None, what: str) -> None:
        """Tell of a lasting change that was made while the context held outside text."""
        self._tell(change, chat, Post(Text("confirmations.changed", what=what)))

    def describe(self, consequences: Iterable[Consequence], space: Space) -> str:
        """Word the lasting ones among these consequences, for `show`."""
        return "; ".join(
            self._words(each.what, space) for each in consequences if each.kind == "lasting"
        )

    def waiting(self, conversation: Conversation, identity: str, role: Role) -> list[Confirmation]:
        """List those that this person may answer in this conversation, oldest first."""
        return [
            each
            for each in self._requests.all_open(CONFIRMATION)
            if _is_asked_in(each, conversation) and self._may_answer(each, identity, role)
        ]

    def answer(self, change: Change, request: Confirmation, who: str, *, agreed: bool) -> None:
        """Settle one. If another answer came first, committing raises `AlreadySettled`."""
        answer = Answer("yes" if agreed else "no", who)
        self._requests.answer(change, request, answer, Text("gateway.nothing_to_confirm"))
        subject = f"{request.id} in {request.body.chat_name}"
        action, space = "confirmed" if agreed else "declined", request.waiter.conversation.space
        record(change, who, action, subject, request.body.what, for_admins=is_a_groups(space))

    def withdraw(self, change: Change, waiter_id: str) -> None:
        """Withdraw what a turn or a node has asked."""
        for request in self._requests.open_for(CONFIRMATION, waiter_id):
            self._withdraw(change, request)

    async def _ask(
        self, key: str, asked: Sequence[Consequence], what: str, waiter: Waiter, asker: Asker
    ) -> Confirmation:
        while await self._requests.find(CONFIRMATION, request_id := short_id(5)):
            pass
        seconds = self._settings().limits.approval_seconds
        offer = asked[0].grant if len(asked) == 1 else ""
        action = ShownAction(self._audience.name_of(waiter.conversation), what, offer)
        answerers = Answerers(Role.OWNER, asker.people) if asker.people else Answerers(Role.MEMBER)
        expires = time.time() + seconds
        request = Request(
            CONFIRMATION, request_id, action, waiter, asker.chat, answerers, expires, key
        )
        self._requests.open(change := Change(), request)

        buttons = [Button(Text("confirmations.once"), f"/confirm {request_id}")]
        if offer:
            buttons.append(Button(Text("confirmations.always"), f"/confirm {request_id} always"))
        buttons.append(Button(Text("confirmations.no"), f"/confirm {request_id} no"))
        destroys = any(each.kind == "destructive" for each in asked)
        why = Text("confirmations.destructive" if destroys else "confirmations.outside")
        post = card(request, "confirmations.asked", why=why, minutes=math.ceil(seconds / 60))
        self._tell(change, asker.chat, dataclasses.replace(post, buttons=tuple(buttons)))
        await self._db.commit(change)
        return request

    async def _granted(self, space: Space) -> set[str]:
        rows = await self._db.rows("SELECT offer FROM grants WHERE space = ?", space.key)
        return {offer for (offer,) in rows}

    def _give_way(self, session: Session, item: Input) -> None:
        """Take a person's next message for a no, so that their turn goes on and reads it."""
        for request in self._requests.open_for(CONFIRMATION, session.id):
            if item.kind == "message" and self._may_answer(request, item.sender, item.role):
                self._withdraw(change := Change(), request)
                self._db.submit(change)

    def _may_answer(self, request: Confirmation, identity: str, role: Role) -> bool:
        return request.answerers.include_any(self._settings().accounts(identity), role)

    def _withdraw(self, change: Change, request: Confirmation) -> None:
        consequences = self._requests.withdraw(change, request)
        self._tell(consequences, request.chat, card(request, "confirmations.withdrawn"))

    def _report_expiry(self, change: Change, request: Confirmation) -> None:
        self._tell(change, request.chat, card(request, "confirmations.expired"))

    def _tell(self, change: Change, chat: Target | None, post: Post) -> None:
        if chat:
            self._audience.tell(change, [chat], post)
        else:
            self._audience.tell_owner(change, post)

    def _words(self, what: Text, space: Space) -> str:
        return without_links(what.render(self._settings().language_in(space)))


def card(request: Confirmation, text: str, **values: object) -> Post:
    """Make a post that takes the place of the request's earlier ones."""
    words = Text(text, id=request.id, what=request.body.what, **values)
    return Post(words, key=f"confirmation-{request.id}")


def _is_asked_in(request: Confirmation, conversation: Conversation) -> bool:
    """Tell whether it was put to that conversation's space: the owner's, if it had no chat."""
    space = conversation.space
    if request.chat is None:
        return highest_role(space) is Role.OWNER
    return space == request.waiter.conversation.space


def _as_code(shown: str) -> str:
    more = len(shown) - _LONGEST_SHOWN
    return fenced(escape_invisible(shown[:_LONGEST_SHOWN]) + (f"\n… +{more}" if more > 0 else ""))
