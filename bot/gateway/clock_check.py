"""Notices from the times of the owner's messages that this machine's clock is wrong."""

import time

from bot.access.people import Principal
from bot.commands.parts import Parts
from bot.sensor_protocol.messages import Origin
from core.base.conversation import OWNER_CHAT
from core.base.texts import Text

_SLACK_SECONDS = 300


def check_clock(parts: Parts, who: Principal, origin: Origin, not_before: float = 0) -> None:
    """Tell the owner, once a day, if their own message comes from a time when it cannot have been
    sent. Others' times prove nothing: on Matrix the sender's own server gives them."""
    if who.conversation == OWNER_CHAT and origin.sent_at:
        error = max(not_before - origin.sent_at, origin.sent_at - time.time())
        if error > _SLACK_SECONDS:
            name = who.target.sensor
            text = Text("gateway.wrong_clock", sensor=name, minutes=round(error / 60))
            parts.notices.tell_daily(f"clock {name}", text)
