"""Reads what has been said in a room since the last sync, with nothing left out."""

import json
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from matrix_sensor.client import Client, endpoint
from matrix_sensor.keys import ENCRYPTED
from matrix_sensor.reading import part
from matrix_sensor.rooms import MEMBER, PRESENT, STATE
from sensorkit import Json
from sensorkit.messenger import Refused

REDACTION = "m.room.redaction"
MESSAGES = ("m.room.message", "m.sticker", ENCRYPTED, REDACTION)
TYPES = [*MESSAGES, *STATE]
PAGE = 100
MOST_PAGES = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Said:
    room_id: str
    event: Json
    alone: bool  # The sender and the bot were the only ones there at the time.


@dataclass(frozen=True)
class News:
    said: list[Said]  # Oldest first.
    arrival: str = ""  # The event by which the bot joined, if it just has.


def sync_filter() -> str:
    nothing: Json = {"not_types": ["*"]}
    room = {
        "timeline": {"types": TYPES, "limit": PAGE},
        "state": {"types": STATE},
        "ephemeral": nothing,
        "account_data": nothing,
    }
    return json.dumps({"room": room, "presence": nothing, "account_data": nothing})


async def news(client: Client, room_id: str, timeline: Json, since: str, people: set[str]) -> News:
    """Walk back from the present, in which the room has `people`, undoing who came and went."""
    said: list[Said] = []
    async for event in _newest_first(client, room_id, timeline, since):
        who, before = event.get("state_key"), part(event, "unsigned", "prev_content")
        if who is None:
            if event["type"] in MESSAGES and event["sender"] != client.user_id:
                said.append(Said(room_id, event, people == {event["sender"]}))
        elif event["type"] == MEMBER and who != client.user_id:
            people = people | {who} if before.get("membership") in PRESENT else people - {who}
        elif event["type"] == MEMBER and before.get("membership") != "join":
            # Nobody has written to it unheard in a room that it made, and so joined uninvited.
            return News(said[::-1], event["event_id"] if before else "")
    return News(said[::-1])


async def _newest_first(
    client: Client, room_id: str, timeline: Json, since: str
) -> AsyncIterator[Json]:
    for event in reversed(timeline.get("events", ())):
        yield event
    start = timeline.get("limited") and timeline.get("prev_batch")
    for number in range(MOST_PAGES):
        if not start:
            return
        query = {"from": start, "to": since, "dir": "b", "limit": PAGE}
        path = endpoint("rooms", room_id, "messages", filter=json.dumps({"types": TYPES}), **query)
        try:
            with client.stalls.watch(f"gap in {room_id} {number}", since):
                page = await client.call("GET", path)
        except Refused as refusal:
            log.warning("Cannot read what was missed in %s: %s", room_id, refusal)
            return
        for event in page["chunk"]:
            yield event
        start = page.get("end") != start and page.get("end")
    log.warning("Read only the last %d events missed in %s", PAGE * MOST_PAGES, room_id)
