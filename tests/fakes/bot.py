"""The service under test, with a stand-in model and a messenger on the sensor `chat`.

`LocalBot` runs it in the test's own process, which is quick. `ProcessBot` runs the real command
with real sensor processes, and can be killed. In both, `chat:owner` is an owner, `chat:member` a
member and `chat:team` an allowed group.
"""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import sqlite3
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import psutil

from bot.app import running
from bot.sensor_host.environment import end_trees
from bot.sensor_protocol.connection import Link
from tests.fakes.messenger import PATIENCE, Messenger

PURRCAT = str(Path(sys.executable).with_name("purrcat"))
RELAY = Path(__file__).with_name("relay.py")
TOKEN = "admin-token-0123456789"
MODEL_VARIABLES = re.compile(r"\w+_API_KEY|\w+_BASE_URL|PURRCAT_\w+")
MARKETS = ("sensors", "graphs", "agentloops", "skills", "mcps")
CAPABLE = {"observe": True, "express": True, "ack": True, "buttons": True}


def clean_environment(**more):
    kept = {
        name: value for name, value in os.environ.items() if not MODEL_VARIABLES.fullmatch(name)
    }
    return kept | {"LANG": "C.UTF-8", "LC_ALL": "C.UTF-8"} | more


async def eventually(condition, seconds=PATIENCE):
    """Poll a plain or async `condition` until it gives something."""
    async with asyncio.timeout(seconds):
        while True:
            found = condition()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(0.02)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Bot:
    def __init__(self, home, provider):
        self.home, self.provider = home, provider
        self.messengers = {}
        self.url = None
        # Bound and never listening, so the markets refuse at once and no test leaves the machine.
        self._no_market = socket.socket()
        self._no_market.bind(("127.0.0.1", 0))
        weakref.finalize(self, self._no_market.close)
        closed = f"http://127.0.0.1:{self._no_market.getsockname()[1]}"
        self.write("model.json", provider.model_json())
        self.write(
            "settings.json",
            {
                "language": "en",
                "timezone": "Asia/Shanghai",
                "sandbox": "bubblewrap",
                "admin": {"port": 0, "token": TOKEN},
                "owners": ["chat:owner"],
                "members": ["chat:member"],
                "groups": ["chat:team"],
                "markets": dict.fromkeys(MARKETS, closed),
            },
        )
        self.activate("clock", enabled=False)  # A test that needs it switches it on.
        self.chat = self.add_sensor("chat", capabilities=CAPABLE)

    def write(self, name, content):
        """Write a file of the home: text as it is, anything else as JSON."""
        path = self.home.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        draft.replace(path)

    def read(self, name):
        path = self.home.root / name
        return json.loads(path.read_text()) if path.exists() else {}

    def configure(self, **settings):
        self.write("settings.json", self.read("settings.json") | settings)

    def activate(self, name, **entry):
        entries = self.read("activate_sensor.json")
        self.write("activate_sensor.json", entries | {name: entries.get(name, {}) | entry})

    def add_sensor(self, name, **entry):
        """Before `start`. The entry may give `type`, `capabilities`, `trusted` and so on."""
        (self.home.root / "sensor").mkdir(exist_ok=True)
        (self.home.root / "sensor" / f"{name}.py").symlink_to(RELAY)
        self.activate(name, enabled=True, **entry)
        self.messengers[name] = Messenger()
        return self.messengers[name]

    def rows(self, query, *values):
        with contextlib.closing(
            sqlite3.connect(self.home.database, isolation_level=None)
        ) as connection:
            return connection.execute(query, values).fetchall()

    def everything_stored(self):
        """The bytes of the database and the logs."""
        return b"".join(path.read_bytes() for path in self.home.state.iterdir() if path.is_file())

    async def api(self, method, path, token=TOKEN, **options):
        """The status and the JSON body."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.request(method, self.url + path, headers=headers, **options) as response:
            return response.status, await response.json()

    async def settled(self):
        """Wait until no turn runs and every delivery is acknowledged."""

        async def quiet():
            status = (await self.api("GET", "/api/status"))[1]
            return not (status["turns"]["running"] or any(status["queues"].values()))

        await eventually(quiet)

    async def restart(self):
        await self.stop()
        await self.start()


class LocalBot(Bot):
    _stack = None

    async def start(self):
        self._stack = contextlib.AsyncExitStack()
        self.service = await self._stack.enter_async_context(running(self.home, sensors=False))
        self.parts, self.url = parts_of(self.service), self.service.url
        for name, messenger in self.messengers.items():
            link = Link(await self.parts.supervisor.find(name), messenger.hear)
            self._stack.callback(self.service.interface.protocol.disconnect, link)
            await messenger.connect(
                lambda line, to=link: self.service.interface.protocol.receive(to, line)
            )
        return self

    async def stop(self):
        if self._stack:
            await self._stack.aclose()

    close = stop


class ProcessBot(Bot):
    def __init__(self, home, provider):
        super().__init__(home, provider)
        self.environment = clean_environment()
        self.process = None
        self.output = ""  # What the service has printed, on either stream.
        self._servers = {}

    async def start(self):
        for name, messenger in self.messengers.items():
            messenger.online = False
            if name not in self._servers:
                await self._listen(name, messenger)
        self.output = ""
        self.process = await asyncio.create_subprocess_exec(
            *(PURRCAT, "serve", "--home", self.home.root),
            env=self.environment,
            cwd=self.home.root.parent,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self._reading = asyncio.create_task(self._read_output())
        await eventually(lambda: "http://" in self.output or self._reading.done())
        assert not self._reading.done(), self.output
        self.url = re.search(r"http://[\d.:]+", self.output)[0]
        for messenger in self.messengers.values():
            await messenger.until(lambda m=messenger: m.online)
        return self

    async def stop(self, how=signal.SIGTERM):
        """The exit status."""
        if self.process and self.process.returncode is None:
            self.process.send_signal(how)
            await eventually(lambda: self.process.returncode is not None)
        return self.process and self.process.returncode

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def close(self):
        try:
            await self.stop()
        finally:
            await self.kill()
            end_trees(self.home)
            for server in self._servers.values():
                server.close()

    async def command(self, *arguments, stdin=b""):
        """Run `purrcat` on this home: its exit status, stdout and stderr."""
        process = await asyncio.create_subprocess_exec(
            *(PURRCAT, *arguments, "--home", self.home.root),
            env=self.environment,
            cwd=self.home.root.parent,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            out, errors = await asyncio.wait_for(process.communicate(stdin), PATIENCE)
        finally:
            if process.returncode is None:
                process.kill()
        return process.returncode, out.decode(), errors.decode()

    async def _read_output(self):
        async for line in self.process.stdout:
            self.output += line.decode()

    async def _listen(self, name, messenger):
        async def serve(reader, writer):
            async def write(line):
                writer.write(line)
                await writer.drain()

            messenger.hang_up = writer.close
            greeting = asyncio.create_task(messenger.connect(write))
            try:
                with contextlib.suppress(ConnectionError):
                    async for line in reader:
                        if line.endswith(b"\n"):
                            await messenger.hear(line)
            finally:
                greeting.cancel()
                writer.close()

        server = self._servers[name] = await asyncio.start_server(
            serve, "127.0.0.1", 0, limit=2**26
        )
        env = self.read("activate_sensor.json")[name].get("env", {})
        self.activate(name, env=env | {"RELAY_PORT": str(server.sockets[0].getsockname()[1])})


def parts_of(service):
    """Every layer's parts by name, for tests that look inside."""
    layers = (layer for layer in vars(service).values() if not isinstance(layer, str))
    return SimpleNamespace(**{k: v for layer in layers for k, v in vars(layer).items()})
