"""Sends answers as voice notes, to the chats that want them. The text never waits for one."""

import json
from dataclasses import dataclass

from bot.delivery.notices import Notices
from bot.delivery.sender import Sender
from bot.media.speech import Speech
from core.base.chat import Target
from core.base.locks import Locks
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.store.database import Change, Database
from core.store.key_values import KeyValues
from core.store.outbox import Delivery


async def wants_voice(key_values: KeyValues, chat: Target) -> bool:
    return await key_values.get(_key(chat)) == "on"


def choose_voice(key_values: KeyValues, change: Change, chat: Target, *, on: bool) -> None:
    key_values.set(change, _key(chat), "on" if on else "off")


def _key(chat: Target) -> str:
    return f"voice {json.dumps([chat.sensor, chat.chat_id])}"


@dataclass
class VoiceAnswers:
    _speech: Speech
    _db: Database
    _key_values: KeyValues
    _sender: Sender
    _notices: Notices

    def __post_init__(self) -> None:
        self._in_order = Locks()
        self._tasks = Tasks()

    def offer(self, target: Target, text: str) -> None:
        """Follow a committed answer with a voice note, if its chat wants one."""
        if self._speech.has_sensor():
            self._tasks.start(self._follow_up(target, text))

    async def close(self) -> None:
        await self._tasks.close()

    async def _follow_up(self, target: Target, text: str) -> None:
        async with self._in_order.hold(_key(target)):
            if await wants_voice(self._key_values, target) and (spoken := await self._speak(text)):
                audio, milliseconds = spoken
                delivery = Delivery(target, file_name="answer.ogg", voice_ms=milliseconds)
                self._sender.post(change := Change(), delivery, audio)
                await self._db.commit(change)

    async def _speak(self, text: str) -> tuple[bytes, int] | None:
        try:
            return await self._speech.speak(text)
        except Problem as problem:
            notice = Text("voice.not_spoken", cause=problem.text)
            self._notices.tell_daily(str(notice), notice)
            return None
