"""Asks an owner before an action that is beyond a turn's rights, and keeps what is always allowed.

Admins are asked too where the action only uses a graph or an MCP server that they may approve.

A request is found again by the action's key, so a turn that is resumed after a restart goes back
to waiting for the same one. Only `/approve` and `/deny` reach `decide`.
"""

import dataclasses
import functools
import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from core.base.chat import Button, Post, Target, fenced, inline
from core.base.conversation import Conversation, GroupChat, is_run_by_admins, main_conversation
from core.base.errors import ToolError
from core.base.ids import short_id
from core.base.rights import OWNER_SPACE, Space
from core.base.texts import Text
from core.config.settings import Settings
from core.requests.request import OWNERS, Answer, Request, RequestKind, Waiter
from core.requests.requests import Requests
from core.store.audit import record
from core.store.database import Change, Database

_LONGEST_ACTION = 6000  # An owner cannot be asked to approve more than they would read.
_REFUSALS = {
    "denied": Text("approvals.refusal_denied"),
    "expired": Text("approvals.refusal_expired"),
    "withdrawn": Text("approvals.refusal_withdrawn"),
}


class Resource(NamedTuple):
    """A graph or an MCP server."""

    kind: Literal["graphs", "mcp"]
    name: str
    is_sensitive: bool = False  # A graph that reaches beyond its chat: `*` does not stand for it.


@dataclass(frozen=True)
class Approval:
    """An owner must agree first. They are shown `what`, with the call's exact arguments."""

    what: Text
    grant: str  # What "always" would allow in this chat, such as "mcp time.now"; "" for no offer.
    shown: str = ""  # In place of the arguments, where `files` show them better.
    files: tuple[tuple[str, bytes], ...] = ()
    resource: Resource | None = None  # If its use is all that is asked for, an admin may agree.


class RequestAudience(Protocol):
    """Tells chats about requests. A post is sent only if its `change` is committed."""

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        """Send a notice in the middle of a turn."""
        ...

    def tell_owner(self, change: Change, post: Post, *, but: Target | None = None) -> None: ...

    def tell_person(
        self, change: Change, identity: str, post: Post, *, but: Target | None = None
    ) -> None: ...

    def name_of(self, conversation: Conversation) -> str:
        """Name a conversation's chat as an owner would."""
        ...


@dataclass(frozen=True)
class ShownAction:
    """An action as the owner was shown it."""

    chat_name: str
    what: str
    offer: str  # What "always" grants; "" if that is not offered.
    resource: Resource | None = None  # As in `Approval`.


APPROVAL = RequestKind("approval", ShownAction, keep_settled=True)
ApprovalRequest = Request[ShownAction]


@dataclass(frozen=True)
class Grant:
    """An action that a chat may take without asking."""

    id: str
    space: str
    chat: str
    offer: str

    @property
    def is_owners(self) -> bool:
        """Whether it is for the owner's own chat or sensors, and so not for admins to see."""
        return not is_run_by_admins(Space(self.space))


class Approvals:
    """The requests that ask an owner to allow an action, and the grants that spare the asking."""

    def __init__(
        self,
        db: Database,
        requests: Requests,
        settings: Callable[[], Settings],
        audience: RequestAudience,
    ) -> None:
        self._db, self._requests, self._settings, self._audience = db, requests, settings, audience
        requests.on_expiry(APPROVAL, functools.partial(self._report, ending="expired"))

    def open_requests(self) -> list[ApprovalRequest]:
        """List the approvals that wait for an owner, oldest first."""
        return self._requests.all_open(APPROVAL)

    async def find(self, request_id: str) -> ApprovalRequest | None:
        """Read an approval, whether it is open or not."""
        return await self._requests.find(APPROVAL, request_id)

    def admins_for(self, request: ApprovalRequest) -> list[str]:
        """List the admins who see and answer it. None do for a request of the owner's own."""
        resource = request.body.resource
        if resource is None or not is_run_by_admins(request.waiter.conversation.space):
            return []
        return self._settings().admins_who_approve(*resource)

    def admin_may_grant(self, request: ApprovalRequest, admin: str) -> bool:
        """Tell whether an admin may say "always": only to what their own chat has."""
        resource = request.body.resource
        is_open = self._settings().is_open_to_person
        return resource is not None and is_open(admin, resource.kind, resource.name)

    def tell_deciders(
        self, change: Change, request: ApprovalRequest, post: Post, *, but: Target | None = None
    ) -> None:
        """Send to all who may answer it, each with only the buttons that they may press."""
        self._audience.tell_owner(change, post, but=but)
        for admin in self.admins_for(request):
            refused = "" if self.admin_may_grant(request, admin) else _always(request)
            buttons = tuple(each for each in post.buttons if each.command != refused)
            theirs = dataclasses.replace(post, buttons=buttons)
            self._audience.tell_person(change, admin, theirs, but=but)

    async def obtain(
        self,
        key: str,
        approval: Approval,
        shown: str,
        waiter: Waiter,
        askers: Sequence[Target],
        names: Sequence[str] = (),
    ) -> None:
        """Return once the action is approved, and raise `ToolError` if it is not.

        `names` are those of the people whose messages led to it.
        """
        shown = approval.shown or shown
        # After a restart the same call may mean something else, say through a link that has moved.
        key = f"{key} {hashlib.sha256(f'{approval.what}{shown}'.encode()).hexdigest()[:16]}"
        request = await self._requests.find_by_key(APPROVAL, key)
        if request is None:
            query = "SELECT 1 FROM grants WHERE space = ? AND offer = ?"
            space = waiter.conversation.space
            if approval.grant and await self._db.rows(query, space.key, approval.grant):
                return
            request = await self._ask(key, approval, shown, waiter, askers, names)
        request = await self._requests.wait(request)
        answer = request.answer or Answer(request.state, by="")
        if answer.value != "approved":
            refusal = _REFUSALS[answer.value]
            if self._settings().person(answer.by) in self._settings().admins:
                refusal = Text("approvals.refusal_by_admin")
            if answer.comment:
                refusal = Text("approvals.refusal_reason", refusal=refusal, reason=answer.comment)
            raise ToolError(refusal, "Do not try it another way.")

    def decide(
        self,
        change: Change,
        request: ApprovalRequest,
        verdict: Literal["approved", "denied"],
        who: str,
        reason: str = "",
    ) -> None:
        """Answer a request. If another decision came first, committing raises `AlreadySettled`."""
        too_late = Text("approvals.not_open", id=request.id)
        self._requests.answer(change, request, Answer(verdict, who, reason), too_late)
        detail = "\n".join(filter(None, [request.body.what, reason]))
        self._record(change, who, verdict, request, detail)

    def withdraw(self, change: Change, waiter_id: str) -> None:
        """Withdraw what a turn, a run or a node has asked, and tell the owner."""
        for request in self._requests.open_for(APPROVAL, waiter_id):
            consequences = self._requests.withdraw(change, request)
            self._report(consequences, request, "withdrawn")

    def grant(self, change: Change, request: ApprovalRequest, who: str) -> None:
        """Allow what the request offers from now on, in the chat that asked."""
        action, space = request.body, request.waiter.conversation.space
        self._record(change, who, "granted", request, action.offer)
        change.sql(
            "INSERT OR IGNORE INTO grants VALUES (?, ?, ?, ?)",
            *(request.id, space.key, action.chat_name, action.offer),
        )

    async def grants(self) -> list[Grant]:
        """List the grants, oldest first, each with the name that its chat has now."""
        rows = await self._db.rows("SELECT * FROM grants ORDER BY rowid")
        names = (self._audience.name_of(main_conversation(Space(row["space"]))) for row in rows)
        return [Grant(**{**row, "chat": name}) for row, name in zip(rows, names, strict=True)]

    def revoke(self, change: Change, grant: Grant, who: str) -> None:
        """Delete a grant."""
        subject, shared = f"{grant.id} in {grant.chat}", not grant.is_owners
        record(change, who, "grant withdrawn", subject, grant.offer, for_admins=shared)
        change.sql("DELETE FROM grants WHERE id = ?", grant.id)

    async def _ask(
        self,
        key: str,
        approval: Approval,
        shown: str,
        waiter: Waiter,
        askers: Sequence[Target],
        names: Sequence[str],
    ) -> ApprovalRequest:
        if len(shown) > _LONGEST_ACTION:
            raise ToolError(
                f"This needs the owner's approval, and is too long to show them ({len(shown)}"
                f" characters; the limit is {_LONGEST_ACTION}). Do it in smaller steps."
            )
        settings, conversation = self._settings(), waiter.conversation
        while await self.find(request_id := short_id(4)):
            pass
        language = settings.language_in(OWNER_SPACE)
        action = ShownAction(
            chat_name=self._audience.name_of(conversation),
            what=f"{approval.what.render(language)}\n{fenced(escape_invisible(shown))}",
            offer=approval.grant,
            resource=approval.resource,
        )
        seconds = settings.limits.approval_seconds
        request = Request(
            APPROVAL, request_id, action, waiter, None, OWNERS, time.time() + seconds, key
        )
        self._requests.open(change := Change(), request)
        in_group = isinstance(conversation, GroupChat)
        question = _question(request, seconds, names if in_group and askers else ())
        self.tell_deciders(change, request, dataclasses.replace(question, files=approval.files))
        if not conversation.reaches_only_the_owner:
            admins = self.admins_for(request)
            waiting = "approvals.waiting_for_admins" if admins else "approvals.waiting"
            self._audience.tell(change, askers, Post(Text(waiting)))
        await self._db.commit(change)
        return request

    def _report(self, change: Change, request: ApprovalRequest, ending: str) -> None:
        """Record an ending that no person chose, and show it in the question's place."""
        self._record(change, "service", ending, request, request.body.what)
        text = "approvals.expired" if ending == "expired" else "approvals.withdrawn"
        self.tell_deciders(change, request, card(request, text))

    def _record(
        self, change: Change, who: str, action: str, request: ApprovalRequest, detail: str
    ) -> None:
        subject = f"{request.id} in {request.body.chat_name}"
        record(change, who, action, subject, detail, for_admins=bool(self.admins_for(request)))


def card(request: ApprovalRequest, text: str, **values: object) -> Post:
    """Make a post that takes the place of the request's earlier ones."""
    words = Text(text, id=request.id, what=request.body.what, **values)
    return Post(words, key=f"approval-{request.id}")


def _always(request: ApprovalRequest) -> str:
    return f"/approve {request.id} always"


def _question(request: ApprovalRequest, seconds: float, names: Sequence[str]) -> Post:
    buttons = [Button(Text("approvals.once"), f"/approve {request.id}")]
    if request.body.offer:
        buttons.append(Button(Text("approvals.always"), _always(request)))
    buttons.append(Button(Text("approvals.deny"), f"/deny {request.id}"))
    chat: Text | str = inline(request.body.chat_name)
    if who := ", ".join(dict.fromkeys(filter(None, names))):
        chat = Text("approvals.chat_and_asker", chat=chat, who=inline(who))
    post = card(request, "approvals.asked", chat=chat, minutes=math.ceil(seconds / 60))
    return dataclasses.replace(post, buttons=tuple(buttons))


def escape_invisible(text: str) -> str:
    """Spell out the characters that could hide or reorder text for whoever approves it."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
