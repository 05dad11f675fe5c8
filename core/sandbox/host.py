"""Runs commands on this machine with no isolation: only the caps and a clean environment."""

import os
import re
import shlex
import sys
from pathlib import Path

from core.base.processes import Capture, inherited
from core.sandbox.packages import service_python
from core.sandbox.process_tree import run_tree
from core.sandbox.sandbox import BASH, PACKAGES, WORKSPACE, Cap, Policy

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR")


class Host:
    name = "host"

    def __init__(self) -> None:
        self.python = service_python()

    def locate(self, path: str, policy: Policy) -> str:
        return str(_folders(policy)[path])

    async def run(
        self, script: bytes, policy: Policy, stdout: Capture, stderr: Capture
    ) -> int | Cap:
        argv = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), *BASH]
        variables, script = inherited(_INHERITED), _with_real_paths(script, policy)
        return await run_tree(argv, variables, script, policy, stdout, stderr, term_seconds=10)

    async def close(self) -> None:
        """Do nothing, since nothing lasts between commands."""


def _folders(policy: Policy) -> dict[str, Path]:
    return {WORKSPACE: policy.workspace, **dict(policy.read_only)}


def _with_real_paths(script: bytes, policy: Policy) -> bytes:
    """Put the host's paths for /agent_vm and the skills, of which skills and the model speak."""
    real = {
        os.fsencode(target): os.fsencode(source)
        for target, source in _folders(policy).items()
        # A path that needs quoting would change the meaning of the script around it.
        if target != PACKAGES and shlex.quote(re.sub(r"\w", "x", str(source)))[0] != "'"
    }
    if not real:
        return script
    names = b"|".join(map(re.escape, sorted(real, key=len, reverse=True)))
    # A line break may be written as an escape.
    whole = rb"(?:(?<![\w.~/})\x80-\xff-])|(?<=\\n))(?:%s)(?![\w.-])" % names
    return re.sub(whole, lambda match: real[match[0]], script)
