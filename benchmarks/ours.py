"""`purrcat serve`, driven through the traffic sensor."""

import asyncio
import json
import os
import shutil
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from benchmarks.instant_model import Json
from benchmarks.rig import MEMBERS, OWNER, QUESTION, Rig, Talk

_CHECKOUT = Path(__file__).resolve().parent.parent
_SENSOR = "traffic"
_ROOM = "team"
GROUP = f"{_SENSOR}:{_ROOM}"
_WINDOW = 200_000  # tokens; a thousand turns fit, so the long chat is sent whole.


class Ours(Rig):
    PLACES: ClassVar = {"persona": "core/SOUL.md", "memory": "core/MEMORY.md", "skills": "skills"}

    async def start(self) -> None:
        callers = asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]()
        server = await asyncio.start_server(
            lambda *pair: callers.put_nowait(pair), "127.0.0.1", 0, limit=2**24
        )
        self._while_running.callback(server.close)
        listener = socket.create_server(("127.0.0.1", 0))
        await self._while_running.enter_async_context(self.model.listening(listener))
        self._furnish(server.sockets[0].getsockname()[1])
        command = [str(Path(sys.executable).with_name("purrcat")), "serve", f"--home={self.home}"]
        places = {"PYTHONPATH": str(_CHECKOUT), "UV_CACHE_DIR": str(self._caches / "uv")}
        self.launched = time.perf_counter()
        await self._launch(command, os.environ | places)
        self._results, self._orders = await self._while_alive(callers.get())
        self._while_running.callback(self._orders.close)

    async def command(self, text: str, times: int) -> Talk:
        """The owner gives it."""
        return await self._timed(self._order(names=[OWNER], turns=times, text=text))

    async def in_group(self, text: str) -> Talk:
        """The owner says it to the bot, in `GROUP`."""
        return await self._timed(self._order(names=[OWNER], turns=1, text=text, group=_ROOM))

    async def chatter(self, lines: int) -> Talk:
        """Eight members say that many lines to each other, in `GROUP`."""
        return await self._timed(self._order(names=MEMBERS[:8], lines=lines, group=_ROOM))

    async def _converse(self, names: Sequence[str], turns: int) -> Json:
        return await self._order(names=names, turns=turns, text=QUESTION)

    async def _order(self, **order: object) -> Json:
        self._orders.write(json.dumps(order).encode() + b"\n")
        line = await self._results.readline()
        return json.loads(line) if line else {"fault": "The sensor ended."}

    def _furnish(self, port: int) -> None:
        entry = {"api_keys": ["no-key-needed"], "base_url": self.model.url, "max_token": _WINDOW}
        sensor = {
            "enabled": True,
            "env": {"TRAFFIC_PORT": str(port)},
            "capabilities": {"observe": True, "express": True, "ack": True},
        }
        self.write("model.json", json.dumps({"main": {"openai:instant": entry}}))
        self.write("activate_sensor.json", json.dumps({_SENSOR: sensor}))
        if (self.home / "sensor").exists():
            return
        settings = {
            "language": "en",
            "admin": {"port": 0},
            "owners": [f"{_SENSOR}:{OWNER}"],
            "members": [f"{_SENSOR}:{name}" for name in MEMBERS],
            "groups": [GROUP],
        }
        self.write("settings.json", json.dumps(settings))
        (self.home / "sensor").mkdir()
        shutil.copy(Path(__file__).with_name(f"{_SENSOR}.py"), self.home / "sensor")
