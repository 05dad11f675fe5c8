"""A script: renders templates and tries patterns, one request a line, until it has been idle.

The system ends it when one request has used its processor time, wherever it is stuck.
"""

import functools
import json
import re
import resource
import select
import signal
import sys
from typing import Any

_MEMORY = 512 * 2**20
_LANGUAGE = "the language"  # No variable can have this name.


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> Any:
    return _environment().from_string(source)


@functools.cache
def _environment() -> Any:
    from jinja2 import ChainableUndefined, DictLoader, pass_context
    from jinja2.exceptions import SecurityError
    from jinja2.sandbox import SandboxedEnvironment

    from core.base.chat import inline

    class Strict(SandboxedEnvironment):
        def unsafe_undefined(self, obj: Any, attribute: str) -> Any:
            raise SecurityError(f"{attribute} is not available to templates")

        def getattr(self, obj: Any, attribute: str) -> Any:
            if isinstance(obj, dict) and attribute in obj:  # `order.items` means the data.
                return obj[attribute]
            return super().getattr(obj, attribute)

    def shown(value: Any) -> Any:
        """Write a value as `values.as_text` does."""
        if isinstance(value, dict | list | bool):
            return json.dumps(value, ensure_ascii=False, default=str)
        return "" if value is None else value

    environment = Strict(
        loader=DictLoader({}),
        undefined=ChainableUndefined,
        finalize=shown,
        extensions=["jinja2.ext.loopcontrols"],
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    environment.filters["inline"] = lambda value, longest=500: inline(shown(value), longest)
    environment.filters["zh"] = pass_context(
        lambda context, plain, chinese: chinese if context[_LANGUAGE] == "zh" else plain
    )
    return environment


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    if "pattern" in request:
        return {"value": re.search(request["pattern"], request["text"]) is not None}
    parts, size = [], 0
    values = request["values"] | {_LANGUAGE: request["language"]}
    for part in _compiled(request["template"]).generate(values):
        parts.append(part)
        size += len(part)
        if size > request["limit"]:
            return {"large": request["limit"]}
    return {"value": "".join(parts)}


def main(seconds: float, idle_seconds: float) -> None:
    if sys.platform == "linux":  # macOS does not enforce it.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while select.select([requests], [], [], idle_seconds)[0] and (line := requests.readline()):
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = _answer(json.loads(line))
        except MemoryError:
            sys.exit(1)
        except Exception as error:
            answer = {"error": (str(error) or type(error).__name__)[:10_000]}
        signal.setitimer(signal.ITIMER_PROF, 0)
        encoded = json.dumps(answer).encode()
        answers.write(b"%d\n%s" % (len(encoded), encoded))
        answers.flush()


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
