"""Carries a session's folder and exports from one command to the next, as one shell would.

The command's two streams are joined, which frees standard error to report them. They are kept
outside the workspace, and go back in only as quoted text in the next script.
"""

import contextlib
import hashlib
import re
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from core.base.serialization import dump, load
from core.config.home import Home, write_atomically
from core.sandbox.sandbox import on_one_line

# A line of `export -p` whose value is a literal.
_EXPORT = re.compile(
    r"""^(?:declare -\w+|export) (\w+)=("(?:[^"\\$`]|\\.)*"|\$'(?:[^'\\]|\\.)*')$""",
    re.MULTILINE | re.DOTALL | re.ASCII,
)
_BASH_OWN = {"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"}
_BEGIN, _END = "\0begin\0", "\0end\0"
_LARGEST_REPORT = 128 * 1024
_KEEP_SECONDS = 30 * 86400
_REPORT = r"""exec 219>&2 2>&1
__report() { printf '\0begin\0%s\0' "${PWD-}"; export -p; printf '\0end\0'; } >&219
__report
"""
_FINISH = '{ __code=$?; set +ex; __report; } 2>/dev/null; exit "$__code"'


@dataclass(frozen=True)
class Shell:
    folder: str = ""
    exports: dict[str, str | None] = field(default_factory=dict)  # Quoted by Bash; None if unset.

    def script(self, command: str) -> str:
        """Wrap a command, so that it starts in this shell and reports the one that it leaves."""
        gone = f"{self.folder} is gone, so the command was not run. You are now in the workspace."
        lines = [f"cd {shlex.quote(self.folder)} 2>/dev/null || __gone=1"] if self.folder else []
        lines += [
            f"unset {name}" if quoted is None else f"export {name}={quoted}"
            for name, quoted in self.exports.items()
        ]
        lines += [
            # Both here and at the end, as a command may call `exit` or set a trap of its own.
            "trap '{ __report; } 2>/dev/null' EXIT",
            # `rm *` must not run anywhere but where the model believes it is.
            f"if [ \"${{__gone-}}\" ]; then printf '%s\\n' {shlex.quote(gone)}; exit 1; fi",
        ]
        before = on_one_line(_REPORT + "\n".join(lines))
        return f"{before}; {on_one_line(command)}\n{_FINISH}"

    def after(self, stderr: str) -> tuple[Self, str]:
        """Read the shell that a script left, and whatever else it said on standard error."""
        said, *reports = stderr.split(_BEGIN)
        whole = [report.partition(_END)[0] for report in reports if _END in report]
        if len(whole) < 2 or max(map(len, whole)) > _LARGEST_REPORT:
            return self, said
        (start, before), (folder, now) = _parse(whole[0]), _parse(whole[-1])
        exports = {
            name: now.get(name)
            for name in sorted((before.keys() | now.keys()) - _BASH_OWN)
            if before.get(name) != now.get(name)
        }
        return type(self)("" if folder == start else folder, exports), said


def _parse(report: str) -> tuple[str, dict[str, str]]:
    folder, exports, *_ = f"{report}\0".split("\0")
    return folder, dict(_EXPORT.findall(exports))


class Shells:
    """Keeps each session's `Shell` on disk, so that it outlasts a restart. Both methods block."""

    def __init__(self, home: Home) -> None:
        self._folder = home.state / "sandbox" / "shells"

    def load(self, session: str) -> Shell:
        try:
            path = self._path(session)
            shell = load(Shell, path.read_text("utf-8"))
            path.touch()
        except (OSError, ValueError):
            return Shell()
        return shell

    def save(self, session: str, shell: Shell) -> None:
        write_atomically(self._path(session), dump(shell).encode())
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _KEEP_SECONDS:
                    path.unlink()

    def _path(self, session: str) -> Path:
        return self._folder / f"{hashlib.sha256(session.encode()).hexdigest()[:32]}.json"
