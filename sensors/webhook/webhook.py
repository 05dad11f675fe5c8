# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp>=3.12,<4"]
# ///
"""Takes `POST /hooks/NAME` on a port of its own, and passes on what is signed right."""

import asyncio
import os
from pathlib import Path

from aiohttp import web

from sensorkit import Gateway, run
from sensorkit.catalogue import Catalogue
from webhook_sensor.receiver import Receiver

RETRY_SECONDS = 5


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    host = os.environ.get("WEBHOOK_HOST", "").strip() or "127.0.0.1"
    port = os.environ.get("WEBHOOK_PORT", "").strip() or "8766"
    receiver, app = Receiver(gateway), web.Application()
    gateway.on("_purrcat/configure", receiver.configure)
    app.router.add_post("/hooks/{name}{slash:/?}", receiver.take)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    while not runner.addresses:
        site = None
        try:
            await (site := web.TCPSite(runner, host, int(port))).start()
        except (OSError, ValueError, OverflowError) as error:
            if site:
                await site.stop()
            fault = words("cannot_listen", host=host, port=port, cause=error)
            gateway.status("failed", fault)
            await gateway.notice(fault)
            await asyncio.sleep(RETRY_SECONDS)
    gateway.status("connected", f"{host}:{runner.addresses[0][1]}")


if __name__ == "__main__":
    run("webhook", main)
