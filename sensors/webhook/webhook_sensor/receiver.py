"""Checks one request, and answers it once the gateway has stored it."""

import asyncio
import logging
import math
import time

from aiohttp import web

from sensorkit import Gateway, GatewayError, Json
from sensorkit.pacing import Pacer, Rate
from webhook_sensor import senders

RATE = Rate(300, 60)  # For each webhook. Only what is signed counts, so strangers use none up.
READ_SECONDS = 10
BODIES_IN_MEMORY = 64  # Of the largest size, while they are being read.

log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._largest = gateway, gateway.limits.message_bytes
        self._secrets: dict[str, str] | None = None  # Until the gateway has given them.
        self._pacer, self._held_bytes = Pacer([RATE]), 0

    def configure(self, params: Json) -> None:
        self._secrets = params.get("webhooks", self._secrets)

    async def take(self, request: web.Request) -> web.Response:
        name, headers = request.match_info["name"].lower(), request.headers
        if self._secrets is None:
            raise _try_later()
        if (request.content_length or 0) > self._largest:
            raise self._too_large()
        secret = self._secrets.get(name)
        has_token = bool(secret and senders.has_token(headers, secret))
        if not secret or not (has_token or senders.SIGNATURE in headers):
            raise _unknown()
        body = await self._read(request, is_proven=has_token)
        if not (has_token or senders.is_signed(headers, secret, body)):
            raise _unknown()
        if (seconds := self._pacer.claim(name, time.monotonic())) > 0:
            text = f"A webhook takes {RATE.calls} deliveries a minute."
            raise web.HTTPTooManyRequests(text=text, headers=_retry_after(seconds))
        delivery = {
            "name": name,
            "id": senders.delivery_id(headers, body),
            "event": senders.event_of(headers),
            "body": senders.text_of(body, request.content_type),
            "ping": senders.is_ping(headers),
        }
        return await self._pass_on(delivery)

    async def _read(self, request: web.Request, *, is_proven: bool) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for piece in request.content.iter_any():
                    body += piece
                    self._held_bytes += len(piece)
                    if len(body) > self._largest:
                        raise self._too_large()
                    if not is_proven and self._held_bytes > BODIES_IN_MEMORY * self._largest:
                        raise _try_later()
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except (ConnectionError, web.RequestPayloadError):
            raise web.HTTPBadRequest from None
        finally:
            self._held_bytes -= len(body)
        return bytes(body)

    async def _pass_on(self, delivery: Json) -> web.Response:
        try:
            result = await self._gateway.request("_purrcat/webhook", delivery)
        except GatewayError as error:
            log.warning("The gateway could not take a delivery for %s: %s", delivery["name"], error)
            raise _try_later() from None
        match result.get("reason"):
            case None:
                return web.Response(status=202, text="Accepted.")
            case "large":
                raise self._too_large()
            case "full":
                text = "Too many deliveries wait for this webhook."
                raise web.HTTPTooManyRequests(text=text, headers=_retry_after(60))
        raise _unknown()

    def _too_large(self) -> web.HTTPException:
        text = f"A delivery may have {self._largest:,} bytes (limits.message_bytes)."
        return web.HTTPRequestEntityTooLarge(self._largest, self._largest + 1, text=text)


def _unknown() -> web.HTTPException:
    text = "No webhook has this name and secret."
    return web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})


def _try_later() -> web.HTTPException:
    return web.HTTPServiceUnavailable(text="Not stored. Send it again.", headers=_retry_after(5))


def _retry_after(seconds: float) -> dict[str, str]:
    return {"Retry-After": str(math.ceil(seconds))}
