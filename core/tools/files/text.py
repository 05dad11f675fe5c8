"""Changes to a text file that leave its encoding, byte order mark and line ends as they were."""

import bisect
import re

from core.base.errors import ToolError
from core.base.file_kinds import is_packed, is_picture
from core.base.texts import Text
from core.net.detector import is_binary

_MARK = "\ufeff"


class TextContent:
    def __init__(self, raw: bytes, shown: str, codec: str | None) -> None:
        self._shown = shown
        text = raw.decode(codec, "replace") if codec else ""
        if not codec or is_packed(raw, shown) or is_picture(raw) or is_binary(text):
            raise ToolError(Text("files.not_text", path=shown))
        self._raw, self._codec = raw, codec
        self._mark = _MARK if text.startswith(_MARK) else ""
        self._text = text.removeprefix(_MARK)
        pairs = text.count("\r\n")
        counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
        self._ending = max(counts, key=counts.__getitem__)

    @property
    def plain(self) -> str:
        return _plain(self._text)

    def rewritten(self, content: str) -> bytes:
        """Replace all of it. What its encoding cannot hold makes it UTF-8."""
        text = self._mark + self._in_style(content.removeprefix(self._mark))
        try:
            return text.encode(self._codec)
        except UnicodeError:
            return text.encode()

    def extended(self, content: str) -> bytes:
        return self._encoded(self._text + self._in_style(content))

    def edited(self, old: str, new: str, *, everywhere: bool, limit: int) -> tuple[bytes, int]:
        """Replace text. Return the new bytes, and how many places changed."""
        plain, old, new = self.plain, _plain(old), self._in_style(_plain(new))
        count = plain.count(old)
        if not count:
            raise ToolError(f"old_string is not in {self._shown}. {_hint(plain, old)}")
        if count > 1 and not everywhere:
            raise ToolError(
                f"old_string is in {self._shown} {count} times. Add the text around the one "
                "that you mean, or set replace_all."
            )
        require_size(len(plain) + count * (len(new) - len(old)), limit)
        if self._in_style(plain) == self._text:
            return self._encoded(self._in_style(plain.replace(old, _plain(new)))), count
        # Where `plain` is shorter than the text, so that lines left alone keep their own ends.
        pairs = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self._text))]
        kept, position, done = [], 0, 0
        for _ in range(count):
            start = plain.index(old, position)
            kept.append(self._text[done : start + bisect.bisect_left(pairs, start)])
            position = start + len(old)
            done = position + bisect.bisect_left(pairs, position)
        return self._encoded(new.join([*kept, self._text[done:]])), count

    def _in_style(self, text: str) -> str:
        return text if self._ending == "\n" else _plain(text).replace("\n", self._ending)

    def _encoded(self, text: str) -> bytes:
        advice = "Convert it to UTF-8 with iconv in Bash first."
        if (self._mark + self._text).encode(self._codec, "replace") != self._raw:
            raise ToolError(f"{self._shown} has bytes that a change would lose.", advice)
        try:
            return (self._mark + text).encode(self._codec)
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            raise ToolError(
                f"{self._shown} is in the encoding {self._codec}, which has no {letter!r}.", advice
            ) from None


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise ToolError(Text("files.would_be_large", limit=limit))


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _hint(text: str, old: str) -> str:
    first = old.strip().partition("\n")[0].strip()
    if first and (position := text.find(first)) >= 0:
        line = text.count("\n", 0, position) + 1
        return f"It begins like line {line}: read from there, and copy it with its exact spaces."
    return "Read the file again, and copy the text exactly."
