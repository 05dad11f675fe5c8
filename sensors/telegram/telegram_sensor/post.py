"""Single calls that put something into a chat, and the pace at which they may be made."""

import logging
from typing import Any

from sensorkit import File, Json, Target
from sensorkit.courier import TryLater
from sensorkit.fallbacks import form
from sensorkit.pacing import Pacer, Rate
from telegram_sensor.api import Api, Refused
from telegram_sensor.chats import Chats
from telegram_sensor.markdown import Piece

# A preview would have Telegram fetch whatever address a model writes.
NO_PREVIEW = {"is_disabled": True}

log = logging.getLogger(__name__)


class Pace(Pacer):
    """One a second to a chat, in bursts of three; 20 a minute to a group; 30 a second in all."""

    def __init__(self) -> None:
        super().__init__([Rate(3, 3)], overall=[Rate(30, 1)])
        # Longer than a minute, as a call that is counted here may yet wait for the other rates.
        self._groups = Pacer([Rate(20, 64)], overall=[])

    async def wait(self, chat: str) -> None:
        if is_group(chat):
            await self._groups.wait(chat)
        await super().wait(chat)


class Post:
    def __init__(self, api: Api, chats: Chats) -> None:
        self._api = api
        self._chats = chats

    async def call(self, method: str, target: Target, **params: Any) -> Any:
        chat = self._chats.address(target)
        named = {key: each.name if isinstance(each, File) else each for key, each in params.items()}
        async with form(call := f"{method} {named}"):
            try:
                with self._api.stalls.watch(target.chat_id, call):
                    return await self._api.call(method, chat_id=chat, **params)
            except Refused as refusal:
                if not refusal.moved_to:
                    raise
                self._chats.moved(chat, refusal.moved_to)
                raise TryLater("the group has become a supergroup") from None

    async def send(self, method: str, target: Target, **params: Any) -> int:
        """The new message's number. In a group it quotes the message that asked for it."""
        asked = self._chats.message_number(self._chats.address(target), target.reply_to)
        if asked and is_group(target.chat_id):
            params["reply_parameters"] = {"message_id": asked, "allow_sending_without_reply": True}
        try:
            sent = await self.call(method, target, message_thread_id=topic(target), **params)
        except Refused as refusal:
            if not (target.thread_id and refusal.says("thread not found", "topic_")):
                raise
            log.warning("Writing to the chat itself, as its topic is gone or closed: %s", refusal)
            sent = await self.call(method, target, **params | {"reply_parameters": None})
        return int(sent["message_id"])

    async def put(
        self, target: Target, piece: Piece, markup: Json | None, over: int, *, silent: bool = False
    ) -> int:
        """Write in place of the message `over`, or anew if that is 0 or gone."""
        if over and await self.edit(target, over, piece, markup):
            return over
        content = _content(piece, markup) | {"disable_notification": silent or None}
        return await self.send("sendMessage", target, **content)

    async def edit(self, target: Target, number: int, piece: Piece, markup: Json | None) -> bool:
        """False if the message can no longer be edited."""
        try:
            await self.call("editMessageText", target, message_id=number, **_content(piece, markup))
        except Refused as refusal:
            if refusal.says("to edit not found", "can't be edited", "message_id_invalid"):
                return False
            if not refusal.says("not modified"):
                raise
        return True


def is_group(chat: str) -> bool:
    return chat.startswith("-")


def topic(target: Target) -> int | None:
    return int(target.thread_id) if target.thread_id else None


def _content(piece: Piece, markup: Json | None) -> Json:
    return vars(piece) | {"reply_markup": markup, "link_preview_options": NO_PREVIEW}
