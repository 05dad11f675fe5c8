"""What hearing and answering both work with."""

from dataclasses import dataclass

from feishu_api import Api
from feishu_chats import Chats
from feishu_health import Health
from feishu_people import People
from feishu_seen import Seen
from sensorkit import Gateway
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
