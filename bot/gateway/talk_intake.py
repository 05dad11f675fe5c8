"""Takes in what a group says to each other. It starts nothing, and draws no answer."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from bot.access.pairing import Pairing
from bot.access.people import Access
from bot.commands.framework import Commands
from bot.delivery.attachments import quoted
from bot.gateway.listening import Listening
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Block, Prompt, Said, TalkNews
from core.base.conversation import GroupChat
from core.base.messages import Json
from core.base.rights import Role, Space
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.memory.talk.store import LONGEST_LINE, Kind, Line, Talk
from core.store.database import Change, Database

_READ = 2 * LONGEST_LINE  # More than is kept, so that no secret is cut in two before its masking.
_MOST_NAMED = 100
_MOST_LOOKED_UP = 20  # Of a message's commands. Any further one counts as taking a secret.
_LIKE_A_COMMAND = re.compile(r"^(\W{0,64}?(?:@\S{1,64}\s{1,8}){0,4}[/／]\s?\w{1,32})\W.+")
_A_COMMAND = "[a command]"
_CODE_AFTER_COMMAND = re.compile(
    r"(?<=[/／!！](?:pair|link))(@\w+)?[ \t]+[\w-]*\d[\w-]*", re.I | re.A
)


@dataclass(frozen=True)
class TalkIntake:
    settings: JsonFile[Settings]
    secrets: Secrets
    db: Database
    talk: Talk
    access: Access
    pairing: Pairing
    commands: Commands
    listening: Listening

    def is_talk(self, sensor: Sensor, prompt: Prompt) -> bool:
        """Tell whether it was said in a group, and not to the bot.

        A command that is nothing like ours, or that mentions someone else, is another bot's.
        """
        origin = prompt.meta.origin
        if origin.chat_type != "group" or origin.mentioned or sensor.type != "message":
            return False
        typed = None if prompt.meta.spoken else self.commands.read(prompt.text)
        return not (typed and typed.likely and not typed.after_mention)

    def is_talk_call(self, sensor: Sensor, call: Json) -> bool:
        """Tell the same of a whole call."""
        try:
            is_prompt = call["method"] == "session/prompt"
            return is_prompt and self.is_talk(sensor, Prompt.model_validate(call.get("params")))
        except ValidationError:
            return False

    async def hear(self, sensor: Sensor, prompt: Prompt) -> str:
        """Store a prompt that `is_talk`, if its group is listened to. Return its id."""
        meta = prompt.meta
        message_id = meta.origin.message_id or uuid.uuid4().hex
        if group := await self._listened_to(sensor, meta.origin.chat_id):
            names = [*map(_name_of, filter(_is_attachment, prompt.prompt)), *meta.attachments]
            names += [each.name for each in meta.unread]
            said = Said.model_validate(
                dict(meta.origin)
                | {"message_id": message_id, "text": prompt.text, "reply_to": meta.reply_to}
                | {"attachments": names[:_MOST_NAMED], "quotes": meta.quotes}
            )
            if lines := await self._lines(sensor, meta.origin.chat_id, [said], "said"):
                self.talk.add(change := Change(), group, lines)
                await self.db.commit(change)
        return message_id

    async def take_news(self, link: Link, params: object) -> Json:
        """`_purrcat/talk`: store a group's history, and apply its edits and recalls."""
        sensor, news, change = link.sensor, TalkNews.model_validate(params), Change()
        if group := await self._listened_to(sensor, news.chat_id):
            since = self.listening.since(group) or time.time()
            said = [each for each in news.said if (each.sent_at or 0) >= since]
            for message_id in filter(None, news.recalled):
                self.talk.recall(change, group, message_id)
            lines = await self._lines(sensor, news.chat_id, said, "said")
            lines += await self._lines(sensor, news.chat_id, news.edited, "edited")
            self.talk.add(change, group, lines)
            await self.db.commit(change)
        return {}

    async def _listened_to(self, sensor: Sensor, chat_id: str) -> Space | None:
        await self.settings.current()
        group = GroupChat(sensor.name, chat_id).space
        return group if self.talk.listens(group) else None

    async def _lines(
        self, sensor: Sensor, chat_id: str, messages: Sequence[Said], kind: Kind
    ) -> list[Line]:
        """Make lines of what may be kept: nothing of a person who is shut out, and no command."""
        lines, now = [], time.time()
        for said in messages:
            origin = said.model_copy(update={"chat_id": chat_id, "chat_type": "group"})
            who = self.access.identify(sensor, origin)
            if who.role < Role.MEMBER or not said.message_id:
                continue
            if not self.commands.read(said.text):
                text = await self._words(said)
            elif kind == "edited":
                text = _A_COMMAND
            else:
                continue
            at, name = said.sent_at or now, self.secrets.mask(who.speaker)
            place = said.thread_id, kind, said.reply_to
            lines.append(Line(said.message_id, who.identity, name, text, at, *place))
        return lines

    async def _words(self, said: Said) -> str:
        """Put a message into words, without secrets and pairing codes."""
        own = "\n".join(self._without_command_secrets(said.text[:_READ]))
        marks = [f"[{name or 'an attachment'}]" for name in said.attachments]
        attached = " ".join(mark for mark in marks if mark not in own)
        text = "\n".join(filter(None, [own, attached, quoted(said.quotes, 4 * _READ)]))[:_READ]
        text = _CODE_AFTER_COMMAND.sub(" [secret]", self.secrets.mask(text))
        return await self.pairing.mask(text)

    def _without_command_secrets(self, text: str) -> Iterator[str]:
        """Yield the lines, without the words of a pasted command that may take a secret.

        Talk has no rate, so this must be cheap: it does not work out which word is the secret.
        """
        looked_up = 0
        for line in text.splitlines():
            if looked_up >= _MOST_LOOKED_UP:
                yield _LIKE_A_COMMAND.sub(r"\1 [secret]", line)
                continue
            typed = self.commands.read(line)
            looked_up += bool(typed)
            is_doubtful = typed and typed.likely and (typed.likely.redact or typed.likely.private)
            yield f"/{typed.name} [secret]" if typed and typed.words and is_doubtful else line


def _is_attachment(block: Block) -> bool:
    return block.type != "text" and not (block.resource and block.resource.text)


def _name_of(block: Block) -> str:
    place = (block.resource.uri if block.resource else block.uri)[-200:]
    return block.name or place.rpartition("/")[2] or block.type[:20]
