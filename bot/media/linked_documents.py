"""Lets Fetch read, through a sensor, the documents whose links were put in a chat.

The sensor's token reads more than anyone in the chat may. So the sensor is told who asks, and
refuses what they could not open themselves.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.access.people import Principal
from bot.sensor_protocol.documents import SensorDocuments, place_of
from bot.sensor_protocol.manifest import Sensor
from core.base.conversation import DirectChat, GroupChat, OwnerChat, main_conversation
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.store import links
from core.store.database import Change, Database
from core.tools.tool import Caller
from core.tools.web.reader import PrivateDocuments

_HOST_AND_PATH = re.compile(r"\.\w+(?::\d+)?/|://")


@dataclass(frozen=True)
class LinkedDocuments(PrivateDocuments):
    settings: Callable[[], Settings]
    db: Database
    documents: SensorDocuments
    in_library: Callable[[Space, str], Awaitable[bool]]  # Is asked about a `place_of`.

    async def note(self, who: Principal, texts: Sequence[str]) -> None:
        """Record the documents that a person's message to the bot links to, or quotes."""
        text = "\n".join(each for each in texts if _HOST_AND_PATH.search(each))
        may_count = text and who.role >= Role.MEMBER and self.documents.readers()
        if may_count and (places := await asyncio.to_thread(self._places_in, text)):
            await self._record(who.space, places)

    def covers(self, url: str) -> bool:
        return self.documents.reader_of(url) is not None

    async def read(self, url: str, caller: Caller) -> tuple[str, bytes]:
        settings, space, place = self.settings(), caller.space, place_of(url)
        try:
            if caller.role >= Role.MEMBER and await self.in_library(space, place):
                return await self.documents.read(url, None, settings.limits.file_bytes)
            if not (
                (sensor := self.documents.reader_of(url)) and await self._was_put(space, place)
            ):
                raise Problem(Text("linked.not_put"))
            return await self.documents.read(
                url, self._asker(sensor, caller), settings.limits.file_bytes
            )
        except Problem as problem:
            raise ToolError(problem.text.render(settings.language_in(space))) from None

    async def _was_put(self, space: Space, place: str) -> bool:
        """Tell whether it was in a message to the bot, or is in the talk that it has heard."""
        if await links.supplied(self.db, space, [_digest(place)]):
            await self._record(space, {place})  # So that retention spares what an alarm reads.
            return True
        lines = await self.db.rows(
            "SELECT text FROM talk WHERE grp = (SELECT id FROM talk_groups WHERE space = ?)"
            " AND kind != 'answer' AND instr(text, ?) LIMIT 20",
            *(space.key, place.partition("/")[2]),
        )
        return any(place in self._places_in(text) for (text,) in lines)

    def _asker(self, sensor: Sensor, caller: Caller) -> Json:
        """Say for whom the sensor reads. A group's alarms and runs ask for the whole group."""
        settings, person, group = self.settings(), caller.sender, ""
        match main_conversation(caller.space):
            case OwnerChat():
                person = next(iter(settings.owners), "")
            case DirectChat(member):
                person = member
            case GroupChat(name, chat_id) if name == sensor.name:
                group = chat_id
        accounts = (each.partition(":") for each in settings.accounts(person))
        ids = [platforms_id for name, _, platforms_id in accounts if name == sensor.name]
        if not (ids or group):
            raise Problem(Text("linked.no_account", name=sensor.name))
        return {"ids": ids, "group": group}

    async def _record(self, space: Space, places: set[str]) -> None:
        links.supply(change := Change(), space, map(_digest, places))
        await self.db.commit(change)

    def _places_in(self, text: str) -> set[str]:
        # Chinese words follow a link with no space between.
        spaced = re.sub(r"[^\x00-\x7f]+", " ", text)
        return {place_of(link) for link in links.links_in(spaced) if self.covers(link)}


def _digest(place: str) -> str:
    """Digest it unlike any address that a page or a result may have given."""
    return f"put {hashlib.sha256(place.encode()).hexdigest()[:24]}"
