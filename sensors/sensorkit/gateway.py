"""The gateway, as a sensor sees it."""

import asyncio
import base64
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import fields, replace
from typing import Literal

from sensorkit.deliveries import Deliver, Deliveries, End
from sensorkit.drafts import Show
from sensorkit.messages import (
    PRESS,
    Command,
    File,
    Limits,
    Origin,
    Person,
    Quote,
    Receipt,
    Standing,
    Unread,
)
from sensorkit.wire import GatewayError, Handler, Json, Wire

State = Literal["connecting", "connected", "waiting", "failed"]

MOST_MENTIONS = 100

log = logging.getLogger(__name__)


class Gateway:
    """The sensor's handle on the service, made by `run`. Use it on the event loop only."""

    def __init__(self, wire: Wire, deliveries: Deliveries, hello: Json, session: Json) -> None:
        meta = hello.get("_meta") or {}
        limits = meta.get("purrcat.limits") or {}
        self.language: str = meta.get("purrcat.language", "en")
        self.chat_languages = deliveries.languages  # Of the chats that have been written to.
        self.timezone: str = meta.get("purrcat.timezone", "UTC")  # An IANA name.
        self.limits = Limits(**{f.name: limits[f.name] for f in fields(Limits) if f.name in limits})
        self.commands = tuple(
            Command(*(each[f.name] for f in fields(Command)))
            for each in meta.get("purrcat.commands") or ()
        )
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

    def on_draft(self, show: Show, every: float = 1.0) -> None:
        """Have `show` called with a turn's progress, at most once in `every` seconds and less
        often as it goes on. It never runs beside its chat's delivery, nor after the one with its
        key. If it raises, that turn's progress is given up."""
        self._deliveries.drafts.start(show, every)

    def on_turn_end(self, end: End) -> None:
        """Have `end` called after a turn's last delivery. A restart may lose the call. It is also
        called before an answer whose draft is buried: see `TurnEnd.moved`."""
        self._deliveries.end = end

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
        quotes: Sequence[Quote] = (),
        unread: Sequence[Unread] = (),
        mentions: Sequence[Person] = (),
        meta: Json | None = None,
    ) -> Receipt:
        """Pass a message on, and return once it is committed. Raises `GatewayError` if not.

        Recordings among `files` are transcribed. A person's files or quotes without a text wait
        a little for the one that follows. `meta` is added to the prompt's `_meta`.
        """
        if origin and not text.startswith("/"):  # A command's answer does it, if there is one.
            self._deliveries.drafts.mark_buried(origin.chat_id, origin.thread_id)
        given = {
            "purrcat.origin": origin and vars(origin),
            "purrcat.quotes": [
                {"sender": each.sender, "text": each.text} | ({"own": True} if each.own else {})
                for each in quotes
            ],
            "purrcat.unread": list(map(vars, unread)),
            "purrcat.mentions": list(map(vars, mentions[:MOST_MENTIONS])),
            "purrcat.more": bool(origin and (files or quotes) and not text.strip()),
        }
        known = {name: value for name, value in given.items() if value}
        return await self._prompt(text, known | (meta or {}), files)

    async def press(self, command: str, origin: Origin) -> Receipt:
        """Pass on a button's command as its presser's. `message_id` must tell presses apart."""
        pressed = replace(origin, message_id=PRESS + origin.message_id, mentioned=True)
        return await self.prompt(command, pressed, meta={"purrcat.pressed": True})

    async def standing(self, origin: Origin) -> Standing:
        """Ask whether the sender is known: before a download, so that strangers cost nothing."""
        meta = {"purrcat.origin": vars(origin)}
        result = await self._wire.request("_purrcat/standing", {"_meta": meta})
        return Standing(*(bool(result.get(key)) for key in ("known", "pairing", "asked")))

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
        outcome = (result.get("_meta") or {}).get("purrcat.outcome", "ignored")
        return Receipt(bool(result.get("accepted")), result.get("reason") or "", outcome)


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
