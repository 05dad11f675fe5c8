"""Buttons and text fields: a press becomes a command, and a picker shows who chose what."""

import asyncio
import json
import logging
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from feishu_sensor import audit as feishu_audit
from feishu_sensor import cards as feishu_cards
from feishu_sensor.client import Refused, briefly
from feishu_sensor.parts import Parts
from feishu_sensor.times import seconds_of
from sensorkit import GatewayError, Json, Origin
from sensorkit.courier import TryLater
from sensorkit.fallbacks import one_message
from sensorkit.recent import Recent

# Feishu waits 3 s for the answer, the way there and back included.
ANSWER_SECONDS = 1.5
# An edit is undone if it reaches Feishu before the answer to a press does.
LANDING_SECONDS = 0.3
CHOICE_CHARACTERS = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Press:
    id: str
    at: float | None
    person: str
    chat: str
    topic: str | None
    message_id: str
    command: str
    choice: str


class Presses:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._pickers = Recent("pickers", 500)  # message id -> [its text, who chose what]
        self._cards: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._answering: dict[asyncio.Task[None], str] = {}
        self._late: set[asyncio.Task[None]] = set()

    def note_picker(self, message_id: str, markdown: str) -> None:
        """This card is for the sensor to settle, once one of its buttons has been obeyed."""
        if self._pickers.get(message_id) is None:
            self._pickers.put(message_id, json.dumps([markdown, ""]))

    async def until_editable(self, message_id: str) -> None:
        if answers := [task for task, card in self._answering.items() if card == message_id]:
            await asyncio.wait(answers)

    async def hear(self, header: Json, event: Json) -> Json:
        """The answer to Feishu, in time however long the gateway takes."""
        try:
            press = _read(header, event)
        except (LookupError, TypeError, AttributeError) as error:
            log.warning("Ignored a press that cannot be read: %r", error)
            return {}
        self._parts.health.arrived("press")
        work = asyncio.create_task(self._carry_out(press))
        landing = asyncio.create_task(_until_landed(work))
        self._answering[landing] = press.message_id
        landing.add_done_callback(self._answering.pop)
        await asyncio.wait([work], timeout=ANSWER_SECONDS)
        # Nothing says whether the card in an answer was refused, so a doubtful one is an edit.
        if work.done() and not feishu_audit.may_refuse(work.result()):
            return work.result()
        self._late.add(late := asyncio.create_task(self._settle_late(press, work)))
        late.add_done_callback(self._late.discard)
        return {} if work.done() else self._toast("info", "press_slow")

    async def _carry_out(self, press: Press) -> Json:
        # Rights differ between a group and a direct chat, so the kind is never guessed.
        if (kind := self._parts.chats.type_of(press.chat)) is None:
            return self._toast("warning", "press_unknown_chat")
        async with self._cards.setdefault(press.message_id, asyncio.Lock()):
            markdown, chosen = json.loads(self._pickers.get(press.message_id) or '[null, ""]')
            if chosen:
                return _settled(markdown, chosen)
            origin = partial(
                Origin,
                press.id,
                press.chat,
                press.person,
                kind,
                thread_id=press.topic,
                sent_at=press.at,
            )
            try:
                known = (await self._parts.gateway.standing(origin())).known
                name = await self._parts.people.name_of(press.person) if known else ""
                receipt = await self._parts.gateway.press(press.command, origin(sender_name=name))
            except GatewayError as error:
                log.warning("The gateway could not take a press: %s", error)
                return self._toast("error", "press_failed")
            if not receipt.accepted or receipt.outcome == "declined":
                return self._toast("warning", "press_refused")
            if markdown is None or receipt.outcome == "ignored":
                return {}
            who = feishu_cards.person(press.person, name)
            chosen = self._parts.words("chose", who=who, what=feishu_cards.literal(press.choice))
            self._pickers.put(press.message_id, json.dumps([markdown, chosen]))
            return _settled(markdown, chosen)

    async def _settle_late(self, press: Press, work: asyncio.Task[Json]) -> None:
        if card := (await work).get("card"):
            await self.until_editable(press.message_id)
            try:
                with one_message(partial(self._parts.pacer.wait, press.chat)):
                    await briefly(partial(self._parts.api.edit, press.message_id, card["data"]))
            except (Refused, TryLater) as error:
                log.warning("Cannot settle the card %s: %s", press.message_id, error)

    def _toast(self, kind: str, text: str) -> Json:
        return {"toast": {"type": kind, "content": self._parts.words(text)}}


async def _until_landed(work: asyncio.Task[Json]) -> None:
    await asyncio.wait([work], timeout=ANSWER_SECONDS)
    await asyncio.sleep(LANDING_SECONDS)


def _settled(markdown: str, chosen: str) -> Json:
    """A card that comes with the answer costs no call."""
    return {
        "card": {"type": "raw", "data": feishu_cards.card(markdown, [feishu_cards.note(chosen)])}
    }


def _read(header: Json, event: Json) -> Press:
    value, where = event["action"]["value"], event["context"]
    typed = (event["action"].get("form_value") or {}).get(feishu_cards.FIELD, "").strip()
    return Press(
        id=header["event_id"],
        at=seconds_of(header.get("create_time")),
        person=event["operator"]["open_id"],
        chat=where["open_chat_id"],
        topic=value["topic"] or None,
        message_id=where["open_message_id"],
        command=f"{value['command']} {typed}" if typed else value["command"],
        choice=(typed or value["label"])[:CHOICE_CHARACTERS],
    )
