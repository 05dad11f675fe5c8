"""`/link` and `/unlink`: makes several accounts one person's, and parts them again.

A code alone links nothing, since it can be overheard, or pressed on someone. Each of the two
accounts is shown the other in its own direct chat, and agrees with a code that only it can spend.
"""

import dataclasses
import math
from dataclasses import dataclass

from bot.access.chats import Chats
from bot.access.lists import AccessLists
from bot.access.pairing import Invitation, Purpose, issue_code
from bot.access.people import Access
from bot.commands.framework import Chat, command
from bot.commands.people.names import Names, described
from bot.delivery.routing import Replies
from bot.operations.dismissal import Dismissal
from core.base.chat import Button, Post, Target
from core.base.rights import Role
from core.base.texts import Problem, Text

_MOST_ACCOUNTS = 5


def code_for(chat: Chat, purpose: Purpose, holder: str = "") -> dict[str, object]:
    """Make a code in the sender's name. Gives it and its minutes, for a message."""
    seconds = chat.settings.limits.pairing_code_seconds
    code = issue_code(chat.change, Invitation(purpose, chat.who.identity, holder), seconds)
    return {"code": code, "minutes": math.ceil(seconds / 60)}


@dataclass(frozen=True)
class LinkCommands:
    access: Access
    lists: AccessLists
    chats: Chats
    replies: Replies
    dismissal: Dismissal

    @command("link", Text("people.about_link"), private=True)
    async def link(self, chat: Chat, words: str) -> Post:
        who = chat.who
        if who.role is Role.OWNER:
            return Post(Text("people.owner_links"))
        if not who.identity:
            raise Problem(Text("people.nobody_to_pair", sensor=who.target.sensor))
        if words:
            raise Problem(Text("people.link_takes_no_code"))
        _require_room(chat, who.identity)
        return Post(Text("people.link_code", **code_for(chat, "link")))

    @command("unlink", Text("people.about_unlink"), args="[ACCOUNT]", private=True)
    async def unlink(self, chat: Chat, words: str) -> Post:
        who = chat.who
        if who.role is Role.OWNER:
            return Post(Text("people.owner_links"))
        main, *linked = chat.settings.accounts(who.identity)
        if not linked:
            raise Problem(Text("people.nothing_linked"))
        names = Names(self.chats)
        if not (found := names.fitting(linked, words)):
            question = Text("people.which_account", main=self._named(main))
            raise names.choice(linked, "unlink", question)
        account = names.the_one(found, "unlink", words)
        await self.lists.unlink(account)
        chat.audit("unlinked", account, f"from {main}", for_admins=True)
        await self.dismissal.end_work(
            chat.change, who.identity, lambda space, each: (space, each) == (who.space, account)
        )
        post = Post(Text("people.unlinked", account=self._named(account), main=self._named(main)))
        self._tell(chat, [each for each in (main, account) if each != who.identity], post)
        return post

    def require_free(self, chat: Chat, account: str, host: str) -> None:
        """Raise `Problem` unless `account` can join the person who has the account `host`."""
        settings = chat.settings
        if settings.person(account) == settings.person(host):
            raise Problem(Text("people.same_person"))
        if host in settings.owners or not self.access.admits(host):
            raise Problem(Text("people.bad_code"))
        if settings.is_blocked(account):
            raise Problem(Text("people.link_blocked"))
        if settings.manages(account) or len(settings.accounts(account)) > 1:
            raise Problem(Text("people.link_the_other_way"))
        _require_room(chat, host)

    async def go_on(self, chat: Chat, spent: Invitation) -> Post:
        """Take the step that follows a code of linking, which was made by the other account."""
        who, other = chat.who, spent.issuer
        if who.group:
            return Post(Text("people.link_in_group"))
        if spent.purpose == "link":
            return self._ask_to_join(chat, other)
        if spent.purpose == "join":
            return self._ask_to_accept(chat, other)
        self.require_free(chat, other, who.identity)
        main = chat.settings.person(who.identity)
        await self.lists.link(other, main)
        chat.audit("linked", other, f"to {main}", for_admins=True)
        post = Post(Text("people.linked", account=self._named(other), main=self._named(main)))
        self._tell(chat, [other], post)
        if who.is_admin:
            news = Text("people.admin_linked", account=self._named(other), main=self._named(main))
            self.replies.tell_owner(chat.change, Post(news))
        return post

    def _ask_to_join(self, chat: Chat, host: str) -> Post:
        seconds = chat.settings.limits.pairing_code_seconds
        code = issue_code(chat.change, Invitation("join", host, chat.who.identity), seconds)
        question = Text("people.join_question", main=self._named(host))
        return Post(question, (Button(Text("people.it_is_mine"), f"/pair {code}"),))

    def _ask_to_accept(self, chat: Chat, host: str) -> Post:
        who = chat.who
        self.require_free(chat, who.identity, host)
        # So that it can be told the outcome, though it may be a stranger's until then.
        self.replies.note_speaker(chat.change, dataclasses.replace(who, role=Role.MEMBER))
        question = Text("people.accept_question", account=described(who.name, who.identity))
        button = Button(
            Text("people.it_is_mine"), f"/pair {code_for(chat, 'accept', host)['code']}"
        )
        self._tell(chat, [host], Post(question, (button,)))
        return Post(Text("people.join_waits", main=self._named(host)))

    def _tell(self, chat: Chat, accounts: list[str], post: Post) -> None:
        for account in accounts:
            for known in self.chats.with_peer(account):
                self.replies.send(chat.change, Target(known.sensor, known.chat_id), post)

    def _named(self, identity: str) -> str:
        """Name an account as its messenger does. Whoever reads it may be a stranger."""
        return described(self.chats.platform_name(identity), identity)


def _require_room(chat: Chat, identity: str) -> None:
    if len(chat.settings.accounts(identity)) >= _MOST_ACCOUNTS:
        raise Problem(Text("people.too_many_accounts", limit=_MOST_ACCOUNTS))
