# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "aiohttp>=3.12,<4",
#     "aiohttp-socks>=0.10",
#     "markdown-it-py>=4,<5",
# ]
# ///
"""Telegram, by long polling."""

import os
from pathlib import Path

from sensorkit import Gateway, run
from sensorkit.messenger import Health, Problem, serve_platform
from telegram_sensor.api import Api
from telegram_sensor.platform import telegram


async def main(gateway: Gateway) -> None:
    health = Health(gateway, Path(__file__).parent)
    if not os.environ.get("TELEGRAM_BOT_TOKEN", "").strip():
        await health.ask_for(["TELEGRAM_BOT_TOKEN"])
        return
    try:
        api = Api()
    except Problem as problem:
        await health.fail(problem)
        return
    await serve_platform(gateway, health, await telegram(gateway, health, api))


if __name__ == "__main__":
    run("telegram", main)
