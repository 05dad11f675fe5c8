"""The calls of Feishu's that the sensor makes. Each may raise `TryLater` or `Refused`."""

import json
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]

from feishu_client import SENDING, Client
from sensorkit import File, Json

READING = "im:message"
STREAMING = "cardkit:card:write"
NAMES = "contact:contact.base:readonly"


def encoded(content: Json) -> str:
    """Feishu takes a message's content and a card as JSON within a JSON string."""
    return json.dumps(content, ensure_ascii=False)


class Api:
    def __init__(self, client: Client) -> None:
        self._client = client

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

    async def send(self, chat: str, message: Json) -> Json:
        """The answer, here and to a reply, holds `message_id` and `chat_id`."""
        path = (
            f"im/v1/messages?receive_id_type={'open_id' if chat.startswith('ou_') else 'chat_id'}"
        )
        return await self._data("POST", path, {"receive_id": chat, **message}, SENDING)

    async def reply(self, message_id: str, message: Json, in_topic: bool) -> Json:
        body = {"reply_in_thread": in_topic, **message}
        return await self._data("POST", f"im/v1/messages/{message_id}/reply", body, SENDING)

    async def edit(self, message_id: str, card: Json) -> None:
        body = {"content": encoded(card)}
        await self._data("PATCH", f"im/v1/messages/{message_id}", body, SENDING)

    async def read(self, message_id: str) -> list[Json]:
        """The message, and then all that it forwards. A card comes as it was sent."""
        query = "card_msg_content_type=user_card_content&with_sender_name=true"
        data = await self._data("GET", f"im/v1/messages/{message_id}?{query}")
        return list(data.get("items") or ())

    async def download(self, message_id: str, key: str, kind: str, most: int) -> tuple[bytes, str]:
        # Only pictures have a type of their own here.
        resource = f"{quote(key, safe='')}?type={'image' if kind == 'image' else 'file'}"
        path = f"im/v1/messages/{message_id}/resources/{resource}"
        return await self._client.download(path, most, scope=READING)

    async def react(self, message_id: str, emoji: str) -> str:
        body = {"reaction_type": {"emoji_type": emoji}}
        data = await self._data("POST", f"im/v1/messages/{message_id}/reactions", body)
        return str(data.get("reaction_id", ""))

    async def unreact(self, message_id: str, reaction: str) -> None:
        path = f"im/v1/messages/{message_id}/reactions/{quote(reaction, safe='')}"
        await self._data("DELETE", path)

    async def create_card(self, card: Json) -> str:
        data = await self._data("POST", "cardkit/v1/cards", _card_json(card), STREAMING)
        return str(data["card_id"])

    async def stream_text(self, card_id: str, element: str, text: str, sequence: int) -> None:
        path = f"cardkit/v1/cards/{card_id}/elements/{element}/content"
        await self._data("PUT", path, {"content": text, "sequence": sequence}, STREAMING)

    async def end_stream(self, card_id: str, sequence: int) -> None:
        body = {"settings": encoded({"config": {"streaming_mode": False}}), "sequence": sequence}
        await self._data("PATCH", f"cardkit/v1/cards/{card_id}/settings", body, STREAMING)

    async def replace_card(self, card_id: str, card: Json, sequence: int) -> None:
        body = {"card": _card_json(card), "sequence": sequence}
        await self._data("PUT", f"cardkit/v1/cards/{card_id}", body, STREAMING)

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

    async def _upload(self, kind: str, **fields: object) -> Json:
        return await self._data("POST", f"im/v1/{kind}", MultipartEncoder(fields), "im:resource")

    async def _data(self, method: str, path: str, body: Any = None, scope: str = READING) -> Json:
        return (await self._client.call(method, path, body, scope=scope)).get("data") or {}


def _card_json(card: Json) -> Json:
    return {"type": "card_json", "data": encoded(card)}
