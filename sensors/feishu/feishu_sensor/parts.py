"""What hearing and answering both work with."""

from dataclasses import dataclass

from feishu_sensor.api import Api
from feishu_sensor.chats import Chats
from feishu_sensor.health import Health
from feishu_sensor.people import People
from feishu_sensor.seen import Seen
from feishu_sensor.text import Reading
from sensorkit import Gateway, Json
from sensorkit.catalogue import Catalogue
from sensorkit.fields import Fields
from sensorkit.pacing import Pacer


@dataclass(frozen=True)
class Parts:
    gateway: Gateway
    words: Catalogue
    health: Health
    api: Api
    chats: Chats
    people: People
    seen: Seen
    pacer: Pacer
    fields: Fields

    def reading(self, message_id: str, message: Json, own_id: str = "") -> Reading:
        """Begin to read a message, whose attachments are downloaded by `message_id`."""
        mentions = message.get("mentions")
        return Reading(message_id, mentions, own_id, self.words, self.gateway.timezone)
