# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "lark-oapi==1.7.5",  # Exact, because sdk.py and connection.py build on its insides.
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

from feishu_sensor import sdk
from feishu_sensor.app import WIKI_CALLS, App, clean, draft_seconds, wiki_calls
from feishu_sensor.health import AppHealth
from sensorkit import Gateway, run
from sensorkit.documents import serve_documents
from sensorkit.messenger import Problem, serve_platform


async def main(gateway: Gateway) -> None:
    app = App.from_environment()
    health = AppHealth(gateway, app)
    if not app.host:
        await health.fail(Problem("bad_domain"))
        return
    credentials = {"FEISHU_APP_ID": app.id, "FEISHU_APP_SECRET": app.secret}
    if missing := [name for name, value in credentials.items() if not value]:
        await health.ask_for(missing)
        return

    health.connection("connecting", health.words("loading"))
    await asyncio.to_thread(sdk.load)
    from feishu_sensor.platform import feishu

    if (seconds := draft_seconds(clean(os.environ.get("FEISHU_STREAM")))) is None:
        await gateway.notice(health.words("bad_stream"))
    if (calls := wiki_calls(clean(os.environ.get("FEISHU_WIKI_CALLS")))) is None:
        await gateway.notice(health.words("bad_wiki_calls"))
    seconds, calls = 1 if seconds is None else seconds, calls or WIKI_CALLS
    platform, documents = feishu(app, health, gateway.timezone, seconds, calls)
    serve_documents(gateway, documents)
    await serve_platform(gateway, health, platform)


if __name__ == "__main__":
    run("feishu", main, default_chat=clean(os.environ.get("FEISHU_CHAT_ID")))
