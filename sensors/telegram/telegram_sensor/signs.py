"""Courtesies that nothing waits for: the seen sign, answers to presses, and the command menu."""

import asyncio
import logging
import re
from collections.abc import Coroutine, Sequence
from functools import partial

from sensorkit import Command, Json, TurnEnd
from sensorkit.courier import Courier, TryLater
from sensorkit.recent import Recent
from telegram_sensor.api import Api, Refused
from telegram_sensor.chats import Chats
from telegram_sensor.post import Pace

SEEN = [{"type": "emoji", "emoji": "👀"}]

log = logging.getLogger(__name__)


class Signs:
    def __init__(self, api: Api, pace: Pace, chats: Chats) -> None:
        self._api = api
        self._courier = Courier(pace)
        self._chats = chats
        self._marks = Recent("marks")
        self._marking: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def aside(self, work: Coroutine[None, None, object]) -> asyncio.Task[None]:
        """Run it in the background, and only log a failure."""

        async def attempt() -> None:
            try:
                await work
            except (Refused, TryLater) as error:
                log.warning("Left out a sign: %s", error)

        task = asyncio.create_task(attempt())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def seen(self, message: Json) -> None:
        name = self._chats.message_name(message["chat"]["id"], message["message_id"])
        if not self._marks.get(name):  # A quick turn may have ended already.
            self._marks.put(name, "on")
            self._marking[name] = self.aside(self._mark(message))
            self._marking[name].add_done_callback(lambda _: self._marking.pop(name))

    def answered(self, end: TurnEnd) -> None:
        for answer in end.answers:
            chat = self._chats.address(end.target)
            if number := self._chats.message_number(chat, answer):
                name = self._chats.message_name(chat, number)
                if self._marks.get(name) == "on":
                    self.aside(self._unmark(chat, number, self._marking.get(name)))
                self._marks.put(name, "off")

    def toast(self, query: Json, text: str = "") -> None:
        """Ends the spinner on a pressed button."""
        self.aside(self._api.call("answerCallbackQuery", callback_query_id=query["id"], text=text))

    def offer_menu(self, commands: Sequence[Command]) -> None:
        menu = [
            {"command": each.name, "description": f"{each.about} {each.args}".strip()[:256]}
            for each in commands
            if re.fullmatch(r"[a-z0-9_]{1,32}", each.name) and each.about
        ]
        offer = partial(self._api.call, "setMyCommands", commands=menu[:100])
        self.aside(self._courier.persist("", offer))

    async def _mark(self, message: Json) -> None:
        chat, number = message["chat"]["id"], message["message_id"]
        try:
            await self._api.call(
                "setMessageReaction", chat_id=chat, message_id=number, reaction=SEEN
            )
        except Refused:  # A group may have reactions switched off.
            topic = message["message_thread_id"] if message.get("is_topic_message") else None
            await self._api.call(
                "sendChatAction", chat_id=chat, message_thread_id=topic, action="typing"
            )

    async def _unmark(self, chat: int, number: int, marking: asyncio.Task[None] | None) -> None:
        if marking:
            await marking
        await self._api.call("setMessageReaction", chat_id=chat, message_id=number, reaction=[])
