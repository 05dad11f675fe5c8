"""Gives each bubblewrap sandbox a port on its own loopback, on which the service listens."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from core.base import processes
from core.base.texts import Problem, Text
from core.sandbox.sandbox import PROXY_PORT

_PROGRAM = Path(__file__).with_name("listen_inside.py")


class Listeners:
    def __init__(self) -> None:
        self._helper: tuple[processes.Child, socket.socket] | None = None
        self._starting = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def listening(
        self, accept: Callable[[socket.socket], None]
    ) -> AsyncIterator[tuple[int, Callable[[], Awaitable[None]]]]:
        """Give the file for `--info-fd`, and what to await once bubblewrap has it."""
        requests, loop = await self._requests(), asyncio.get_running_loop()
        with contextlib.ExitStack() as stack:
            info, helpers_info = map(stack.enter_context, socket.socketpair())
            reply, helpers_reply = map(stack.enter_context, socket.socketpair())
            with helpers_info, helpers_reply:
                socket.send_fds(requests, [b" "], [helpers_info.fileno(), helpers_reply.fileno()])

            async def listen() -> None:
                info.close()
                replied = asyncio.Event()
                loop.add_reader(reply, replied.set)
                try:
                    await replied.wait()
                finally:
                    loop.remove_reader(reply)
                fault, files, _, _ = socket.recv_fds(reply, 300, 1)
                if files:
                    os.set_inheritable(files[0], False)
                    listener = stack.enter_context(socket.socket(fileno=files[0]))
                    listener.setblocking(False)
                    loop.add_reader(listener, _accept_one, listener, accept)
                    stack.callback(loop.remove_reader, listener)
                elif fault:  # With neither, bubblewrap has failed, and says why.
                    raise Problem(Text("sandbox.no_proxy", cause=fault.decode(errors="replace")))

            yield info.fileno(), listen

    async def close(self) -> None:
        if helper := self._helper:
            self._helper = None
            helper[1].close()
            await helper[0].stop()

    async def _requests(self) -> socket.socket:
        """Give the way to the helper, which ends when that is closed."""
        async with self._starting:
            if not self._helper or self._helper[0].exited.done():
                await self.close()
                ours, theirs = socket.socketpair()
                with theirs:
                    numbers = str(theirs.fileno()), str(PROXY_PORT)
                    argv = [sys.executable, "-I", "-S", str(_PROGRAM), *numbers]
                    env = processes.inherited(["LD_LIBRARY_PATH"])
                    self._helper = (
                        await processes.start(argv, env=env, files=[theirs.fileno()]),
                        ours,
                    )
            return self._helper[1]


def _accept_one(listener: socket.socket, accept: Callable[[socket.socket], None]) -> None:
    try:
        connection, _ = listener.accept()
    except (BlockingIOError, ConnectionAbortedError):
        return
    except OSError:  # No files are left, and it would be called again at once.
        asyncio.get_running_loop().remove_reader(listener)
        listener.shutdown(socket.SHUT_RDWR)
        return
    accept(connection)
