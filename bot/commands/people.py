"""Commands that let people and groups in, list them, and shut them out."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from bot.access.chats import Chats
from bot.access.pairing import Pairing, issue_code
from bot.access.people import LISTINGS, Access
from bot.commands.chats.cards import welcome
from bot.commands.framework import Chat, WrongWords, command, folded, owner_command
from bot.commands.late import LATE_COMMAND
from bot.commands.questions import COMMAND_QUESTION
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.media.held_messages import HeldMessages
from bot.operations.configuring.masking import HIDDEN
from core.agent.agent import Agent
from core.agent.resilience.set_aside import SET_ASIDE
from core.base.chat import Button, Post, inline
from core.base.conversation import OWNER_CHAT, DirectChat
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.harness.runs.operations import Runs
from core.harness.runs.records import UNFINISHED
from core.requests.confirmations import CONFIRMATION
from core.requests.request import RequestKind
from core.requests.requests import Requests
from core.store.audit import record
from core.store.sessions import Session

_MOST_BUTTONS = 20
_MOST_RUNS = 10_000
# The requests that no turn withdraws as it ends.
_UNATTENDED: list[RequestKind[Any]] = [LATE_COMMAND, COMMAND_QUESTION, SET_ASIDE, CONFIRMATION]
_TITLES = {
    "owners": Text("people.owners"),
    "members": Text("people.members"),
    "groups": Text("people.groups"),
}


@dataclass(frozen=True)
class PeopleCommands:
    pairing: Pairing
    access: Access
    notices: Notices
    replies: Replies
    runs: Runs
    agent: Agent
    chats: Chats
    held: HeldMessages
    requests: Requests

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
        role = await self.pairing.redeem(chat.change, words, who.identity)
        if role is None:
            raise Problem(Text("people.bad_code"))
        # A crash after this leaves the code unspent and the message unacknowledged: it comes again.
        try:
            await self.access.admit("owners" if role is Role.OWNER else "members", who.identity)
        except Problem as problem:
            self.notices.tell(problem.text)
            raise Problem(Text("people.cannot_pair")) from None
        record(chat.change, who.identity, "paired", role.name.lower(), who.name[:200])
        person = f"{inline(who.name)} `{inline(who.identity, 200)}`".lstrip()
        if role is Role.OWNER:
            news, answer = Text("people.new_owner", who=person), Text("people.paired_owner")
        else:
            news, answer = Text("people.new_member", who=person), Text("people.paired_member")
        asker = who.target if role is Role.OWNER else None
        self.replies.tell_owner(chat.change, Post(news), but=asker)
        if not who.group:
            conversation = OWNER_CHAT if role is Role.OWNER else who.conversation
            paired = dataclasses.replace(who, role=role, conversation=conversation)
            self.replies.note_speaker(chat.change, paired, bound=True)
        return Post(answer)

    @owner_command("invite", Text("people.about_invite"), args="[owner]")
    async def invite(self, chat: Chat, words: str) -> Post:
        if folded(words) not in ("", "member", "owner"):
            raise WrongWords
        seconds = chat.settings.limits.pairing_code_seconds
        role = Role.OWNER if folded(words) == "owner" else Role.MEMBER
        chat.audit("invited", role.name.lower())
        key = "people.owner_invited" if role is Role.OWNER else "people.member_invited"
        code = issue_code(chat.change, role, seconds)
        return Post(Text(key, code=code, minutes=math.ceil(seconds / 60)))

    @command("allow", Text("people.about_allow"), role=Role.OWNER)
    async def allow(self, chat: Chat, words: str) -> Post:
        if not chat.who.group:
            raise Problem(Text("people.allow_in_group"))
        await self.access.admit("groups", chat.who.group)
        chat.audit("allowed", chat.who.group, chat.who.group_name[:200])
        return welcome(chat, Text("people.allowed"))

    @owner_command("users", Text("people.about_users"))
    async def users(self, chat: Chat, words: str) -> Post:
        lists = []
        for listing in LISTINGS:
            lines = [
                f"- `{identity}` {inline(self.chats.name_of(identity))}".rstrip()
                for identity in getattr(chat.settings, listing)
            ]
            shown = lines or Text("people.nobody")
            lists.append(Text("people.listing", title=_TITLES[listing], lines=shown))
        return Post(Text.lines(lists))

    @command("revoke", Text("people.about_revoke"), args="ID", role=Role.OWNER)
    async def revoke(self, chat: Chat, words: str) -> Post:
        who, settings, wanted = chat.who, chat.settings, folded(words)
        everyone = [*settings.members, *settings.groups, *settings.owners]
        if who.group:  # The lists are not for a group's eyes, so there it can only mean the group.
            if wanted not in ("", folded(who.group)):
                raise Problem(Text("people.revoke_in_group"))
            fitting = [each for each in settings.groups if each == who.group]
        else:
            fitting = [each for each in everyone if each == words] or [
                each for each in everyone if not wanted or wanted in self._spellings(each)
            ]
        if not fitting:
            raise Problem(Text("people.not_listed"))
        if len(fitting) > 1 or not (wanted or who.group):
            others = [each for each in fitting if each != who.identity][:_MOST_BUTTONS]
            buttons = [Button(self.chats.name_of(one) or one, f"/revoke {one}") for one in others]
            return Post(Text("people.whom" if buttons else "people.nobody_else"), tuple(buttons))
        identity = fitting[0]
        if identity == who.identity:
            raise Problem(Text("people.not_yourself"))
        await self.access.revoke(identity)
        chat.audit("revoked", identity)
        await self._end_work(chat, identity)
        return Post(Text("people.revoked", identity=identity))

    async def _end_work(self, chat: Chat, identity: str) -> None:
        """End all that runs or waits in a person's or a group's space, or on a person's word."""
        spaces = Space(identity), DirectChat(identity).space

        def is_meant(session: Session, sender: str) -> bool:
            return session.space in spaces or sender == identity

        # In the order in which a message passes them, so that none slips through between.
        for item in [*await self.held.dismiss(is_meant), *await self.agent.dismiss(is_meant)]:
            if item.asker:
                self.replies.respond(chat.change, item.asker, Post(""), "cancelled")
        for run in await self.runs.listing(None, UNFINISHED, _MOST_RUNS):
            if run.space in spaces or identity in run.people:
                await self.runs.cancel(chat.change, chat.actor, run)
        for kind in _UNATTENDED:
            for request in self.requests.all_open(kind):
                is_theirs = request.answerers.people == (identity,)
                if is_theirs or request.waiter.conversation.space in spaces:
                    self.requests.expire(chat.change, request)

    def _spellings(self, identity: str) -> set[str]:
        name, platforms_id = self.chats.name_of(identity), identity.partition(":")[2]
        return set(map(folded, (identity, platforms_id, name)))
