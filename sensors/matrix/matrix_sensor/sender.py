"""Deliveries and drafts out: messages, edits and files."""

import asyncio
import hashlib
import logging
import uuid
from collections.abc import Collection
from functools import partial

from matrix_sensor import writing as writing
from matrix_sensor.client import Barred, Client, Refused, endpoint, expected
from matrix_sensor.health import Health
from matrix_sensor.keys import ENCRYPTED, Keys
from matrix_sensor.media import Media
from matrix_sensor.rooms import Chat, Rooms
from sensorkit import Delivery, Draft, File, Json, Target, TurnEnd, Undeliverable, UnfitFile
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.fallbacks import form
from sensorkit.fields import Fields
from sensorkit.pacing import Pacer, Rate
from sensorkit.recent import Recent

LONGEST_TOOL = 120
UNSURE = "?"  # In place of an event's id: a first draft went out, and no answer came back.

log = logging.getLogger(__name__)


class NotPrivate(Undeliverable):
    """It was written for a direct chat, and others can read that room now."""


class Sender:
    def __init__(
        self,
        client: Client,
        rooms: Rooms,
        keys: Keys,
        words: Catalogue,
        health: Health,
        commands: Collection[str],
    ) -> None:
        self.fields = Fields()
        self._commands = commands
        self._client = client
        self._rooms = rooms
        self._keys = keys
        self._words = words
        self._health = health
        self._media = Media(client)
        # Each homeserver has a rate of its own, and says how long to wait once it is reached.
        self._courier = Courier(Pacer([Rate(10, 1)], overall=[Rate(30, 1)]))
        self._sent, self._shown = Recent("sent"), Recent("shown")
        self._drafts: dict[tuple[str, str | None], str] = {}

    def has_sent(self, event_id: str | None) -> bool:
        return self._sent.get(event_id or "") is not None

    async def deliver(self, delivery: Delivery) -> None:
        target = delivery.target
        if (target.chat_id, delivery.key) in self._drafts:
            self._drafts[target.chat_id, delivery.key] = ""  # To be closed, if this is refused.
        try:
            if delivery.file:
                await self._deliver_file(delivery, delivery.file)
            else:
                await self._deliver_text(delivery)
        except NotPrivate:
            if target.reply_to:
                room_id, name = Chat.of(target.chat_id).room_id, f"withheld-{target.reply_to}"
                tell = partial(self.remark, Target(room_id), self._words("withheld"), name)
                await self._courier.persist(target.chat_id, tell)
            raise

    async def show(self, draft: Draft) -> None:
        tool = f"{writing.as_code(draft.tool[:LONGEST_TOOL])} " if draft.tool else ""
        footer = f"⏳ {tool}{self._words('stop_hint')}"
        content = await asyncio.to_thread(writing.with_footer, draft.text, footer)
        await self._redraw(draft.target, draft.key, content)
        self._drafts[draft.target.chat_id, draft.key] = draft.text

    async def close_draft(self, end: TurnEnd) -> None:
        """For a draft whose place no delivery takes."""
        text = self._drafts.pop((end.target.chat_id, end.key), None)
        if end.key and text is not None:
            text, footer = ("", "answer_below") if end.moved else (text, "ended")
            last = await asyncio.to_thread(writing.with_footer, text, self._words(footer))
            redraw = partial(self._redraw, end.target, end.key, last)
            await self._courier.persist(end.target.chat_id, redraw)

    async def remark(self, target: Target, markdown: str, name: str) -> None:
        """One try at a word of the sensor's own. The server drops a second of the same `name`."""
        content = writing.pieces(markdown)[0] | {"msgtype": "m.notice"}
        await self._post(target, writing.placed(content, target, quoting=True), _digest(name))

    async def _deliver_text(self, delivery: Delivery) -> None:
        text = await asyncio.to_thread(writing.with_bangs, delivery.text, self._offered(delivery))
        pieces = await asyncio.to_thread(writing.pieces, text)

        async def send(numbered: tuple[int, Json], transaction: str) -> None:
            event_id = await self._put(delivery.target, delivery.key, *numbered, transaction)
            self._drafts.pop((delivery.target.chat_id, delivery.key), None)
            self.fields.note(event_id, delivery.field)

        await self._courier.deliver(delivery, enumerate(pieces), send)

    def _offered(self, delivery: Delivery) -> Collection[str]:
        """List the commands that its text offers. In a model's words, `/status` may be a path."""
        buttons = filter(None, [*delivery.buttons, delivery.field])
        pressed = {button.command[1:].partition(" ")[0] for button in buttons}
        return pressed | {name for name in delivery.offers if name in self._commands}

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        target = delivery.target

        async def upload() -> Json:
            with self._client.stalls.watch(target.chat_id, delivery.id):
                encrypted = self._rooms.is_encrypted(await self._room_for(target))
                # Past its limit a server may just hang up, which would look like an outage.
                if len(file.content) > (limit := await self._media.upload_limit()):
                    raise UnfitFile(self._words("file_too_big", megabytes=f"{limit / 2**20:g}"))
                return await self._media.upload(file, encrypted=encrypted)

        content = await self._courier.persist(target.chat_id, upload)
        await self._courier.deliver(delivery, [content], partial(self._put, target, None, 0))

    async def _redraw(self, target: Target, key: str, content: Json) -> None:
        slot = _slot(target, key, 0)
        if self._shown.get(slot):
            await self._put(target, key, 0, content, uuid.uuid4().hex)
        else:
            self._shown.put(slot, UNSURE)
            await self._post_new(target, slot, 0, content, _digest(slot))

    async def _put(
        self, target: Target, key: str | None, number: int, content: Json, transaction: str
    ) -> str:
        """Returns the id of the event that shows it. Every form has the same transaction id, so
        at most one of them is ever stored."""
        slot = key and _slot(target, key, number)
        if slot and self._shown.get(slot) == UNSURE:
            # If the server has that draft, its transaction id brings back the event's id.
            await self._post_new(target, slot, number, content, _digest(slot))
        if slot and (earlier := self._shown.get(slot)):
            try:
                await self._post(target, writing.replacing(earlier, content), transaction)
                return earlier
            except Refused as refusal:
                log.warning("Sending anew, as the edit was refused: %s", refusal)
        return await self._post_new(target, slot, number, content, transaction)

    async def _post_new(
        self, target: Target, slot: str | None, number: int, content: Json, transaction: str
    ) -> str:
        quoting = number == 0 and not Chat.of(target.chat_id).person
        bare = writing.bare(content)
        forms = [writing.placed(each, target, quoting=quoting) for each in (content, bare)]
        event_id = await self._post_first_taken(target, [*forms, bare], transaction)
        self._sent.put(event_id, "")
        if slot:
            self._shown.put(slot, event_id)
        return event_id

    async def _post_first_taken(self, target: Target, forms: list[Json], transaction: str) -> str:
        first, *others = forms
        try:
            return await self._post(target, first, transaction)
        except Refused as refusal:
            if not (plainer := [each for each in others if each != first]):
                raise
            log.warning("Trying a plainer form, as the message was refused: %s", refusal)
        return await self._post_first_taken(target, plainer, transaction)

    async def _post(self, target: Target, content: Json, transaction: str) -> str:
        try:
            async with form(call := repr(content)):
                with self._client.stalls.watch(target.chat_id, call):
                    event_id = await self._send(target, content, transaction)
        except Barred as reason:
            await self._health.barred(reason)
            raise
        self._health.sent()
        return event_id

    async def _send(self, target: Target, content: Json, transaction: str) -> str:
        room_id, kind = await self._room_for(target), "m.room.message"
        if self._rooms.is_encrypted(room_id):
            kind, content = ENCRYPTED, await self._keys.encrypt(room_id, content)
            await self._room_for(target)  # Sharing keys takes time, in which someone may come.
        path = endpoint("rooms", room_id, "send", kind, transaction)
        return expected(await self._client.call("PUT", path, json=content), "event_id")

    async def _room_for(self, target: Target) -> str:
        chat = Chat.of(target.chat_id)
        if chat.room_id not in self._rooms or not self._rooms.people(chat.room_id):
            raise Undeliverable("the bot is not in that room, or is alone in it")
        if chat.person and not await self._rooms.is_private(chat):
            raise NotPrivate("that room is no longer a direct chat")
        return chat.room_id


def _slot(target: Target, key: str, number: int) -> str:
    return f"{target.chat_id} {key} {number}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]
