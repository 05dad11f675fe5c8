"""The calls of Feishu's that the sensor makes. Each may raise `TryLater` or `Refused`."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]

from feishu_sensor import audit as feishu_audit
from feishu_sensor.audit import Audit
from feishu_sensor.client import SENDING, Client, Refused
from sensorkit import File, Json
from sensorkit.catalogue import Catalogue
from sensorkit.fallbacks import form

READING = "im:message:readonly"
REACTING = "im:message.reactions:write_only"
STREAMING = "cardkit:card:write"
NAMES = "contact:contact.base:readonly"

Counter = Callable[[], int]  # Gives a card's next sequence number. A refused call may use one up.

log = logging.getLogger(__name__)


def encoded(content: Json) -> str:
    """Feishu takes a message's content and a card as JSON within a JSON string."""
    return json.dumps(content, ensure_ascii=False)


@dataclass(frozen=True)
class Message:
    kind: str
    content: Json
    uuid: str  # For an hour, Feishu takes only one message with it.
    audit: Audit | None = None


class Api:
    def __init__(self, client: Client, words: Catalogue) -> None:
        self._client = client
        self._words = words

    async def own_id(self) -> str:
        answer = await self._client.call("GET", "bot/v3/info", scope=READING)
        return str(answer["bot"]["open_id"])

    async def scopes(self) -> set[str]:
        data = await self._data("GET", "application/v6/scopes", scope=READING)
        return {each["scope_name"] for each in data.get("scopes", ()) if each["grant_status"] == 1}

    async def name_of(self, person: str) -> str:
        data = await self._data(
            "GET", f"contact/v3/users/{person}?user_id_type=open_id", None, NAMES
        )
        return str(data.get("user", {}).get("name") or "")

    async def send(self, chat: str, message: Message) -> Json:
        """The answer, here and to a reply, holds `message_id` and `chat_id`."""
        path = (
            f"im/v1/messages?receive_id_type={'open_id' if chat.startswith('ou_') else 'chat_id'}"
        )
        return await self._post(path, message, receive_id=chat)

    async def reply(self, message_id: str, message: Message, in_topic: bool) -> Json:
        path = f"im/v1/messages/{message_id}/reply"
        return await self._post(path, message, reply_in_thread=in_topic)

    async def edit(self, message_id: str, card: Json, audit: Audit | None = None) -> None:
        call = partial(self._data, "PATCH", path := f"im/v1/messages/{message_id}", scope=SENDING)
        await self._audited(path, card, lambda card, _: call({"content": encoded(card)}), audit)

    async def read(self, message_id: str) -> list[Json]:
        """The message, and then all that it forwards. A card comes as it was sent."""
        query = "card_msg_content_type=user_card_content&with_sender_name=true"
        data = await self._data("GET", f"im/v1/messages/{message_id}?{query}")
        return list(data.get("items") or ())

    async def latest(self, chat: str, topic: str | None, most: int) -> list[Json]:
        """The last messages of a chat or a topic, 50 at most, the newest first."""
        where = f"container_id_type={'thread' if topic else 'chat'}&container_id={topic or chat}"
        data = await self._data(
            "GET", f"im/v1/messages?{where}&sort_type=ByCreateTimeDesc&page_size={most}"
        )
        return list(data.get("items") or ())

    async def download(self, message_id: str, key: str, kind: str, most: int) -> tuple[bytes, str]:
        # Only pictures have a type of their own here.
        resource = f"{quote(key, safe='')}?type={'image' if kind == 'image' else 'file'}"
        path = f"im/v1/messages/{message_id}/resources/{resource}"
        return await self._client.download(path, most, scope=READING)

    async def react(self, message_id: str, emoji: str) -> str:
        body = {"reaction_type": {"emoji_type": emoji}}
        data = await self._data("POST", f"im/v1/messages/{message_id}/reactions", body, REACTING)
        return str(data.get("reaction_id", ""))

    async def unreact(self, message_id: str, reaction: str) -> None:
        path = f"im/v1/messages/{message_id}/reactions/{quote(reaction, safe='')}"
        await self._data("DELETE", path, scope=REACTING)

    async def create_card(self, card: Json) -> str:
        call = partial(self._data, "POST", path := "cardkit/v1/cards", scope=STREAMING)
        data = await self._audited(path, card, lambda card, _: call(_card_json(card)))
        return str(data["card_id"])

    async def stream_text(self, card_id: str, element: str, text: str, sequence: Counter) -> None:
        path = f"cardkit/v1/cards/{card_id}/elements/{element}/content"
        call = partial(self._data, "PUT", path, scope=STREAMING)
        await self._audited(
            path, {"content": text}, lambda body, _: call(body | {"sequence": sequence()})
        )

    async def end_stream(self, card_id: str, sequence: Counter) -> None:
        body = {"settings": encoded({"config": {"streaming_mode": False}}), "sequence": sequence()}
        await self._data("PATCH", f"cardkit/v1/cards/{card_id}/settings", body, STREAMING)

    async def replace_card(
        self, card_id: str, card: Json, sequence: Counter, audit: Audit | None
    ) -> None:
        call = partial(self._data, "PUT", path := f"cardkit/v1/cards/{card_id}", scope=STREAMING)
        await self._audited(
            path,
            card,
            lambda card, _: call({"card": _card_json(card), "sequence": sequence()}),
            audit,
        )

    async def upload_image(self, file: File) -> Json:
        return await self._upload("images", image_type="message", image=("image", file.content))

    async def upload_file(self, file: File) -> Json:
        return await self._upload(
            "files", file_type="stream", file_name=file.name, file=("file", file.content)
        )

    async def upload_voice(self, file: File) -> Json:
        return await self._upload(
            "files",
            file_type="opus",
            file_name=f"{PurePosixPath(file.name).stem}.opus",
            duration=str(file.voice_ms),
            file=("file", file.content),
        )

    async def _post(self, path: str, message: Message, **where: object) -> Json:
        async def post(content: Json, version: int) -> Json:
            uuid = f"{message.uuid}-a{version}" if version else message.uuid
            body = {"msg_type": message.kind, "content": encoded(content), "uuid": uuid, **where}
            return await self._data("POST", path, body, SENDING)

        return await self._audited(path, message.content, post, message.audit)

    async def _audited(
        self,
        path: str,
        content: Json,
        call: Callable[[Json, int], Awaitable[Json]],
        audit: Audit | None = None,
    ) -> Json:
        """Call with `content` as version 0, then with each rewording while an audit refuses it."""
        audit, versions = audit or Audit(), count()
        rewordings = feishu_audit.rewordings(content, audit, self._words)
        hidden: list[str] = []
        while True:
            version = next(versions)
            try:
                async with form(f"{path} {content}"):
                    answer = await call(content, version)
            except Refused as refusal:
                if refusal.code != feishu_audit.REFUSED:
                    raise
                if (reworded := await asyncio.to_thread(next, rewordings, None)) is None:
                    raise
                log.info("Rewording a message: %s", refusal)
                content, hidden = reworded
            else:
                audit.hidden.update(hidden)
                return answer

    async def _upload(self, kind: str, **fields: object) -> Json:
        return await self._data("POST", f"im/v1/{kind}", MultipartEncoder(fields), "im:resource")

    async def _data(self, method: str, path: str, body: Any = None, scope: str = READING) -> Json:
        return (await self._client.call(method, path, body, scope=scope)).get("data") or {}


def _card_json(card: Json) -> Json:
    return {"type": "card_json", "data": encoded(card)}
