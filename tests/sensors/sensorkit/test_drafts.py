"""sensorkit's part in streaming and buttons."""

import json

import pytest

from sensorkit.drafts import pause
from tests.sensors.peer import Peer

SCRIPT = """
import asyncio, json
from sensorkit import Origin, run

async def main(gateway):
    def tell(*what):
        gateway._wire.notify("told", {"what": what})

    async def show(draft):
        tell("draft", draft.text)
        if draft.text == "slow":
            await asyncio.sleep(0.3)
            tell("shown", draft.text)
        if draft.text == "closed":
            raise OSError("the stream has closed")

    async def deliver(delivery):
        tell("final", delivery.text, delivery.target.reply_to)
        if delivery.text == "press":
            await gateway.press("/stop", Origin("p1", "c", "u", "group"))

    async def end(end):
        tell("end", end.stop)

    gateway.on_draft(show, every=0.05)
    gateway.on_turn_end(end)
    gateway.on_delivery(deliver)
    await gateway.notice("ready")

run("test", main)
"""


@pytest.fixture
async def peer(tmp_path):
    (tmp_path / "sensor.py").write_text(SCRIPT)
    async with Peer(tmp_path / "sensor.py", tmp_path) as peer:
        await peer.until(lambda: peer.notices)
        yield peer


def told(peer):
    return [each["what"][:2] for each in peer.calls("told")]


def draft(peer, *texts, key="k"):
    """In one write, so that they arrive together."""
    meta = {"purrcat.target": {"chat_id": "c"}}
    params = ({"key": key, "text": text, "_meta": meta} for text in texts)
    lines = (json.dumps({"method": "_purrcat/draft", "params": each}) for each in params)
    peer.process.stdin.write("\n".join([*lines, ""]).encode())


def finish(peer, text):
    meta = {"purrcat.target": {"chat_id": "c"}, "purrcat.key": "k"}
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}
    peer.write(method="session/update", params={"update": update, "_meta": meta})
    peer.write(method="_purrcat/turn_end", params={"stopReason": "end_turn", "_meta": meta})


async def test_the_final_message_waits_for_a_draft_under_way_and_none_follows_it(peer):
    draft(peer, *map(str, range(50)), "slow")
    await peer.until(lambda: ["draft", "slow"] in told(peer))
    finish(peer, "done")
    draft(peer, "late")
    draft(peer, "next turn", key="k2")
    await peer.until(
        lambda: ["draft", "next turn"] in told(peer) and ["end", "end_turn"] in told(peer)
    )
    order = [each for each in told(peer) if each[1] != "next turn"]
    assert order[-4:] == [
        ["draft", "slow"],
        ["shown", "slow"],
        ["final", "done"],
        ["end", "end_turn"],
    ]
    assert len(order) < 20


async def test_a_stream_that_fails_is_given_up_and_its_answer_still_comes(peer):
    draft(peer, "closed")
    await peer.until(lambda: "no longer shown" in peer.log)
    draft(peer, "more")
    draft(peer, "next turn", key="k2")
    await peer.until(lambda: ["draft", "next turn"] in told(peer))
    finish(peer, "done")
    await peer.until(lambda: ["final", "done"] in told(peer))
    assert ["draft", "more"] not in told(peer)


async def test_a_press_is_addressed_to_the_bot_and_its_answer_replies_to_nothing(peer):
    await peer.deliver("press")
    [(text, origin)] = peer.heard
    assert text == "/stop" and origin["mentioned"]
    await peer.deliver("stopped", reply_to=origin["message_id"])
    assert peer.calls("told")[-1]["what"] == ["final", "stopped", None]


def test_ten_minutes_of_streaming_take_under_eighty_updates():
    pauses = [pause(1, shown) for shown in range(80)]
    assert pauses[0] == 1 and pauses == sorted(pauses) and sum(pauses) > 600
