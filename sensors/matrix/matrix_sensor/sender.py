"""Sends and edits messages and files, and only where the right people can read them."""

import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from matrix_sensor import media, writing
from matrix_sensor.client import Client, endpoint, expected
from matrix_sensor.direct_rooms import DirectRooms
from matrix_sensor.keys import ENCRYPTED, Keys
from matrix_sensor.rooms import Chat, Rooms
from sensorkit import Delivery, Draft, File, Json, Target, Undeliverable, UnfitFile
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.messenger import Outgoing, Refused, Sender, TryLater
from sensorkit.messenger.mentions import marked

LONGEST_TOOL = 120

log = logging.getLogger(__name__)


class NotPrivate(Undeliverable):
    """It was written for a direct chat, and others can read that room now."""


@dataclass
class MatrixSender(Sender[Json]):
    """A message's content is an event's. A file's is empty until the file is uploaded."""

    client: Client
    rooms: Rooms
    direct_rooms: DirectRooms
    keys: Keys
    words: Catalogue
    commands: Collection[str]
    courier: Courier

    def render(self, delivery: Delivery) -> list[Json]:
        if delivery.file:
            return [{}]
        # Only the commands that it offers: in a model's words, `/status` may be a path.
        buttons = filter(None, [*delivery.buttons, delivery.field])
        offered = {button.command[1:].partition(" ")[0] for button in buttons}
        offered |= {name for name in delivery.offers if name in self.commands}
        return writing.pieces(writing.with_bangs(marked(delivery), offered), delivery.mentions)

    def render_draft(self, draft: Draft) -> Json:
        tool = f"{writing.as_code(draft.tool[:LONGEST_TOOL])} " if draft.tool else ""
        hint = self.words.to(draft.target.chat_id)("stop_hint")
        return writing.with_footer(draft.text, f"⏳ {tool}{hint}")

    def render_closed(self, words: Delivery, moved: bool) -> list[Json]:
        footer = self.words.to(words.target.chat_id)("answer_below" if moved else "ended")
        return [writing.with_footer(words.text, footer)]

    @contextlib.asynccontextmanager
    async def delivering(self, delivery: Delivery, contents: Sequence[Json]) -> AsyncIterator[None]:
        target = delivery.target
        try:
            yield
        except NotPrivate:
            if target.reply_to:
                room = Target(Chat.of(target.chat_id).room_id)
                tell = partial(self._remark, room, "withheld", f"withheld-{target.reply_to}")
                await self.courier.persist(target.chat_id, tell)
            raise

    async def send(self, message: Outgoing[Json]) -> str:
        if (file := message.delivery.file) and not message.content:
            message.content.update(await self._upload(message.target, file))
        return await self._post(message.target, _placed(message), message.key)

    async def edit(self, message_id: str, message: Outgoing[Json]) -> None:
        await self._post(
            message.target, writing.replacing(message_id, message.content), message.key
        )

    def plainer(self, message: Outgoing[Json], refusal: Refused) -> list[Outgoing[Json]]:
        """Drop the formatting, then the thread and the reply. The key stays, so one is stored."""
        bare = replace(message, content=writing.bare(message.content))
        forms = [bare, replace(bare, target=Target(message.target.chat_id))]
        return [each for each in forms if bare.content and _placed(each) != _placed(message)][:1]

    def chat_of(self, chat_id: str) -> str:
        chat = self.direct_rooms.chosen(chat_id)
        return chat.id if chat else chat_id

    async def try_remark(self, target: Target, text: str, name: str) -> bool:
        """Make one try at a remark, since syncs wait for it. False if it may work later."""
        try:
            await self._remark(target, text, name)
        except (Undeliverable, TryLater) as error:
            log.warning("Could not write to %s: %s", target.chat_id, error)
            return isinstance(error, Undeliverable)
        return True

    async def _remark(self, target: Target, text: str, name: str) -> None:
        """Say one of the sensor's own texts. The server drops a second of the same `name`."""
        content = writing.pieces(self.words.to(target.chat_id)(text))[0] | {"msgtype": "m.notice"}
        transaction = hashlib.sha256(name.encode()).hexdigest()[:32]
        with self.client.stalls.watch(f"remark in {target.chat_id}", name):
            await self._post(target, writing.placed(content, target, quoting=True), transaction)

    async def _upload(self, target: Target, file: File) -> Json:
        encrypted = self.rooms.is_encrypted(await self._room_for(target))
        # Past its limit a server may just hang up, which would look like an outage.
        if len(file.content) > (limit := await media.upload_limit(self.client)):
            words = self.words.to(target.chat_id)
            raise UnfitFile(words("file_too_big", megabytes=f"{limit / 2**20:g}"))
        return await media.upload(self.client, file, encrypted=encrypted)

    async def _post(self, target: Target, content: Json, transaction: str) -> str:
        room_id, kind = await self._room_for(target), "m.room.message"
        if self.rooms.is_encrypted(room_id):
            kind, content = ENCRYPTED, await self.keys.encrypt(room_id, content)
            await self._room_for(target)  # Sharing keys takes time, in which someone may come.
        path = endpoint("rooms", room_id, "send", kind, transaction)
        return expected(await self.client.call("PUT", path, json=content), "event_id")

    async def _room_for(self, target: Target) -> str:
        await self.rooms.known.wait()
        chat = Chat.of(target.chat_id)
        if target.chat_id.startswith("@"):  # A person's id.
            chat = await self.direct_rooms.open(target.chat_id)
        if chat.room_id not in self.rooms or not self.rooms.people(chat.room_id):
            raise Undeliverable("the bot is not in that room, or is alone in it")
        if chat.person and not await self.rooms.is_private(chat):
            raise NotPrivate("that room is no longer a direct chat")
        return chat.room_id


def _placed(message: Outgoing[Json]) -> Json:
    quoting = message.number == 0 and not Chat.of(message.target.chat_id).person
    return writing.placed(message.content, message.target, quoting=quoting)
