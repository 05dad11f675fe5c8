"""Turns away strangers, floods and oversized messages, before they cost anything."""

import time
from dataclasses import dataclass, field

from bot.access.pairing import Pairing
from bot.access.people import Principal
from bot.commands.framework import Typed
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.sensor_protocol.messages import Origin
from core.base.chat import Post
from core.base.conversation import OWNER_CHAT
from core.base.rates import Rate
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.settings import Settings
from core.store.database import Change, Database
from core.store.inbox import Inbox
from core.store.key_values import KeyValues

_STRANGERS_A_MINUTE = 30
_SLACK_SECONDS = 300
_SHORT_BYTES = 4096  # The limit on messages a minute bounds these well enough.
_MOST_WAITING = 4  # Messages of the largest size.


class Refusal(Problem):
    """The prompt will never be accepted."""


@dataclass
class Screening:
    settings: JsonFile[Settings]
    db: Database
    inbox: Inbox
    key_values: KeyValues
    pairing: Pairing
    replies: Replies
    notices: Notices
    _a_minute: Rate = field(init=False, default_factory=lambda: Rate(60))

    async def screen(
        self, who: Principal, key: str, text: str, typed: Typed | None, *, is_guest: bool = False
    ) -> None:
        """Let a message pass, or raise `Refusal`, having told the chat unless it knows already.

        A guest is a stranger who answers a question that names them.
        """
        settings = self.settings.value
        limits, change = settings.limits, Change()
        speaker = settings.person(who.identity) or who.space.key
        name = typed.name if typed else ""
        if name == "pair" and who.role is not Role.OWNER:
            if self.pairing.may_guess(speaker):
                return
            reason, tell = Text("people.too_many_guesses"), self._a_minute.allow((speaker, 0), 1)
        elif who.role is Role.STRANGER and not is_guest:
            reason = Text("gateway.strange_group") if who.group else Text("gateway.stranger")
            mark = f"stranger {who.group or speaker}"
            if who.group in settings.groups:
                reason, mark = Text("people.shut_out"), f"{mark} {speaker}"
            tell = await self.key_values.get(mark) is None
            tell = tell and self._a_minute.allow(None, _STRANGERS_A_MINUTE)
            self.key_values.set(change, mark)
        elif (who.role is Role.MEMBER or is_guest) and not self._a_minute.allow(
            (speaker, "stop") if name == "stop" else speaker, limits.member_messages_per_minute
        ):
            reason = Text("gateway.too_fast", limit=limits.member_messages_per_minute)
            tell = self._a_minute.allow((speaker, 0), 1)
        elif who.group and not (typed or who.manages or self.replies.is_bound(who.target)):
            reason, tell = Text("people.replies_off"), self._a_minute.allow((who.group, 0), 1)
        elif (size := len(text.encode())) > limits.message_bytes:
            reason, tell = Text("gateway.too_long", size=size, limit=limits.message_bytes), True
        elif (
            size > _SHORT_BYTES
            and who.role is Role.MEMBER
            and await self.inbox.backlog(who.space) > _MOST_WAITING * limits.message_bytes
        ):
            reason, tell = Text("gateway.backlog"), True
        else:
            return
        if who.role is Role.EVENT:
            self.notices.tell_once(f"event size {speaker}", reason)
        elif tell:
            self.inbox.add_handled(change, key)
            self.replies.respond(change, who.target, Post(reason), "refusal")
            await self.db.commit(change)
        raise Refusal(reason)

    def check_clock(self, who: Principal, origin: Origin, not_before: float = 0) -> None:
        """Tell the owner, once a day, if their message's time shows this machine's clock is wrong.

        Others' times prove nothing: on Matrix the sender's own server gives them.
        """
        if who.conversation == OWNER_CHAT and origin.sent_at:
            error = max(not_before - origin.sent_at, origin.sent_at - time.time())
            if error > _SLACK_SECONDS:
                name = who.target.sensor
                text = Text("gateway.wrong_clock", sensor=name, minutes=round(error / 60))
                self.notices.tell_daily(f"clock {name}", text)
