"""Runs a platform as a sensor."""

from functools import partial
from typing import Any

from sensorkit.gateway import Gateway
from sensorkit.messages import Delivery, TurnEnd
from sensorkit.messenger.health import Health
from sensorkit.messenger.intake import Intake
from sensorkit.messenger.platform import Platform
from sensorkit.messenger.seen import Seen
from sensorkit.messenger.sent import Sent
from sensorkit.messenger.writer import Writer


async def serve_platform(gateway: Gateway, health: Health, platform: Platform[Any]) -> None:
    """Pass the platform's messages in and the gateway's deliveries out, for ever."""
    sent, seen = Sent(platform.sender.chat_of), Seen(platform.reacting)
    intake = Intake(gateway, platform, health.words, sent, seen)
    writer = Writer(platform, health, sent)

    async def deliver(delivery: Delivery) -> None:
        await writer.deliver(delivery)
        if delivery.stop:  # A restart may lose the turn's end, but not this.
            seen.unmark(delivery.target, delivery.answers)

    async def end_turn(end: TurnEnd) -> None:
        seen.unmark(end.target, end.answers)
        await writer.close(end)

    if platform.traits.draft_seconds:
        gateway.on_draft(writer.show, platform.traits.draft_seconds)
    gateway.on_turn_end(end_turn)
    gateway.on_delivery(deliver)
    health.connection("connecting")
    while True:
        await health.retry(partial(platform.receiver.receive, intake))
        writer.stalls.answered()
