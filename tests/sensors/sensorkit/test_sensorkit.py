import asyncio
import subprocess
import sys

import pytest

from sensorkit import tasks
from sensorkit.pacing import Pacer, Rate
from sensorkit.recent import Recent
from sensorkit.tasks import spawn
from tests.sensors.peer import SENSORS, Peer

SCRIPT = """
import asyncio, os, time
from sensorkit import Origin, Undeliverable, run

async def main(gateway):
    released, faults = asyncio.Event(), ["once"]

    async def deliver(delivery):
        print("a stray print")
        os.write(1, b"a stray write\\n")
        await gateway.prompt(delivery.text + "\\ud83d", Origin(delivery.id, "c", "u"))
        match delivery.text:
            case "wait": await released.wait()
            case "release": released.set()
            case "never": raise Undeliverable("blocked")
            case "fault" if faults: raise OSError(faults.pop())
            case "hang": gateway.status("failed"); time.sleep(1000)

    await gateway.notice(f"{gateway.language} {gateway.limits.file_bytes}")
    gateway.on_delivery(deliver)

run("test", main, default_chat="home")
"""


@pytest.fixture
async def peer(tmp_path):
    (tmp_path / "sensor.py").write_text(SCRIPT)
    async with Peer(tmp_path / "sensor.py", tmp_path, language="zh") as peer:
        await peer.until(lambda: peer.notices)
        yield peer


async def test_handshake_carries_the_default_chat_the_language_and_the_limits(peer):
    assert peer.calls("initialize")[0]["_meta"] == {"purrcat.default_chat": "home"}
    assert peer.notices == ["zh 9"]
    assert peer.calls("session/prompt")[0]["sessionId"] == "s1"


async def test_stray_output_goes_to_the_log_and_half_an_emoji_is_replaced(peer):
    assert await peer.deliver("hi\ud83d") is None
    assert peer.heard[0][0] == "hi??"
    assert "a stray print\na stray write" in peer.log


async def test_a_repeat_is_ignored_in_flight_and_acknowledged_again_when_done(peer):
    slow = peer.offer("wait", "a")
    peer.offer("wait", "a", slow)
    behind = peer.offer("behind", "a")
    await peer.deliver("another chat is not held up", "b")
    assert not peer.acks(slow) + peer.acks(behind)
    await peer.deliver("release", "b")
    await peer.until(lambda: peer.acks(behind))
    assert len(peer.acks(slow)) == 1
    peer.offer("wait", "a", slow)
    await peer.until(lambda: len(peer.acks(slow)) == 2)
    assert [origin["message_id"] for _, origin in peer.heard].count(slow) == 1


async def test_only_an_undeliverable_failure_is_acknowledged(peer):
    faulty = peer.offer("fault")
    assert await peer.deliver("never") == "blocked"
    assert not peer.acks(faulty)
    assert await peer.deliver("fault", delivery=faulty) is None


async def test_rubbish_and_unknown_methods_do_no_harm(peer):
    peer.process.stdin.write(b"\xff not json\n[1]\n" + b"[" * 100_000 + b"\n")
    peer.write(method="_purrcat/novelty", params={})
    peer.write(method="session/update", params={"update": {"sessionUpdate": "tool_call"}})
    peer.write(method="fs/read_text_file", id=1, params={})
    assert await peer.deliver("still here") is None
    errors = [(m["id"], m["error"]["code"]) for m in peer.received if "error" in m]
    assert errors == [(1, -32601)]
    assert len(peer.heard) == 1


async def test_a_sensor_ends_with_its_stdin_even_while_its_loop_is_stuck(peer):
    peer.offer("hang")
    await peer.until(lambda: peer.states)
    peer.process.stdin.close()
    assert await peer.process.wait() == 0


def test_the_client_needs_only_the_standard_library():
    result = subprocess.run([sys.executable, "-BS", "-c", "import sensorkit"], cwd=SENSORS)
    assert result.returncode == 0


def test_the_pacer_keeps_to_each_rate_and_delays_nothing_else():
    pacer = Pacer([Rate(2, 1)], overall=[Rate(3, 10)])
    assert [pacer.claim("a", 100) for _ in range(3)] == [0, 0, pytest.approx(1.1)]
    assert pacer.claim("b", 100) == 0
    assert pacer.claim("c", 102) == pytest.approx(8.1)
    assert pacer.claim("c", 111) == 0


def test_recent_entries_survive_a_restart_and_a_torn_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PURRCAT_STATE_DIR", str(tmp_path))
    recent = Recent("ids", capacity=3)
    for number in range(50):
        recent.put(str(number), "x")
    path = tmp_path / "ids.jsonl"
    assert len(path.read_text().splitlines()) <= 6
    path.write_text(path.read_text() + '["to')
    Recent("ids", capacity=3).put("new", "y")
    again = Recent("ids", capacity=3)
    assert [again.get(key) for key in ("47", "48", "49", "new")] == [None, "x", "x", "y"]


def test_an_entry_is_migrated_once_and_never_over_a_newer_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PURRCAT_STATE_DIR", str(tmp_path))
    Recent("old").put("a", "1")
    for expected in ("1", "2"):
        Recent("old").migrate(new := Recent("new"), lambda key, value: {key.upper(): value})
        assert new.get("A") == expected
        new.put("A", "2")


def test_the_messenger_base_needs_only_the_standard_library():
    subprocess.run(
        [sys.executable, "-S", "-B", "-c", "import sensorkit.messenger"], cwd=SENSORS, check=True
    )


async def test_a_background_task_that_fails_is_logged(caplog):
    async def fail():
        raise ValueError("lost in the background")

    await asyncio.wait([spawn(fail())])
    assert "lost in the background" in caplog.text


async def test_a_slow_message_is_passed_by_other_peoples_and_never_by_its_senders(monkeypatch):
    monkeypatch.setattr(tasks, "HOLD_SECONDS", 0.01)
    order, downloaded, heard = tasks.ChatOrder(), asyncio.Event(), []

    async def hear(name):
        async with order("team", name[0]):
            await (downloaded.wait() if name == "a1" else asyncio.sleep(0))
            heard.append(name)

    hearing = [asyncio.create_task(hear(name)) for name in ("b1", "a1", "a2", "b2", "a3", "b3")]
    await hearing[-1]
    downloaded.set()
    await asyncio.gather(*hearing)
    assert heard == ["b1", "b2", "b3", "a1", "a2", "a3"]
