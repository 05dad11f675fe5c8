"""Joins the parts that need lark-oapi, and routes Feishu's events to them."""

import json
import logging

from feishu_sensor.api import Api
from feishu_sensor.app import App
from feishu_sensor.chats import Chats
from feishu_sensor.client import Client
from feishu_sensor.health import Health
from feishu_sensor.link import Link
from feishu_sensor.listener import Listener
from feishu_sensor.parts import Parts
from feishu_sensor.people import People
from feishu_sensor.presses import Presses
from feishu_sensor.seen import Seen
from feishu_sensor.sender import Sender
from feishu_sensor.streams import Streams
from sensorkit import Gateway, Json
from sensorkit.catalogue import Catalogue
from sensorkit.fields import Fields
from sensorkit.pacing import Pacer, Rate

log = logging.getLogger(__name__)


async def serve(
    gateway: Gateway, app: App, words: Catalogue, health: Health, draft_seconds: float
) -> None:
    api = Api(Client(app, health), words)
    pacer = Pacer([Rate(5, 1)], overall=[Rate(50, 1), Rate(1000, 60)])
    parts = Parts(
        gateway, words, health, api, Chats(api), People(api, app.id), Seen(api), pacer, Fields()
    )
    listener, presses = Listener(parts), Presses(parts)
    streams = Streams(parts, presses)
    sender = Sender(parts, presses, streams)
    if draft_seconds:
        gateway.on_draft(streams.show, draft_seconds)
    gateway.on_turn_end(sender.end)
    gateway.on_delivery(sender.deliver)

    async def hear(payload: bytes) -> Json | None:
        try:
            envelope = json.loads(payload)
            header, event = envelope.get("header") or {}, envelope.get("event")
        except (ValueError, AttributeError) as error:
            log.warning("Ignored an event that cannot be read: %r", error)
            return None
        match header.get("event_type"):
            case "im.message.receive_v1":
                await listener.hear(event)
            case "card.action.trigger":
                return await presses.hear(header, event)
        return None

    await Link(app, health, words, hear).hold()
