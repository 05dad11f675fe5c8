"""Templates and regular expressions, run in a process that is kept warm and can be ended."""

import asyncio
import json
from pathlib import Path
from typing import Any

from core.base.messages import Json
from core.base.processes import Child, start_script
from core.base.shares import Shares, Size
from core.base.texts import Language, Problem, Text

SECONDS = 2  # Of the processor, so that a busy machine fails no honest template.
_SCRIPT = Path(__file__).with_name("evaluate.py")
_PATIENCE = 60
_IDLE_SECONDS = 60
_PROCESSES = Size(total=3, reserve=1, per_chat=1, per_speaker=1)


class Evaluator:
    """Keeps the processes of `evaluate.py`, and gives them work."""

    def __init__(self) -> None:
        self._idle: list[Child] = []
        self._turns = Shares(_PROCESSES)

    async def render(self, template: str, values: Json, limit: int, language: Language) -> str:
        request = {"template": template, "values": values, "limit": limit, "language": language}
        return str(await self._ask(request))

    async def matches(self, pattern: str, text: str) -> bool:
        return bool(await self._ask({"pattern": pattern, "text": text}))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().stop()

    async def _ask(self, request: Json) -> Any:
        async with self._turns.claim():
            answer = None
            while answer is None and self._idle:  # One that was idle for long has left.
                answer = await self._exchange(self._idle.pop(), request)
            answer = answer or await self._exchange(await self._start(), request)
        match answer:
            case {"value": value}:
                return value
            case {"error": cause}:
                key = "nodes.template_failed" if "template" in request else "nodes.bad_regex"
                raise Problem(Text(key, cause=cause))
            case {"large": limit}:
                raise Problem(Text("nodes.large_text", limit=limit))
        key = "nodes.runaway_template" if "template" in request else "nodes.runaway_regex"
        raise Problem(Text(key, seconds=SECONDS))

    async def _start(self) -> Child:
        return await start_script(_SCRIPT, str(SECONDS), str(_IDLE_SECONDS))

    async def _exchange(self, process: Child, request: Json) -> Json | None:
        """Send a request and read the answer. Give None if the process had left by itself."""
        try:
            async with asyncio.timeout(_PATIENCE):
                await process.write(json.dumps(request).encode() + b"\n")
                size = int(await process.stdout.readline())
                answer: Json = json.loads(await process.stdout.readexactly(size))
        except (ValueError, EOFError, OSError) as error:
            async with process:
                code = None if isinstance(error, TimeoutError) else await process.wait()
            return None if code == 0 else {"ended": True}
        except BaseException:
            await process.stop()
            raise
        self._idle.append(process)
        return answer
