"""One-time codes that make a stranger an owner or a member. Only their hashes are stored."""

import hashlib
import re
import time
import unicodedata

from core.base.ids import short_id
from core.base.rates import Rate
from core.base.rights import Role
from core.store.database import Change, Database

GUESS_SECONDS = 600
_GUESSES_EACH = 5
_GUESSES_IN_ALL = 100
_LIKE_A_CODE = re.compile(r"(?<![A-Z0-9])(?=([A-Z0-9]{4}-[A-Z0-9]{4})(?![A-Z0-9]))", re.I | re.A)


def issue_code(change: Change, role: Role, seconds: float) -> str:
    code, now = short_id(8).upper(), time.time()
    change.sql("DELETE FROM pairing_codes WHERE expires < ?", now)
    change.sql("INSERT INTO pairing_codes VALUES (?, ?, ?)", _digest(code), role, now + seconds)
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

    async def redeem(self, change: Change, code: str, identity: str) -> Role | None:
        digest = _digest(code)
        query = "SELECT role FROM pairing_codes WHERE digest = ? AND expires > ?"
        rows = await self._db.rows(query, digest, time.time())
        # Until `change` is committed the row is still there, for a second person to find.
        if not rows or self._claimed.setdefault(digest, identity) != identity:
            return None
        change.sql("DELETE FROM pairing_codes WHERE digest = ?", digest)
        return Role(rows[0]["role"])


def _digest(code: str) -> str:
    typed = re.sub(r"[^A-Z0-9]", "", unicodedata.normalize("NFKC", code[:100]).upper())
    return hashlib.sha256(typed.encode()).hexdigest()
