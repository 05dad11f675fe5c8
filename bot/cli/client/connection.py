"""The terminal's end of the sensor protocol.

It outlives a socket: whatever is unanswered goes out again under its id, and a delivery is
acknowledged only once it has been shown.
"""

import asyncio
import contextlib
import itertools
import json
import os
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aiohttp import WSMsgType

from bot.cli.client.connector import Connector, Socket
from bot.cli.client.printer import Delivery, Printer
from bot.cli.signals import on_termination
from core.base.messages import Json
from core.base.tasks import background, cancel_and_wait
from core.base.texts import Text
from core.config.home import Home

_MOST_ATTEMPTS = 5
_RESTART_SECONDS = 1  # A service that is being restarted gets the first chance at its home.
_UNCLAIMED_SECONDS = 10


@dataclass
class _Prompt:
    params: Json
    ended: asyncio.Future[str] = field(default_factory=asyncio.Future)
    attempts: int = 0
    is_command: bool = False  # Known once the service has carried it out.


class Connection:
    def __init__(self, connector: Connector, view: Printer) -> None:
        self.opened = asyncio.Event()
        self.asked = asyncio.Event()  # A turn has come to wait for a confirmation.
        self.connector, self._view = connector, view
        self._unanswered: dict[str, _Prompt] = {}
        self._queue: asyncio.Queue[str | None] = asyncio.Queue()  # A message's id; None cancels.
        self._cancelling = False
        self._calls: dict[int, asyncio.Future[Json]] = {}
        self._numbers = itertools.count(1)
        self._shown: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self._unanswered)

    def send(self, blocks: list[Json], *, wait: bool = False) -> asyncio.Future[str]:
        """Queue a message. The future gets the reason why its turn stopped.

        With `wait`, a command's turn lasts until a run that it sets going ends or asks.
        """
        message_id = f"{os.getpid()}-{uuid.uuid4().hex}"
        meta = {"purrcat.origin": {"message_id": message_id}, "purrcat.wait": wait}
        prompt = self._unanswered[message_id] = _Prompt({"prompt": blocks, "_meta": meta})
        self._queue.put_nowait(message_id)
        return prompt.ended

    def cancel(self) -> None:
        self._cancelling = self.busy
        self._queue.put_nowait(None)

    @property
    def follows_a_run(self) -> bool:
        """Tell whether what is unanswered was a command, so that there is no turn to stop."""
        return any(each.is_command for each in self._unanswered.values())

    async def flush(self) -> None:
        """Wait until the service has stored everything that was sent."""
        await self._queue.join()

    async def stay_connected(self) -> None:
        """Connect, and reconnect, until cancelled. Raises `Problem` if no service can be had."""
        while True:
            was_hosting = self.connector.hosted
            socket = await self.connector.socket()
            if self.opened.is_set() and self.connector.hosted and not was_hosting:
                await self._view.note(Text("terminal.took_over"))
            self.opened.set()
            async with socket, background(self._send_queue(socket)):
                await self._read_frames(socket)
            self._queue_again()
            self._view.draft("")
            await asyncio.sleep(_RESTART_SECONDS)

    def _queue_again(self) -> None:
        stale = self._queue.qsize()
        for each in [*self._unanswered, *([None] if self._cancelling else [])]:
            self._queue.put_nowait(each)
        for _ in range(stale):
            self._queue.get_nowait()
            self._queue.task_done()

    async def _send_queue(self, socket: Socket) -> None:
        await self._call(socket, "initialize", {"protocolVersion": 1})
        await self._call(socket, "session/new", {})
        while True:
            message_id = await self._queue.get()
            try:
                if message_id is None:
                    await self._call(socket, "session/cancel", {})
                elif message_id in self._unanswered:
                    await self._prompt(socket, message_id)
            finally:
                self._queue.task_done()

    async def _prompt(self, socket: Socket, message_id: str) -> None:
        prompt = self._unanswered[message_id]
        prompt.attempts += 1
        reason: Text | str = Text("terminal.never_taken", attempts=_MOST_ATTEMPTS)
        if prompt.attempts <= _MOST_ATTEMPTS:
            answer = await self._call(socket, "session/prompt", prompt.params)
            if answer.get("accepted"):
                prompt.attempts = 0
                prompt.is_command |= answer.get("_meta", {}).get("purrcat.outcome") == "obeyed"
                return
            reason = answer.get("reason") or answer["message"]
        if message_id in self._unanswered:
            await self._view.note(reason)
            self._end(message_id, "refusal")

    async def _call(self, socket: Socket, method: str, params: Json) -> Json:
        """Call a method of the gateway, and return its result or its error."""
        number = next(self._numbers)
        self._calls[number] = asyncio.Future()
        try:
            await _write(socket, {"id": number, "method": method, "params": params})
            return await self._calls[number]
        finally:
            del self._calls[number]

    async def _read_frames(self, socket: Socket) -> None:
        """Handle what the service sends, until the socket closes.

        Every terminal gets every delivery. One that answers another terminal is left to that one,
        which may be about to reconnect; if it stays unacknowledged it is shown here."""
        unclaimed: Json | None = None
        while True:
            try:
                frame = await socket.receive(_UNCLAIMED_SECONDS if unclaimed else None)
            except TimeoutError:
                if unclaimed:
                    await self._deliver(socket, unclaimed)
                unclaimed = None
                continue
            if frame.type is not WSMsgType.TEXT:
                return
            message = json.loads(frame.data)
            params = message.get("params", {})
            meta = params.get("_meta", {})
            answers = meta.get("purrcat.answers", [])
            if "method" not in message:
                if (call := self._calls.get(message["id"])) and not call.done():
                    call.set_result(message.get("result") or message.get("error", {}))
            elif message["method"] == "_purrcat/turn_end":
                unclaimed = None
                for message_id in answers:
                    self._end(message_id, params["stopReason"])
            elif "purrcat.delivery_id" in meta:
                theirs = not self._answers_us(answers) and any(map(_is_awaited, answers))
                unclaimed = params if theirs else None
                if not theirs:
                    await self._deliver(socket, params)
            elif self._answers_us(answers):
                await self._progress(params)

    async def _deliver(self, socket: Socket, params: Json) -> None:
        meta = params["_meta"]
        delivery_id = meta["purrcat.delivery_id"]
        if delivery_id not in self._shown:
            is_reply = self._answers_us(meta["purrcat.answers"])
            delivery = Delivery(
                text=params["update"]["content"]["text"] if "update" in params else "",
                buttons=[(each["label"], each["command"]) for each in meta["purrcat.buttons"]],
                file=(params["name"], params["content_b64"]) if "name" in params else None,
                is_reply=is_reply,
                is_failure=meta["purrcat.stop"] == "refusal",
                is_late=bool(meta["purrcat.answers"]) and not is_reply,
            )
            await self._view.deliver(delivery)
            self._shown.add(delivery_id)
            if any(command.startswith("/confirm ") for _, command in delivery.buttons):
                self.asked.set()
        await _write(socket, {"method": "_purrcat/ack", "params": {"deliveryId": delivery_id}})

    async def _progress(self, params: Json) -> None:
        update = params.get("update", {})
        if "text" in params:
            self._view.draft(params["text"])
        elif update.get("sessionUpdate") == "tool_call":
            await self._view.tool(update["title"], update.get("rawInput"))

    def _answers_us(self, answers: list[str]) -> bool:
        return any(each in self._unanswered for each in answers)

    def _end(self, message_id: str, stop: str) -> None:
        prompt = self._unanswered.pop(message_id, None)
        if prompt and not prompt.ended.done():
            prompt.ended.set_result(stop)
        if not self.busy:
            self._cancelling = False
            self._view.draft("")


Interaction = Callable[[Connection], Awaitable[int]]


async def run_client(
    home: Home, view: Printer, interact: Interaction, *, sensors: bool
) -> int | None:
    """Connect and run `interact`. Return its exit status, or None if told to end first."""
    connector = Connector(home, sensors=sensors)
    connection = Connection(connector, view)
    connecting = asyncio.create_task(connection.stay_connected())

    async def interact_and_finish() -> int:
        await connection.opened.wait()
        status = await interact(connection)
        connecting.cancel()
        if not sensors:
            await connector.serve_others()
        return status

    async with contextlib.aclosing(connector), background(interact_and_finish()) as interacting:
        on_termination(interacting.cancel)
        try:
            await asyncio.wait([connecting, interacting], return_when=asyncio.FIRST_COMPLETED)
            if connecting.done() and not connecting.cancelled():
                connecting.result()
            await asyncio.wait([interacting])
            return None if interacting.cancelled() else interacting.result()
        finally:
            await cancel_and_wait(connecting)


async def _write(socket: Socket, message: Json) -> None:
    with contextlib.suppress(ConnectionError):  # The reading side sees the end, and reconnects.
        await socket.send_str(json.dumps({"jsonrpc": "2.0", **message}))


def _is_awaited(message_id: str) -> bool:
    """Tell whether another process sent the message and still runs. An id begins with a pid."""
    try:
        pid = int(message_id.partition("-")[0])
        os.kill(pid, 0)
    except (ValueError, OverflowError, OSError):
        return False
    return pid not in (0, os.getpid())
