"""A person's message becomes a prompt, with all that belongs to it."""

import asyncio
import logging
from dataclasses import astuple, replace
from weakref import WeakValueDictionary

from feishu_sensor.client import Refused
from feishu_sensor.history import History
from feishu_sensor.parcel import Parcel
from feishu_sensor.parts import Parts
from feishu_sensor.text import PASSED_ON, Attachment, Content, mentioned
from feishu_sensor.times import seconds_of
from sensorkit import Json, Origin, Receipt
from sensorkit.courier import TryLater
from sensorkit.overheard import Overheard
from sensorkit.recent import Recent

log = logging.getLogger(__name__)


class Listener:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._floors: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # The gateway drops a repeat too, but only after its downloads have been paid for again.
        self._settled = Recent("settled")
        self._overheard = Overheard()
        self._history = History(parts, self._overheard)
        self._checking_scopes: asyncio.Task[None] | None = None

    async def hear(self, event: Json) -> None:
        """Return once Feishu may be acknowledged; raise if it should send the event again.

        When that takes over 3 s, Feishu does so anyway. The repeat waits here, and is dropped.
        """
        try:
            message, sender = event["message"], event["sender"]
            # Answering another bot could start a loop.
            if sender["sender_type"] != "user" or message["message_type"] == "system":
                return
            origin = Origin(
                message_id=message["message_id"],
                chat_id=message["chat_id"],
                sender_id=sender["sender_id"]["open_id"],
                chat_type="direct" if message["chat_type"] == "p2p" else "group",
                thread_id=message.get("thread_id") or None,
                sent_at=seconds_of(message.get("create_time")),
            )
            names = {open_id: name for _, open_id, name in mentioned(message.get("mentions"))}
        except (LookupError, TypeError) as error:
            log.warning("Ignored a message that cannot be read: %r", error)
            return
        self._parts.health.arrived("message")
        if origin.chat_type == "group" and not names:
            self._history.note_talk(origin.chat_id)
        async with self._floors.setdefault(origin.chat_id, asyncio.Lock()):
            if not self._settled.get(origin.message_id):
                await self._take(message, origin, names)
                self._settled.put(origin.message_id, origin.chat_id)

    async def _take(self, message: Json, origin: Origin, names: dict[str, str]) -> None:
        own_id = await self._parts.people.own_id() if names else ""
        for person, name in names.items():
            self._parts.people.learn(person, name)
        self._parts.chats.note(origin)
        to_bot = own_id in names or self._parts.chats.is_own(message.get("parent_id"))
        name = self._parts.people.remembered(origin.sender_id)
        origin = replace(origin, mentioned=to_bot, sender_name=name)
        reading = self._parts.reading(origin.message_id, message, own_id)
        kind = message["message_type"]
        content = (
            Content() if kind in PASSED_ON else reading.content(kind, message.get("content", ""))
        )

        answer = self._parts.fields.filled(message.get("parent_id"), content.text)
        if answer and not content.attachments:
            content = Content(answer)
            message = message | {"parent_id": None}

        addressed = to_bot or origin.chat_type == "direct" or content.text.startswith("/")
        standing = await self._parts.gateway.standing(origin) if addressed else None
        if standing and standing.known:
            await self._bring(message, content, origin)
            return
        if not addressed:
            self._history.note_talk(origin.chat_id)
            self._overheard.keep(origin, origin.sent_at or 0, list(map(astuple, content.files)))
        elif standing and standing.pairing and content.text.startswith("/"):
            origin = replace(origin, sender_name=await self._parts.people.name_of(origin.sender_id))
        await self._parts.gateway.prompt(content.outline or f"[{kind}]", origin)

    async def _bring(self, message: Json, content: Content, origin: Origin) -> None:
        """The message of someone who is known, on whom calls may be spent."""
        command = content.text.startswith("/")
        if origin.chat_type == "group" and not command:
            await self._history.catch_up(origin)
        kept = [] if command else self._overheard.kept(origin, origin.sent_at or 0)
        earlier = [Attachment(*each) for each in kept]
        quoted = self._quoted_by(message, origin)
        if not command and (earlier or quoted or any(each.key for each in content.attachments)):
            self._parts.seen.put_on(origin.message_id)  # Now, since fetching may take a while.
        await self._check_scopes()
        origin = replace(origin, sender_name=await self._parts.people.name_of(origin.sender_id))
        parcel = Parcel(self._parts)
        await parcel.add(content.attachments)
        for message_id in quoted:
            # The bot's own words are likely to be in the session already.
            await parcel.quote(message_id, needed=not self._parts.chats.is_own(message_id))
        await parcel.add([each for each in earlier if each.message_id not in quoted])

        receipt = await self._prompt(content.text, origin, parcel)
        if receipt.outcome != "turn":
            self._parts.seen.take_off([origin.message_id])
            return
        self._parts.seen.put_on(origin.message_id)
        if earlier:
            self._overheard.forget(origin)
        if origin.thread_id and not self._settled.get(origin.thread_id):
            self._settled.put(origin.thread_id, origin.chat_id)

    async def _prompt(self, text: str, origin: Origin, parcel: Parcel) -> Receipt:
        if not (text or parcel.files or parcel.quotes or parcel.unread):
            text = self._parts.words("only_mention")
        return await self._parts.gateway.prompt(
            text, origin, files=parcel.files, quotes=parcel.quotes, unread=parcel.unread
        )

    def _quoted_by(self, message: Json, origin: Origin) -> list[str]:
        # All of a topic's messages reply to its first, which its session needs only once.
        begun = origin.thread_id and self._settled.get(origin.thread_id)
        parent = None if begun else message.get("parent_id")
        forwarded = origin.message_id if message["message_type"] in PASSED_ON else None
        return list(filter(None, [parent, forwarded]))

    async def _check_scopes(self) -> None:
        """Once a start, since a scope for hearing that is missing gives no error, only silence."""
        if self._checking_scopes is None:
            self._checking_scopes = asyncio.create_task(self._compare_scopes())
            await asyncio.wait([self._checking_scopes], timeout=1)

    async def _compare_scopes(self) -> None:
        try:
            if granted := await self._parts.api.scopes():
                await self._parts.health.compare_scopes(granted)
        except (Refused, TryLater) as error:
            log.warning("Cannot list the app's scopes: %s", error)
