"""Tells the owner how a messenger is doing: its line in /sensors, and notices of what to mend."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from sensorkit.catalogue import Catalogue
from sensorkit.courier import TryLater, pause_after
from sensorkit.gateway import Gateway, State
from sensorkit.messenger.errors import Problem, Refused
from sensorkit.wire import GatewayError

T = TypeVar("T")

STEADY_SECONDS = 30  # A connection that has lasted this long starts the pauses anew.

log = logging.getLogger(__name__)


class Health:
    """Shows a bot that hears but cannot answer as failed. `words` are the sensor's texts."""

    def __init__(self, gateway: Gateway, folder: Path) -> None:
        """`folder` is the sensor's own, which holds `texts`."""
        shared = Path(__file__).with_name("texts")
        self.words = Catalogue(folder / "texts", gateway.language, shared, gateway.chat_languages)
        self.values: dict[str, object] = {}  # What every problem's text may use.
        self.notice = gateway.notice
        self._gateway = gateway
        self._sensor = folder.name
        self._connection: tuple[State, str] = ("connecting", "")
        self._cannot_send = self._remark = ""
        self._failures = 0

    @property
    def is_connected(self) -> bool:
        return self._connection[0] == "connected"

    def connection(self, state: State, detail: str = "") -> None:
        self._connection = (state, detail)
        self._show()

    def sending(self, trouble: str) -> None:
        """Show why nothing can be sent; empty once something has been."""
        self._cannot_send = trouble
        self._show()

    def remark(self, detail: str) -> None:
        """Set what is shown beside `connected`."""
        self._remark = detail
        self._show()

    async def ask_for(self, variables: Sequence[str]) -> None:
        """Say which variables are empty. A text `set_VARIABLE` may give a better example."""
        keys = {name: f"set_{name.lower()}" for name in variables}
        commands = "\n".join(
            self.words(key if key in self.words else "set", sensor=self._sensor, name=name)
            for name, key in keys.items()
        )
        names = self.words("and").join(variables)
        await self.fail(Problem("missing", names=names, commands=commands), "waiting")

    async def fail(self, problem: Problem, state: State = "failed") -> None:
        """Report what keeps the sensor from connecting."""
        self.connection(state, self.summarise(problem))
        await self.notice(self.explain(problem))

    async def fail_sending(self, problem: Problem) -> None:
        """Report what keeps the sensor from sending."""
        self.sending(self.summarise(problem))
        await self.notice(self.explain(problem))

    def summarise(self, problem: Problem) -> str:
        return self.words(f"{problem.name}_status", **problem.values)

    def explain(self, problem: Problem) -> str:
        return self.words(problem.name, **self.values, **problem.values)

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat a step of connecting until it succeeds, and show each failure."""
        while True:
            began = time.monotonic()
            try:
                result = await attempt()
            except Exception as error:
                lasted = time.monotonic() - began > STEADY_SECONDS
                self._failures = 1 if lasted else self._failures + 1
                await self._show_failure(error)
                await asyncio.sleep(pause_after(error, self._failures))
            else:
                if self.is_connected:
                    self._failures = 0
                return result

    async def _show_failure(self, error: Exception) -> None:
        if isinstance(error, Problem):
            await self.fail(error)
        elif isinstance(error, TryLater | Refused | GatewayError):
            self.connection("connecting", self.words("retrying", reason=error))
        else:
            log.error("Receiving failed", exc_info=error)
            self.connection("connecting", self.words("retrying", reason=type(error).__name__))

    def _show(self) -> None:
        if not self.is_connected:
            self._gateway.status(*self._connection)
        elif self._cannot_send:
            self._gateway.status("failed", self._cannot_send)
        else:
            self._gateway.status("connected", self._remark)
