"""Commands in Docker containers. Importing this is slow: do it on first use, off the loop.

A container serves one command at a time, so removing it is a sure way to end that command alone.
"""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import STDERR, frames_iter

from core.config.home import Home
from core.sandbox.capture import Capture
from core.sandbox.host_paths import HostPaths
from core.sandbox.sandbox import BASH, SKILLS, WORKSPACE, Cap, Cell, Python
from core.texts import Problem, Text

log = logging.getLogger(__name__)

LABEL = "purrcat.sandbox"
_IDLE_CONTAINERS = 8
_FAILURES = (DockerException, OSError)  # Those of `requests` are OSErrors.
# Process 1 only lets orphans be reaped. It alone survives `kill -1`.
_INIT = "import signal as s; s.signal(s.SIGCHLD, s.SIG_IGN)\nwhile True: s.pause()"
# Standard input stays open while the service waits: its end means that the service has died.
_LAUNCH = """
IFS= read -r -d '' script || exit
exec 3<&0 4>&2 2>/dev/null
{ read -r <&3; kill -9 -1; } >/dev/null 4>&- &
printf '%s\\0' "$script" | "$@" 2>&4 3<&- 4>&-
code=$?
kill -9 -1
exit $code
"""
_DESCRIBE_PYTHON = b"""python3 -I -c '
import json, platform, sys
version = "%d.%d" % sys.version_info[:2]
print(json.dumps([sys.executable, version, platform.machine(), *platform.libc_ver()]))
'"""


@dataclass
class _Call:
    script: bytes
    stdout: Capture
    stderr: Capture
    cancelled: threading.Event = field(default_factory=threading.Event)
    connection: socket.socket | None = None

    def hang_up(self) -> None:
        self.cancelled.set()
        if self.connection:
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)


class Docker:
    """Everything but `run` and `close` blocks."""

    name = "docker"
    python: Python

    def __init__(self, api: docker.APIClient, home: Home, image: str) -> None:
        self._api, self._image = api, image
        self._paths = HostPaths.find(self._mounts_of)
        # Inside their containers, all bots have their homes at the same path.
        on_host = self._paths.outside(home.root).on_host
        self._label = hashlib.sha256(os.fsencode(on_host)).hexdigest()[:16]
        rootless = "name=rootless" in (api.info().get("SecurityOptions") or [])
        # A rootless engine shows its own user as root. Among its containers, the numbers agree.
        as_root = rootless and self._paths.shares is None
        self._user = "0:0" if as_root else f"{os.getuid()}:{os.getgid()}"
        self._idle: list[tuple[object, str]] = []  # What each was made for, and its name.
        self._lock = threading.Lock()

    @classmethod
    def connect(cls, home: Home, image: str) -> Self:
        try:
            return cls(docker.from_env(timeout=30).api, home, image)
        except _FAILURES as error:
            raise Problem(Text("sandbox.no_docker", cause=_cause(error))) from error

    def remove_leftovers(self) -> None:
        """Those of this home only: other bots may share the engine."""
        with contextlib.suppress(*_FAILURES):
            ours = {"label": f"{LABEL}={self._label}"}
            for container in self._api.containers(all=True, filters=ours):
                self._remove(container["Id"])

    def has_image(self) -> bool:
        try:
            return bool(self._api.inspect_image(self._image))  # type: ignore[no-untyped-call]
        except _FAILURES:
            return False

    def pull(self) -> None:
        try:
            for step in self._api.pull(self._image, stream=True, decode=True):
                if "error" in step:
                    raise DockerException(step["error"])
        except _FAILURES as error:
            text = Text("sandbox.pull_failed", image=self._image, cause=_cause(error))
            raise Problem(text) from error

    def examine_image(self) -> None:
        """Learn which Python it has, and so that a command really runs."""
        call, name = _Call(_DESCRIBE_PYTHON, Capture(4096), Capture(300)), self._new_name()
        try:
            self._start(name, self._config(2**28, 64, network=False, mounts=[]))
            self._attend(self._new_exec(name), call)
            executable, version, machine, libc, release = json.loads(call.stdout.content())
        except (*_FAILURES, ValueError) as error:
            cause = call.stderr.content().decode(errors="replace").strip() or _cause(error)
            raise Problem(Text("sandbox.bad_image", image=self._image, cause=cause)) from error
        finally:
            self._remove(name)
        if libc == "glibc":
            wheels = "manylinux_2_28" if int(release.split(".")[1]) >= 28 else "manylinux_2_17"
        else:
            wheels = "unknown-linux-musl"
        self.python = Python(executable, version, f"{machine}-{wheels}")

    def locate(self, path: str, cell: Cell) -> str:
        return path

    async def run(self, script: bytes, cell: Cell, stdout: Capture, stderr: Capture) -> int | Cap:
        call = _Call(script, stdout, stderr)
        # A thread of its own: long commands would use up the loop's few.
        thread = ThreadPoolExecutor(1, "docker")
        work = asyncio.get_running_loop().run_in_executor(thread, self._run, call, cell)
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(work)
        except _FAILURES as error:
            raise Problem(Text("sandbox.docker_failed", cause=_cause(error))) from error
        except asyncio.CancelledError:
            call.hang_up()
            with contextlib.suppress(*_FAILURES):
                await asyncio.shield(work)
            raise

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(asyncio.to_thread(self._remove, name) for _, name in idle))
        self._api.close()

    def _run(self, call: _Call, cell: Cell) -> int | Cap:
        # A folder that was deleted and made again is not the one that a container has mounted.
        folders = [cell.workspace, *(source for _, source in cell.read_only)]
        folders.append(cell.workspace / SKILLS.rpartition("/")[2])
        purpose = (cell, [folder.lstat().st_ino for folder in folders])
        name, exec_id = self._reuse(purpose) or (self._new_name(), "")
        spare = [name]
        try:
            if not exec_id:
                mounts = self._mount(WORKSPACE, cell.workspace, read_only=False)
                for folder in cell.read_only:
                    mounts |= self._mount(*folder, read_only=True)
                listed = list(mounts.values())
                config = self._config(cell.memory_bytes, cell.processes, cell.network, listed)
                self._start(name, config)
                exec_id = self._new_exec(name)
            code = self._attend(exec_id, call)
            if code < 128:  # After a signal, the container may not have been swept.
                with self._lock:
                    self._idle.append((purpose, name))
                    spare = [old for _, old in self._idle[:-_IDLE_CONTAINERS]]
                    del self._idle[:-_IDLE_CONTAINERS]
            elif self._api.inspect_container(name)["State"]["OOMKilled"]:
                return Cap.MEMORY
            return code
        finally:
            for container in spare:
                self._remove(container)

    def _mounts_of(self, container: str) -> list[dict[str, Any]] | None:
        try:
            return list(self._api.inspect_container(container)["Mounts"])
        except NotFound:  # The engine runs beside the bot, inside another engine's container.
            return None

    def _mount(self, target: str, source: Path, *, read_only: bool) -> dict[Path, dict[str, Any]]:
        """By target, since the engine refuses two mounts on one."""
        mounts, source = {}, source.resolve()
        for piece in self._paths.pieces(source):
            point = target / piece.here.relative_to(source)
            mounts[point] = {
                "Type": "bind",
                "Source": str(piece.on_host),
                "Target": str(point),
                "ReadOnly": read_only or not piece.writable,
            }
        return mounts

    def _reuse(self, purpose: object) -> tuple[str, str] | None:
        with self._lock:
            found = next((each for each in reversed(self._idle) if each[0] == purpose), None)
            if not found:
                return None
            self._idle.remove(found)
        try:
            return found[1], self._new_exec(found[1])
        except APIError:  # Someone stopped it, or the engine restarted.
            self._remove(found[1])
            return None

    def _new_name(self) -> str:
        return f"purrcat-{self._label}-{uuid.uuid4().hex[:12]}"

    def _config(
        self, memory: int, processes: int, network: bool, mounts: list[dict[str, Any]]
    ) -> dict[str, Any]:
        return {
            "Image": self._image,
            "Entrypoint": ["python3", "-I", "-c", _INIT],
            "User": self._user,
            "Labels": {LABEL: self._label},
            # Bytecode for the image's Python cannot be made beforehand, nor beside the packages.
            "Env": [f"HOME={WORKSPACE}", "LANG=C.UTF-8", "PYTHONPYCACHEPREFIX=/tmp/.pycache"],
            "HostConfig": {
                "Mounts": mounts,
                "ReadonlyRootfs": True,
                "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={memory // 2}"},
                "NetworkMode": "default" if network else "none",
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": processes,
            },
        }

    def _start(self, name: str, config: dict[str, Any]) -> None:
        self._api.create_container_from_config(config, name)  # type: ignore[no-untyped-call]
        self._api.start(name)

    def _new_exec(self, container: str) -> str:
        argv = ["bash", "-c", _LAUNCH, "launch", *BASH]
        return str(self._api.exec_create(container, argv, stdin=True)["Id"])

    def _attend(self, exec_id: str, call: _Call) -> int:
        stream: Any = self._api.exec_start(exec_id, socket=True)
        call.connection = connection = getattr(stream, "_sock", stream)
        with contextlib.closing(connection), contextlib.closing(stream):
            if not call.cancelled.is_set():
                connection.sendall(call.script + b"\0")
                for channel, data in frames_iter(stream, tty=False):  # type: ignore[no-untyped-call]
                    (call.stderr if channel == STDERR else call.stdout).write(data)
        # The engine records the exit code a moment after it ends the stream.
        deadline = time.monotonic() + 10
        while not call.cancelled.is_set() and time.monotonic() < deadline:
            state = self._api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.01)
        raise DockerException("the connection ended before the command did")

    def _remove(self, container: str) -> None:
        try:
            with contextlib.suppress(NotFound):
                self._api.remove_container(container, v=True, force=True)
        except _FAILURES as error:
            log.warning("Could not remove the container %s: %s", container, _cause(error))


def _cause(error: BaseException) -> str:
    """The engine's own words, or the innermost error, which the SDK wraps four times."""
    if isinstance(error, APIError):
        return str(error.explanation or error)[:300]
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)[:300]
