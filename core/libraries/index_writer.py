"""A script that cuts documents into passages and writes them to an index.

Finding terms is slow Python, which in the service would hold up every chat.
"""

import functools
import json
import re
import sqlite3
from pathlib import Path, PurePosixPath
from typing import Any

from core.base.script_jobs import serve
from core.libraries.index import PASSAGE_BITS, Index, clear_passages
from core.libraries.passages import passages
from core.memory.terms import DENSE, terms

Row = tuple[str, str, str, str]  # title, body, place, text

_NUMBERED = re.compile(r"\b(?:page|slide) \d+\b")
_ONLY_HEADING = re.compile(r"#{1,6} [^\n]*")
# Words that the layout has broken: 王 五 in a list of names, a line's end, Wi-Fi, and 1,567.
_PARTED = re.compile(rf"[{DENSE}](?:[ \u3000]+|\n)(?=([{DENSE}]))")
_JOINED = re.compile(r"(?<![A-Za-z])[A-Za-z]+-[A-Za-z]+|(?<![\d,])\d{1,3}(?:,\d{3})+(?!\d)")


def _rows(path: str, parts: list[list[str]]) -> list[Row]:
    """Make a document's rows. One with no text gets an empty one, so that its name is found."""
    name = str(PurePosixPath(path).with_suffix(""))
    rows, is_csv = list[Row](), path.lower().endswith((".csv", ".tsv"))
    for (place, text), (following, _) in zip(parts, [*parts[1:], ("", "")], strict=False):
        if _ONLY_HEADING.fullmatch(text) and following.startswith(f"{place} > "):
            continue
        title = _spaced(f"{name} {_NUMBERED.sub('', place)}")
        rows += ((title, _body(each), place, each) for each in passages(text, is_csv=is_csv))
    return rows[: 1 << PASSAGE_BITS] or [(_spaced(name), "", "", "")]


def _body(passage: str) -> str:
    """Give a passage's terms, and after them the words that its layout has broken."""
    signed = (each for each in passage.replace("-\n", "-").split() if "-" in each or "," in each)
    whole = [re.sub("[-,]", "", each) for each in _JOINED.findall(" ".join(signed))]
    whole += (
        () if passage.isascii() else (each[0][0] + each[1] for each in _PARTED.finditer(passage))
    )
    longest = (max(_of_word(each).split(), key=len, default="") for each in whole)
    return _spaced(passage) + "".join(f"{term} " for term in longest)


def _spaced(text: str) -> str:
    found = ((_of_word if len(each) < 30 else _of_any)(each) for each in text.split())
    return f" {' '.join(filter(None, found))} "


def _of_any(text: str) -> str:
    return " ".join(terms(text))


_of_word = functools.lru_cache(maxsize=100_000)(_of_any)  # Stemming is most of the work.


def _write(index: Index, documents: list[dict[str, Any]]) -> None:
    made = [(each, _rows(each["path"], each["parts"])) for each in documents]
    with index.transaction(write=True) as connection:
        for document, rows in made:
            number = document["id"]
            same = "id = :id AND path = :path AND digest = :digest AND queued = :queued"
            if not connection.execute(f"SELECT 1 FROM documents WHERE {same}", document).fetchone():
                continue  # It was changed or removed while it was being read.
            clear_passages(connection, number)
            connection.executemany(
                "INSERT OR IGNORE INTO scans (digest, page) VALUES (?, ?)",
                ((document["digest"], page) for page in document["scans"]),
            )
            connection.executemany(
                "INSERT INTO passages (rowid, title, body, place, text) VALUES (?, ?, ?, ?, ?)",
                ((place, *row) for place, row in enumerate(rows, number << PASSAGE_BITS)),
            )
            connection.execute(
                "UPDATE documents SET queued = NULL, fault = ?, passages = ?, length = ?"
                " WHERE id = ?",
                (document["fault"], len(rows), sum(len(row[1]) for row in rows), number),
            )


def _answer(job: bytes, given: bytes) -> bytes:
    try:
        _write(Index(Path(json.loads(job))), json.loads(given))
    except sqlite3.Error as error:
        return json.dumps([getattr(error, "sqlite_errorname", ""), str(error)]).encode()
    return b""


if __name__ == "__main__":
    serve(_answer)
