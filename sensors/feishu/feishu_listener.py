"""Events in: a person's message becomes a prompt, and everything else is let go."""

import asyncio
import json
import logging

from feishu_api import Api, Json
from feishu_text import text_of
from sensorkit import Gateway, Origin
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
        self._groups_in_order = asyncio.Lock()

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
        if group or mentions:
            async with self._groups_in_order:
                # Asked for on first need, so that a bot at rest makes no metered call.
                if mentions and not self._own_id:
                    self._own_id = await self._api.own_id()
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
        await self._gateway.prompt(text_of(message, self._own_id, self._words), origin)


def _from_a_person(envelope: Json) -> tuple[Json, str] | None:
    """The message and its sender. Answering another bot could start a loop."""
    if "header" not in envelope or envelope["header"]["event_type"] != "im.message.receive_v1":
        return None
    message, sender = envelope["event"]["message"], envelope["event"]["sender"]
    if sender["sender_type"] != "user" or message["message_type"] == "system":
        return None
    return message, sender["sender_id"]["open_id"]
