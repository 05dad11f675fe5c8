"""The real Feishu sensor between the stand-in and a gateway that a test controls.

A test module that takes the fixtures here shares one sensor process among its tests.
"""

import base64
import uuid

import pytest
import pytest_asyncio

from tests.fakes.feishu.rest import SCOPES
from tests.fakes.feishu.server import Feishu, new_id
from tests.sensors.peer import FEISHU, Peer

FILE_BYTES = 300
STOP = [("Stop", "/stop")]
HURRIED = f"""
import runpy, sys, sensorkit.courier
sensorkit.courier.Backoff.pause = lambda *_: 0.05
sys.path.insert(0, {str(FEISHU.parent)!r})
runpy.run_path({str(FEISHU)!r}, run_name="__main__")
"""


def receipt(outcome):
    return {"result": {"accepted": True, "_meta": {"purrcat.outcome": outcome}}}


def labelled(buttons):
    return [{"label": label, "command": command} for label, command in buttons]


class Gateway(Peer):
    """It knows everyone but `strangers`."""

    def __init__(self, folder, env, hurried=False):
        """`hurried` takes the pauses out of its retries."""
        script = folder / "hurried.py" if hurried else FEISHU
        if hurried:
            script.write_text(HURRIED)
        super().__init__(script, folder, {"FEISHU_STREAM": "0.2", "TZ": "EST5", **env})
        self.hello["purrcat.limits"] = {"file_bytes": FILE_BYTES}
        self.hello["purrcat.timezone"] = "Asia/Shanghai"

    @property
    def prompts(self):
        """People's prompts, each with `text`, `files` by name, and its meta without the prefix."""
        return [
            {
                "text": params["prompt"][0]["text"],
                "files": {
                    block["resource"]["uri"]: base64.b64decode(block["resource"]["blob"])
                    for block in params["prompt"][1:]
                },
                **{name.removeprefix("purrcat."): it for name, it in params["_meta"].items()},
            }
            for params in self.calls("session/prompt")
            if "purrcat.origin" in params["_meta"]
        ]

    async def post(self, *args, **kwargs):
        """Deliver a message as `offer_with` does, which must arrive whole."""
        assert list(await self.offer_with(*args, **kwargs)) == ["deliveryId"]

    async def offer_with(self, text, chat, buttons=(), field=None, thread=None, **meta):
        """Offer more than text, and return the acknowledgement. `meta` is without the prefix."""
        delivery = meta.setdefault("delivery_id", uuid.uuid4().hex)
        meta |= {"buttons": labelled(buttons), "field": field and labelled([field])[0]}
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        self._tell("session/update", {"update": update}, chat, thread, meta)
        [ack] = await self.until(lambda: self.acks(delivery))
        return ack

    def draft(self, chat, text, tool="", thread=None):
        params = {"key": "turn", "text": text, "tool": tool}
        self._tell("_purrcat/draft", params, chat, thread, {"buttons": labelled(STOP)})

    def end_turn(self, chat, answers=()):
        meta = {"key": "turn", "answers": answers}
        self._tell("_purrcat/turn_end", {"stopReason": "cancelled"}, chat, None, meta)

    def _tell(self, method, params, chat, thread, meta):
        meta = {**meta, "target": {"chat_id": chat, "thread_id": thread}}
        prefixed = {f"purrcat.{name}": value for name, value in meta.items()}
        self.write(method=method, params={**params, "_meta": prefixed})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(tmp_path_factory):
    async with Feishu() as feishu, Gateway(tmp_path_factory.mktemp("feishu"), feishu.env) as peer:
        await feishu.connected()
        await feishu.say("hello", group=True, mention=True, chat="oc_team")
        await feishu.until(lambda: "GET application/v6/scopes" in feishu.calls)
        yield feishu, peer


@pytest.fixture
def feishu(running):
    feishu = running[0]
    for record in (feishu.sent, feishu.downloads, feishu.calls, feishu.reactions):
        record.clear()
    feishu.scopes, feishu.refuses = set(SCOPES), lambda call, body: None
    feishu.audits, feishu.pushes_talk, feishu.opens_forwards = False, True, False
    return feishu


@pytest.fixture
def peer(running):
    peer = running[1]
    peer.received.clear()
    peer.outcome, peer.holding, peer.pairing = receipt("obeyed"), False, False
    return peer


@pytest.fixture
def chat():
    return new_id("oc")
