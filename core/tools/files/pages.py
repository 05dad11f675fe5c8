"""Long output, a page at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from core.base.errors import ToolError

_FOOTER_BYTES = 400


@dataclass(frozen=True)
class Page:
    offset: int  # Counts from 1.
    limit: int | None
    size: int  # In bytes, notes included.

    def of_text(self, text: str) -> str:
        return self._take(self._lines(text), "Lines") if text else "[The file is empty.]"

    def of_results(self, results: list[str], note: str) -> str:
        if not results:
            return f"Nothing found.\n{note}".strip()
        lines = (piece for result in results for piece in self._lines(f"{result}\n"))
        return (self._take(lines, "Results") + note).strip()

    @property
    def _room(self) -> int:
        return self.size - _FOOTER_BYTES

    def _lines(self, text: str) -> Iterator[str]:
        """Split into lines. One longer than a page counts as several, so all can be reached."""
        start, width = 0, self._room // 4
        while start < len(text):
            end = text.find("\n", start) + 1 or len(text)
            line = text[start:end]
            if len(line) <= width or len(line.encode()) <= self._room:
                yield line
            else:
                yield from (line[at : at + width] for at in range(0, len(line), width))
            start = end

    def _take(self, lines: Iterable[str], unit: str) -> str:
        taken: list[str] = []
        room, total = self._room, 0
        for total, line in enumerate(lines, 1):
            if total >= self.offset and room >= 0 and len(taken) != self.limit:
                room -= len(line.encode())
                if room >= 0:
                    taken.append(line)
        if not taken:
            raise ToolError(f"offset {self.offset} is past the end. The last one is {total}.")
        text, last = "".join(taken), self.offset + len(taken) - 1
        if last == total and self.offset == 1:
            return text
        onward = f" Go on with offset={last + 1}." if last < total else ""
        return text.removesuffix("\n") + f"\n[{unit} {self.offset}-{last} of {total}.{onward}]\n"
