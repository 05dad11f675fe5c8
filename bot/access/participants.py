"""Knows by name the people of each chat, so that they can be mentioned or written to."""

import difflib
import re
import time
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from bot.access.people import Principal
from bot.sensor_protocol.messages import Mentioned
from core.base.messages import as_label
from core.base.rights import Space
from core.memory.talk.reading import speaker_label
from core.store.database import Change, Database

_MOST_OF_A_CHAT = 5000
_MOST_REMEMBERED = 20_000
_DAY = 86_400


@dataclass(frozen=True)
class Participant:
    identity: str
    name: str
    is_handle: bool = False  # The messenger gave only a username, which `identity` then ends in.


class Participants:
    """Those who spoke to the bot, were mentioned to it, or are in the talk that it has heard."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._stored: dict[tuple[Space, str], tuple[str, float]] = {}  # Spares most writes.

    def note_speaker(self, change: Change, who: Principal) -> None:
        if who.group and who.identity:
            self._note(change, who.space, Participant(who.identity, who.speaker))

    def note_mentioned(self, change: Change, who: Principal, people: Iterable[Mentioned]) -> None:
        for each in people:
            identity = f"{who.target.sensor}:{each.id or '@' + each.name.lower()}"
            self._note(change, who.space, Participant(identity, each.name, not each.id))

    def forget(self, change: Change, space: Space) -> None:
        """Remove all the people of a space."""
        change.sql("DELETE FROM participants WHERE space = ?", space.key)
        change.then(self._stored.clear)

    async def of(self, space: Space | None) -> list[Participant]:
        """List a space's people, or with None everybody. One may have had several names."""
        where, values = ("space = ?1", [space.key]) if space else ("space NOTNULL", [])
        rows = await self._db.rows(
            f"SELECT identity, name, is_handle FROM participants WHERE {where}"
            " UNION SELECT sender, name, 0 FROM talk_groups JOIN talk_speakers ON grp = id"
            f" WHERE {where} AND sender != '' AND name != ''",
            *values,
        )
        return [Participant(identity, name, bool(handle)) for identity, name, handle in rows]

    def _note(self, change: Change, space: Space, person: Participant) -> None:
        now, key = time.time(), (space, person.identity)
        name, at = self._stored.get(key, ("", 0))
        if not person.name or (person.name == name and now - at < _DAY):
            return
        change.sql(
            "REPLACE INTO participants VALUES (?, ?, ?, ?, ?)",
            *(space.key, person.identity, person.name, person.is_handle, now),
        )
        change.sql(
            "DELETE FROM participants WHERE space = ?1 AND identity IN (SELECT identity"
            " FROM participants WHERE space = ?1 ORDER BY is_handle, at DESC LIMIT -1 OFFSET ?2)",
            *(space.key, _MOST_OF_A_CHAT),
        )
        if len(self._stored) > _MOST_REMEMBERED:
            self._stored.clear()
        change.then(lambda: self._stored.update({key: (person.name, now)}))


def name_key(written: str) -> str:
    """Give what is equal for the ways to type one name: in any case, width and spacing."""
    shown = unicodedata.normalize("NFKC", written).casefold()
    return " ".join("".join(c for c in shown if unicodedata.category(c) != "Cf").split())


def resembles(typed: str, name: str) -> bool:
    """Tell whether what was typed is a part of a name, or that name with a slip."""
    typed, name = (re.sub(r"\W", "", name_key(each[:200])) for each in (typed, name))
    return bool(typed and (typed in name or difflib.get_close_matches(typed, [name], cutoff=0.8)))


def by_name(people: Iterable[Participant]) -> dict[str, dict[str, Participant]]:
    """Sort people under their `name_key`, and then their identity.

    A bare username counts only where nobody has that name, as it is most likely theirs.
    """
    named: dict[str, dict[str, Participant]] = {}
    for person in sorted(people, key=lambda each: each.is_handle):
        as_shown = as_label(person.name), speaker_label(person.name)  # In a message; in the talk.
        for key in {name_key(each).lstrip("@") for each in (person.name, *as_shown)} - {""}:
            if not (person.is_handle and key in named):
                named.setdefault(key, {})[person.identity] = person
    return named
