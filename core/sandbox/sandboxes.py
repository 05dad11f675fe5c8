"""Chooses the sandbox, and runs a space's commands in it under the settings' caps."""

import asyncio
import importlib
import os
import re
import shlex
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from core.base.processes import Capture
from core.base.rights import Role, Space, highest_role
from core.base.serialization import well_formed
from core.base.shares import Claimant, Shares, Size, current_claimant
from core.base.tasks import Tasks, cancel_and_wait
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.sandbox.bubblewrap import Bubblewrap
from core.sandbox.folders import (
    library_folders,
    packages_folder,
    read_only_folders,
    workspace_folder,
)
from core.sandbox.host import Host
from core.sandbox.packages import Packages
from core.sandbox.sandbox import (
    PACKAGES,
    WORKSPACE,
    Cap,
    Command,
    Network,
    Policy,
    Sandbox,
    on_one_line,
)
from core.sandbox.supervision import Quota, Spare, Supervisor, explain
from core.workspace.libraries import NO_LIBRARIES, ChatLibraries, Copies
from core.workspace.provenance import Provenance
from core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from core.sandbox.network.gate import Gate, Gates

Progress = Callable[[Text], None]
MayConnect = Callable[[str], Awaitable[None]]

_MAY_USE_PYTHON = re.compile(r"python|\bpip3?\b|\.py\b|\.sh\b")
_MAY_DOWNLOAD = r"https?://|\b(curl|wget)\b"
_PATIENCE_SECONDS = 3


async def _connect_freely(host: str) -> None:
    return


@dataclass(frozen=True)
class _Job:
    space: Space
    script: str
    timeout: float
    exposed: bool
    progress: Progress
    may_connect: MayConnect


@dataclass(frozen=True)
class Result:
    ending: int | Cap  # The exit code, or the cap that stopped the command.
    stdout: str
    stderr: str
    notes: tuple[Text, ...]  # What the sandbox has to add, such as why it stopped the command.
    outside: bool = False  # It has connected to a host that is no package index.
    allowed_late: frozenset[str] = frozenset()  # Hosts that were allowed after it had given up.


class Sandboxes:
    def __init__(
        self,
        home: Home,
        settings: Callable[[], Settings],
        secrets: Secrets,
        kind: str = "",
        libraries: ChatLibraries = NO_LIBRARIES,
    ) -> None:
        """Follow the settings. Set-up gives `kind` to try a sandbox that they do not name yet."""
        self._home, self._settings, self._secrets, self._kind = home, settings, secrets, kind
        self.libraries = libraries
        self._opened: dict[tuple[str, str], Sandbox] = {}
        self._packages: dict[object, Packages] = {}
        self._commands = Tasks(results_are_read=True)
        self._opening = asyncio.Lock()
        self._slots = Shares(lambda: Size.of(settings().limits.command_concurrency))
        self._supervisor = Supervisor(lambda: settings().limits)
        self._gates: Gates | None = None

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
        exposed: bool = False,
        progress: Progress = lambda text: None,
        may_connect: MayConnect = _connect_freely,
    ) -> Result:
        """Run Bash in the space's workspace. Raises `Problem` if it cannot be run at all.

        `exposed` says that outside text may have dictated it. `may_connect` is awaited once for
        each host that is no package index, and raises `ToolError` for a no.
        """
        if "\0" in script:
            raise Problem(Text("sandbox.nul"))
        try:
            sandbox = await self.choose(progress)
            if isinstance(sandbox, Host) and not approved:
                raise Problem(Text("sandbox.not_approved"))
            job = _Job(space, script, timeout, exposed, progress, may_connect)
            return await self._run_with_packages(sandbox, job)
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

    async def _run_with_packages(self, sandbox: Sandbox, job: _Job) -> Result:
        python, progress = sandbox.python, job.progress
        packages = self._packages.setdefault(python, Packages(packages_folder(self._home), python))
        # A command that has no use for the packages does not wait for them.
        missing = await packages.prepare(progress) if _MAY_USE_PYTHON.search(job.script) else None
        had_packages = packages.ready
        queued = Text("sandbox.queued")
        telling = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, progress, queued)
        try:
            async with self._slots.claim(_claimant(job.space)):
                telling.cancel()
                result = await self._run(sandbox, packages, job)
        finally:
            telling.cancel()
        failed_without = result.ending != 0 and not had_packages
        if failed_without and re.search("No module named|pip3?: ", result.stdout + result.stderr):
            note = missing or await packages.prepare(progress) or Text("sandbox.prepared")
            return replace(result, notes=(*result.notes, note))
        return result

    async def _run(self, sandbox: Sandbox, packages: Packages, job: _Job) -> Result:
        settings = self._settings()
        limits, network = settings.limits, _network(sandbox, settings, job)
        timeout = min(job.timeout, limits.command_seconds)
        copies = await self.libraries.current(job.space)
        policy, quota = await asyncio.to_thread(self._policy, job.space, settings, network, copies)
        gate = await self._open_gate(job) if network is Network.PROXY else None
        # Raw connections are not seen, so all there is to go by is the script.
        if outside := network is Network.RAW and bool(re.search(_MAY_DOWNLOAD, job.script)):
            await self._note_influence(job.space)
        variables = {
            "TZ": settings.timezone,
            **(gate.variables(settings.opened_to(job.space).fetch_allow) if gate else {}),
        }
        source = _prelude(sandbox, policy, packages, variables, quota) + job.script
        most = limits.command_output_bytes
        command = Command(well_formed(source).encode(), Capture(most), Capture(most))
        if gate:
            command = replace(command, accept=gate.accept)

        running = sandbox.run(command, policy)
        ending = await self._follow(running, command, timeout, job.space, quota, gate, copies)
        out, err = (self._secrets.mask(each.text()) for each in (command.stdout, command.stderr))
        notes = [explain(ending, timeout, limits)] if isinstance(ending, Cap) else []
        if ending == 128 + signal.SIGKILL:  # A machine can have less memory than the cap allows.
            notes.append(Text("sandbox.killed"))
        if quota and ending not in (0, Cap.DISK, Cap.DISK_RESERVE):
            notes += await asyncio.to_thread(quota.explain_failure, ending, limits)
        if not gate:
            return Result(ending, out, err, tuple(notes), outside)
        notes += gate.notes(out[-2000:] + err[-2000:] if ending else "")
        return Result(ending, out, err, tuple(notes), gate.has_read_outside, gate.allowed_late)

    async def _follow(
        self,
        running: Coroutine[None, None, int | Cap],
        command: Command,
        timeout: float,
        space: Space,
        quota: Quota | None,
        gate: "Gate | None",
        copies: Copies,
    ) -> int | Cap:
        def keeps_libraries() -> bool:
            return not copies or self.libraries.still_has(space, copies)

        def seconds_left() -> float:
            return deadline + (gate.seconds_waited if gate else 0) - time.monotonic()

        task, deadline = self._commands.start(running), time.monotonic() + timeout
        try:
            try:
                ending = await self._supervisor.follow(
                    task, command, seconds_left, space, quota, keeps_libraries
                )
            finally:
                await cancel_and_wait(task)
            if gate:
                await gate.finish()
            return ending
        finally:
            if gate:
                await gate.close()

    async def _open_gate(self, job: _Job) -> "Gate":
        if not self._gates:
            module = await asyncio.to_thread(importlib.import_module, "core.sandbox.network.gate")
            gates = await asyncio.to_thread(module.Gates, self._settings)
            self._gates = self._gates or gates
        return self._gates.open(
            _claimant(job.space),
            job.may_connect,
            job.progress,
            lambda: self._note_influence(job.space),
        )

    async def _note_influence(self, space: Space) -> None:
        await asyncio.to_thread(Provenance(self._home, space).note_influence)

    def _policy(
        self, space: Space, settings: Settings, network: Network, copies: Copies
    ) -> tuple[Policy, Quota | None]:
        """Make a space's policy, and measure how it stands with its quota, if any. Blocks."""
        most = settings.allowance(space).workspace_bytes
        folder = workspace_folder(self._home, space)
        policy = Policy(
            folder,
            (*read_only_folders(self._home), *library_folders(self._home, folder, copies)),
            network,
            settings.limits.sandbox_memory_bytes,
            settings.limits.sandbox_processes,
            has_quota=most is not None,
        )
        if most is None:
            return policy, None
        workspace = Workspace(self._home, space, self._settings)
        return policy, Quota(workspace, most, workspace.usage(), Spare.measure(workspace))


def _claimant(space: Space) -> Claimant:
    """Say whose share a space's command takes."""
    claimant = current_claimant()
    return claimant if claimant.space == space else Claimant(highest_role(space), space)


def _network(sandbox: Sandbox, settings: Settings, job: _Job) -> Network:
    if isinstance(sandbox, Host):
        return Network.RAW
    if not settings.allowance(job.space).sandbox_network:
        return Network.NONE
    may_be_raw = highest_role(job.space) is Role.OWNER and not job.exposed
    return Network.RAW if settings.sandbox_raw_network and may_be_raw else Network.PROXY


def _prelude(
    sandbox: Sandbox, policy: Policy, packages: Packages, given: dict[str, str], quota: Quota | None
) -> str:
    """Write the line of Bash that sets up the folder, Python and the limits for a command."""
    workspace = sandbox.locate(WORKSPACE, policy)
    environment = f"{workspace}/.sandbox/{sandbox.name}-{sandbox.python.version}"
    variables = {
        **given,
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
        # If memory runs out between two measurements, the kernel takes a command, the owner's last.
        f"{{ echo {1000 if quota else 500} >/proc/self/oom_score_adj; }} 2>/dev/null",
        packages.activation(environment, sandbox.locate(PACKAGES, policy)),
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        "ulimit -c 0",
    ]
    if quota:
        lines.append(f"ulimit -f {-(-quota.largest_file // 1024)}")
    return on_one_line("\n".join(lines)) + "; "
