"""Pressed buttons, as commands from whoever pressed them."""

import asyncio
from weakref import WeakValueDictionary

from sensorkit import Gateway, Json, Origin, Target
from sensorkit.catalogue import Catalogue
from sensorkit.recent import Recent
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.sender import Sender
from telegram_sensor.signs import Signs
from telegram_sensor.text import name_of


class Presses:
    def __init__(
        self,
        gateway: Gateway,
        words: Catalogue,
        chats: Chats,
        buttons: Buttons,
        signs: Signs,
        sender: Sender,
    ) -> None:
        self._gateway = gateway
        self._words = words
        self._chats = chats
        self._buttons = buttons
        self._signs = signs
        self._sender = sender
        self._settled = Recent("settled")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def press(self, query: Json) -> None:
        message, choice = query.get("message"), self._buttons.choice(query.get("data", ""))
        if not (message and choice):
            self._signs.toast(query, self._words("expired"))
            return
        name = self._chats.message_name(message["chat"]["id"], message["message_id"])
        who = query["from"]
        origin = self._chats.origin(message, f"query{query['id']}", who["id"], name_of(who))
        async with self._turns.setdefault(name, asyncio.Lock()):
            if self._settled.get(name):
                self._signs.toast(query, self._words("already_chosen"))
                return
            receipt = await self._gateway.press(choice.command, origin)
            self._signs.toast(query)
            if choice.picker and receipt.outcome == "obeyed":
                self._settled.put(name, choice.command)
                self._settle(query, origin, choice.command)

    def _settle(self, query: Json, origin: Origin, command: str) -> None:
        rows = query["message"].get("reply_markup", {}).get("inline_keyboard", [])
        labels = {key.get("callback_data"): key["text"] for row in rows for key in row}
        label = labels.get(query["data"], command)
        verdict = self._words("chosen", name=origin.sender_name, label=label)
        target = Target(origin.chat_id, origin.thread_id)
        self._signs.aside(self._sender.settle(target, query["message"], verdict))
