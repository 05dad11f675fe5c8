"""`/confirm`: answers the bot's question about an action, or about a command that came late."""

from dataclasses import dataclass

from bot.access.people import Principal
from bot.commands.framework import Chat, command, folded
from bot.commands.late import LateCommands
from bot.delivery.routing import Replies
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.requests.approvals import Approvals
from core.requests.confirmations import Confirmation, Confirmations, card

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "yes please", "ok", "okay", "sure", "go ahead", "confirm"), ""),
    **dict.fromkeys(("是", "是的", "好", "好的", "行", "可以", "继续", "确认", "同意"), ""),
    **dict.fromkeys(("always", "总是", "始终"), "always"),
    **dict.fromkeys(("no", "n", "no thanks", "不", "不用", "不行", "否", "不要", "取消"), "no"),
}
_MOST_LISTED = 10


def as_confirmation(confirmations: Confirmations, who: Principal, text: str) -> str | None:
    """Give the command that a plain yes or no stands for, if anything waits for this person."""
    if (answer := _ANSWERS.get(folded(text).rstrip(".!。").replace(",", ""))) is None:
        return None
    waiting = confirmations.waiting(who.conversation, who.identity, who.role)
    if len(waiting) == 1:
        return f"/confirm {waiting[0].id} {answer}"
    return f"/confirm {answer}" if waiting else None  # That asks which one is meant.


@dataclass(frozen=True)
class ConfirmCommand:
    confirmations: Confirmations
    approvals: Approvals
    late: LateCommands
    replies: Replies

    @command("confirm", Text("gateway.about_confirm"), args="ID [always|no]")
    async def confirm(self, chat: Chat, words: str) -> Post:
        who, given = chat.who, folded(words).split()
        answer = _ANSWERS[given.pop()] if given and given[-1] in _ANSWERS else ""
        waiting = self.confirmations.waiting(who.conversation, who.identity, who.role)
        match [each for each in waiting if given in ([], [each.id])]:
            case [] if answer == "no" and (post := await self._end_grant(chat, given)):
                return post
            case []:
                return self.late.ask_which(chat, words)
            case [request]:
                return self._answer(chat, request, answer)
        waiting = waiting[:_MOST_LISTED]
        lines = [f"**{each.id}** {each.body.what}" for each in waiting]
        buttons = (Button(each.id, f"/confirm {each.id} {answer}".rstrip()) for each in waiting)
        return Post(Text("confirmations.which", lines=lines), tuple(buttons))

    def _answer(self, chat: Chat, request: Confirmation, answer: str) -> Post:
        outcome = "confirmations.declined" if answer == "no" else "confirmations.confirmed"
        if answer == "always":
            if not request.body.offer:
                raise Problem(Text("confirmations.each_time", id=request.id))
            self.approvals.grant(chat.change, request, chat.signature)
            outcome = "confirmations.confirmed_always"
        self.confirmations.answer(chat.change, request, chat.signature, agreed=answer != "no")
        post = card(request, outcome, who=inline(chat.who.speaker) or Text("confirmations.you"))
        if request.chat is None:
            self.replies.tell_owner(chat.change, post, but=chat.who.target)
        return post

    async def _end_grant(self, chat: Chat, given: list[str]) -> Post | None:
        """Take back an "always" of this chat's."""
        for grant in await self.approvals.grants():
            if given == [grant.id] and grant.space == chat.who.space.key:
                self.approvals.revoke(chat.change, grant, chat.signature)
                offer, where = inline(grant.offer), inline(grant.chat)
                return Post(Text("approvals.grant_withdrawn", offer=offer, chat=where))
        return None
