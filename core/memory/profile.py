"""Keeps `MEMORY.md` and the `listed` memos in step. The file is the truth.

Whatever changes the file runs on the database's writer, so two changes never overlap.
"""

import re
import time
from collections.abc import Callable, Collection
from sqlite3 import Connection

from core.base.rights import OWNER_SPACE, Space
from core.base.texts import Text
from core.config.document import Bounds
from core.config.files import Report, TextFile, read_text, write_text
from core.config.home import Home
from core.memory.facts import gist
from core.memory.shelves import Shelf, storable

PROMPT_CHARACTERS = 8000
_OUR_CHARACTERS = 2000
_OUR_LINE = 300
_INDEXED_LINES, _INDEXED_LINE = 1000, 2000
_BULLET = re.compile(r"^\s*(?:[-*+•]|\d+[.)])\s+")
_NOT_A_FACT = re.compile(r"#+\s.*|<!--.*-->|[-=*_#`\s]*")


def _statement(line: str) -> str:
    text = _BULLET.sub("", line[:_INDEXED_LINE]).strip()
    return "" if _NOT_A_FACT.fullmatch(line.strip()) else storable(text)


class Profile(TextFile):
    def __init__(self, home: Home, space: Space, report: Report, bounds: Callable[[], Bounds]):
        name = "core/MEMORY.md" if space == OWNER_SPACE else f"memory/{space.slug}/MEMORY.md"
        super().__init__(home, name, "", report, bounds)
        self.space = space
        self.mirrored: str | None = None  # The version that the memos are known to match.

    def parse(self, source: str) -> tuple[str, list[Text]]:
        text = source.strip()
        if len(text) <= PROMPT_CHARACTERS:
            return text, []
        return text, [Text("memory.long_profile", file=self.name, limit=PROMPT_CHARACTERS)]

    def mirror(self, connection: Connection) -> None:
        """Take in the lines that a person has written, and drop those that they have deleted."""
        shelf = Shelf.open(connection, self.space)
        texts = list(filter(None, map(_statement, self._lines())))[:_INDEXED_LINES]
        lines = {gist(text): text for text in texts}
        query = "SELECT id, gist FROM memories WHERE shelf = ? AND listed IS NOT NULL"
        for entry, key in connection.execute(query, (shelf.id,)).fetchall():
            if key not in lines:
                connection.execute("DELETE FROM memories WHERE id = ?", (entry,))
                connection.execute("REPLACE INTO memory_struck VALUES (?, ?)", (shelf.id, key))
        for key, text in lines.items():
            query = "SELECT id, text, listed FROM memories WHERE shelf = ? AND gist = ?"
            known = connection.execute(query, (shelf.id, key)).fetchone()
            if known and known["text"] == text and known["listed"]:
                continue
            if not known:
                entry = shelf.put(connection, "user_profile", text, time.time(), gist=key)
            else:
                entry = known["id"]
                if known["text"] != text:  # The same fact, so it keeps its id and its origins.
                    connection.execute("UPDATE memories SET text = ? WHERE id = ?", (text, entry))
            query = "UPDATE memories SET listed = 'person', kind = 'user_profile' WHERE id = ?"
            connection.execute(query, (entry,))

    def add_lines(self, connection: Connection, codes: list[str]) -> None:
        """Give these memos a line each, if they may have one."""
        shelf = Shelf.open(connection, self.space)
        lines = self._lines()
        for code in codes:
            memo = connection.execute(
                "SELECT id, text, gist FROM memories WHERE code = ? AND listed IS NULL"
                " AND gist NOT IN (SELECT gist FROM memory_struck WHERE shelf = ?)",
                (code, shelf.id),
            ).fetchone()
            if not memo or len(memo["text"]) > _OUR_LINE or len(lines) >= _INDEXED_LINES:
                continue
            line = f"- {memo['text']}"
            if gist(_statement(line)) == memo["gist"]:
                lines.append(line)
                connection.execute("UPDATE memories SET listed = 'bot' WHERE id = ?", (memo["id"],))
        self._write(lines)

    def unlist_oldest(self, connection: Connection) -> list[str]:
        """Unlist our oldest lines that have no room, and give their gists. They stay as memos."""
        shelf = Shelf.open(connection, self.space)
        rows = connection.execute(
            "SELECT gist FROM (SELECT gist, sum(length(text) + 3) OVER"
            " (ORDER BY saved DESC, id DESC) AS size FROM memories"
            " WHERE shelf = ? AND listed IS NOT NULL AND listed = 'bot') WHERE size > ?",
            (shelf.id, _OUR_CHARACTERS),
        ).fetchall()
        query = "UPDATE memories SET listed = NULL WHERE shelf = ? AND gist = ?"
        connection.executemany(query, [(shelf.id, row["gist"]) for row in rows])
        return [row["gist"] for row in rows]

    def remove(self, gists: Collection[str]) -> None:
        if gists:
            self._write([line for line in self._lines() if gist(_statement(line)) not in gists])

    def _lines(self) -> list[str]:
        text = read_text(self.path, self.name, self._bounds())
        return text.removesuffix("\n").split("\n") if text else []

    def _write(self, lines: list[str]) -> None:
        if lines != self._lines():
            write_text(self.path, self.name, "".join(f"{line}\n" for line in lines))
