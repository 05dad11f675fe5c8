"""Changes to a text file that leave its encoding, byte order mark and line ends as they were."""

import bisect
import re

from core.base.errors import ToolError
from core.base.texts import Text
from core.config.files import decode
from core.tools.documents import is_document

_MARK = "\ufeff"
_CONTROLS = re.compile("[\0-\x06\x0e-\x19]")


class TextContent:
    def __init__(self, raw: bytes, shown: str) -> None:
        self._shown = shown
        try:
            text, self._codec = decode(raw)
            if is_document(raw, shown) or len(_CONTROLS.findall(text[:1000])) > 20:
                raise UnicodeError
        except UnicodeError:
            raise ToolError(Text("files.not_text", path=shown)) from None
        self._mark = _MARK if text.startswith(_MARK) else ""
        self._text = text.removeprefix(_MARK)
        pairs = text.count("\r\n")
        counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
        self._ending = max(counts, key=counts.__getitem__)

    @property
    def plain(self) -> str:
        return _plain(self._text)

    def rewritten(self, content: str) -> bytes:
        return self._encoded(self._in_style(content.removeprefix(self._mark)))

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
        return (self._mark + text).encode(self._codec)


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
