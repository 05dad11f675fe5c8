"""The seam between a command and the place where it runs."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from core.base.processes import Capture

WORKSPACE = "/agent_vm"
SKILLS = "/agent_vm/skills"
PACKAGES = "/opt/purrcat"
PROXY_PORT = 61080  # On the sandbox's own loopback, above the ports that the system hands out.

# A script travels on standard input, ended by a NUL, since an argument holds only 128 KB.
BASH = (
    "bash",
    "-c",
    'IFS= read -r -d "" __script || exit; exec </dev/null; eval "$__script"',
)


def on_one_line(script: str) -> str:
    """Quote a script onto one line of Bash, so that errors count lines from its own first."""
    escaped = script.replace("\\", r"\\").replace("'", r"\'").replace("\n", r"\n")
    return f"eval -- $'{escaped}'"


class Cap(Enum):
    """A limit at which a command is stopped."""

    TIME = auto()
    OUTPUT = auto()
    MEMORY = auto()
    PROCESSES = auto()
    DISK = auto()
    CHAT_MEMORY = auto()
    MEMORY_RESERVE = auto()
    DISK_RESERVE = auto()
    LIBRARY = auto()  # One that it can see has been taken from its chat.


class Network(Enum):
    NONE = auto()
    PROXY = auto()  # None, but for `PROXY_PORT`.
    RAW = auto()


@dataclass(frozen=True)
class Python:
    """A sandbox's interpreter."""

    executable: str
    version: str  # Such as "3.12".
    platform: str = ""  # As uv names it; "" for the interpreter that runs the service.


@dataclass(frozen=True)
class Policy:
    """All that a command may see and use."""

    workspace: Path
    read_only: tuple[tuple[str, Path], ...]  # Where the command sees each folder; parents first.
    network: Network
    memory_bytes: int
    processes: int
    has_quota: bool = False  # Its `Usage` is needed, so it must not get round being measured.


@dataclass
class Usage:
    """What a command holds now, as far as its sandbox has measured."""

    memory: int = 0
    deleted: int = 0  # On the disk, in files that are deleted but open.


@dataclass(frozen=True)
class Command:
    script: bytes  # Bash.
    stdout: Capture
    stderr: Capture
    accept: Callable[[socket.socket], None] = socket.socket.close  # Takes what comes to the proxy.
    usage: Usage = field(default_factory=Usage)


class Sandbox(ABC):
    name: str
    python: Python

    @abstractmethod
    async def run(self, command: Command, policy: Policy) -> int | Cap:
        """Give a command's exit code, or the cap on memory or processes that ended it.

        None of its processes outlives the call, even a cancelled one. Raises `Problem`.
        """

    def locate(self, path: str, policy: Policy) -> str:
        """Give the path by which a command reaches `WORKSPACE` or `PACKAGES`."""
        return path

    async def close(self) -> None:  # noqa: B027 (most have nothing to end)
        """End whatever lasts between commands."""
