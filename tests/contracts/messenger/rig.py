"""A messenger's real sensor, between its stand-in and a gateway that a test controls."""

import base64
import itertools
import uuid
from dataclasses import dataclass

from bot.sensor_host.environment import interpreter
from core.config.home import Home
from tests.fakes.bot import eventually
from tests.fakes.scenario import Chat
from tests.sensors.peer import Peer

FILE_BYTES = 300
HURRIED = """
import runpy, sys
sys.path.insert(0, {folder!r})
import sensorkit.courier, sensorkit.drafts, sensorkit.stalls
sensorkit.drafts.pause = sensorkit.courier.Backoff.pause = lambda *_: 0.05
sensorkit.stalls.MOST_FAILURES = 2
{hurry}
runpy.run_path({script!r}, run_name="__main__")
"""

_people = (f"person{number}" for number in itertools.count())


class Sensor(Peer):
    """Its gateway obeys commands and answers the rest with a turn, but for `strangers`."""

    def __init__(self, stand_in, folder, env):
        self._stand_in, script = stand_in, stand_in.script
        source = HURRIED.format(folder=str(script.parent), script=str(script), hurry=stand_in.hurry)
        (folder / "hurried.py").write_text(source)
        super().__init__(folder / "hurried.py", folder, env)
        self.hello["purrcat.limits"] = {"file_bytes": FILE_BYTES}
        self.failures = 0  # So many prompts cannot be stored.
        self.held = []  # The answers to the prompts that say "hold".

    async def __aenter__(self):
        if self._stand_in.own_environment:
            home, script = Home(self.folder.parent / "environments"), self._stand_in.script
            self.python = await interpreter(home, script.stem, script, recheck=False)
        await super().__aenter__()
        await self.until(lambda: "connected" in self.states)
        return self

    @property
    def prompts(self):
        """People's, each as one flat dictionary: its text, files, origin, quotes and so on."""
        return [_flat(p) for p in self.calls("session/prompt") if "purrcat.origin" in p["_meta"]]

    def receipt(self, request):
        params = request["params"]
        text = params["prompt"][0]["text"]
        if self.failures:
            self.failures -= 1
            return {"error": {"code": -32603, "message": "disk full"}}
        outcome = "declined" if not self.knows(params) else "obeyed" if text[:1] == "/" else "turn"
        outcome = "ignored" if text.startswith("/other") else outcome  # Another bot's.
        answer = {"result": {"accepted": True, "_meta": {"purrcat.outcome": outcome}}}
        if text != "hold":
            return answer
        self.held.append({"id": request["id"], **answer})
        return None


def _flat(params):
    meta = {name.removeprefix("purrcat."): value for name, value in params["_meta"].items()}
    [text, *blocks] = params["prompt"]
    files = [base64.b64decode(block["resource"]["blob"]) for block in blocks]
    return (
        {"text": text["text"], "files": files, "quotes": [], "unread": []} | meta | meta["origin"]
    )


@dataclass
class Talk:
    """One chat from both ends: the people who write in it, and the gateway that answers."""

    sensor: Sensor
    chat: Chat
    people: list[str]
    first: dict  # The prompt with which it began.

    @classmethod
    async def open(cls, sensor, platform, size=1):
        people = list(itertools.islice(_people, size))
        chat = await (platform.direct if size == 1 else platform.group)(*people)
        await chat.say(people[0], text := f"/hello {people[0]}", mention=size > 1)
        [first] = await sensor.until(lambda: [p for p in sensor.prompts if p["text"] == text])
        return cls(sensor, chat, people, first)

    @property
    def prompts(self):
        return [each for each in self.sensor.prompts if each["chat_id"] == self.first["chat_id"]][
            1:
        ]

    async def heard(self, text):
        """Wait for the prompt with that text."""
        return (await self.sensor.until(lambda: [p for p in self.prompts if p["text"] == text]))[0]

    async def say(self, text, who=0, **how):
        """Say something that is passed on as it is, and return its prompt."""
        await self.chat.say(self.people[who], text, **how)
        return await self.heard(text)

    async def texts(self):
        return [each.text for each in await self.chat.seen()]

    async def shows(self, condition):
        """Wait until `condition` holds for what the chat sees, and return that."""

        async def found():
            return condition(seen := await self.chat.seen()) and [seen]

        try:
            return (await eventually(found, 60))[0]
        except TimeoutError:
            raise AssertionError(f"the chat shows {await self.chat.seen()}") from None

    def offer(self, content, **meta):
        """Offer a text or a (name, mime, bytes) file, and return the delivery's id."""
        meta.setdefault("delivery_id", uuid.uuid4().hex)
        if isinstance(content, str):
            update = {"sessionUpdate": "agent_message_chunk", "content": {"text": content}}
            self._tell("session/update", {"update": update}, **meta)
        else:
            name, mime, data = content
            file = {"name": name, "mime": mime, "content_b64": base64.b64encode(data).decode()}
            self._tell("_purrcat/file", file, **meta)
        return meta["delivery_id"]

    async def deliver(self, content, **meta):
        """Offer something, and return what its acknowledgement says beside its id."""
        before = len(self.sensor.acks(delivery := self.offer(content, **meta)))
        ack = (await self.sensor.until(lambda: self.sensor.acks(delivery)[before:]))[0]
        return {name: value for name, value in ack.items() if name != "deliveryId"}

    def draft(self, text):
        self._tell("_purrcat/draft", {"key": "turn", "text": text}, buttons={"Stop": "/stop"})

    def end_turn(self, *answers):
        self._tell("_purrcat/turn_end", {"stopReason": "cancelled"}, key="turn", answers=answers)

    def _tell(self, method, params, buttons=None, **meta):
        meta["buttons"] = [{"label": k, "command": v} for k, v in (buttons or {}).items()]
        meta["target"] = {"chat_id": self.first["chat_id"]}
        prefixed = {f"purrcat.{name}": value for name, value in meta.items()}
        self.sensor.write(method=method, params={**params, "_meta": prefixed})
