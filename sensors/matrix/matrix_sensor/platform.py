"""Describes Matrix to the messenger base."""

from pathlib import Path

from matrix_sensor.account import Account
from matrix_sensor.client import Client
from matrix_sensor.direct_rooms import DirectRooms
from matrix_sensor.identity import Identity
from matrix_sensor.invitations import Invitations
from matrix_sensor.keys import Keys
from matrix_sensor.queues import Queues
from matrix_sensor.receiver import MatrixReceiver
from matrix_sensor.rooms import Rooms
from matrix_sensor.sender import MatrixSender
from matrix_sensor.state import State
from matrix_sensor.syncing import Syncing
from matrix_sensor.typing_sign import Typing
from sensorkit import Gateway, Json
from sensorkit.courier import Courier
from sensorkit.messenger import EditedDrafts, Health, Pacer, Platform, Rate, Traits

DRAFT_SECONDS = 2.0  # Synapse allows ten events at once, and then one in five seconds.


def matrix(
    gateway: Gateway, health: Health, account: Account, address: str, folder: Path
) -> Platform[Json]:
    folder.mkdir(parents=True, exist_ok=True)
    client, state = Client(address, folder), State.load(folder / "state.json")
    rooms, keys = Rooms(client), Keys(client)
    identity = Identity(client, account, health, folder)
    invitations = Invitations(gateway, client, rooms, state)
    syncing = Syncing(client, account, address, health, state, rooms, keys, identity, invitations)
    # Each homeserver has a rate of its own, and says how long to wait once it is reached.
    pacer = Pacer([Rate(10, 1)], overall=[Rate(30, 1)])
    commands = {command.name for command in gateway.commands}
    direct = DirectRooms(client, rooms, health.words)
    sender = MatrixSender(client, rooms, direct, keys, health.words, commands, Courier(pacer))
    queues = Queues(client, state)
    receiver = MatrixReceiver(gateway, syncing, client, state, rooms, keys, queues, sender)
    return Platform(
        receiver,
        sender,
        pacer,
        Traits(download_seconds=60, draft_seconds=DRAFT_SECONDS, drops_repeats=True),
        editing=sender,
        reacting=Typing(client),
        drafts=EditedDrafts(sender.render_draft, sender.render_closed, resumes=False),
        history=receiver,
    )
