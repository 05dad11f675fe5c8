"""Reads `key=value` pairs as people type them."""

import re
from collections.abc import Collection

from core.base.messages import Json
from core.config.schema import suggestion

_PAIR = re.compile(
    r"""(?<!\S)(?P<key>[\w.-]{1,64}) *+(?:[=＝]|(?P<colon>[:：])) *+"""
    r"""(?:(?P<quoted>"[^"]*+"|'[^']*+'|“[^“”]*+”)(?!\S))?"""
)


def pairs_in(words: str, names: Collection[str]) -> tuple[Json, str]:
    """Split words into `key=value` pairs, and the words before the first.

    A value runs up to the next of the `names`, so it needs quotes only if it holds one. Prose is
    full of colons, so they count only if the words begin with one such pair.
    """
    known, matches = {name.lower() for name in names}, list[re.Match[str]]()
    for match in _PAIR.finditer(words):
        if match["key"].lower() not in known:
            if not (match.start() or match["colon"]) and suggestion(match["key"], names):
                matches.append(match)  # To be refused, with the suggestion.
        elif not match["colon"] or not match.start() or (matches and matches[0]["colon"]):
            matches.append(match)
    starts = [*(match.start() for match in matches), len(words)]
    pairs = {}
    for match, end in zip(matches, starts[1:], strict=True):
        quoted, rest = match["quoted"] or "", words[match.end() : end].rstrip()
        if quoted or rest:
            pairs[match["key"]] = (quoted + rest).strip() if rest else quoted[1:-1]
    return pairs, words[: starts[0]].strip()
