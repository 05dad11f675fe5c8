"""Connecting one messenger: its values, their check, its owner, and its sensor's packages."""

import asyncio
import contextlib
import io
import math
import shutil
import sys
from collections.abc import AsyncIterator, Mapping
from types import NoneType
from typing import Self, TypeVar

import segno

from bot.access.lists import AccessLists
from bot.cli.setup.messengers import Messenger
from bot.cli.setup.sensor_steps import Grant, Link, build, run_step
from bot.cli.setup.wizard import Wizard
from bot.sensor_protocol.setup_form import Step
from bot.service.home_lock import HomeLock
from core.base.tasks import background
from core.base.texts import Problem, Text
from core.config.schema import fold_keys

T = TypeVar("T")

_QUIET_ZONE = 1
_LINES_BELOW = 2  # That set-up is waiting, and its spinner.
_UNANNOUNCED_SECONDS = 1  # Finding the packages installed takes less.


class MessengerSetup:
    def __init__(self, wizard: Wizard, messenger: Messenger, saved: Mapping[str, str]) -> None:
        self.messenger, self._form, self._wizard = messenger, messenger.form, wizard
        saved = fold_keys(dict(saved), self._form.fields)
        # As the file would have them, with their `${NAME}` references.
        self.values = {name: saved.get(name, "") for name in self._form.fields}
        self._build: asyncio.Task[str] | None = None
        self._saved, self._new_owner = False, ""
        self._advice: list[Text] = []  # The sensor's, not told yet.

    @classmethod
    async def open(cls, wizard: Wizard, messenger: Messenger) -> Self:
        return cls(wizard, messenger, (await wizard.entry_of(messenger.name)).env)

    def update(self, given: Mapping[str, str]) -> None:
        """Lay new values over those there are. One way to log in replaces the other."""
        new = {name: given[name] for name in self.values if given.get(name)}
        secrets = [name for name in self._form.credentials if self._form.fields[name].secret]
        if new.keys() & secrets:
            self.values |= dict.fromkeys(secrets, "")
        self.values |= new

    @contextlib.asynccontextmanager
    async def building(self) -> AsyncIterator[None]:
        """Install the sensor's packages while the person scans or types."""
        async with background(build(self._wizard.home, self.messenger)) as self._build:
            yield
            if self._saved:
                await self._python()

    async def check(self) -> None:
        """Have the sensor try the values. Raises `Problem`."""
        wizard, label, values = self._wizard, self.messenger.label, self._resolved()
        if "check" in self._form.steps:
            python = await self._python()
            with wizard.waiting(Text("wizard.asking", name=label)):
                bot = await self._run("check", str, python, values)
            wizard.tell(Text("wizard.accepted", name=label, bot=bot[:100]))
            while self._advice:
                wizard.tell(self._advice.pop(0))

    async def save(self) -> None:
        wizard = self._wizard
        await wizard.enable(self.messenger.name, self.values)
        self._saved = True
        wizard.tell(Text("wizard.enabled", name=self.messenger.label, path=wizard.activation.path))

    async def register(self) -> None:
        """Make a bot by a scan, and save it at once, since its secret is given only once."""
        optional = {k: v for k, v in self.values.items() if k not in self._form.credentials}
        grant = await self._scan("register", self._resolve(optional))
        await self.save()
        if grant.owner:
            await self.add_owner(f"{self.messenger.name}:{grant.owner}")

    async def add_scopes(self) -> None:
        """Give the bot the permissions that the sensor needs, by a scan. Nobody becomes owner."""
        if (await self._scan("add_scopes", self._resolved())).env:
            await self.save()
        self._wizard.tell(Text("wizard.scopes_added"))

    async def add_owner(self, identity: str) -> None:
        if identity not in (await self._wizard.settings.current()).owners:
            await AccessLists(self._wizard.settings).admit("owners", identity)
            self._new_owner = identity.partition(":")[2]
        self._wizard.tell(Text("wizard.owner", identity=identity))

    async def greet(self) -> None:
        """Write to the new owner, where a bot may write first. Raises `Problem`."""
        if self._new_owner and "greet" in self._form.steps:
            is_running = HomeLock(self._wizard.home).address()
            greeting = Text("wizard.greeting_running" if is_running else "wizard.greeting")
            words = greeting.render(self._wizard.language)
            python = await self._python()
            await self._run("greet", NoneType, python, self._resolved(), self._new_owner, words)
            self._wizard.tell(Text("wizard.greeted", name=self.messenger.label))

    async def _python(self) -> str:
        """Wait for the sensor's packages, and say so if that takes a while."""
        task = self._build or asyncio.create_task(build(self._wizard.home, self.messenger))
        self._build = None  # After a failure, the next attempt starts anew.
        if not (await asyncio.wait([task], timeout=_UNANNOUNCED_SECONDS))[0]:
            with self._wizard.waiting(Text("wizard.building", name=self.messenger.label)):
                await task
            self._wizard.tell(Text("wizard.built"))
        return task.result()

    async def _run(
        self, step: Step, returns: type[T], python: str, values: dict[str, str], *arguments: str
    ) -> T:
        with contextlib.ExitStack() as stack:

            def show(link: Link) -> None:
                effect = Text("wizard.scan_makes" if step == "register" else "wizard.scan_adds")
                self._show_code(link.link, effect)
                text = Text("wizard.scan_waiting", minutes=math.ceil(link.seconds / 60))
                stack.enter_context(self._wizard.waiting(text))

            language = self._wizard.language
            return await run_step(
                self.messenger,
                step,
                returns,
                python,
                language,
                values,
                arguments,
                show,
                self._advice.append,
            )

    async def _scan(self, step: Step, values: dict[str, str]) -> Grant:
        """Run a step that shows a code. It has our Python, so that it waits for no packages."""
        grant = await self._run(step, Grant, sys.executable, values)
        self._mask(grant.env)
        self.values |= grant.env
        return grant

    def _resolved(self) -> dict[str, str]:
        if missing := self._form.missing_from(self.values):
            raise Problem(Text("wizard.lacks", name=self.messenger.label, keys=", ".join(missing)))
        return self._resolve(self.values)

    def _resolve(self, values: dict[str, str]) -> dict[str, str]:
        self._mask(values := self._wizard.secrets.resolve_all(values, self._wizard.activation.name))
        return values

    def _mask(self, values: dict[str, str]) -> None:
        for secret in self._form.secrets_in(values):
            self._wizard.secrets.add(secret)

    def _show_code(self, link: str, effect: Text) -> None:
        """Print a link's QR code. What stays in sight is the code if it fits, else what to do."""
        code, drawn = segno.make_qr(link, error="l"), io.StringIO()
        code.terminal(drawn, compact=True, border=_QUIET_ZONE)
        rows, on_screen = drawn.getvalue().splitlines(), sys.stdout.isatty()
        columns, lines, screen = len(rows[0]), len(rows) + _LINES_BELOW, shutil.get_terminal_size()
        is_narrow, tell = on_screen and columns > screen.columns, self._wizard.tell
        if is_narrow or sys.stdout.encoding.lower() not in ("utf-8", "gbk", "gb18030"):
            tell(Text("wizard.open_this", columns=columns, effect=effect))
            print(link, flush=True)
            return
        name = self.messenger.title
        tell(Text("wizard.scan_this", name=name, effect=effect))
        # Its blocks are the light modules, whatever the terminal's own colours are.
        paint = "\x1b[97;40m{}\x1b[0m" if on_screen else "{}"
        print(link, *map(paint.format, rows), sep="\n", flush=True)
        if on_screen and lines > screen.lines:
            tell(Text("wizard.too_tall", lines=lines, has=screen.lines, name=name, effect=effect))
            print(link, flush=True)
