"""The seam between a command and the place where it runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from core.base.processes import Capture

WORKSPACE = "/agent_vm"
SKILLS = "/agent_vm/skills"
PACKAGES = "/opt/purrcat"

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
    network: bool
    memory_bytes: int
    processes: int


@dataclass(frozen=True)
class Command:
    script: bytes  # Bash.
    stdout: Capture
    stderr: Capture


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
