"""Files that people edit while the bot runs: reread when they change, and never half-trusted."""

import asyncio
import contextlib
import json
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from core.base.texts import Problem, Text
from core.config.document import Bounds, Document, check_size, fault, parse_json
from core.config.home import Home, write_atomically
from core.config.schema import M, Section, fold_keys, validate

T = TypeVar("T")
Report = Callable[[Text], None]
Stamp = tuple[int, int, int] | None


def decode(raw: bytes) -> tuple[str, str]:
    """Give a file's text, with any byte order mark, and the codec that makes it `raw` again.

    Raises `UnicodeError` for anything but Unicode and Chinese Windows' GBK.
    """
    if b"\0" not in raw:
        with contextlib.suppress(UnicodeError):  # The library costs 5 MB, which UTF-8 never needs.
            return raw.decode(), "utf_8"
    from charset_normalizer import from_bytes

    # With no mark, the zeros of ASCII show the byte order: the library's guess is often wrong.
    order = "utf_16_le" if raw[1::2].count(0) >= raw[::2].count(0) else "utf_16_be"
    codecs = ["utf_16", *((order, "utf_32") if b"\0" in raw else ("gb18030",))]
    found = from_bytes(raw, cp_isolation=codecs, threshold=1, preemptive_behaviour=False).best()
    if found is None:
        raise UnicodeError
    if (codec := found.encoding) in ("utf_16", "utf_32"):  # These would drop the mark.
        codec += "_le" if raw[0] == 0xFF else "_be"
    text = raw.decode(codec)
    # Western accents and binary data often decode too, into characters that Chinese seldom has.
    is_unicode = found.bom or raw.count(0) > len(raw) // 20
    wide = "" if is_unicode else "".join(char for char in text if not char.isascii())
    if "\0" in text or len(wide.encode("gb2312", "ignore")) // 2 < len(wide) * 0.6:
        raise UnicodeError
    return text, codec


def plain_text(raw: bytes) -> str:
    """Decode a file, without its byte order mark and with every line ending as `\\n`."""
    return decode(raw)[0].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def text_of(name: str, raw: bytes, bounds: Bounds) -> str:
    """Give the `plain_text` of a file that messages call `name`. Raises `Problem`."""
    check_size(name, len(raw), bounds)
    try:
        return plain_text(raw)
    except UnicodeError:
        raise Problem(fault(name, None, Text("config.encoding"))) from None


def read_text(path: Path, name: str, bounds: Bounds) -> str:
    """Read a file that errors call `name`. One that is not there reads as empty. Blocks."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Problem(fault(name, None, Text("config.not_a_file")))
        with path.open("rb") as file:
            return text_of(name, file.read(bounds.size + 1), bounds)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Problem(fault(name, None, Text("config.unreadable", cause=error.strerror))) from None


def read_json(path: Path, name: str, bounds: Bounds) -> Document:
    """Read and parse a JSON file, as `read_text` reads any. Blocks, and raises `Problem`."""
    return parse_json(name, read_text(path, name, bounds), bounds)


def write_text(path: Path, name: str, source: str) -> None:
    """Replace a file whole, as UTF-8. Blocks, and raises a `Problem` that calls it `name`."""
    try:
        write_atomically(path, source.encode())
    except OSError as error:
        raise Problem(fault(name, None, Text("config.unwritable", cause=error.strerror))) from None


def not_in_use(name: str, why: Text, *, kept: bool) -> Text:
    """Say that a file is broken, and whether an earlier version of it is still in use."""
    return Text("config.previous_kept" if kept else "config.not_in_use", fault=why, file=name)


def stamp_of(path: Path) -> Stamp:
    """Give a value that changes whenever the file does. One `stat`: cheap enough for each turn."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


class EditedFile(Generic[T]):
    """A file that is read again when it changes. `value` is the last version that was valid, and
    `problem` says why the file is not that one. Faults and warnings go to `report`, once for each
    version."""

    def __init__(
        self,
        home: Home,
        name: str,
        default: T,
        report: Report,
        bounds: Callable[[], Bounds] = Bounds,
    ) -> None:
        self.path, self.name, self.value = home.root / name, name, default
        self.problem: Text | None = None
        self._report, self._bounds = report, bounds
        self._stamp: Stamp = None
        self._loaded = False
        self._lock = asyncio.Lock()

    @property
    def was_never_valid(self) -> bool:
        """Tell whether `value` is only the default, standing in for a file that has a fault."""
        return bool(self.problem) and not self._loaded

    def parse(self, source: str) -> tuple[T, list[Text]]:
        """Give the value and its warnings. Runs off the event loop, and raises `Problem`."""
        raise NotImplementedError

    async def current(self) -> T:
        if stamp_of(self.path) != self._stamp:
            async with self._lock:
                await self._reload()
        return self.value

    async def rewrite(self, change: Callable[[str], str]) -> T:
        """Replace the file's text, if the result is valid."""

        def write() -> None:
            source = change(self._read())
            self.parse(source)
            write_text(self.path, self.name, source)

        async with self._lock:
            await asyncio.to_thread(write)
            self._stamp = None
            await self._reload(warn=False)
        return self.value

    def _read(self) -> str:
        return read_text(self.path, self.name, self._bounds())

    async def _reload(self, *, warn: bool = True) -> None:
        stamp = stamp_of(self.path)
        if stamp == self._stamp:
            return
        try:
            self.value, warnings = await asyncio.to_thread(lambda: self.parse(self._read()))
        except Problem as problem:
            self.problem = problem.text
            self._report(not_in_use(self.name, problem.text, kept=self._loaded))
        else:
            self.problem, self._loaded = None, True
            if warnings and warn:
                self._report(Text("config.lines", lines=warnings))
        self._stamp = stamp


class TextFile(EditedFile[str]):
    def parse(self, source: str) -> tuple[str, list[Text]]:
        return source.strip(), []


class JsonFile(EditedFile[M]):
    def __init__(
        self,
        home: Home,
        name: str,
        model: type[M],
        report: Report,
        bounds: Callable[[], Bounds] = Bounds,
    ) -> None:
        super().__init__(home, name, model(), report, bounds)
        self.essential = False  # If so, it stays in use even when it is deleted.
        self._model, self._had_content = model, False
        self._empty = type(self.value.model_dump())

    def parse(self, source: str) -> tuple[M, list[Text]]:
        document = parse_json(self.name, source, self._bounds())
        if document.data is None:
            # More likely a slip, or an editor in mid-save, than a wish for the defaults.
            if self._had_content and (self.essential or self.path.exists()):
                raise Problem(fault(self.name, None, Text("config.emptied")))
            return self._model(), []
        self._had_content = True
        return validate(document, self._model)

    async def edit(self, change: Callable[[Any], object]) -> M:
        """Let `change` alter the file's own data in place, so that unknown keys survive."""

        def apply(source: str) -> str:
            self.parse(source)
            data = parse_json(self.name, source, self._bounds()).data or self._empty()
            if issubclass(self._model, Section):
                data = fold_keys(data, self._model.known_keys())
                data = {key: value for key, value in data.items() if value is not None}
            change(data)
            return json.dumps(data, ensure_ascii=False, indent=2) + "\n"

        return await self.rewrite(apply)
