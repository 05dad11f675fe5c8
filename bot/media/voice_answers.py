"""Answers as voice notes, for the chats that want them. The text never waits for one."""

import asyncio
import json
import logging

from bot.delivery.notices import Notices
from bot.delivery.sender import Sender
from bot.media.speech import Speech
from core.base.chat import Target
from core.base.locks import Locks
from core.base.texts import Problem, Text
from core.store.database import Change, Database, StoreError
from core.store.key_values import KeyValues
from core.store.outbox import Delivery

log = logging.getLogger(__name__)


async def wants_voice(key_values: KeyValues, chat: Target) -> bool:
    return await key_values.get(_mark(chat)) == "on"


def choose_voice(key_values: KeyValues, change: Change, chat: Target, *, on: bool) -> None:
    key_values.set(change, _mark(chat), "on" if on else "off")


def _mark(chat: Target) -> str:
    return f"voice {json.dumps([chat.sensor, chat.chat_id])}"


class VoiceAnswers:
    def __init__(
        self,
        speech: Speech,
        db: Database,
        key_values: KeyValues,
        sender: Sender,
        notices: Notices,
    ) -> None:
        self._speech, self._db, self._key_values = speech, db, key_values
        self._sender, self._notices = sender, notices
        self._in_order = Locks()
        self._tasks: set[asyncio.Task[None]] = set()

    def offer(self, target: Target, text: str) -> None:
        """For an answer that has been committed."""
        if self._speech.has_sensor():
            task = asyncio.create_task(self._follow_up(target, text))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _follow_up(self, target: Target, text: str) -> None:
        try:
            async with self._in_order.hold(_mark(target)):
                wanted = await wants_voice(self._key_values, target)
                if wanted and (spoken := await self._speech.speak(text)):
                    delivery = Delivery(target, file_name="answer.ogg", voice_ms=spoken[1])
                    self._sender.post(change := Change(), delivery, spoken[0])
                    await self._db.commit(change)
        except StoreError as error:
            log.error("%s", error)
        except Problem as problem:
            notice = Text("voice.not_spoken", cause=problem.text)
            self._notices.tell_daily(str(notice), notice)
