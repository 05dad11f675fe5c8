"""Search's route `chat`: reads and searches the talk of the caller's own group."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from sqlite3 import Connection

from core.config.settings import Settings
from core.memory.dates import Period, moment, period
from core.memory.talk.reading import Excerpt, Reading
from core.memory.talk.search import search
from core.memory.talk.store import Talk
from core.memory.talk.upkeep import TalkUpkeep
from core.store import links
from core.store.database import Change, Database
from core.tools.tool import Caller, Output

_LEAST_PAGE, _LARGEST_PAGE = 2 * 1024, 96 * 1024
_PAGE_BYTES_PER_TOKEN = 0.6  # Of the window: about a fifth of it.
_MOMENT = r"(.*?)[ T]?(\d\d?:\d\d)(?::\d\d)?"
_HOURS = re.compile(rf"{_MOMENT}(?: ?(?:\.\.|[-~–到至]) ?(?:{_MOMENT})?)?")
_UNHEARD = (
    'No talk is heard in this chat. Search(route="memory") finds what was said to you. In a group,'
    " an admin can turn listening on with /chat listen on."
)


@dataclass(frozen=True)
class ChatSearch:
    db: Database
    talk: Talk
    upkeep: TalkUpkeep
    settings: Callable[[], Settings]

    async def __call__(
        self, caller: Caller, query: str, date: str, speaker: str, *, page: int, most: int
    ) -> Output:
        """Find a query's words, or with none read a page: of today, if nothing else is asked."""
        if not self.talk.listens(caller.space):
            return Output(_UNHEARD)
        zone, cutoff = self.settings().zone, self.talk.cutoff
        when = _period(date or "today", zone) if date or not (query or speaker) else None
        size = min(max(int(caller.window * _PAGE_BYTES_PER_TOKEN), _LEAST_PAGE), _LARGEST_PAGE)
        asking = caller.asker.reply_to if caller.asker else None

        def read(connection: Connection) -> Excerpt:
            reading = Reading(connection, caller.space, cutoff, zone)
            if query:
                return search(reading, query, when, speaker, most=most, size=size, but=asking)
            return reading.page(when, speaker, page, size)

        if query:
            await self.upkeep.index()
        found = await self.db.search(read)
        if given := await asyncio.to_thread(links.digests_in, found.overheard):
            links.supply(change := Change(), caller.space, given)
            await self.db.commit(change)
        text = "\n\n".join(filter(None, [found.text, " ".join(found.remarks)]))
        # A page is never moved to the workspace, where it would outlive the talk.
        return Output(text, outside=bool(found.text), extra_bytes=2 * len(text.encode()))


def _period(text: str, zone: tzinfo) -> Period:
    """Read days as `period` does, or hours: `today 14:00..15:30`, or `14:00` for all since."""
    if not (hours := _HOURS.fullmatch(" ".join(text.split()))):
        return period(text, zone)

    def at(day: str, clock: str) -> float:
        date = datetime.fromtimestamp(period(day or "today", zone).start, zone).date()
        return moment(f"{date} {clock}", zone)

    day, first, last_day, last = hours.groups()
    end = at(last_day or day, last) + 60 if last else period("today..", zone).end
    return Period(at(day, first), end)
