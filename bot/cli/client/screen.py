"""The chat on a terminal: a prompt that stays at the bottom, with the draft of a reply above it."""

import asyncio
import contextlib
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from prompt_toolkit import ANSI, PromptSession, print_formatted_text
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import AnyFormattedText, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.cells import cell_len, set_cell_size

from bot.cli.client import slash
from bot.cli.client.connection import Connection
from bot.cli.client.markdown import styled
from bot.cli.client.printer import Delivery, Printer, printable, wrapped
from core.base.serialization import dump, load
from core.base.texts import Language, Text
from core.config.home import Home, write_atomically

_PROMPT, _QUIET = ("bold ansigreen", "> "), "ansibrightblack"
_DRAFT_CHARACTERS = 6000
_MOST_ENTRIES, _LONGEST_ENTRY = 500, 4000  # Of the history.

_Key = Callable[[KeyPressEvent], None]


class _History(History):
    """Keeps what is typed in a file, for the arrow keys, and does without if that fails."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def load_history_strings(self) -> list[str]:
        """Read the entries, the newest first."""
        try:
            return load(list[str], self._path.read_text("utf-8"))
        except (OSError, ValueError):
            return []

    def store_string(self, string: str) -> None:
        if len(string) <= _LONGEST_ENTRY and not slash.may_hold_a_secret(string):
            entries = [string, *self.load_history_strings()][:_MOST_ENTRIES]
            with contextlib.suppress(OSError):
                write_atomically(self._path, dump(entries).encode())


class _Completer(Completer):
    def __init__(self, language: Language) -> None:
        self._language = language

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        text = document.text_before_cursor
        if found := re.fullmatch(r"/attach +(.*)", text):
            yield from PathCompleter(expanduser=True).get_completions(Document(found[1]), event)
        elif re.fullmatch(r"[/／]\w*", text):
            for name, about in slash.descriptions().items():
                if name.startswith(text[1:].lower()):
                    meta = about.render(self._language)
                    yield Completion(f"/{name}", -len(text), display_meta=meta)


class Screen(Printer):
    def __init__(self, home: Home, language: Language) -> None:
        super().__init__(home, language)
        self._draft = ""
        self._laid_out: StyleAndTextTuples | None = None
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._session: PromptSession[None] = PromptSession(
            history=_History(home.state / "history.json"),
            completer=_Completer(language),
            complete_in_thread=True,
            complete_while_typing=Condition(self._is_typing_a_command),
            multiline=True,
            prompt_continuation="  ",
            erase_when_done=True,
        )
        self._session.app.min_redraw_interval = 0.03

    async def run(self, connection: Connection) -> None:
        """Take keys until the person leaves."""
        try:
            await self._session.prompt_async(
                lambda: self._above_the_cursor(connection.busy),
                key_bindings=self._keys(connection),
            )
        except EOFError:
            pass
        finally:
            self._lines.put_nowait(None)

    async def read(self) -> str | None:
        """Wait for the next thing typed, and echo it. Return None once the person has left."""
        if (text := await self._lines.get()) is not None:
            await self._print([_PROMPT, ("bold", printable(text).replace("\n", "\n  ") + "\n")])
        return text

    async def note(self, text: Text | str) -> None:
        await self._print([(_QUIET, f"{wrapped(self._words(text))}\n")])

    async def tool(self, name: str, arguments: object) -> None:
        values = arguments.values() if isinstance(arguments, dict) else ()
        line = " ".join(printable(" ".join(["·", name, *map(str, values)])[:1000]).split())
        width = shutil.get_terminal_size().columns - 2
        self.draft("")
        await self._print(
            [(_QUIET, line if cell_len(line) <= width else f"{set_cell_size(line, width)}…")]
        )

    def draft(self, text: str) -> None:
        self._draft, self._laid_out = text, None
        self.redraw()

    def redraw(self) -> None:
        self._session.app.invalidate()

    async def _post(self, text: str, delivery: Delivery) -> None:
        lines = await asyncio.to_thread(styled, text)
        if delivery.is_reply:
            self.draft("")
        await self._print(ANSI(f"{lines}\n"))

    async def _print(self, text: AnyFormattedText) -> None:
        async with in_terminal():
            print_formatted_text(to_formatted_text(text), output=self._session.output)

    def _above_the_cursor(self, busy: bool) -> StyleAndTextTuples:
        if self._laid_out is None:
            height = max(shutil.get_terminal_size().lines - 6, 1)
            lines = styled(self._draft[-_DRAFT_CHARACTERS:]).splitlines()[-height:]
            self._laid_out = to_formatted_text(ANSI("".join(f"{line}\n" for line in lines)))
        working = f"{self._words(Text('terminal.working'))}\n" if busy else ""
        return [*self._laid_out, (_QUIET, working), _PROMPT]

    def _is_typing_a_command(self) -> bool:
        return self._session.default_buffer.text.startswith(("/", "／"))

    def _keys(self, connection: Connection) -> KeyBindings:
        keys, buffer = KeyBindings(), self._session.default_buffer

        def on(*names: str) -> Callable[[_Key], _Key]:
            return keys.add(*names, filter=has_focus(buffer))

        @on("enter")
        def send(event: KeyPressEvent) -> None:
            if text := buffer.text.strip():
                self._lines.put_nowait(text)
            buffer.reset(append_to_history=bool(text))

        @on("escape", "enter")
        def break_line(event: KeyPressEvent) -> None:
            buffer.insert_text("\n")

        @on("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if connection.busy:
                connection.cancel()
            elif buffer.text:
                buffer.reset()
            else:
                event.app.create_background_task(self.note(Text("terminal.how_to_leave")))

        keys.add("<sigint>")(interrupt)
        return keys
