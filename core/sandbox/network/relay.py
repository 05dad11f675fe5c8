"""Carries a container's connections to the proxy over one stream. Both ends of it run `Link`.

As a program it is the container's process 1, so it uses only the standard library, of any Python
that an image may have. The stream is its standard input and output: a socket in a shared folder
would pass neither SELinux nor the virtual machine that an engine on macOS runs in.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import signal
import socket
import struct
import sys
from collections.abc import Callable

READY, OPEN, DATA, TAKEN = range(4)  # DATA with no bytes ends a connection.
_FRAME = struct.Struct("!BII")  # The kind, the connection, and how many bytes follow.
_CHUNK = 2**17
_MOST_CONNECTIONS = 256


class Link:
    """A connection sends a chunk only when its last was taken, so a slow one holds up no other."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._writing = reader, writer, asyncio.Lock()
        self._ends: dict[int, tuple[asyncio.Queue[bytes], asyncio.Event]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        async with self._writing:
            self._writer.write(_FRAME.pack(kind, number, len(data)) + data)
            await self._writer.drain()

    async def follow(
        self, accept: Callable[[socket.socket], None], ready: Callable[[], None]
    ) -> None:
        """Serve the other end until it is gone, or breaks the rules: a command can forge it."""
        try:
            with contextlib.suppress(EOFError, OSError, asyncio.QueueFull):
                while True:
                    kind, number, size = _FRAME.unpack(await self._reader.readexactly(_FRAME.size))
                    if size > _CHUNK or len(self._tasks) > 2 * _MOST_CONNECTIONS:
                        return
                    data = await self._reader.readexactly(size)
                    if kind == READY:
                        ready()
                    elif kind == OPEN:
                        ours, theirs = socket.socketpair()
                        self.carry(number, ours)
                        accept(theirs)
                    elif kind == DATA and number in self._ends:
                        self._ends[number][0].put_nowait(data)
                    elif number in self._ends:
                        self._ends[number][1].set()
        finally:
            self._writer.transport.abort()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def carry(self, number: int, connection: socket.socket) -> None:
        """Join a socket to the one that the other end has under this number."""

        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self._ends.pop(number, None)
            connection.close()

        connection.setblocking(False)
        self._ends[number] = asyncio.Queue(2), asyncio.Event()
        task = asyncio.create_task(self._carry(number, connection, *self._ends[number]))
        self._tasks.add(task)
        task.add_done_callback(forget)

    @property
    def is_full(self) -> bool:
        return len(self._tasks) >= _MOST_CONNECTIONS

    async def _carry(
        self,
        number: int,
        connection: socket.socket,
        arrived: asyncio.Queue[bytes],
        taken: asyncio.Event,
    ) -> None:
        loop = asyncio.get_running_loop()

        async def outward() -> None:
            while data := await loop.sock_recv(connection, _CHUNK):
                taken.clear()
                await self.send(DATA, number, data)
                await taken.wait()

        async def inward() -> None:
            while data := await arrived.get():
                await loop.sock_sendall(connection, data)
                await self.send(TAKEN, number)

        ways = [asyncio.create_task(way()) for way in (outward, inward)]
        try:
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)
        with contextlib.suppress(OSError):
            await self.send(DATA, number)


async def _relay(port: int) -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    flow = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    output, _ = await loop.connect_write_pipe(lambda: flow, sys.stdout)
    link = Link(reader, asyncio.StreamWriter(output, flow, None, loop))
    listener = socket.create_server(("127.0.0.1", port))
    listener.setblocking(False)

    async def listen() -> None:
        await link.send(READY)
        for number in itertools.count():
            connection, _ = await loop.sock_accept(listener)
            if link.is_full:
                connection.close()
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await link.send(OPEN, number)
            link.carry(number, connection)

    work = [listen(), link.follow(socket.socket.close, lambda: None)]
    await asyncio.wait([*map(asyncio.ensure_future, work)], return_when=asyncio.FIRST_COMPLETED)


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that orphans are reaped.
    signal.signal(
        signal.SIGINT, signal.SIG_DFL
    )  # Process 1 gets no signal that it does not handle.
    asyncio.run(_relay(int(sys.argv[1])))
