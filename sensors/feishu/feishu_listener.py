"""Events in: a person's message becomes a prompt, and everything else is let go."""

import asyncio
import json
import logging
from collections.abc import Sequence
from weakref import WeakValueDictionary

from feishu_api import Api, Json, Refused
from feishu_text import text_of
from sensorkit import File, Gateway, Origin
from sensorkit.catalogue import Catalogue
from sensorkit.recent import Recent

log = logging.getLogger(__name__)


class Listener:
    def __init__(
        self, gateway: Gateway, api: Api, words: Catalogue, sent: Recent, topics: Recent
    ) -> None:
        self._gateway = gateway
        self._api = api
        self._words = words
        self._sent = sent
        self._topics = topics
        self._own_id = ""
        self._asking_own_id = asyncio.Lock()
        self._chats: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # Downloads are metered, so none is spent on a repeat or on someone who is turned away.
        self._settled = Recent("settled")
        self._refused = Recent("refused")

    async def hear(self, payload: bytes) -> None:
        """Return once Feishu may be acknowledged; raise if it should send the event again."""
        try:
            heard = _from_a_person(json.loads(payload))
            if heard is None:
                return
            message, sender = heard
            group = message["chat_type"] != "p2p"
            mentions = [mention["id"]["open_id"] for mention in message.get("mentions") or ()]
            message_id, chat = message["message_id"], message["chat_id"]
        except (ValueError, LookupError, TypeError) as error:
            log.warning("Ignored an event that cannot be read: %r", error)
            return
        async with self._chats.setdefault(chat, asyncio.Lock()):
            if self._settled.get(message_id):
                return
            if mentions:
                await self._learn_own_id()
            topic = message.get("thread_id") or None
            if topic:
                self._topics.put(topic, message_id)
            replied_to = self._sent.get(message.get("parent_id") or "") is not None
            origin = Origin(
                message_id=message_id,
                chat_id=chat,
                sender_id=sender,
                chat_type="group" if group else "direct",
                thread_id=topic,
                mentioned=replied_to or self._own_id in mentions,
            )
            if message["message_type"] == "audio" and _is_addressed(origin):
                await self._hear_note(message, origin)
                return
        # The prompt is written before the chat's next message runs, so that need not wait.
        await self._pass_on(text_of(message, self._own_id, self._words), origin)

    async def _learn_own_id(self) -> None:
        """Asked for on first need, so that a bot at rest makes no metered call."""
        async with self._asking_own_id:
            self._own_id = self._own_id or await self._api.own_id()

    async def _hear_note(self, message: Json, origin: Origin) -> None:
        if self._refused.get(origin.sender_id):
            await self._pass_on(self._words("voice_skipped"), origin)
        elif sound := await self._download(message):
            await self._pass_on("", origin, [File(f"{origin.message_id}.ogg", "audio/ogg", sound)])
        else:
            await self._pass_on(self._words("unreadable", kind="audio"), origin)
        self._settled.put(origin.message_id, origin.chat_id)

    async def _download(self, message: Json) -> bytes:
        """Empty if the note can never be had. A passing failure is raised."""
        try:
            key = json.loads(message["content"])["file_key"]
            sound = await self._api.download(message["message_id"], key)
        except (Refused, ValueError, LookupError, TypeError) as error:
            log.warning("Cannot download the voice note %s: %r", message["message_id"], error)
            return b""
        if len(sound) > self._gateway.limits.file_bytes:
            log.warning("The voice note %s is over limits.file_bytes", message["message_id"])
            return b""
        return sound

    async def _pass_on(self, text: str, origin: Origin, files: Sequence[File] = ()) -> None:
        receipt = await self._gateway.prompt(text, origin, files=files)
        # The gateway accepts a repeat, or what it only overhears, from anyone. Neither is a pardon.
        if not receipt.accepted:
            self._refused.put(origin.sender_id, origin.message_id)
            self._settled.put(origin.message_id, origin.chat_id)
        elif _is_addressed(origin) and self._refused.get(origin.sender_id):
            self._refused.put(origin.sender_id, "")


def _is_addressed(origin: Origin) -> bool:
    return origin.chat_type == "direct" or origin.mentioned


def _from_a_person(envelope: Json) -> tuple[Json, str] | None:
    """The message and its sender. Answering another bot could start a loop."""
    if "header" not in envelope or envelope["header"]["event_type"] != "im.message.receive_v1":
        return None
    message, sender = envelope["event"]["message"], envelope["event"]["sender"]
    if sender["sender_type"] != "user" or message["message_type"] == "system":
        return None
    return message, sender["sender_id"]["open_id"]
