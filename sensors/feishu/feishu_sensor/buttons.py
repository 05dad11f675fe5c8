"""Answers the presses of buttons and text fields, and has a picker show who chose what."""

import asyncio
import json
import logging
from dataclasses import dataclass, replace
from functools import partial

from feishu_sensor import cards
from feishu_sensor.api import Api
from feishu_sensor.audit import may_refuse
from feishu_sensor.chats import Chats
from feishu_sensor.health import AppHealth
from feishu_sensor.people import People, is_colleague
from feishu_sensor.text import seconds_of
from sensorkit import GatewayError, Json, Origin
from sensorkit.messenger import Inbox, aside, with_retries
from sensorkit.recent import Recent
from sensorkit.tasks import spawn

# Feishu waits 3 s for the answer, the way there and back included.
ANSWER_SECONDS = 1.5
# An edit is undone if it reaches Feishu before the answer to a press does.
LANDING_SECONDS = 0.3
CHOICE_CHARACTERS = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Press:
    origin: Origin  # But for its chat's type, which a press does not say.
    card: str
    command: str
    choice: str


class Buttons:
    def __init__(self, api: Api, health: AppHealth, chats: Chats, people: People) -> None:
        self._api = api
        self._health = health
        self._chats = chats
        self._people = people
        self._pickers = Recent("pickers", 500)  # message id -> [its text, who chose what]
        self._answering: dict[asyncio.Task[None], str] = {}

    def note_picker(self, message_id: str, markdown: str) -> None:
        """Note a card that the sensor is to settle, once one of its buttons has been obeyed."""
        if self._pickers.get(message_id) is None:
            self._pickers.put(message_id, json.dumps([markdown, ""]))

    async def until_editable(self, message_id: str) -> None:
        if answers := [task for task, card in self._answering.items() if card == message_id]:
            await asyncio.wait(answers)

    async def hear(self, inbox: Inbox, header: Json, event: Json) -> Json:
        """Pass a press on, and return Feishu's answer in time however long the gateway takes."""
        try:
            press = _read(header, event)
        except (LookupError, TypeError, AttributeError) as error:
            log.warning("Ignored a press that cannot be read: %r", error)
            return {}
        self._health.arrived("press")
        work = spawn(self._carry_out(inbox, press))
        landing = spawn(_until_landed(work))
        self._answering[landing] = press.card
        landing.add_done_callback(self._answering.pop)
        await asyncio.wait([work], timeout=ANSWER_SECONDS)
        # Nothing says whether the card in an answer was refused, so a doubtful one is an edit.
        if work.done() and not may_refuse(work.result()):
            return work.result()
        aside(f"settle the card {press.card}", self._settle_late(press.card, work))
        return {} if work.done() else self._toast(press, "info", "press_slow")

    async def _carry_out(self, inbox: Inbox, press: Press) -> Json:
        # Rights differ between a group and a direct chat, so the kind is never guessed.
        if (kind := self._chats.type_of(press.origin.chat_id)) is None:
            return self._toast(press, "warning", "press_unknown_chat")
        origin, picker = replace(press.origin, chat_type=kind), self._pickers.get(press.card)
        try:
            receipt = await inbox.press(press.card, press.command, origin, once=bool(picker))
        except GatewayError as error:
            log.warning("The gateway could not take a press: %s", error)
            return self._toast(press, "error", "press_failed")
        if receipt and (not receipt.accepted or receipt.outcome == "declined"):
            return self._toast(press, "warning", "press_refused")
        if not picker or (receipt and receipt.outcome == "ignored"):
            return {}
        markdown, chosen = json.loads(self._pickers.get(press.card) or picker)
        if receipt:
            who = cards.person(origin.sender_id, self._people.remembered(origin.sender_id))
            words = self._health.words.to(origin.chat_id)
            chosen = words("chose", who=who, what=cards.literal(press.choice))
            self._pickers.put(press.card, json.dumps([markdown, chosen]))
        # A card that comes with the answer costs no call.
        return {"card": {"type": "raw", "data": cards.card(markdown, [cards.note(chosen)])}}

    async def _settle_late(self, message_id: str, work: asyncio.Task[Json]) -> None:
        if card := (await work).get("card"):
            await self.until_editable(message_id)
            await with_retries(partial(self._api.edit, message_id, card["data"]))

    def _toast(self, press: Press, kind: str, text: str) -> Json:
        words = self._health.words.to(press.origin.chat_id)
        return {"toast": {"type": kind, "content": words(text)}}


async def _until_landed(work: asyncio.Task[Json]) -> None:
    await asyncio.wait([work], timeout=ANSWER_SECONDS)
    await asyncio.sleep(LANDING_SECONDS)


def _read(header: Json, event: Json) -> Press:
    value, where = event["action"]["value"], event["context"]
    filled, prefix = event["action"].get("form_value") or {}, cards.FORM_FIELD
    typed = filled.get(cards.FIELD, "").strip()
    form = {name.removeprefix(prefix): v for name, v in filled.items() if name.startswith(prefix)}
    # A form that is sent empty still says so: with no words, the command would only show it again.
    is_form = bool(form) or str(event["action"].get("name")).startswith(cards.FORM_SUBMIT)
    words = json.dumps(form, ensure_ascii=False) if is_form else typed
    origin = Origin(
        header["event_id"],
        where["open_chat_id"],
        event["operator"]["open_id"],
        thread_id=value["topic"] or None,
        sent_at=seconds_of(header.get("create_time")),
        colleague=is_colleague(header, event["operator"]),
    )
    command = f"{value['command']} {words}" if words else value["command"]
    choice = (typed or value["label"])[:CHOICE_CHARACTERS]
    return Press(origin, where["open_message_id"], command, choice)
