"""Commands on this machine with no isolation: only the caps and a clean environment."""

import os
import re
import shlex
import sys
from pathlib import Path

from core.base.processes import Capture, inherited
from core.sandbox.packages import service_python
from core.sandbox.process import run_tree
from core.sandbox.sandbox import BASH, PACKAGES, WORKSPACE, Cap, Cell

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR")


class Host:
    name = "host"

    def __init__(self) -> None:
        self.python = service_python()

    def locate(self, path: str, cell: Cell) -> str:
        return str(_folders(cell)[path])

    async def run(self, script: bytes, cell: Cell, stdout: Capture, stderr: Capture) -> int | Cap:
        argv = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), *BASH]
        variables, script = inherited(_INHERITED), _with_real_paths(script, cell)
        return await run_tree(argv, variables, script, cell, stdout, stderr, term_seconds=10)

    async def close(self) -> None:
        """Nothing lasts between commands."""


def _folders(cell: Cell) -> dict[str, Path]:
    return {WORKSPACE: cell.workspace, **dict(cell.read_only)}


def _with_real_paths(script: bytes, cell: Cell) -> bytes:
    """Skills and the model speak of /agent_vm, which the host does not have."""
    real = {
        os.fsencode(target): os.fsencode(source)
        for target, source in _folders(cell).items()
        # A path that needs quoting would change the meaning of the script around it.
        if target != PACKAGES and shlex.quote(re.sub(r"\w", "x", str(source)))[0] != "'"
    }
    if not real:
        return script
    names = b"|".join(map(re.escape, sorted(real, key=len, reverse=True)))
    # A line break may be written as an escape.
    whole = rb"(?:(?<![\w.~/})\x80-\xff-])|(?<=\\n))(?:%s)(?![\w.-])" % names
    return re.sub(whole, lambda match: real[match[0]], script)
