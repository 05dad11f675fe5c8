"""`/resend`: lists what a messenger refused, and sends it again."""

import dataclasses
import uuid
from dataclasses import dataclass

from bot.access.chats import Chats
from bot.commands.framework import Chat, WrongWords, command, first_word, folded
from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.sensor_protocol.manifest import TERMINAL
from core.base.chat import Button, Post, Target, inline
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.store import undelivered
from core.store.database import Database
from core.store.outbox import Delivery
from core.store.undelivered import Refused

_MOST_LISTED = 10


@dataclass(frozen=True)
class ResendCommand:
    db: Database
    sender: Sender
    replies: Replies
    chats: Chats

    @command("resend", Text("gateway.about_resend"), args="[ID [file]]")
    async def resend(self, chat: Chat, words: str) -> Post | None:
        wanted, form = map(folded, first_word(words))
        if not wanted:
            return await self._listing(chat)
        if form not in ("", "file"):
            raise WrongWords
        refused = await undelivered.find(self.db, wanted)
        if not (refused and self._may_read(chat, refused)):
            raise Problem(Text("gateway.not_kept", id=inline(wanted, 20)))
        if self.sender.is_resending(refused.id):
            raise Problem(Text("gateway.being_resent", id=refused.id))
        kept, here = refused.delivery, chat.who.target
        content = await undelivered.file(self.db, refused.id)
        if form and not kept.file_name:
            kept, content = Delivery(here, file_name=f"{refused.id}.md"), kept.text.encode()
        # Buttons come only below all that they decide on.
        goes_on = _is_meant_for_here(chat, refused) and not (kept.buttons or kept.text_field)
        is_theirs = self._is_theirs(chat, refused)
        again = dataclasses.replace(
            kept,
            id=uuid.uuid4().hex,
            target=here,
            key=None,
            mentions=(),  # They may have been notified, or be another chat's people.
            sent_for=None,
            stop="end_turn",
            answers=(here.reply_to,) if here.reply_to else (),
            kept_id=refused.id if is_theirs else "",  # Else it stays kept for them.
            arrived=kept.arrived if goes_on else 0,
        )
        self.sender.post(chat.change, again, content)
        return None

    async def _listing(self, chat: Chat) -> Post:
        """List what is kept, with the causes for an owner. Its words would get the list refused."""
        sees_all = chat.who.turn_role is Role.OWNER
        whose = None if sees_all else chat.who.target
        found = await undelivered.latest(self.db, whose, _MOST_LISTED)
        if not found:
            return Post(Text("gateway.none_kept"))
        lines = []
        for each in found:
            line = Text("gateway.kept", id=each.id, when=chat.short_time(each.at))
            if sees_all:
                name = inline(self.replies.directory.chat_name(each.chat))
                cause = inline(each.cause, 200)
                line = Text("gateway.kept_with_cause", line=line, chat=name, cause=cause)
            lines.append(line)
        readable = (each.id for each in found if self._may_read(chat, each))
        buttons = (Button(kept_id, f"/resend {kept_id}") for kept_id in readable)
        return Post(Text("gateway.kept_list", lines=lines), tuple(buttons))

    def _may_read(self, chat: Chat, refused: Refused) -> bool:
        """Tell whether it is theirs, or they are at the terminal, where no messenger refuses."""
        return chat.who.target.sensor == TERMINAL or self._is_theirs(chat, refused)

    def _is_theirs(self, chat: Chat, refused: Refused) -> bool:
        """Tell whether it was meant for this chat, or for another of the asking owner's."""
        if _is_meant_for_here(chat, refused):
            return True
        known = self.chats.get(refused.chat.sensor, refused.chat.chat_id)
        is_an_owners = known is not None and known.peer in chat.settings.owners
        return is_an_owners and chat.who.turn_role is Role.OWNER


def _is_meant_for_here(chat: Chat, refused: Refused) -> bool:
    who, meant = chat.who, refused.chat
    by_their_id = not who.group and who.identity == f"{meant.sensor}:{meant.chat_id}"
    return by_their_id or meant == Target(who.target.sensor, who.target.chat_id)
