"""nanobot with its default settings, driven through its WebSocket channel, and off the network."""

import asyncio
import json
import socket
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import aiohttp

from benchmarks import airlock
from benchmarks.instant_model import Json
from benchmarks.rig import QUESTION, Rig

_WORKSPACE = ".nanobot/workspace"
_MODEL, _CHANNEL = ("127.0.0.1", 8001), ("127.0.0.1", 8002)  # All ports are free in there.
_TOKEN = "loopback-only"


class Peer(Rig):
    PLACES: ClassVar = {
        "persona": f"{_WORKSPACE}/SOUL.md",
        "memory": f"{_WORKSPACE}/memory/MEMORY.md",
        "skills": f"{_WORKSPACE}/skills",
    }

    def __init__(self, home: Path, caches: Path, program: Path, vocabularies: Path) -> None:
        """`vocabularies` is a tiktoken cache. Without it nanobot would count tokens another way
        than it does for its users."""
        super().__init__(home, caches)
        self._program, self._vocabularies = program, vocabularies
        self._events: defaultdict[str, asyncio.Queue[tuple[float, Json]]]
        self._events = defaultdict(asyncio.Queue)

    async def start(self) -> None:
        stack = self._while_running
        door, far_side = socket.socketpair()
        environment = {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TIKTOKEN_CACHE_DIR": str(self._vocabularies),
            "NANOBOT_SKIP_WEBUI_BUILD": "1",
            "NANOBOT_TUI_NO_DOWNLOAD": "1",
        }
        with door:
            with far_side:
                command = airlock.enclosed(far_side, str(self._program), "gateway")
                await self._launch(command, environment, [far_side.fileno()])
            handed = (await asyncio.to_thread(socket.recv_fds, door, 1, airlock.SOCKETS))[1]
            if not handed:
                raise self._failure("nanobot could not be given a network namespace of its own.")
            listener, probe, line = (stack.enter_context(socket.socket(fileno=n)) for n in handed)
            listener.bind(_MODEL)
            await stack.enter_async_context(self.model.listening(listener))
            self._configure()
            self.launched = time.perf_counter()
            door.send(b"!")
        await self._while_alive(self._connect(probe, line))

    def _configure(self) -> None:
        channel = {"host": _CHANNEL[0], "port": _CHANNEL[1], "token": _TOKEN}
        config = {
            "agents": {"defaults": {"provider": "custom", "model": "instant"}},
            "providers": {"custom": {"apiBase": self.model.url, "apiKey": "no-key-needed"}},
            "channels": {"websocket": channel},
        }
        self.write(".nanobot/config.json", json.dumps(config))

    async def _connect(self, probe: socket.socket, line: socket.socket) -> None:
        while probe.connect_ex(_CHANNEL):
            await asyncio.sleep(0.01)
        probe.close()
        connector = aiohttp.TCPConnector(socket_factory=lambda address: line)
        http = aiohttp.ClientSession(connector=connector)
        await self._while_running.enter_async_context(http)
        self._channel = await http.ws_connect(
            "ws://{}:{}/".format(*_CHANNEL), params={"client_id": "traffic", "token": _TOKEN}
        )
        self._while_running.callback(asyncio.create_task(self._listen()).cancel)

    async def _listen(self) -> None:
        async for frame in self._channel:
            arrived, event = time.perf_counter(), frame.json()
            self._events[event.get("chat_id", "")].put_nowait((arrived, event))

    async def _converse(self, names: Sequence[str], turns: int) -> Json:
        async def chat(name: str) -> list[float]:
            return [await self._ask(name) for _ in range(turns)]

        began = time.perf_counter()
        waits = await asyncio.gather(*map(chat, names))
        return {"waits": [w for each in waits for w in each], "took": time.perf_counter() - began}

    async def _ask(self, name: str) -> float:
        """The stopwatch ends with the first event that holds the answer, streamed or not."""
        ticket, sent, answered = f"#{uuid.uuid4().hex[:12]}", time.perf_counter(), []
        message = {"type": "message", "chat_id": name, "content": f"{QUESTION} {ticket}"}
        await self._channel.send_json(message)
        while True:
            arrived, event = await self._events[name].get()
            kind = event["event"]
            if kind in ("delta", "stream_end", "message") and ticket in event.get("text", ""):
                answered.append(arrived)
            elif kind == "turn_end" and answered:
                return answered[0] - sent
            elif kind in ("turn_end", "error"):
                raise self._failure(f"nanobot ended a turn without the model's answer: {event}")
