"""The gateway's end of the Telegram sensor's stdio, and the stand-in at its other end."""

import contextlib
import itertools
import uuid

from tests.fakes.telegram.server import Telegram, person
from tests.sensors.peer import SENSORS, Peer

SCRIPT = SENSORS / "telegram" / "telegram.py"
FILE_BYTES = 1000
COMMANDS = [
    {"name": "new", "args": "[NAME]", "about": "Start a session", "owners_only": False},
    {"name": "long", "args": "", "about": "long " * 99, "owners_only": True},
    {"name": "no-dashes", "args": "", "about": "Telegram refuses this name", "owners_only": True},
]
# The real script, with its long waits cut short.
HURRIED = f"""
import asyncio, runpy, sys
sys.path.insert(0, {str(SCRIPT.parent)!r})
from telegram_sensor import api as telegram_api, polling as telegram_polling
{{settings}}
sleep = asyncio.sleep
asyncio.sleep = lambda seconds: sleep(0.1 if seconds == 149 else seconds)
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


class Sensor(Peer):
    def __init__(self, telegram, folder, env=None, language="en", hurried=None):
        script = SCRIPT
        if hurried is not None:
            script = folder / "hurried.py"
            script.write_text(HURRIED.format(settings="\n".join(hurried)))
        super().__init__(script, folder, telegram.env | (env or {}), language)
        self.telegram = telegram
        self.hello |= {"purrcat.commands": COMMANDS, "purrcat.limits": {"file_bytes": FILE_BYTES}}
        self.held = {}  # Prompts with the text "hold" get no receipt until `release`.
        self._numbers = itertools.count(2000)

    def someone(self, name="Ann"):
        """A new person, whose direct chat has rates of its own."""
        return person(next(self._numbers), name)

    def new_group(self):
        return -(10**12) - next(self._numbers)

    def prompts(self, chat):
        """Each as one flat dictionary: its text, files, origin, quotes and so on."""
        found = []
        for prompt in self.calls("session/prompt"):
            meta = {key.removeprefix("purrcat."): value for key, value in prompt["_meta"].items()}
            if meta.get("origin", {}).get("chat_id") == str(chat):
                [text, *files] = prompt["prompt"]
                found.append({"text": text["text"], "files": files, **meta["origin"], **meta})
        return found

    async def hears(self, *args, **kwargs):
        """Say something, and return the prompts that it led to."""
        before = len(self.calls("session/prompt"))
        message = self.telegram.say(*args, **kwargs)
        await self.telegram.confirmed(message)
        new = len(self.calls("session/prompt")) - before
        return self.prompts(message["chat"]["id"])[-new:] if new else []

    def notify(self, method, chat, params, thread_id=None, reply_to=None, **meta):
        target = {"chat_id": str(chat), "thread_id": thread_id, "reply_to": reply_to}
        if "buttons" in meta:
            meta["buttons"] = [{"label": k, "command": v} for k, v in meta["buttons"].items()]
        meta = {f"purrcat.{key}": value for key, value in (meta | {"target": target}).items()}
        self.write(method=method, params={**params, "_meta": meta})

    def post(self, chat, content, delivery_id=None, **meta):
        """Offer a text, or the parameters of a file."""
        meta["delivery_id"] = delivery_id or uuid.uuid4().hex
        if isinstance(content, str):
            update = {"sessionUpdate": "agent_message_chunk", "content": {"text": content}}
            self.notify("session/update", chat, {"update": update}, **meta)
        else:
            self.notify("_purrcat/file", chat, content, **meta)
        return meta["delivery_id"]

    async def send(self, *args, **kwargs):
        """Post, wait for the acknowledgement, and return its error, if any."""
        delivery = self.post(*args, **kwargs)
        return (await self.until(lambda: self.acks(delivery)))[0].get("error")

    def draft(self, chat, key, text, tool="", **meta):
        params = {"key": key, "text": text, "tool": tool}
        self.notify("_purrcat/draft", chat, params, buttons={"Stop": "/stop"}, **meta)

    def release(self):
        for number, answer in self.held.items():
            self.write(id=number, **answer)
        self.held.clear()

    def receipt(self, request):
        answer = self._answer(request["params"])
        if request["params"]["prompt"][0]["text"] != "hold":
            return answer
        self.held[request["id"]] = answer
        return None

    def _answer(self, params):
        command = params["prompt"][0]["text"].startswith("/")
        outcome = "declined" if not self.knows(params) else "obeyed" if command else "turn"
        return {"result": {"accepted": True, "_meta": {"purrcat.outcome": outcome}}}


@contextlib.asynccontextmanager
async def connected(folder, **options):
    async with Telegram() as telegram, Sensor(telegram, folder, **options) as sensor:
        await sensor.until(lambda: "connected" in sensor.states)
        yield sensor
    assert "Traceback" not in sensor.log.replace("cannot be read\nTraceback", "")
