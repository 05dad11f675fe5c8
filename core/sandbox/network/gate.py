"""Decides where one command may connect, and keeps what there is to say about it."""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from yarl import URL

from core.base.errors import ToolError
from core.base.rights import Space
from core.base.shares import Claim, Claimant, Shares, Size
from core.base.tasks import Tasks
from core.base.texts import Text
from core.config.settings import Settings
from core.net import proxy_server
from core.net.client import Failed, WebClient
from core.net.guard import Address
from core.net.tunnels import Route
from core.sandbox.network.indexes import Indexes, normal_origin
from core.sandbox.network.variables import hints, proxy_variables

_CONNECTIONS = Size.of(256)  # Each takes up to four of the service's files.
_MOST_HOSTS = 1000
_MOST_DECLINED = 3  # After that nobody is asked again, or a command could ask without end.
_MOST_NOTES = 5
_LOOK_UPS_AT_ONCE = 2  # Each holds one of the service's few threads.


@dataclass(frozen=True)
class Oversight:
    """Whom a command's connections are put to."""

    may_connect: Callable[[str], Awaitable[None]]  # Raises `ToolError` for a no.
    progress: Callable[[Text], None]
    before_reading: Callable[[], Awaitable[None]]  # Before the first byte from outside.
    space: Space | None = None  # Whose own `fetch_allow` counts too.


class Gate:
    """One command's proxy."""

    def __init__(
        self, web: WebClient, indexes: Indexes, oversight: Oversight, claim: Callable[[], Claim]
    ) -> None:
        """`claim` asks for a share of the service's connections."""
        self._web, self._indexes, self._oversight, self._claim = web, indexes, oversight, claim
        self._connections, self._questions = Tasks(), Tasks(results_are_read=True)
        self._answers: dict[str, asyncio.Task[ToolError | None]] = {}
        self._asking, self._looking_up = asyncio.Lock(), asyncio.Semaphore(_LOOK_UPS_AT_ONCE)
        self._asking_since: float | None = None
        self._waited, self._declined = 0.0, 0
        self._unused: set[str] = set()
        self._notes: dict[str, Text] = {}
        self.has_read_outside = False

    @property
    def seconds_waited(self) -> float:
        """How long the person has been waited for, which is not the command's time."""
        return self._waited + (time.monotonic() - self._asking_since if self._asking_since else 0)

    @property
    def allowed_late(self) -> frozenset[str]:
        """The hosts that were allowed only after their clients had given up."""
        return frozenset(self._unused)

    def variables(self, fetch_allow: Sequence[str]) -> dict[str, str]:
        return proxy_variables(fetch_allow, self._indexes)

    def notes(self, errors: str) -> list[Text]:
        """List what the model should know. `errors` is the end of a failed command's output."""
        late = (Text("sandbox.allowed_late", host=host) for host in sorted(self._unused))
        return [*self._notes.values(), *late] or hints(errors)

    def accept(self, connection: socket.socket) -> None:
        """Serve a connection that the command has made to its proxy."""

        def end(task: object = None) -> None:
            claim.release()
            connection.close()

        if (claim := self._claim()).granted:
            self._connections.start(proxy_server.serve(connection, self)).add_done_callback(end)
        else:
            self._notes[""] = Text("sandbox.connections")
            end()

    async def finish(self) -> None:
        """End the connections, and wait for the answer to a question that is still open."""
        await self._connections.close()
        await self._questions.wait()

    async def close(self) -> None:
        await self._connections.close()
        await self._questions.close()

    async def route(self, origin: URL, *, may_upload: bool) -> Route:
        origin, proxy = normal_origin(origin), self._web.proxy_for(origin)
        is_index = origin in self._indexes.origins and not may_upload
        if is_index and not self._indexes.may_take_uploads(origin):
            return Route(origin, (), proxy, download_only=True)
        await self._require_leave(origin.raw_host or "")  # A look-up can carry data out too.
        addresses = () if is_index else await self._check(origin)
        if not self.has_read_outside:
            await self._oversight.before_reading()
            self.has_read_outside = True
        return Route(origin, addresses, proxy)

    def report(self, origin: URL, error: ToolError) -> None:
        host = origin.raw_host or ""
        if host in self._notes or len(self._notes) >= _MOST_NOTES:
            return
        if isinstance(error, Failed):
            self._notes[host] = Text("sandbox.not_connected", host=host, why=error.cause)
            return
        # A refusal in words for the model alone is the outcome of a question.
        is_for_people = isinstance(error.args[0], Text)
        why = error.text if is_for_people else Text("sandbox.unconfirmed")
        told = Text("sandbox.connection_refused", host=host, why=why)
        self._notes[host] = told if is_for_people else Text(told.key, host=host, why=error)
        self._oversight.progress(told)

    async def _check(self, origin: URL) -> Sequence[Address]:
        try:
            async with self._looking_up:
                return await self._web.check(origin, self._oversight.space)
        except (OSError, UnicodeError):
            raise Failed(origin.host, Text("web.no_name")) from None

    async def _require_leave(self, host: str) -> None:
        if host not in self._answers:
            if len(self._answers) >= _MOST_HOSTS:
                raise ToolError(Text("sandbox.many_hosts", count=_MOST_HOSTS))
            self._answers[host] = self._questions.start(self._ask(host))
        if refusal := await asyncio.shield(self._answers[host]):
            raise refusal.with_traceback(None)
        self._unused.discard(host)

    async def _ask(self, host: str) -> ToolError | None:
        async with self._asking:
            if self._connections.closed or self._declined >= _MOST_DECLINED:
                return ToolError(Text("sandbox.many_declined"))
            self._asking_since = time.monotonic()
            try:
                await self._oversight.may_connect(host)
            except ToolError as refusal:
                self._declined += 1
                self.report(URL.build(scheme="https", host=host), refusal)
                return refusal
            finally:
                self._waited, self._asking_since = self.seconds_waited, None
        self._unused.add(host)
        return None


class Gates:
    """What all commands' proxies share. Making it blocks."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._web, self._indexes = WebClient(settings), Indexes.of_machine(os.environ)
        self._connections = Shares(_CONNECTIONS)

    def open(
        self,
        claimant: Claimant,
        may_connect: Callable[[str], Awaitable[None]],
        progress: Callable[[Text], None],
        before_reading: Callable[[], Awaitable[None]],
    ) -> Gate:
        oversight = Oversight(may_connect, progress, before_reading, claimant.space)
        return Gate(self._web, self._indexes, oversight, lambda: self._connections.claim(claimant))
