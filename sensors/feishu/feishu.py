# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "lark-oapi==1.7.5",  # Exact, because sdk.py and link.py build on its insides.
#     "markdown-it-py>=4,<5",
#     "python-socks[asyncio]>=2.4",
#     "requests[socks]>=2.32",
#     "tzdata",
#     "websockets>=15,<16",
# ]
# ///
"""Feishu and Lark, over the long connection."""

import asyncio
import os
from pathlib import Path

from feishu_sensor import sdk as feishu_sdk
from feishu_sensor.app import App, clean, draft_seconds, host_of
from feishu_sensor.health import Health
from sensorkit import Gateway, run
from sensorkit.catalogue import Catalogue


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    host = host_of(clean(os.environ.get("FEISHU_DOMAIN")))
    if host is None:
        gateway.status("failed", words("bad_domain_status"))
        await gateway.notice(words("bad_domain"))
        return
    app = App(
        clean(os.environ.get("FEISHU_APP_ID")), clean(os.environ.get("FEISHU_APP_SECRET")), host
    )
    health = Health(gateway, words, app)
    credentials = {"FEISHU_APP_ID": app.id, "FEISHU_APP_SECRET": app.secret}
    if missing := [name for name, value in credentials.items() if not value]:
        await health.ask_for(missing)
        return

    health.link("connecting", words("loading"))
    await asyncio.to_thread(feishu_sdk.load)
    from feishu_sensor.wiring import serve

    if (seconds := draft_seconds(clean(os.environ.get("FEISHU_STREAM")))) is None:
        await gateway.notice(words("bad_stream"))
    await serve(gateway, app, words, health, 1 if seconds is None else seconds)


if __name__ == "__main__":
    run("feishu", main, default_chat=clean(os.environ.get("FEISHU_CHAT_ID")))
