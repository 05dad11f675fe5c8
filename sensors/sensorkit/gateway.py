"""The gateway, as a sensor sees it."""

import asyncio
import base64
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import fields
from typing import Literal

from sensorkit.deliveries import Deliver, Deliveries
from sensorkit.messages import File, Limits, Origin, Receipt
from sensorkit.wire import GatewayError, Handler, Json, Wire

State = Literal["connecting", "connected", "waiting", "failed"]

log = logging.getLogger(__name__)


class Gateway:
    """Made by `run`. Use it on the event loop only."""

    def __init__(self, wire: Wire, deliveries: Deliveries, hello: Json, session: Json) -> None:
        meta = hello.get("_meta") or {}
        limits = meta.get("purrcat.limits") or {}
        self.language: str = meta.get("purrcat.language", "en")
        self.limits = Limits(**{f.name: limits[f.name] for f in fields(Limits) if f.name in limits})
        self._wire = wire
        self._deliveries = deliveries
        self._session_id: str = session["sessionId"]
        self._status: Json = {}
        self._noticed: set[str] = set()

    def on_delivery(self, deliver: Deliver) -> None:
        """Have `deliver` called for each message or file; until now they have waited.

        Chats are served at once, each in order. Returning acknowledges the delivery, and
        `Undeliverable` gives it up. After any other exception the gateway sends it again.
        """
        self._deliveries.start(deliver)

    def on(self, method: str, handler: Handler) -> None:
        """Have `handler(params)` called for a `_purrcat/` notification or request.

        Those that came earlier are handled now, in order. The handler may be a coroutine
        function. What it returns or raises is the answer to a request.
        """
        self._wire.on(method, handler)

    async def request(self, method: str, params: Json) -> Json:
        """Call a method of the gateway, and return its result. Raises `GatewayError`."""
        return await self._wire.request(method, params)

    async def prompt(
        self,
        text: str,
        origin: Origin | None = None,
        *,
        files: Sequence[File] = (),
        meta: Json | None = None,
    ) -> Receipt:
        """Pass a message on, and return once it is committed. Raises `GatewayError` if not.

        Recordings among `files` are transcribed. `meta` is added to the prompt's `_meta`.
        """
        source = {"purrcat.origin": vars(origin)} if origin else {}
        return await self._prompt(text, {**source, **(meta or {})}, files)

    async def notice(self, text: str) -> None:
        """Tell the owner something in the sensor's own words, once however often it is called."""
        if text in self._noticed:
            return
        self._noticed.add(text)
        log.warning("%s", text)
        try:
            await self._prompt(text, {"purrcat.notice": True})
        except GatewayError as error:
            self._noticed.discard(text)
            log.warning("The gateway could not store that notice: %s", error)

    def status(self, state: State, detail: str = "") -> None:
        """Set what /sensors shows. `waiting` is for missing credentials."""
        status = {"state": state, "detail": detail}
        if status != self._status:
            self._status = status
            log.info("%s %s", state, detail)
            self._wire.notify("_purrcat/status", status)

    async def _prompt(self, text: str, meta: Json, files: Sequence[File] = ()) -> Receipt:
        blocks = [{"type": "text", "text": text}, *map(_block, files)]
        result = await self._wire.request(
            "session/prompt", {"sessionId": self._session_id, "prompt": blocks, "_meta": meta}
        )
        return Receipt(bool(result.get("accepted")), result.get("reason") or "")


def _block(file: File) -> Json:
    resource = {"uri": file.name, "blob": base64.b64encode(file.content).decode()}
    return {"type": "resource", "mimeType": file.mime, "resource": resource}


def run(name: str, main: Callable[[Gateway], Awaitable[None]], *, default_chat: str = "") -> None:
    """Shake hands, call `main`, and serve until stdin closes, even if `main` returns.

    `default_chat` is where the owner's notices go before anyone has spoken.
    """

    async def serve() -> None:
        wire = Wire()
        deliveries = Deliveries(wire)
        greeting: Json = {"protocolVersion": 1, "clientInfo": {"name": name}}
        if default_chat:
            greeting["_meta"] = {"purrcat.default_chat": default_chat}
        hello = await wire.request("initialize", greeting)
        session = await wire.request("session/new", {})
        await main(Gateway(wire, deliveries, hello, session))
        await asyncio.Event().wait()

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve())
