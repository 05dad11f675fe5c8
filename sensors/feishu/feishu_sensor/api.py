"""Makes the sensor's calls to Feishu, and tells the owner why one cannot be made."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote

from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]

from feishu_sensor.app import granted_scopes
from feishu_sensor.audit import REFUSED, Audit, rewordings
from feishu_sensor.client import NOT_ALLOWED, UNTIL_MENDED, Client, MissingScope, NoToken, encoded
from feishu_sensor.health import AppHealth
from sensorkit import File, Json, Origin, Target
from sensorkit.messenger import Attachment, Pacer, Problem, Refused, TryLater

T = TypeVar("T")

SENDING = "im:message:send_as_bot"
READING = "im:message:readonly"
REACTING = "im:message.reactions:write_only"
NAMES = "contact:contact.base:readonly"
GROUP_NAMES = "im:chat:read"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    kind: str
    content: Json
    uuid: str  # For an hour, Feishu takes only one message with it.
    audit: Audit | None = None


class CannotSend(TryLater):
    """The app lacks the scope for sending."""

    tries = 1


class Api:
    def __init__(self, client: Client, health: AppHealth, pacer: Pacer) -> None:
        self._client = client
        self._health = health
        self._pacer = pacer

    async def own_id(self) -> str:
        answer = await self._reported(self._client.call("GET", "bot/v3/info"), READING)
        return str(answer["bot"]["open_id"])

    async def scopes(self) -> set[str]:
        return granted_scopes(await self.call("GET", "application/v6/scopes", scope=READING))

    async def name_of(self, person: str) -> str:
        path = f"contact/v3/users/{person}?user_id_type=open_id"
        data = await self.call("GET", path, scope=NAMES)
        return str(data.get("user", {}).get("name") or "")

    async def group_name(self, chat: str) -> str:
        data = await self.call("GET", f"im/v1/chats/{chat}", scope=GROUP_NAMES)
        return str(data.get("name") or "")

    async def send(self, chat: str, message: Message) -> Json:
        """Send to a chat. The answer, here and to a reply, holds `message_id` and `chat_id`."""
        kind = "open_id" if chat.startswith("ou_") else "chat_id"
        path = f"im/v1/messages?receive_id_type={kind}"
        return await self._post(path, message, receive_id=chat)

    async def reply(self, message_id: str, message: Message, in_topic: bool) -> Json:
        path = f"im/v1/messages/{message_id}/reply"
        return await self._post(path, message, reply_in_thread=in_topic)

    async def edit(self, message_id: str, card: Json, audit: Audit | None = None) -> None:
        path = f"im/v1/messages/{message_id}"
        await self.write("PATCH", path, card, lambda card, _: {"content": encoded(card)}, audit)

    async def read(self, message_id: str) -> list[Json]:
        """List the message, and then all that it forwards. A card comes as it was sent."""
        query = "card_msg_content_type=user_card_content&with_sender_name=true"
        data = await self.call("GET", f"im/v1/messages/{message_id}?{query}")
        return list(data.get("items") or ())

    async def history(self, chat: str, topic: str | None, token: str, most: int = 50) -> Json:
        """Read messages of a chat or a topic, the newest first, from a page's token on."""
        where = f"container_id_type={'thread' if topic else 'chat'}&container_id={topic or chat}"
        query = f"{where}&sort_type=ByCreateTimeDesc&page_size={most}&with_sender_name=true"
        page = f"&page_token={quote(token, safe='')}" if token else ""
        return await self.call("GET", f"im/v1/messages?{query}{page}")

    async def download(self, file: Attachment, most: int) -> tuple[bytes, str]:
        kind = "image" if file.kind == "image" else "file"  # Only pictures have a type here.
        path = f"im/v1/messages/{file.message_id}/resources/{quote(file.key, safe='')}?type={kind}"
        return await self._reported(self._client.download(path, most), READING)

    async def mark(self, origin: Origin) -> str:
        path = f"im/v1/messages/{origin.message_id}/reactions"
        data = await self.call("POST", path, {"reaction_type": {"emoji_type": "Typing"}}, REACTING)
        return str(data.get("reaction_id", ""))

    async def unmark(self, target: Target, message_id: str, mark: str) -> None:
        path = f"im/v1/messages/{message_id}/reactions/{quote(mark, safe='')}"
        await self.call("DELETE", path, scope=REACTING)

    async def upload(self, kind: str, file: File) -> Json:
        """Upload an "image", an "audio" or a "file", and return the content of its message."""
        fields: Json = {"file_type": "stream", "file_name": file.name}
        if kind == "audio":
            name = f"{PurePosixPath(file.name).stem}.opus"
            fields = {"file_type": "opus", "file_name": name, "duration": str(file.voice_ms)}
        elif kind == "image":
            fields = {"image_type": "message"}
        part = "image" if kind == "image" else "file"
        form = MultipartEncoder(fields | {part: (part, file.content)})
        return await self.call("POST", f"im/v1/{part}s", form, "im:resource")

    async def _post(self, path: str, message: Message, **where: object) -> Json:
        def body(content: Json, version: int) -> Json:
            uuid = f"{message.uuid}-a{version}" if version else message.uuid
            return {"msg_type": message.kind, "content": encoded(content), "uuid": uuid, **where}

        return await self.write("POST", path, message.content, body, message.audit)

    async def write(
        self,
        method: str,
        path: str,
        content: Json,
        body: Callable[[Json, int], Json],
        audit: Audit | None = None,
        scope: str = SENDING,
    ) -> Json:
        """Send the `body` of `content` as version 0, then of each rewording that an audit needs."""
        audit, versions = audit or Audit(), count()
        others = rewordings(content, audit, self._health.words)
        hidden: list[str] = []
        while True:
            version, name = next(versions), f"{path} {content}"
            # Refused calls count towards the rate. So they are paced, and a retry repeats none.
            if (refusal := audit.refusals.get(name)) is None:
                if audit.refusals:
                    await self._pacer.wait(audit.chat)
                try:
                    answer = await self.call(method, path, body(content, version), scope)
                except Refused as error:
                    refusal = audit.refusals[name] = error
                else:
                    audit.hidden.update(hidden)
                    return answer
            if refusal.code != REFUSED:
                raise refusal
            if (reworded := await asyncio.to_thread(next, others, None)) is None:
                raise refusal
            log.info("Rewording a message: %s", refusal)
            content, hidden = reworded

    async def call(self, method: str, path: str, body: Any = None, scope: str = READING) -> Json:
        answer = await self._reported(self._client.call(method, path, body), scope)
        return answer.get("data") or {}

    async def _reported(self, call: Awaitable[T], scope: str) -> T:
        """Make a call that needs `scope`, and tell the owner of what only they can mend."""
        try:
            return await call
        except Problem as problem:
            await self._health.fail_sending(problem)
            raise
        except NoToken as error:
            self._health.sending(str(error))
            raise
        except MissingScope as error:
            named = scope if scope in error.named or not error.named else error.named[0]
            trouble = await self._health.lacks([named])
            if scope != SENDING:  # Text can still pass, and must not queue up behind this.
                raise Refused(error.code, trouble) from None
            self._health.sending(trouble)
            raise CannotSend(trouble, backoff=UNTIL_MENDED) from None
        except Refused as refusal:
            if refusal.code not in NOT_ALLOWED:
                raise
            reason = self._health.explain(Problem("external", code=refusal.code))
            raise Refused(refusal.code, reason) from None
