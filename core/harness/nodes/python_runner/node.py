"""Runs Python in the sandbox."""

import json
import re
import shlex
from pathlib import Path

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context, KnownFailure
from core.harness.values import as_text, names_in, parse, timeout_of

_DRIVER = Path(__file__).with_name("driver.py").read_text("utf-8")
_TOP_LEVEL_WORK = re.compile(r"^(?!(def|async def|class|import|from)\s)[^\s#@)\]]", re.MULTILINE)


def _names(code: str, name: str) -> bool:
    """Tell whether the code has this word, other than in a line that is a comment."""
    lines = (line for line in code.splitlines() if not line.lstrip().startswith("#"))
    return any(re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", line) for line in lines)


def _check_code(config: Json) -> None:
    """Refuse code that cannot take its inputs or give its outputs, by the dicts or by variables."""
    code = as_text(config["code"])
    given, wanted = names_in(config["input_vars"]), names_in(config["output_vars"])
    is_idle = re.search(r"^def\s", code, re.MULTILINE) and not _TOP_LEVEL_WORK.search(code)
    if is_idle or re.search(r"^return\b", code, re.MULTILINE):
        raise Problem(Text("calls.python_function"))
    for name in () if _names(code, "inputs") else given:
        if re.search(rf"(?<!\{{)\{{\{{\s*{re.escape(name)}\s*\}}\}}", code):
            raise Problem(Text("calls.python_template", name=name))
    for name in wanted if code.strip() and not _names(code, "outputs") else ():
        if not _names(code, name):
            raise Problem(Text("calls.python_unset", name=name))


class Node(BaseNode):
    config_checks = (timeout_of, _check_code)

    async def execute(self, inputs: Json, context: Context) -> Json:
        code, wanted = as_text(self.config["code"]), names_in(self.config["output_vars"])
        given = {name: inputs.get(name) for name in names_in(self.config["input_vars"])}
        style = {
            "takes_variables": not _names(code, "inputs"),
            "gives_variables": not _names(code, "outputs"),
        }
        # One line of JSON, which nothing in a value can end.
        request = json.dumps({"code": code, "inputs": given, "wanted": wanted} | style)
        script = f"python3 -c {shlex.quote(_DRIVER)} <<'END'\n{request}\nEND\n"
        shown = {"python": code, "inputs": given}
        result = await context.run_script(script, timeout_of(self.config), shown)
        for line in context.words(result.stderr).splitlines():
            context.log(line)
        try:
            answer: Json = parse(result.stdout)
        except ValueError:
            ended = Text("nodes.python_ended", code=result.ending)
            raise Problem(Text("config.lines", lines=[ended, *result.notes])) from None
        if "error" in answer:
            failure = Text("nodes.python_failed", line=answer["line"], cause=answer["error"])
            raise KnownFailure(Text("config.lines", lines=[failure, *result.notes]))
        if "unfit" in answer:
            raise Problem(Text("nodes.not_json_output", port=answer["unfit"], kind=answer["kind"]))
        if style["gives_variables"] and wanted and not answer["outputs"]:
            raise Problem(Text("calls.python_unset", name=wanted[0]))
        return dict(answer["outputs"])
