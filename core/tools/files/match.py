"""A script: a regular expression and texts on stdin, and the lines that match on stdout."""

import itertools
import json
import re
import sys
from collections.abc import Iterator

_AROUND = 100


def _hits(pattern: re.Pattern[str], texts: dict[str, str]) -> Iterator[str]:
    for name, text in texts.items():
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            if found := pattern.search(line):
                start = max(0, found.start() - _AROUND) if len(line) > 3 * _AROUND else 0
                end = start + 3 * _AROUND
                excerpt = f"{'…' if start else ''}{line[start:end]}{'…' if line[end:] else ''}"
                yield f"{name}:{number}: {excerpt}"


def main() -> None:
    job = json.load(sys.stdin.buffer)
    try:
        pattern = re.compile(job["pattern"])
    except (re.error, RecursionError, OverflowError) as error:
        json.dump({"fault": str(error)}, sys.stdout)
    else:
        hits = itertools.islice(_hits(pattern, job["texts"]), job["most"])
        json.dump({"hits": list(hits)}, sys.stdout)


if __name__ == "__main__":
    main()
