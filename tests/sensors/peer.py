"""The gateway's end of a sensor's stdio, under a test's control."""

import asyncio
import base64
import contextlib
import json
import os
import sys
import time
import uuid
from pathlib import Path

SENSORS = Path(__file__).parents[2] / "sensors"
FEISHU = SENSORS / "feishu" / "feishu.py"


class Peer:
    python = sys.executable

    def __init__(self, script, folder, env=None, language="en"):
        self.script, self.folder, self.language = script, folder, language
        self.env = {"PYTHONPATH": str(SENSORS), "PURRCAT_STATE_DIR": str(folder), **(env or {})}
        self.received = []
        self.holding = False
        self.strangers = set()  # The ids of people and chats.
        self.pairing = False
        self.hello = {"purrcat.language": language, "purrcat.limits": {"file_bytes": 9}}
        self.outcome = {"result": {"accepted": True, "promptId": "p"}}

    async def __aenter__(self):
        with (self.folder / "log").open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                self.python,
                self.script,
                env={"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1", **self.env},
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                limit=1 << 25,
            )
        self._reading = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *_):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()
        await self._reading
        self.process.stdin.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def calls(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    def _prompts(self, kind):
        marked = [p for p in self.calls("session/prompt") if kind in p["_meta"]]
        return [(p["prompt"][0]["text"], p["_meta"][kind]) for p in marked]

    @property
    def heard(self):
        return self._prompts("purrcat.origin")

    @property
    def notices(self):
        return [text for text, _ in self._prompts("purrcat.notice")]

    @property
    def states(self):
        return [status["state"] for status in self.calls("_purrcat/status")]

    def acks(self, delivery):
        return [ack for ack in self.calls("_purrcat/ack") if ack["deliveryId"] == delivery]

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not (result := condition()):
                assert not self._reading.done(), self.log
                await asyncio.sleep(0.01)
        return result

    def write(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def offer(self, content, chat="oc_dm", delivery=None, **target):
        """Send a text, or a (name, mime, bytes) file, and return the delivery's id."""
        delivery = delivery or uuid.uuid4().hex
        meta = {"purrcat.delivery_id": delivery, "purrcat.target": {"chat_id": chat, **target}}
        if isinstance(content, str):
            text = {"type": "text", "text": content}
            update = {"sessionUpdate": "agent_message_chunk", "content": text}
            self.write(method="session/update", params={"update": update, "_meta": meta})
        else:
            name, mime, data = content
            file = {"name": name, "mime": mime, "content_b64": base64.b64encode(data).decode()}
            self.write(method="_purrcat/file", params={**file, "_meta": meta})
        return delivery

    async def deliver(self, *args, **kwargs):
        """Offer, wait for the acknowledgement, and return its error, if any."""
        delivery = self.offer(*args, **kwargs)
        return (await self.until(lambda: self.acks(delivery)))[0].get("error")

    async def listen(self, chat, since=None):
        """Listen to this group alone, or with None to none, and wait until the sensor knows."""
        groups = {str(chat): since or time.time() - 60} if chat else {}
        self.write(
            id=(call := uuid.uuid4().hex), method="_purrcat/listening", params={"groups": groups}
        )
        await self.until(lambda: any(each.get("id") == call for each in self.received))

    def talk(self, what):
        """List all that was "said" in a history, "edited" or "recalled"."""
        return [each for news in self.calls("_purrcat/talk") for each in news.get(what, ())]

    def on_disk(self):
        """Give all that the sensor's folder holds."""
        held = b""
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with contextlib.suppress(FileNotFoundError):  # It has just been renamed.
                held += path.read_bytes()
        return held

    def knows(self, params):
        origin = params["_meta"].get("purrcat.origin", {})
        return not {origin.get("sender_id"), origin.get("chat_id")} & set(map(str, self.strangers))

    def receipt(self, request):
        """The answer to a prompt, or None to hold it."""
        return None if self.holding else self.outcome

    async def _read(self):
        async for line in self.process.stdout:
            message = json.loads(line)
            self.received.append(message)
            match message.get("method"):
                case "initialize":
                    self.write(id=message["id"], result={"protocolVersion": 1, "_meta": self.hello})
                case "session/new":
                    self.write(id=message["id"], result={"sessionId": "s1"})
                case "_purrcat/standing":
                    standing = {"known": self.knows(message["params"]), "pairing": self.pairing}
                    self.write(id=message["id"], result=standing)
                case "_purrcat/talk" | "_purrcat/cannot_listen":
                    self.write(id=message["id"], result={})
                case "session/prompt" if answer := self.receipt(message):
                    self.write(id=message["id"], **answer)
