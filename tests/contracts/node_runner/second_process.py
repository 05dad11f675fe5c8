"""A `NodeRunner` whose nodes run in another process, and that process's main program.

The two exchange lines of JSON over a socket, one connection for each job; hanging up cancels it.
Beside that they share the home's folder, for node types and workspaces, and a `FolderStorage`.
"""

import asyncio
import contextlib
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from core.base.tasks import background
from core.config.home import Home
from core.config.settings import Settings
from core.harness.execution import wire
from core.harness.execution.job import Failed
from tests.core.harness.nodes.bench import Bench

RUNNERS_KEY = "sk-known-where-nodes-run"
_LONGEST_MESSAGE = 2**18


class FolderStorage:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    async def put(self, name, text):
        self._path(name).write_text(text, "utf-8")

    async def get(self, name):
        return self._path(name).read_text("utf-8")

    def _path(self, name):
        return self.folder / hashlib.sha256(name.encode()).hexdigest()


class SecondProcess:
    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self.socket = f"{self._folder.name}/runner"
        command = [sys.executable, "-m", __name__, self.socket]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[3], **pipes)
        assert self.process.stdout.readline() == b"ready\n"
        return self

    def __exit__(self, *_):
        self.process.communicate()
        self._folder.cleanup()


class RemoteRunner:
    """`messages` has all that crossed, in either direction."""

    def __init__(self, process, home):
        self.process, self.home, self.messages = process, home, []
        self.storage = FolderStorage(home.root.parent / "storage")

    async def run(self, job, progress):
        async with self._call(job=await wire.write_job(job, self.storage)) as answers:
            async for line in answers:
                self.messages.append(line.decode())
                if "result" in (answer := json.loads(line)):
                    return await wire.read_result(answer["result"], self.storage)
                progress(answer["progress"])
        return Failed("The other process was lost.")

    async def close(self):
        with contextlib.suppress(ConnectionError):
            async with self._call() as answers:
                await answers.read()

    @contextlib.asynccontextmanager
    async def _call(self, **request):
        self.messages.append(line := json.dumps({"home": str(self.home.root), **request}))
        socket = self.process.socket
        reader, writer = await asyncio.open_unix_connection(socket, limit=_LONGEST_MESSAGE)
        with contextlib.closing(writer):
            writer.write(f"{line}\n".encode())
            yield reader


async def _serve(socket):
    benches = {}

    async def attempt(bench, message, writer):
        def send(**answer):
            writer.write(f"{json.dumps(answer)}\n".encode())

        with contextlib.closing(writer):
            storage = FolderStorage(bench.home.root.parent / "storage")
            job = await wire.read_job(message, storage)
            result = await bench.runner.run(job, lambda text: send(progress=text))
            send(result=await wire.write_result(result, job, storage))

    async def answer(reader, writer):
        request = json.loads(await reader.readline())
        root = Path(request["home"])
        if not (bench := benches.get(root)):
            bench = benches[root] = Bench(Home(root))
            bench.secrets.add(RUNNERS_KEY)
        if "job" not in request:
            await benches.pop(root).__aexit__()
            writer.close()
            return
        with contextlib.suppress(FileNotFoundError):
            bench.settings = Settings.model_validate_json((root / "settings.json").read_text())
        async with background(attempt(bench, request["job"], writer)):
            await reader.read()

    async with await asyncio.start_unix_server(answer, socket, limit=_LONGEST_MESSAGE):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
