"""Describes Telegram to the messenger base."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sensorkit import Command, Gateway, Json
from sensorkit.courier import Courier
from sensorkit.messenger import EditedDrafts, Health, Pacer, Platform, Rate, Traits, aside
from sensorkit.recent import Recent
from telegram_sensor.api import Api
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats, is_group
from telegram_sensor.polling import Polling, ask
from telegram_sensor.receiver import TelegramReceiver
from telegram_sensor.sender import Content, TelegramSender

TRAITS = Traits(
    download_bytes=20 << 20,
    upload_bytes=range(1, (50 << 20) + 1),
    draft_seconds=1,
)


def new_pacer() -> Pacer:
    """Allow one a second to a chat, in bursts of three; 20 a minute to a group; 30 a second."""
    return Pacer([Rate(3, 3), Rate(20, 64, only=is_group)], overall=[Rate(30, 1)])


async def telegram(gateway: Gateway, health: Health, api: Api) -> Platform[Content]:
    """Sign in, however long that takes, and offer the menu of commands."""
    health.connection("connecting")
    me = await health.retry(partial(ask, api, "getMe"))
    chats, buttons, pacer = Chats(me["id"]), Buttons(), new_pacer()
    (shown := Recent("shown")).migrate(shown, chats.convert_shown)
    sender = TelegramSender(api, health.words, chats, buttons, Courier(pacer))
    backlog = Path(os.environ["PURRCAT_STATE_DIR"], f"backlog-{me['id']}.json")
    polling = Polling(api, health, backlog)
    file_bytes = min(TRAITS.download_bytes, gateway.limits.file_bytes)
    receiver = TelegramReceiver(polling, api, health.words, me, chats, buttons, sender, file_bytes)
    drafts = EditedDrafts(
        sender.render_draft,
        render_closed=lambda words, moved: sender.render(words),
        # Half of a group's 20 messages a minute is kept for answers.
        share=Pacer([Rate(3, 18, only=is_group)]),
        apart=lambda chat: not is_group(chat),
    )
    offer = partial(api.call, "setMyCommands", commands=_menu(gateway.commands))
    aside("set the menu of commands", sender.courier.persist("", offer))
    return Platform(
        receiver,
        sender,
        pacer,
        TRAITS,
        editing=sender,
        deleting=sender,
        reacting=sender,
        drafts=drafts,
        listening=receiver,
    )


def _menu(commands: Sequence[Command]) -> list[Json]:
    return [
        {"command": each.name, "description": f"{each.about} {each.args}".strip()[:256]}
        for each in commands
        if re.fullmatch(r"[a-z0-9_]{1,32}", each.name) and each.about
    ][:100]
