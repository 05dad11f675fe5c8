"""One-time codes that let someone in, or link two accounts. Only their hashes are stored."""

import hashlib
import re
import time
import unicodedata
from dataclasses import astuple, dataclass
from typing import Literal

from core.base.ids import short_id
from core.base.rates import Rate
from core.store.database import Change, Database

GUESS_SECONDS = 600
_GUESSES_EACH = 5
_GUESSES_IN_ALL = 100
_LIKE_A_CODE = re.compile(r"(?<![A-Z0-9])(?=([A-Z0-9]{4}-[A-Z0-9]{4})(?![A-Z0-9]))", re.I | re.A)


Purpose = Literal["owner", "admin", "member", "link", "join", "accept"]  # The last three in turn.


@dataclass(frozen=True)
class Invitation:
    """What a code is good for."""

    purpose: Purpose
    issuer: str = ""  # The identity in whose name it was made; "" for the command line.
    holder: str = ""  # The only identity that may spend it; "" for anyone.


def issue_code(change: Change, invitation: Invitation, seconds: float) -> str:
    """Make a code. One for linking takes the place of its issuer's earlier one."""
    code, now = short_id(8).upper(), time.time()
    change.sql(
        "DELETE FROM pairing_codes WHERE expires < ? OR (purpose = 'link' AND purpose = ?"
        " AND issuer = ?)",
        *(now, invitation.purpose, invitation.issuer),
    )
    row = _digest(code), *astuple(invitation), now + seconds
    change.sql("INSERT INTO pairing_codes VALUES (?, ?, ?, ?, ?)", *row)
    return f"{code[:4]}-{code[4:]}"


class Pairing:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._guesses = Rate(GUESS_SECONDS)
        self._claimed: dict[str, str] = {}

    def may_guess(self, identity: str) -> bool:
        each = self._guesses.allow(identity, _GUESSES_EACH)
        return each and self._guesses.allow(None, _GUESSES_IN_ALL)

    async def is_open(self) -> bool:
        query = "SELECT 1 FROM pairing_codes WHERE expires > ? LIMIT 1"
        return bool(await self._db.rows(query, time.time()))

    async def mask(self, text: str) -> str:
        """Hide the open codes in a text. One with nothing like a code in it costs no query."""
        if candidates := set(_LIKE_A_CODE.findall(text)):
            digests = {
                row["digest"] for row in await self._db.rows("SELECT digest FROM pairing_codes")
            }
            for code in (each for each in candidates if _digest(each) in digests):
                text = text.replace(code, "[secret]")
        return text

    async def find(self, code: str, identity: str) -> Invitation | None:
        """Look up a code that this identity may spend."""
        rows = await self._db.rows(
            "SELECT purpose, issuer, holder FROM pairing_codes"
            " WHERE digest = ? AND expires > ? AND holder IN ('', ?)",
            *(_digest(code), time.time(), identity),
        )
        return Invitation(**rows[0]) if rows else None

    def spend(self, change: Change, code: str, identity: str) -> bool:
        """Spend a code that was found, unless someone else is spending it."""
        digest = _digest(code)
        # Until `change` is committed the row is still there, for a second person to find.
        if self._claimed.setdefault(digest, identity) != identity:
            return False
        change.sql("DELETE FROM pairing_codes WHERE digest = ?", digest)
        return True


def _digest(code: str) -> str:
    typed = re.sub(r"[^A-Z0-9]", "", unicodedata.normalize("NFKC", code[:100]).upper())
    return hashlib.sha256(typed.encode()).hexdigest()
