"""The real Matrix sensor, with the gateway's end under a test's control."""

import base64
import contextlib
import uuid

from tests.fakes.matrix.platform import platform
from tests.sensors.peer import SENSORS, Peer

FILE_BYTES = 100_000
HELLO = {
    "purrcat.limits": {"file_bytes": FILE_BYTES},
    "purrcat.commands": [
        {"name": name, "args": "", "about": "", "owners_only": False} for name in ("new", "pair")
    ],
}
# The sensor as it is, but for its long waits.
HURRIED = """
import runpy, sys
sys.path.insert(0, {folder!r})
import sensorkit.courier
vars(sensorkit.courier.RARELY).update(first=0.2, longest=1)
from matrix_sensor import client as matrix_client, platform as matrix_platform
from matrix_sensor import receiver as matrix_receiver, syncing as matrix_syncing
matrix_platform.DRAFT_SECONDS = 0.01
matrix_syncing.WATCHFUL_POLL_SECONDS = 0.1
{more}
runpy.run_path({folder!r} + "/matrix.py", run_name="__main__")
"""


class Sensor(Peer):
    def __init__(self, folder, env, more=""):
        script = folder / "hurried.py"
        script.write_text(HURRIED.format(folder=str(SENSORS / "matrix"), more=more))
        super().__init__(script, folder, env)
        self.hello |= HELLO
        self.outcome = {"result": {"accepted": True, "_meta": {"purrcat.outcome": "turn"}}}

    async def connected(self):
        await self.until(lambda: self.states[-1:] == ["connected"])

    def prompts(self, room):
        """What was passed on from the room: each prompt's origin, with its other parts added."""
        return [
            {
                **meta["purrcat.origin"],
                "text": prompt["prompt"][0]["text"],
                "files": [_file(block) for block in prompt["prompt"][1:]],
                "quotes": meta.get("purrcat.quotes", []),
                "unread": meta.get("purrcat.unread", []),
            }
            for prompt in self.calls("session/prompt")
            if (meta := prompt["_meta"])
            .get("purrcat.origin", {})
            .get("chat_id", "")
            .startswith(room)
        ]

    async def hears(self, room, event_id):
        def found():
            return next((p for p in self.prompts(room) if p["message_id"] == event_id), None)

        return await self.until(found)

    def asked_about(self, room):
        origins = [each["_meta"]["purrcat.origin"] for each in self.calls("_purrcat/standing")]
        return sum(origin["chat_id"].startswith(room) for origin in origins)

    async def looks_again(self, room):
        """Until a whole look at the room's invitation or guest has begun and ended."""
        before = self.asked_about(room)
        await self.until(lambda: self.asked_about(room) >= before + 2)

    def notify(self, method, chat, key, field=None, **params):
        meta = {"purrcat.target": {"chat_id": chat}, "purrcat.key": key, "purrcat.field": field}
        meta["purrcat.delivery_id"] = delivery = uuid.uuid4().hex
        self.write(method=method, params={**params, "key": key, "_meta": meta})
        return delivery

    async def deliver_keyed(self, text, chat, key, field=None):
        update = {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}
        delivery = self.notify("session/update", chat, key, field, update=update)
        await self.until(lambda: self.acks(delivery))


class World:
    """A bot account of its own, reached through a relay, and people who know its address."""

    def __init__(self, matrix, folder):
        self.matrix, self.relay, self.folder = matrix, matrix.relay, folder
        self.synapse, self.account, self.person = matrix.synapse, matrix.account, matrix.person

    def sensor(self, more="", **env):
        return Sensor(self.folder, self.matrix.env | env, more)

    async def devices(self):
        listed = await self.synapse.administer("GET", f"/v2/users/{self.account.user_id}/devices")
        return [device["device_id"] for device in listed["devices"]]


@contextlib.asynccontextmanager
async def new_world(folder):
    async with platform() as matrix:
        yield World(matrix, folder)


def direct(room, person):
    """The id of the chat, as the sensor gives it to the gateway."""
    return f"{room}|{person.id}"


def _file(block):
    return block["resource"]["uri"], block["mimeType"], base64.b64decode(block["resource"]["blob"])
