"""Describes Feishu to the messenger base. Import it only after `sdk.load`."""

from feishu_sensor.api import Api
from feishu_sensor.app import App
from feishu_sensor.buttons import Buttons
from feishu_sensor.chats import Chats
from feishu_sensor.client import Client
from feishu_sensor.connection import Connection
from feishu_sensor.documents.calls import Calls
from feishu_sensor.documents.reading import FeishuDocuments
from feishu_sensor.documents.wiki import Wiki
from feishu_sensor.health import AppHealth
from feishu_sensor.history import FeishuHistory
from feishu_sensor.people import People
from feishu_sensor.receiver import FeishuReceiver
from feishu_sensor.sender import FeishuSender, Piece
from feishu_sensor.streams import Streams
from feishu_sensor.talk import FeishuTalk
from sensorkit.messenger import Pacer, Platform, Rate, Traits
from sensorkit.recent import Recent


def feishu(
    app: App, health: AppHealth, timezone: str, draft_seconds: float, wiki_calls: int
) -> tuple[Platform[Piece], FeishuDocuments]:
    Recent("keyed").migrate(Recent("shown"), _without_topic)
    pacer = Pacer([Rate(5, 1)], overall=[Rate(50, 1), Rate(1000, 60)])
    api = Api(client := Client(app), health, pacer)
    chats, people = Chats(api), People(api, app.id)
    history = FeishuHistory(api, people, health, timezone)
    talk = FeishuTalk(api, people, health, timezone)
    buttons = Buttons(api, health, chats, people)
    streams = Streams(api, chats, buttons, pacer, health.words)
    sender = FeishuSender(api, health, chats, buttons, streams)
    connection = Connection(app, health)
    receiver = FeishuReceiver(connection, api, health, chats, people, talk, buttons, timezone)
    traits = Traits(
        download_files=20,
        upload_bytes=range(1, (30 << 20) + 1),
        draft_seconds=draft_seconds,
        drops_repeats=True,  # For an hour.
        redelivers=True,
    )
    platform = Platform(
        receiver,
        sender,
        pacer,
        traits,
        sender,
        reacting=api,
        streaming=streams,
        history=history,
        listening=talk,
        backfill=talk,
    )
    calls = Calls(client, health)
    return platform, FeishuDocuments(calls, Wiki(calls, wiki_calls), people, timezone)


def _without_topic(place: str, message_id: str) -> dict[str, str]:
    """Convert the note of a keyed card as version 0.1 stored it."""
    chat, _, key_and_number = place.split(" ", 2)
    return {f"{chat} {key_and_number}": message_id}
