"""A script: a regular expression and texts on stdin, and the lines that match on stdout."""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

_AROUND = 100
Passage = dict[str, Any]  # The fields of `search.Passage`.


def _hits(pattern: re.Pattern[str], passage: Passage) -> Iterator[tuple[str, str]]:
    lines = passage["text"].removesuffix("\n").split("\n")
    place = f" ({passage['place']})" if passage["place"] else ""
    for at, line in enumerate(lines):
        found = pattern.search(line)
        if not found and passage["wraps"] and at + 1 < len(lines):
            found = _across(pattern, line, lines[at + 1])
        if found:
            line = found.string
            start = max(0, found.start() - _AROUND) if len(line) > 3 * _AROUND else 0
            end = start + 3 * _AROUND
            excerpt = f"{'…' if start else ''}{line[start:end]}{'…' if line[end:] else ''}"
            number = passage["line"] + at * (not passage["is_one_line"])
            yield passage["name"], f"{passage['name']}:{number}{place}: {excerpt}"


def _across(pattern: re.Pattern[str], line: str, following: str) -> re.Match[str] | None:
    """Find words that the margin has parted: at a space or a hyphen, or in Chinese anywhere."""
    if not line or pattern.search(following):
        return None
    joinings = [f"{line} {following}"]
    if line.endswith("-") or not (line[-1] + following[:1]).isascii():
        joinings += [line + following, line.removesuffix("-") + following]
    return next(filter(None, map(pattern.search, joinings)), None)


def main() -> None:
    job = json.load(sys.stdin.buffer)
    try:
        pattern = re.compile(job["pattern"])
    except (re.error, RecursionError, OverflowError) as error:
        json.dump({"fault": str(error)}, sys.stdout)
    else:
        hits = (hit for passage in job["passages"] for hit in _hits(pattern, passage))
        json.dump({"hits": list(itertools.islice(hits, job["most"]))}, sys.stdout)


if __name__ == "__main__":
    main()
