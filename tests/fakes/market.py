"""The five markets on loopback, each with one entry.

    async with Market(tmp_path) as market:
        bot.configure(markets=market.settings)
        await install(bot.chat, "sensor thermo")

`ONE_OF_EACH` names them. The skill is in a real git repository, which is served over HTTP.
"""

import asyncio
import base64
import json
import os
import subprocess
import sys
from pathlib import Path

from aiohttp import web

from tests.fakes.bot import MARKETS

ONE_OF_EACH = {
    "sensor": "thermo",
    "graph": "greet",
    "paradigm": "terse",
    "skill": "expenses",
    "mcp": "modern",
}
SENSOR = """\
import os, pathlib, sys
VERSION = "{}"
starts = pathlib.Path(os.environ["PURRCAT_STATE_DIR"], "starts.txt")
with starts.open("a") as file:
    print(VERSION, os.environ.get("THERMO_TOKEN"), file=file)
sys.stdin.read()
"""
MANIFEST = {
    "name": "thermo",
    "description": "Reads the temperature.",
    "enabled": False,
    "env": {"THERMO_TOKEN": "", "INTERVAL": "60"},
    "capabilities": {"observe": True, "express": False},
}
GRAPH = {
    "version": "2.0",
    "name": "greet",
    "nodes": [
        {"id": "say", "type": "string", "config": {"value": "Hello from the market"}},
        {"id": "out", "type": "task_output", "config": {"target_vars": [{"name": "text"}]}},
    ],
    "edges": [{"source": "say", "sourceHandle": "text", "target": "out", "targetHandle": "text"}],
}
PARADIGM = "name: terse\nhooks:\n  on_loop_start:\n    - injection: {content: Be terse.}\n"
SKILL = "---\nname: expenses\ndescription: Fills in expense claims.\n---\nRun add.py.\n"
SERVER = {"command": sys.executable, "args": [str(Path(__file__).parent / "mcp_servers/modern.py")]}


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True
    )


async def install(chat, words, **more):
    """Send `/install WORDS`, agree if it asks, and return the last answer."""
    answer = await chat.answer(f"/install {words}", **more)
    asks = answer.commands and answer.commands[0].startswith("/install yes")
    return await chat.answer(answer.commands[0]) if asks else answer


class Market:
    def __init__(self, folder):
        self.repository = folder / "market-repository"
        self.files = {}  # By path: bytes, text, JSON data, or a status to fail with.
        self.cut_short = set()  # Paths whose download breaks off.
        self.password = None  # If set, every request needs it.
        self.gate = asyncio.Event()  # While it is clear, no answer comes.
        self.gate.set()
        self.requests = []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.settings = {name: f"{self.url}/{name}" for name in MARKETS}
        self._stock()
        return self

    async def __aexit__(self, *error):
        self.gate.set()
        await self._runner.cleanup()

    def entries(self, market):
        """The list in its registry, to be changed in place."""
        return self.files[f"{market}/registry.json"][market]

    def put(self, path, content):
        """Returns its address."""
        self.files[path] = content
        return f"{self.url}/{path}"

    def commit(self, files):
        """Add text files to the repository, which is at `/skills.git` and has the branch `main`."""
        if not self.repository.exists():
            self.repository.mkdir()
            git(self.repository, "init", "--initial-branch=main", "--template=")
            files = {"all/expenses/SKILL.md": SKILL, "all/expenses/add.py": "print(1)\n"} | files
        for name, text in files.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text)
        git(self.repository, "add", "--all")
        git(self.repository, "commit", "--allow-empty", "--message=Change")
        git(self.repository, "update-server-info")

    def _stock(self):
        folder = f"{self.url}/skills.git/tree/main/all/expenses"
        entries = {
            "sensors": json.loads(json.dumps(MANIFEST)),
            "graphs": {"name": "greet", "graph-link": self.put("graphs/greet.json", GRAPH)},
            "agentloops": {"name": "terse"},
            "skills": {"name": "expenses", "description": "Expense claims.", "source_url": folder},
            "mcps": {"name": "modern", "mcpServers": {"modern": dict(SERVER)}},
        }
        for market, entry in entries.items():
            entry.setdefault("description", f"The one entry of {market}.")
            self.put(f"{market}/registry.json", {"version": "2.0", market: [entry]})
        self.put("sensors/sensors/thermo/thermo.py", SENSOR.format("first"))
        self.put("agentloops/agentloops/terse.yaml", PARADIGM)

    async def _serve(self, request):
        path = request.match_info["path"]
        self.requests.append(path)
        await self.gate.wait()
        given = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if self.password and self.password not in (
            *given.decode().split(":"),
            *request.query.values(),
        ):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="market"'})
        content = self.files.get(path, 404)
        if path.startswith("skills.git/") and path not in self.files:
            if not self.repository.exists():
                self.commit({})
            file = self.repository / ".git" / path.removeprefix("skills.git/")
            content = file.read_bytes() if file.is_file() else 404
        if isinstance(content, int):
            return web.Response(status=content)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        if path not in self.cut_short:
            return web.Response(body=content)
        response = web.StreamResponse(headers={"Content-Length": str(len(content))})
        await response.prepare(request)
        await response.write(content[: len(content) // 2])
        request.transport.close()
        return response
