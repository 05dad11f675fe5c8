"""Commands that answer approvals and manage grants, in an owner's or an admin's direct chat."""

from dataclasses import dataclass

from bot.commands.framework import Chat, admin_command, first_word, folded
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.requests.approvals import ApprovalRequest, Approvals, card

_MOST_LISTED = 10
_LONGEST_REASON = 1000


@dataclass(frozen=True)
class ApprovalCommands:
    approvals: Approvals

    @admin_command("approve", Text("approvals.about_approve"), args="ID [always]", private=True)
    async def approve(self, chat: Chat, words: str) -> Post:
        request, rest = await self._meant(chat, words)
        always = folded(rest) == "always"
        if rest and not always:  # Perhaps a mistyped id: it must not approve another request.
            raise Problem(Text("approvals.unknown", id=inline(rest, 20)))
        if request is None:
            return self._picker(chat, "approve", " always" if always else "")
        if always and not request.body.offer:
            raise Problem(Text("approvals.each_time", id=request.id))
        who = chat.who
        if always and who.is_admin and not self.approvals.admin_may_grant(request, who.identity):
            raise Problem(Text("approvals.only_once", id=request.id))
        if always:
            self.approvals.grant(chat.change, request, chat.signature)
        self.approvals.decide(chat.change, request, "approved", chat.signature)
        outcome = "approvals.approved_always" if always else "approvals.approved"
        return self._decided(chat, request, outcome)

    @admin_command("deny", Text("approvals.about_deny"), args="ID [reason]", private=True)
    async def deny(self, chat: Chat, words: str) -> Post:
        request, reason = await self._meant(chat, words)
        if request is None:
            return self._picker(chat, "deny", "")
        reason = chat.secrets.mask(reason)[:_LONGEST_REASON]
        self.approvals.decide(chat.change, request, "denied", chat.signature, reason)
        return self._decided(chat, request, "approvals.denied")

    @admin_command("grants", Text("approvals.about_grants"), args="[withdraw ID]", private=True)
    async def grants(self, chat: Chat, words: str) -> Post:
        every = await self.approvals.grants()
        every = [each for each in every if not (each.is_owners and chat.who.is_admin)]
        if wanted := folded(words).removeprefix("withdraw").strip():
            grant = next((each for each in every if each.id == wanted), None)
            if grant is None:
                raise Problem(Text("approvals.unknown_grant", id=inline(wanted, 20)))
            self.approvals.revoke(chat.change, grant, chat.signature)
            offer, where = inline(grant.offer), inline(grant.chat)
            return Post(Text("approvals.grant_withdrawn", offer=offer, chat=where))
        if not every:
            return Post(Text("approvals.no_grants"))
        lines = [
            Text("approvals.grant", id=each.id, offer=inline(each.offer), chat=inline(each.chat))
            for each in every
        ]
        buttons = [
            Button(Text("approvals.withdraw", id=each.id), f"/grants withdraw {each.id}")
            for each in every[-_MOST_LISTED:]
        ]
        return Post(Text("approvals.grants", lines=lines), tuple(buttons))

    async def _meant(self, chat: Chat, words: str) -> tuple[ApprovalRequest | None, str]:
        """Find the request that the first word names, or the only open one, and the other words."""
        word, rest = first_word(words)
        waiting = self._waiting(chat)
        if named := await self.approvals.find(folded(word)):
            if not self._may_answer(chat, named):
                raise Problem(Text("approvals.owner_decides", id=named.id))
            if not named.is_open:
                raise Problem(Text("approvals.not_open", id=named.id))
            return named, rest
        if not waiting:
            raise Problem(Text("approvals.none_open"))
        return (waiting[0] if len(waiting) == 1 else None), words

    def _waiting(self, chat: Chat) -> list[ApprovalRequest]:
        return [each for each in self.approvals.open_requests() if self._may_answer(chat, each)]

    def _may_answer(self, chat: Chat, request: ApprovalRequest) -> bool:
        person = chat.settings.person(chat.who.identity)
        return not chat.who.is_admin or person in self.approvals.admins_for(request)

    def _picker(self, chat: Chat, verb: str, suffix: str) -> Post:
        waiting = self._waiting(chat)[:_MOST_LISTED]
        lines = [
            Text("approvals.item", id=one.id, chat=inline(one.body.chat_name), what=one.body.what)
            for one in waiting
        ]
        buttons = tuple(Button(each.id, f"/{verb} {each.id}{suffix}") for each in waiting)
        return Post(Text("approvals.which", lines=lines), buttons)

    def _decided(self, chat: Chat, request: ApprovalRequest, key: str) -> Post:
        """Replace the question by who decided it, in every chat that was asked."""
        nameless = inline(chat.who.identity) if chat.who.is_admin else Text("approvals.the_owner")
        post = card(request, key, who=inline(chat.who.name) or nameless)
        self.approvals.tell_deciders(chat.change, request, post, but=chat.who.target)
        return post
