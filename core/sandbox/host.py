"""Runs commands on this machine with no isolation: only the caps and a clean environment."""

import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from core.base.processes import inherited
from core.sandbox.packages import service_python
from core.sandbox.process_tree import run_tree
from core.sandbox.sandbox import BASH, PACKAGES, WORKSPACE, Cap, Command, Policy, Sandbox

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR")


class Host(Sandbox):
    name = "host"

    def __init__(self) -> None:
        self.python = service_python()

    def locate(self, path: str, policy: Policy) -> str:
        return str(_folders(policy)[path])

    async def run(self, command: Command, policy: Policy) -> int | Cap:
        argv = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), *BASH]
        command = replace(command, script=_with_real_paths(command.script, policy))
        return await run_tree(argv, inherited(_INHERITED), command, policy, term_seconds=10)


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
