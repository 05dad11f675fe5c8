"""Runs a Bash command in the sandbox."""

import re
import shlex
import sys

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, chosen, names_in, timeout_of

_SYSTEMS = {
    **dict.fromkeys(("any", "all"), "any"),
    **dict.fromkeys(("linux", "ubuntu", "debian", "centos", "alpine"), "linux"),
    **dict.fromkeys(("mac", "macos", "darwin"), "darwin"),
    **dict.fromkeys(("windows", "win", "win32", "win64"), "windows"),
}


def _system(inputs: Json) -> str:
    return _SYSTEMS[chosen("os", inputs.get("os") or "any", tuple(_SYSTEMS))]


def _variables(config: Json) -> list[str]:
    names = names_in(config["input_vars"])
    for name in names:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise Problem(Text("nodes.bad_variable", name=name[:80]))
    return names


class Node(BaseNode):
    config_checks = (timeout_of, _system, _variables)

    async def execute(self, inputs: Json, context: Context) -> Json:
        here = sys.platform if context.services.sandboxes.asks else "linux"
        if _system(inputs) not in ("any", here):
            return {"stdout": "", "stderr": "", "exit_code": 0, "skipped": True}
        if not (command := as_text(inputs.get("command")).replace("\r\n", "\n")).strip():
            raise Problem(Text("nodes.blank", port="command"))
        given = {name: as_text(inputs.get(name)) for name in _variables(self.config)}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in given.items())
        shown = {"command": command, "inputs": given}
        result = await context.run_script(exports + command, timeout_of(self.config), shown)
        for note in result.notes:
            context.log(note)
        printed = {"stdout": result.stdout, "stderr": result.stderr}
        return {**printed, "exit_code": result.ending, "skipped": False}
