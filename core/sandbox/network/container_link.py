"""The service's end of a container's relay."""

import asyncio
import contextlib
import selectors
import socket
import threading
from collections.abc import Callable
from typing import Any

from core.sandbox.network.relay import Link

_HEADER = 8  # The engine puts one before each piece of output; its last half is the length.


class ContainerLink:
    """Hands the connections that are made in a container to the command that runs there."""

    def __init__(self, attached: Any) -> None:
        """Take the engine's stream of process 1. All ends when the container does."""
        self.accept: Callable[[socket.socket], None] = socket.socket.close
        self.ready, self.is_broken = threading.Event(), False
        self._ours, theirs = socket.socketpair()
        # The stream may be TLS or SSH, which neither the loop nor two threads at once can use.
        threading.Thread(target=_pump, args=(attached, theirs), daemon=True).start()

    async def follow(self) -> None:
        try:
            link = Link(*await asyncio.open_connection(sock=self._ours))
            await link.follow(lambda connection: self.accept(connection), self.ready.set)
        finally:
            self.is_broken = True
            self.ready.set()


def _pump(attached: Any, ours: socket.socket) -> None:
    """Copy both ways, without the engine's headers. Both ends always read, so neither blocks."""
    engine, output = getattr(attached, "_sock", attached), bytearray()
    with (
        contextlib.suppress(OSError),
        contextlib.closing(engine),
        contextlib.closing(attached),
        ours,
        selectors.DefaultSelector() as selector,
    ):
        for each in (engine, ours):
            selector.register(each, selectors.EVENT_READ, each)
        while True:
            for key, _ in selector.select():
                if not (data := key.data.recv(2**18)):
                    return
                if key.data is ours:
                    engine.sendall(data)
                    continue
                output += data
                while len(output) >= (end := _HEADER + int.from_bytes(output[4:_HEADER])):
                    ours.sendall(output[_HEADER:end])
                    del output[:end]
