"""Commands that answer approvals and manage grants, in an owner's direct chat only."""

from dataclasses import dataclass

from bot.commands.framework import Chat, first_word, folded, owner_command
from bot.delivery.routing import Replies
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.requests.approvals import ApprovalRequest, Approvals, card

_MOST_LISTED = 10
_LONGEST_REASON = 1000


@dataclass(frozen=True)
class ApprovalCommands:
    approvals: Approvals
    replies: Replies

    @owner_command("approve", Text("approvals.about_approve"), args="ID [always]")
    async def approve(self, chat: Chat, words: str) -> Post:
        request, rest = await self._meant(words)
        always = folded(rest) == "always"
        if rest and not always:  # Perhaps a mistyped id: it must not approve another request.
            raise Problem(Text("approvals.unknown", id=inline(rest, 20)))
        if request is None:
            return self._picker("approve", " always" if always else "")
        if always and not request.body.offer:
            raise Problem(Text("approvals.each_time", id=request.id))
        if always:
            self.approvals.grant(chat.change, request, chat.signature)
        self.approvals.decide(chat.change, request, "approved", chat.signature)
        outcome = "approvals.approved_always" if always else "approvals.approved"
        return self._decided(chat, request, outcome)

    @owner_command("deny", Text("approvals.about_deny"), args="ID [reason]")
    async def deny(self, chat: Chat, words: str) -> Post:
        request, reason = await self._meant(words)
        if request is None:
            return self._picker("deny", "")
        reason = chat.secrets.mask(reason)[:_LONGEST_REASON]
        self.approvals.decide(chat.change, request, "denied", chat.signature, reason)
        return self._decided(chat, request, "approvals.denied")

    @owner_command("grants", Text("approvals.about_grants"), args="[withdraw ID]")
    async def grants(self, chat: Chat, words: str) -> Post:
        every = await self.approvals.grants()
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

    async def _meant(self, words: str) -> tuple[ApprovalRequest | None, str]:
        """Find the request that the first word names, or the only open one, and the other words."""
        word, rest = first_word(words)
        waiting = self.approvals.open_requests()
        if named := await self.approvals.find(folded(word)):
            if not named.is_open:
                raise Problem(Text("approvals.not_open", id=named.id))
            return named, rest
        if not waiting:
            raise Problem(Text("approvals.none_open"))
        return (waiting[0] if len(waiting) == 1 else None), words

    def _picker(self, verb: str, suffix: str) -> Post:
        waiting = self.approvals.open_requests()[:_MOST_LISTED]
        lines = [
            Text("approvals.item", id=one.id, chat=inline(one.body.chat_name), what=one.body.what)
            for one in waiting
        ]
        buttons = tuple(Button(each.id, f"/{verb} {each.id}{suffix}") for each in waiting)
        return Post(Text("approvals.which", lines=lines), buttons)

    def _decided(self, chat: Chat, request: ApprovalRequest, key: str) -> Post:
        """Replace the question by who decided it, in every chat that was asked."""
        who = inline(chat.who.name) or Text("approvals.the_owner")
        post = card(request, key, who=who)
        self.replies.tell_owner(chat.change, post, but=chat.who.target)
        return post
