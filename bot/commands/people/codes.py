"""Commands that make and spend one-time codes."""

import dataclasses
from dataclasses import dataclass

from bot.access.lists import AccessLists, Listing
from bot.access.pairing import Invitation, Pairing, Purpose
from bot.commands.framework import Chat, WrongWords, admin_command, command, folded
from bot.commands.people.linking import LinkCommands, code_for
from bot.commands.people.names import described
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.operations.configuring.masking import HIDDEN
from core.base.chat import Post
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.settings import Settings

_PURPOSES: dict[str, Purpose] = {
    **dict.fromkeys(("", "member", "成员"), "member"),
    **dict.fromkeys(("admin", "管理员"), "admin"),
    **dict.fromkeys(("owner", "主人"), "owner"),
}
# For each purpose: the list, the invitation, the answer, and the news for the others.
_ROLES: dict[Purpose, tuple[Listing, str, str, str]] = {
    "member": ("members", "people.member_invited", "people.paired_member", "people.new_member"),
    "admin": ("admins", "people.admin_invited", "people.paired_admin", "people.new_admin"),
    "owner": ("owners", "people.owner_invited", "people.paired_owner", "people.new_owner"),
}


@dataclass(frozen=True)
class CodeCommands:
    pairing: Pairing
    lists: AccessLists
    notices: Notices
    replies: Replies
    linking: LinkCommands

    @command(
        "pair",
        Text("people.about_pair"),
        args="CODE",
        role=Role.STRANGER,
        redact=lambda _, code: code and HIDDEN,
    )
    async def pair(self, chat: Chat, words: str) -> Post:
        who = chat.who
        if who.role is Role.OWNER:
            return Post(Text("people.already_owner"))
        if not who.identity:
            raise Problem(Text("people.nobody_to_pair", sensor=who.target.sensor))
        if not words:
            raise Problem(Text("people.code_missing"))
        invitation = await self.pairing.find(words, who.identity)
        if not (invitation and _still_stands(invitation, chat.settings)):
            raise Problem(Text("people.bad_code"))
        if who.is_admin and invitation.purpose in ("member", "admin"):
            return Post(Text("people.already_admin"))
        if invitation.purpose == "link" and not who.group:
            self.linking.require_free(chat, who.identity, invitation.issuer)
        if not self.pairing.spend(chat.change, words, who.identity):
            raise Problem(Text("people.bad_code"))
        if invitation.purpose in _ROLES:
            return await self._admit(chat, invitation.purpose)
        return await self.linking.go_on(chat, invitation)

    @admin_command("invite", Text("people.about_invite"), args="[admin|owner]", private=True)
    async def invite(self, chat: Chat, words: str) -> Post:
        if (purpose := _PURPOSES.get(folded(words))) is None:
            raise WrongWords
        if chat.who.is_admin and purpose != "member":
            raise Problem(Text("people.owner_invites"))
        chat.audit("invited", purpose, for_admins=True)
        return Post(Text(_ROLES[purpose][1], **code_for(chat, purpose)))

    async def _admit(self, chat: Chat, purpose: Purpose) -> Post:
        who, (listing, _, answer, news) = chat.who, _ROLES[purpose]
        # A crash after this leaves the code unspent and the message unacknowledged: it comes again.
        try:
            await self.lists.admit(listing, who.identity)
        except Problem as problem:
            self.notices.tell(problem.text)
            raise Problem(Text("people.cannot_pair")) from None
        chat.audit("paired", purpose, who.name[:200], for_admins=True)
        is_owner = purpose == "owner"
        if not who.group:
            role = Role.OWNER if is_owner else Role.MEMBER
            conversation = OWNER_CHAT if is_owner else who.conversation
            paired = dataclasses.replace(who, role=role, conversation=conversation)
            self.replies.note_speaker(chat.change, paired, bound=True)
        tell = self.replies.tell_owner if is_owner else self.replies.tell_admins
        others = (described("", each) for each in who.other_accounts if not is_owner)
        accounts = ", ".join([described(who.name, who.identity), *others])
        tell(chat.change, Post(Text(news, who=accounts)), but=who.target)
        return Post(Text(answer))


def _still_stands(invitation: Invitation, settings: Settings) -> bool:
    """Tell whether whoever made a code may still give what it gives."""
    if not invitation.issuer or invitation.purpose not in _ROLES:
        return True
    if invitation.purpose == "member":
        return settings.manages(invitation.issuer)
    return invitation.issuer in settings.owners
