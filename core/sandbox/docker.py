"""Runs commands in Docker containers. Importing it is slow: do so on first use, off the loop.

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
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import STDERR, frames_iter

from core.base.processes import Capture
from core.base.tasks import Tasks, background, uninterrupted
from core.base.texts import Problem, Text
from core.config.home import Home
from core.sandbox import docker_scripts as scripts
from core.sandbox.docker_mounts import HostPaths, Mounts
from core.sandbox.network.container_link import ContainerLink
from core.sandbox.sandbox import (
    BASH,
    WORKSPACE,
    Cap,
    Command,
    Network,
    Policy,
    Python,
    Sandbox,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

LABEL = "purrcat.sandbox"
_IDLE_CONTAINERS = 8
_LAUNCHER = ("bash", "-c", scripts.LAUNCH, "launch", *BASH)
_MEASURE_SECONDS = 1
_RELAY_SECONDS = 60
_FAILURES = (DockerException, OSError)  # Those of `requests` are OSErrors.


@dataclass
class _Call:
    command: Command
    cancelled: threading.Event = field(default_factory=threading.Event)
    connection: socket.socket | None = None
    container: str = ""

    def hang_up(self) -> None:
        self.cancelled.set()
        if self.connection:
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)


class Docker(Sandbox):
    """The Docker sandbox. Everything but `run` and `close` blocks."""

    name = "docker"

    def __init__(self, api: docker.APIClient, home: Home, image: str) -> None:
        self._api, self._image = api, image
        paths = HostPaths.find(self._mounts_of)
        # Inside their containers, all bots have their homes at the same path.
        on_host = paths.outside(home.root).on_host
        self._label = hashlib.sha256(os.fsencode(on_host)).hexdigest()[:16]
        security = api.info().get("SecurityOptions") or []
        self._mounts = Mounts(home, paths, selinux="name=selinux" in security)
        # A rootless engine shows its own user as root. Among its containers, the numbers agree.
        as_root = "name=rootless" in security and paths.shares is None
        self._user = "0:0" if as_root else f"{os.getuid()}:{os.getgid()}"
        self._idle: list[tuple[object, str]] = []  # What each was made for, and its name.
        self._links: dict[str, ContainerLink] = {}  # Of the containers behind the proxy.
        self._following = Tasks()
        self._lock = threading.Lock()

    @classmethod
    def connect(cls, home: Home, image: str) -> Self:
        try:
            return cls(docker.from_env(timeout=30).api, home, image)
        except _FAILURES as error:
            raise Problem(Text("sandbox.no_docker", cause=_cause(error))) from error

    def remove_leftovers(self) -> None:
        """Remove this home's old containers, and no others: other bots may share the engine."""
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
        """Learn which Python the image has, which also shows that a command really runs."""
        command, name = (
            Command(scripts.DESCRIBE_PYTHON, Capture(4096), Capture(300)),
            self._new_name(),
        )
        try:
            self._create(name, 2**28, 64, Network.NONE, {})
            self._api.start(name)
            self._execute(self._new_exec(name), _Call(command))
            executable, version, machine, libc, release = json.loads(command.stdout.content())
        except (*_FAILURES, ValueError) as error:
            cause = command.stderr.text().strip() or _cause(error)
            raise Problem(Text("sandbox.bad_image", image=self._image, cause=cause)) from error
        finally:
            self._remove(name)
        if libc == "glibc":
            wheels = "manylinux_2_28" if int(release.split(".")[1]) >= 28 else "manylinux_2_17"
        else:
            wheels = "unknown-linux-musl"
        self.python = Python(executable, version, f"{machine}-{wheels}")

    async def run(self, command: Command, policy: Policy) -> int | Cap:
        call = _Call(command)
        work = _in_own_thread(self._run, call, policy, asyncio.get_running_loop())
        try:
            async with background(
                self._keep_measuring(call) if policy.has_quota else asyncio.sleep(0)
            ):
                return await uninterrupted(work, on_cancel=call.hang_up)
        except _FAILURES as error:
            raise Problem(Text("sandbox.docker_failed", cause=_cause(error))) from error

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(asyncio.to_thread(self._remove, name) for _, name in idle))
        await self._following.close()
        self._api.close()

    async def _keep_measuring(self, call: _Call) -> None:
        """Ask the container what its command holds. Most commands end before the first time."""
        usage = call.command.usage
        while True:
            await asyncio.sleep(_MEASURE_SECONDS)
            probe = _Call(Command(b"", Capture(100), Capture(0)))
            try:
                await _in_own_thread(self._measure, call.container, probe)
            finally:
                probe.hang_up()
            with contextlib.suppress(ValueError):  # It said nothing.
                usage.memory, usage.deleted = map(int, probe.command.stdout.content().split())

    def _measure(self, container: str, probe: _Call) -> None:
        with contextlib.suppress(*_FAILURES):
            self._execute(self._api.exec_create(container, list(scripts.MEASURE))["Id"], probe)

    def _run(self, call: _Call, policy: Policy, loop: asyncio.AbstractEventLoop) -> int | Cap:
        # A folder that was deleted and made again is not the one that a container has mounted.
        folders = [policy.workspace, *(source for _, source in policy.read_only)]
        targets = (target.rpartition("/") for target, _ in policy.read_only)
        folders += (policy.workspace / name for parent, _, name in targets if parent == WORKSPACE)
        purpose = (policy, [folder.lstat().st_ino for folder in folders])
        argv = (*scripts.FILTERED, *_LAUNCHER) if policy.has_quota else _LAUNCHER
        name, exec_id = self._reuse(purpose, argv) or (self._new_name(), "")
        spare = [name]
        try:
            if not exec_id:
                self._start(name, policy, loop)
                exec_id = self._new_exec(name, argv)
            call.container = name
            if link := self._links.get(name):
                link.accept = call.command.accept
            code = self._execute(exec_id, call)
            if code < 128:  # After a signal, the container may not have been swept.
                with self._lock:
                    self._idle.append((purpose, name))
                    spare = [old for _, old in self._idle[:-_IDLE_CONTAINERS]]
                    del self._idle[:-_IDLE_CONTAINERS]
                return code
            return self._cap_reached(name) or code
        finally:
            for container in spare:
                self._remove(container)

    def _cap_reached(self, container: str) -> Cap | None:
        call = _Call(Command(scripts.NAME_CAP, Capture(), Capture()))
        try:
            return scripts.CAPS_BY_EXIT_CODE.get(
                self._execute(self._new_exec(container, BASH), call)
            )
        except _FAILURES:  # The container has ended too.
            return None

    def _mounts_of(self, container: str) -> list[dict[str, Any]] | None:
        try:
            return list(self._api.inspect_container(container)["Mounts"])
        except NotFound:  # The engine runs beside the bot, inside another engine's container.
            return None

    def _reuse(self, purpose: object, argv: Sequence[str]) -> tuple[str, str] | None:
        """Take an idle container that was made for the same, and return its name and a new exec."""
        with self._lock:
            found = next((each for each in reversed(self._idle) if each[0] == purpose), None)
            if not found:
                return None
            self._idle.remove(found)
        name, link = found[1], self._links.get(found[1])
        with contextlib.suppress(APIError):  # Someone stopped it, or the engine restarted.
            if not (link and link.is_broken):
                return name, self._new_exec(name, argv)
        self._remove(name)
        return None

    def _new_name(self) -> str:
        return f"purrcat-{self._label}-{uuid.uuid4().hex[:12]}"

    def _start(self, name: str, policy: Policy, loop: asyncio.AbstractEventLoop) -> None:
        """Start a container. Behind the proxy, wait until its relay listens."""
        mounts = self._mounts.of(policy)
        self._create(name, policy.memory_bytes, policy.processes, policy.network, mounts)
        if policy.network is not Network.PROXY:
            self._api.start(name)
            return
        streams = {"stdin": 1, "stdout": 1, "stream": 1}
        link = self._links[name] = ContainerLink(self._api.attach_socket(name, streams))
        loop.call_soon_threadsafe(lambda: self._following.start(link.follow()))
        self._api.start(name)
        if not link.ready.wait(_RELAY_SECONDS) or link.is_broken:
            raise Problem(Text("sandbox.no_proxy", cause=Text("sandbox.no_relay")))

    def _create(
        self, name: str, memory: int, processes: int, network: Network, mounts: dict[str, list[Any]]
    ) -> None:
        relays = network is Network.PROXY
        config = {
            "Image": self._image,
            "Entrypoint": scripts.RELAY if relays else scripts.INIT,
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout"), relays),
            "User": self._user,
            "Labels": {LABEL: self._label},
            # Bytecode for the image's Python cannot be made beforehand, nor beside the packages.
            "Env": [f"HOME={WORKSPACE}", "LANG=C.UTF-8", "PYTHONPYCACHEPREFIX=/tmp/.pycache"],
            "HostConfig": {
                **mounts,
                "ReadonlyRootfs": True,
                "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={memory // 2}"},
                "NetworkMode": "default" if network is Network.RAW else "none",
                "LogConfig": {"Type": "none"},  # Or the engine would keep all that the relay sends.
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": processes,
                "CgroupnsMode": "private",  # So that the counters that it reads are its own.
            },
        }
        self._api.create_container_from_config(config, name)  # type: ignore[no-untyped-call]

    def _new_exec(self, container: str, argv: Sequence[str] = _LAUNCHER) -> str:
        return str(self._api.exec_create(container, list(argv), stdin=True)["Id"])

    def _execute(self, exec_id: str, call: _Call) -> int:
        """Feed a script to an exec, capture its output, and return its exit code."""
        command = call.command
        stream: Any = self._api.exec_start(exec_id, socket=True)
        call.connection = connection = getattr(stream, "_sock", stream)
        with contextlib.closing(connection), contextlib.closing(stream):
            if not call.cancelled.is_set():
                if command.script:
                    connection.sendall(command.script + b"\0")
                for channel, data in frames_iter(stream, tty=False):  # type: ignore[no-untyped-call]
                    (command.stderr if channel == STDERR else command.stdout).write(data)
        # The engine records the exit code a moment after it ends the stream.
        deadline = time.monotonic() + 10
        while not call.cancelled.is_set() and time.monotonic() < deadline:
            state = self._api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.01)
        raise DockerException("the connection ended before the command did")

    def _remove(self, container: str) -> None:
        self._links.pop(container, None)
        try:
            with contextlib.suppress(NotFound):
                self._api.remove_container(container, v=True, force=True)
        except _FAILURES as error:
            log.warning("Could not remove the container %s: %s", container, _cause(error))


def _in_own_thread(work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    """Start blocking work in a new thread: long commands would use up the loop's few."""
    thread = ThreadPoolExecutor(1, "docker")
    result = asyncio.get_running_loop().run_in_executor(thread, work, *arguments)
    thread.shutdown(wait=False)
    return result


def _cause(error: BaseException) -> str:
    """Give the engine's own words, or the innermost error, which the SDK wraps four times."""
    if isinstance(error, APIError):
        return str(error.explanation or error)[:300]
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)[:300]
