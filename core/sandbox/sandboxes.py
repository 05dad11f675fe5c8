"""Chooses the sandbox, and runs a space's commands in it under the settings' caps."""

import asyncio
import importlib
import os
import re
import shlex
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from core.base.processes import Capture
from core.base.rights import Space
from core.base.serialization import well_formed
from core.base.tasks import Tasks, cancel_and_wait
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import MB, Settings
from core.sandbox.bubblewrap import Bubblewrap
from core.sandbox.folders import packages_folder, read_only_folders, workspace_folder
from core.sandbox.host import Host
from core.sandbox.packages import Packages
from core.sandbox.sandbox import PACKAGES, WORKSPACE, Cap, Command, Policy, Sandbox, on_one_line
from core.workspace.workspace import Workspace

Progress = Callable[[Text], None]

_MAY_USE_PYTHON = re.compile(r"python|\bpip3?\b|\.py\b|\.sh\b")
_FLOOD_BYTES = 100 * MB  # Of output thrown away, before the command is taken to be endless.
_DISK_SECONDS = 0.5


@dataclass(frozen=True)
class Result:
    ending: int | Cap  # The exit code, or the cap that stopped the command.
    stdout: str
    stderr: str
    notes: tuple[Text, ...]  # What the sandbox has to add, such as why it stopped the command.


class Sandboxes:
    def __init__(
        self, home: Home, settings: Callable[[], Settings], secrets: Secrets, kind: str = ""
    ) -> None:
        """Follow the settings. Set-up gives `kind` to try a sandbox that they do not name yet."""
        self._home, self._settings, self._secrets, self._kind = home, settings, secrets, kind
        self._opened: dict[tuple[str, str], Sandbox] = {}
        self._packages: dict[object, Packages] = {}
        self._commands = Tasks(results_are_read=True)
        self._opening = asyncio.Lock()

    @property
    def asks(self) -> bool:
        """Whether an owner must agree to each command."""
        return (self._kind or self._settings().sandbox) == "host"

    async def choose(self, progress: Progress = lambda text: None) -> Sandbox:
        """Open the sandbox that the settings name. Raises a `Problem` that says how to get one."""
        settings = self._settings()
        choice = (self._kind or settings.sandbox, settings.sandbox_image)
        async with self._opening:
            if choice not in self._opened:
                self._opened[choice] = await self._open(*choice, progress)
        return self._opened[choice]

    async def run(
        self,
        space: Space,
        script: str,
        timeout: float,
        *,
        approved: bool = False,
        progress: Progress = lambda text: None,
    ) -> Result:
        """Run Bash in the space's workspace. Raises `Problem` if it cannot be run at all."""
        if "\0" in script:
            raise Problem(Text("sandbox.nul"))
        try:
            sandbox = await self.choose(progress)
            if isinstance(sandbox, Host) and not approved:
                raise Problem(Text("sandbox.not_approved"))
            return await self._run(sandbox, space, script, timeout, progress)
        except OSError as error:
            raise Problem(Text("sandbox.cannot_start", cause=error)) from error

    async def close(self) -> None:
        await self._commands.close()
        for packages in self._packages.values():
            await packages.close()
        for sandbox in self._opened.values():
            await sandbox.close()

    async def _open(self, kind: str, image: str, progress: Progress) -> Sandbox:
        if kind == "host":
            return Host()
        faults = []
        for each in ("docker", "bubblewrap") if kind == "auto" else (kind,):
            try:
                if each == "docker":
                    return await self._open_docker(image, progress)
                return await Bubblewrap.open(self._home)
            except Problem as problem:
                faults.append(problem.text)
        raise Problem(Text("sandbox.none", faults=faults))

    async def _open_docker(self, image: str, progress: Progress) -> Sandbox:
        await asyncio.to_thread(importlib.import_module, "core.sandbox.docker")
        from core.sandbox.docker import Docker

        docker = await asyncio.to_thread(Docker.connect, self._home, image)
        try:
            if not any(isinstance(other, Docker) for other in self._opened.values()):
                await asyncio.to_thread(docker.remove_leftovers)
            if not await asyncio.to_thread(docker.has_image):
                progress(Text("sandbox.pulling", image=image))
                await asyncio.to_thread(docker.pull)
            await asyncio.to_thread(docker.examine_image)
        except BaseException:
            await docker.close()
            raise
        return docker

    async def _run(
        self, sandbox: Sandbox, space: Space, script: str, timeout: float, progress: Progress
    ) -> Result:
        settings = self._settings()
        limits, python = settings.limits, sandbox.python
        timeout = min(timeout, limits.command_seconds)
        packages = self._packages.setdefault(python, Packages(packages_folder(self._home), python))
        # A command that has no use for the packages does not wait for them.
        missing = await packages.prepare(progress) if _MAY_USE_PYTHON.search(script) else None
        had_packages = packages.ready
        policy, used = await asyncio.to_thread(self._policy, space, settings)
        quota = settings.allowance(space).workspace_bytes
        full = quota is not None and used >= quota
        largest_file = 0 if full else quota
        source = _prelude(sandbox, policy, packages, settings.timezone, largest_file) + script
        most = limits.command_output_bytes
        command = Command(well_formed(source).encode(), Capture(most), Capture(most))

        task = self._commands.start(sandbox.run(command, policy))
        # A full workspace can still be tidied: the command is stopped only if it grows.
        room = used + MB if full else quota
        try:
            ending = await self._supervise(task, command, timeout, space, room)
        finally:
            await cancel_and_wait(task)

        out, err = (self._secrets.mask(each.text()) for each in (command.stdout, command.stderr))
        notes = [_explain(ending, timeout, settings)] if isinstance(ending, Cap) else []
        if ending == 128 + signal.SIGKILL:  # A machine can have less memory than the cap allows.
            notes.append(Text("sandbox.killed"))
        if ending not in (0, Cap.DISK) and quota is not None:
            used = await asyncio.to_thread(self._usage, space)
            if used >= quota or (not full and ending == 128 + signal.SIGXFSZ):
                notes.append(_explain(Cap.DISK, timeout, settings))
            elif full:
                notes.append(Text("sandbox.was_full"))
        if ending != 0 and not had_packages and re.search("No module named|pip3?: ", out + err):
            notes.append(missing or await packages.prepare(progress) or Text("sandbox.prepared"))
        return Result(ending, out, err, tuple(notes))

    async def _supervise(
        self,
        task: asyncio.Task[int | Cap],
        command: Command,
        timeout: float,
        space: Space,
        room: int | None,
    ) -> int | Cap:
        """Wait for a command's ending, or return the cap on time, output or disk that it passes."""
        deadline, measure_at = time.monotonic() + timeout, time.monotonic() + _DISK_SECONDS
        while True:
            await asyncio.wait([task], timeout=min(0.1, deadline - time.monotonic()))
            if task.cancelled():
                raise Problem(Text("sandbox.closed"))
            if task.done():
                return task.result()
            if time.monotonic() >= deadline:
                return Cap.TIME
            if command.stdout.dropped + command.stderr.dropped > _FLOOD_BYTES:
                return Cap.OUTPUT
            if room is not None and time.monotonic() >= measure_at:
                if await asyncio.to_thread(self._usage, space) > room:
                    return Cap.DISK
                measure_at = time.monotonic() + _DISK_SECONDS

    def _policy(self, space: Space, settings: Settings) -> tuple[Policy, int]:
        """Make a space's policy, and measure how much of its quota it has used. Blocks."""
        allowance = settings.allowance(space)
        policy = Policy(
            workspace_folder(self._home, space),
            read_only_folders(self._home),
            allowance.sandbox_network,
            settings.limits.sandbox_memory_bytes,
            settings.limits.sandbox_processes,
        )
        return policy, 0 if allowance.workspace_bytes is None else self._usage(space)

    def _usage(self, space: Space) -> int:
        return Workspace(self._home, space, self._settings).usage()


def _prelude(
    sandbox: Sandbox, policy: Policy, packages: Packages, zone: str, largest_file: int | None
) -> str:
    """Write the line of Bash that sets up the folder, Python and the limits for a command."""
    workspace = sandbox.locate(WORKSPACE, policy)
    environment = f"{workspace}/.sandbox/{sandbox.name}-{sandbox.python.version}"
    variables = {
        "TZ": zone,
        "MPLBACKEND": "Agg",
        "MPLCONFIGDIR": f"{environment}/matplotlib",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PYTHONUNBUFFERED": "1",  # Or a time-out would lose what was printed.
        # On a large machine numpy's thread for each core would use up the processes.
        "OMP_NUM_THREADS": str(min(4, os.cpu_count() or 1)),
    }
    lines = [
        f"cd {shlex.quote(workspace)} || exit",
        # If memory runs out between two measurements, the kernel takes the command, not the bot.
        "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null",
        packages.activation(environment, sandbox.locate(PACKAGES, policy)),
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        "ulimit -c 0",
    ]
    if largest_file is not None:
        lines.append(f"ulimit -f {-(-largest_file // 1024)}")
    return on_one_line("\n".join(lines)) + "; "


def _explain(cap: Cap, timeout: float, settings: Settings) -> Text:
    limits = settings.limits
    match cap:
        case Cap.TIME:
            return Text("sandbox.time", seconds=f"{timeout:g}", most=f"{limits.command_seconds:g}")
        case Cap.OUTPUT:
            return Text("sandbox.output")
        case Cap.MEMORY:
            return Text("sandbox.memory", megabytes=f"{limits.sandbox_memory_bytes / MB:g}")
        case Cap.PROCESSES:
            return Text("sandbox.processes", count=limits.sandbox_processes)
        case Cap.DISK:
            return Text("sandbox.disk", megabytes=f"{limits.workspace_bytes / MB:g}")
