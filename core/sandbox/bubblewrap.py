"""Runs commands in Linux namespaces, with this machine's programs and none of its other files."""

import asyncio
import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from core.base import processes
from core.base.texts import Problem, Text
from core.config.home import Home
from core.sandbox import syscall_filter
from core.sandbox.network.listeners import Listeners
from core.sandbox.packages import service_python
from core.sandbox.process_tree import run_tree
from core.sandbox.sandbox import WORKSPACE, Cap, Command, Network, Policy, Python, Sandbox

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_NOT_PROGRAMS = ("/usr/src", "/usr/local/src", "/usr/local/etc")
# The rest of /etc holds passwords and keys, which a service that runs as root could read.
# Each mount costs every command a quarter of a millisecond, so single files are copied.
_CONFIGURATION = "alternatives crypto-policies fonts"
_COPIED = ("group", "hosts", "ld.so.cache", "passwd", "ssl/openssl.cnf")
_CERTIFICATES = (
    "ssl/cert.pem ssl/certs ca-certificates/extracted pki/ca-trust pki/tls/cert.pem pki/tls/certs"
)
_TRIAL_SECONDS = 60
_VARIABLES = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": WORKSPACE, "LANG": "C.UTF-8"}
_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"),
    *("--proc", "/proc", "--dev", "/dev"),
)
# In a user namespace of its own, a command could move the folders that the next one mounts on.
_NO_NESTING = ("--unshare-user", "--disable-userns")
# Told the script's length in bytes, Bash reads it at once, and not with a system call for each.
_READ = 'LC_ALL=C IFS= read -r -N {} __script || exit; exec </dev/null; eval "$__script"'


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, base: Sequence[str], system: Sequence[str], python: Python) -> None:
        self._base, self._system, self.python = base, system, python
        self._can_size_tmpfs = False
        self._listeners = Listeners()

    @classmethod
    async def open(cls, home: Home) -> Self:
        """Make the sandbox and try it. Raises `Problem`: many systems forbid the namespaces."""
        if not (program := shutil.which("bwrap")):
            raise Problem(Text("sandbox.no_bubblewrap"))
        python = service_python()
        system = await asyncio.to_thread(_system_mounts, home, Path(python.executable))
        sandbox = cls([program, *_ISOLATION], system, python)
        if fault := await sandbox._fault():
            raise Problem(Text("sandbox.bubblewrap_fails", cause=fault))
        # Both came after the version that some long-term systems still ship.
        sandbox._can_size_tmpfs = not await sandbox._fault("--size", "4096", "--tmpfs", "/tmp")
        if not await sandbox._fault(*_NO_NESTING):
            sandbox._base = [*sandbox._base, *_NO_NESTING]
        return sandbox

    async def run(self, command: Command, policy: Policy) -> int | Cap:
        argv = [*self._base, *([] if policy.network is Network.NONE else _from_etc(_CERTIFICATES))]
        if policy.network is Network.RAW:
            argv += ["--share-net", *_from_etc("nsswitch.conf resolv.conf")]
        for folder in ("/tmp", "/dev/shm"):
            size = ["--size", str(policy.memory_bytes // 2)] if self._can_size_tmpfs else []
            argv += [*size, "--tmpfs", folder]
        argv += [*self._system, "--bind", str(policy.workspace), WORKSPACE]
        for target, source in policy.read_only:
            argv += ["--ro-bind", str(source), target]
        async with contextlib.AsyncExitStack() as opened:
            files, listen = [], None
            if policy.network is Network.PROXY:
                listening = self._listeners.listening(command.accept)
                info, listen = await opened.enter_async_context(listening)
                files.append(info)
                argv += ["--info-fd", str(info)]
            if policy.has_quota:
                files.append(_pipe_with(syscall_filter.program()))
                opened.callback(os.close, files[-1])
                argv += ["--seccomp", str(files[-1])]
            for path in (f"/etc/{name}" for name in _COPIED):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    files.append(os.open(path, os.O_RDONLY))
                    opened.callback(os.close, files[-1])
                    argv += ["--file", str(files[-1]), path]
            argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE]
            argv += ["bash", "-c", _READ.format(len(command.script))]
            return await run_tree(argv, _VARIABLES, command, policy, files=files, prepare=listen)

    async def close(self) -> None:
        await self._listeners.close()

    async def _fault(self, *options: str) -> str:
        """Try an empty command with these options, and return why it failed, or ""."""
        argv = [*self._base, *options, *self._system, "bash", "-c", ":"]
        try:
            done = await processes.run(argv, env=_VARIABLES, seconds=_TRIAL_SECONDS)
        except OSError as error:
            return str(error) or repr(error)
        return (done.stderr.text().strip()[:300] or f"exit code {done.code}") if done.code else ""


def _system_mounts(home: Home, interpreter: Path) -> list[str]:
    """List the mounts for programs and for Python, with what is private among them covered."""
    argv, shown = [], []
    for path in map(Path, _PROGRAMS):
        if path.is_symlink():
            argv += ["--symlink", str(path.readlink()), str(path)]
        elif path.is_dir():
            shown.append(path)
    # Not the whole prefix, which may be a folder such as ~/.local.
    prefix = Path(sys.base_prefix).resolve()
    parts = [interpreter, *(prefix / name for name in ("lib", "lib64", "include"))]
    others = [path for path in map(Path, _NOT_PROGRAMS) if any(path.glob("*"))]
    user = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for a user with no name)
    private = [path.resolve() for path in (home.root, user, *others)]
    wanted = dict.fromkeys((*shown, *parts), True) | dict.fromkeys(private, False)
    visible: dict[Path, bool] = {}
    for path in sorted(filter(os.path.exists, wanted)):  # Parents come before their children.
        inherited = next((visible[above] for above in path.parents if above in visible), False)
        if wanted[path] != inherited:
            visible[path] = wanted[path]
            argv += ["--ro-bind", str(path), str(path)] if wanted[path] else ["--tmpfs", str(path)]
    for path in (path for path, seen in visible.items() if not seen):
        argv += ["--remount-ro", str(path)]
    argv += ["--symlink", "../usr/lib/os-release", "/etc/os-release"]
    return argv + _from_etc(_CONFIGURATION)


def _from_etc(names: str) -> list[str]:
    return [word for name in names.split() for word in ("--ro-bind-try", *[f"/etc/{name}"] * 2)]


def _pipe_with(data: bytes) -> int:
    """Make a file from which these few bytes can be read."""
    readable, writable = os.pipe()
    os.write(writable, data)
    os.close(writable)
    return readable
