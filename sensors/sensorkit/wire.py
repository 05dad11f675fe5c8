"""JSON-RPC 2.0 on this process's stdin and stdout, one object a line."""

import asyncio
import inspect
import itertools
import json
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from sensorkit.tasks import spawn

Json = dict[str, Any]

Handler = Callable[[Json], Awaitable[Json | None] | Json | None]

METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603
# Messages of one method that wait for a handler. Some methods never get one.
HELD = 100

log = logging.getLogger(__name__)


class GatewayError(Exception):
    """The gateway could not do it just now. Do not acknowledge the platform."""


class Wire:
    def __init__(self) -> None:
        # The protocol keeps the real stdout to itself. Whatever else writes to descriptor 1,
        # be it a print, a C library or a child process, ends up in the log.
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._handlers: dict[str, Handler] = {}
        self._held: dict[str, deque[Json]] = {}
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(loop,), name="stdin", daemon=True).start()

    def on(self, method: str, handler: Handler) -> None:
        self._handlers[method] = handler
        for message in self._held.pop(method, ()):
            self._dispatch(message)

    def notify(self, method: str, params: Json) -> None:
        self._write({"method": method, "params": params})

    async def request(self, method: str, params: Json) -> Json:
        number = next(self._ids)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        try:
            self._write({"id": number, "method": method, "params": params})
            return await answer
        finally:
            del self._waiting[number]

    def _write(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False) + "\n"
        try:
            # Platforms do send half an emoji, which UTF-8 cannot hold.
            self._out.write(line.encode(errors="replace"))
            self._out.flush()
        except BrokenPipeError:
            os._exit(0)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        """Read stdin on a thread, so that even a sensor whose loop is stuck ends with its input."""
        try:
            for line in os.fdopen(os.dup(0), "rb"):
                try:
                    message = json.loads(line)
                except (ValueError, RecursionError):
                    message = None
                if isinstance(message, dict):
                    loop.call_soon_threadsafe(self._dispatch, message)
                elif line.strip():
                    log.warning("Ignored a line of %d bytes that is not JSON-RPC", len(line))
        except RuntimeError:
            return  # The loop has closed: the process is already ending, with a status of its own.
        # No orderly shutdown: it could wait on any thread, and meanwhile take the next
        # service's messages from the platform.
        os._exit(0)

    def _dispatch(self, message: Json) -> None:
        method = message.get("method")
        if method is None:
            self._settle(message)
        elif handler := self._handlers.get(method):
            spawn(self._handle(handler, message))
        elif str(method).startswith("_purrcat/"):
            self._held.setdefault(method, deque(maxlen=HELD)).append(message)
        elif "id" in message:
            error = {"code": METHOD_NOT_FOUND, "message": f"Method not found: {method}"}
            self._write({"id": message["id"], "error": error})

    async def _handle(self, handler: Handler, message: Json) -> None:
        try:
            result = handler(message.get("params") or {})
            answer = {"result": (await result if inspect.isawaitable(result) else result) or {}}
        except Exception as error:
            log.exception("Handling %s failed", message["method"])
            answer = {"error": {"code": INTERNAL_ERROR, "message": str(error) or repr(error)}}
        if "id" in message:
            self._write({"id": message["id"], **answer})

    def _settle(self, response: Json) -> None:
        answer = self._waiting.get(response.get("id", 0))
        if answer is None or answer.done():
            return
        if error := response.get("error"):
            answer.set_exception(GatewayError(error.get("message", "")))
        else:
            answer.set_result(response.get("result") or {})
