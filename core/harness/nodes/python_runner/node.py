"""Runs Python in the sandbox."""

import json
import shlex
from pathlib import Path

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, names_in, parse, timeout_of

_DRIVER = Path(__file__).with_name("driver.py").read_text("utf-8")


class Node(BaseNode):
    config_checks = (timeout_of,)

    async def execute(self, inputs: Json, context: Context) -> Json:
        code, wanted = as_text(self.config["code"]), names_in(self.config["output_vars"])
        given = {name: inputs.get(name) for name in names_in(self.config["input_vars"])}
        # One line of JSON, which nothing in a value can end.
        request = json.dumps({"code": code, "inputs": given, "wanted": wanted})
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
            raise Problem(Text("config.lines", lines=[failure, *result.notes]))
        if "unfit" in answer:
            raise Problem(Text("nodes.not_json_output", port=answer["unfit"], kind=answer["kind"]))
        return dict(answer["outputs"])
