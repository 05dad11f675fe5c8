"""Keeping secrets out of what `/config` answers, also one that was typed in the wrong place."""

import re

from core.base.texts import Text

HIDDEN = "••••••"
_SECRET = re.compile(
    r"\b(?:sk|pk|gh[opsu]|github_pat|xox\w|tvly)[-_][\w-]{8,}"
    r"|(?=[A-Za-z]{0,200}\d)[A-Za-z0-9]{20,}",
    re.IGNORECASE,
)
_IN_ADDRESS = re.compile(r"(?<=://)[^/@\s]{1,500}(?=@)|(?<=\?)\w{1,100}=\S+")
_SHORTEST_QUOTE = 8


def looks_secret(text: str) -> bool:
    return bool(_SECRET.search(text))


def hidden(text: str) -> str:
    return _SECRET.sub(HIDDEN, _IN_ADDRESS.sub(HIDDEN, text))


def without(text: Text, typed: str) -> Text:
    """Strip a loader's fault of what was typed, and of the line in a file never written."""

    def cleaned(value: object) -> object:
        if isinstance(value, list):
            return list(map(cleaned, value))
        if isinstance(value, Text):
            return without(value, typed)
        is_quote = isinstance(value, str) and len(value) >= _SHORTEST_QUOTE and value in typed
        return "…" if is_quote else value

    if text.key == "config.at_line" and isinstance(what := text.values["what"], Text):
        return without(what, typed)
    return Text(text.key, **{name: cleaned(value) for name, value in text.values.items()})
