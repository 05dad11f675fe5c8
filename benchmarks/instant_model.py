"""An OpenAI-compatible model on loopback that parses each request and answers at once."""

import contextlib
import json
import re
import socket
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

Json = dict[str, Any]

_ANSWER = (
    "Two of them need work: the budget review at ten, and the call with the printers after lunch. "
    "Begin with the review, because the others are waiting for it."
)
_TICKET = re.compile(r"#[0-9a-f]{12}")


class InstantModel:
    """Its answer ends with the ticket of the latest question, which the sensor checks."""

    def __init__(self) -> None:
        self.url = ""
        self.request: Json = {}  # The latest.

    @contextlib.asynccontextmanager
    async def listening(self, listener: socket.socket) -> AsyncIterator["InstantModel"]:
        application = web.Application(client_max_size=2**26)
        application.router.add_post("/v1/chat/completions", self._answer)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
            yield self
        finally:
            await runner.cleanup()

    async def _answer(self, http: web.Request) -> web.Response:
        raw = await http.read()
        self.request = json.loads(raw)
        tickets = (
            _TICKET.search(each["content"] or "") for each in reversed(self.request["messages"])
        )
        text = f"{_ANSWER} {next(found[0] for found in tickets if found)}"
        return completion({"content": text}, len(raw) // 4)


def completion(delta: Json, prompt_tokens: int) -> web.Response:
    """A whole reply, as a stream."""
    reason = "tool_calls" if "tool_calls" in delta else "stop"
    events = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        {"choices": [], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 40}},
    ]
    stream = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"])
    return web.Response(text=stream, content_type="text/event-stream")
