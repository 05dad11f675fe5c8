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

from sensorkit import Gateway, TurnEnd, run
from sensorkit.catalogue import Catalogue
from telegram_sensor.api import Api, configured_base, configured_token
from telegram_sensor.backlog import Backlog
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.downloads import Downloads
from telegram_sensor.drafts import Drafts
from telegram_sensor.link import Link
from telegram_sensor.listener import Listener
from telegram_sensor.post import Pace, Post
from telegram_sensor.presses import Presses
from telegram_sensor.sender import Sender
from telegram_sensor.signs import Signs


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    pasted = os.environ.get("TELEGRAM_BOT_TOKEN", "").strip()
    base, token = configured_base(), configured_token()
    if not (token and base):
        problem = "bad_base" if token else "wrong" if pasted else "missing"
        gateway.status("failed" if pasted else "waiting", words(f"{problem}_status"))
        await gateway.notice(words(problem))
        return
    try:
        api = Api(base, token)
    except ValueError:
        gateway.status("failed", words("bad_proxy_status"))
        await gateway.notice(words("bad_proxy"))
        return

    link = Link(gateway, api, words)
    me = await link.sign_in()
    chats, buttons, downloads = Chats(me["id"]), Buttons(), Downloads(api, gateway.limits)
    post, pace = Post(api, chats), Pace()
    sender, signs = Sender(post, pace, words, chats, buttons), Signs(api, pace, chats)
    drafts = Drafts(post, pace, chats, buttons, sender)
    presses = Presses(gateway, words, chats, buttons, signs, sender)
    listener = Listener(gateway, words, me, chats, buttons, downloads, signs, presses)

    async def end_turn(end: TurnEnd) -> None:
        signs.answered(end)
        await drafts.close(end)

    gateway.on_delivery(drafts.deliver)
    gateway.on_draft(drafts.show)
    gateway.on_turn_end(end_turn)
    signs.offer_menu(gateway.commands)
    backlog = Backlog(Path(os.environ["PURRCAT_STATE_DIR"], f"backlog-{me['id']}.json"))
    await link.poll(listener.hear, backlog)


if __name__ == "__main__":
    run("telegram", main)
