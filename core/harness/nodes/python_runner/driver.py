"""Runs in the sandbox: a request on standard input, and the answer on standard output."""

import json
import os
import sys
import traceback
from typing import Any

_FILE = "<code>"


def _plain(value: Any) -> Any:
    for method in ("tolist", "isoformat", "__fspath__", "__float__"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, (set, frozenset)):
        return list(value)
    raise TypeError


def _answer(request: Any) -> Any:
    scope = {"__name__": "__main__", "inputs": request["inputs"], "outputs": {}}
    if request["takes_variables"]:
        scope = {**request["inputs"], **scope}
    try:
        exec(compile(request["code"], _FILE, "exec"), scope)
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == _FILE]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            return {"error": f"{type(error).__name__}: {error}", "line": line}
    outputs, given = {}, scope if request["gives_variables"] else scope["outputs"]
    for name in request["wanted"]:
        if name in given:
            value = given[name]
            try:
                text = json.dumps(value, default=_plain)
            except (TypeError, ValueError, RecursionError):
                return {"unfit": name, "kind": type(value).__name__}
            outputs[name] = json.loads(text, parse_constant=lambda _: None)
    return {"outputs": outputs}


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Whatever the code prints is its log.
        json.dump(_answer(json.load(sys.stdin)), answers)
