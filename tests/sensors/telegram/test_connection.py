"""Starting, restarting, proxies, and a connection that fails in every way."""

import asyncio
import json
import time

import aiohttp
import pytest

from telegram_sensor.platform import new_pacer
from tests.fakes.telegram.rig import Sensor, connected
from tests.fakes.telegram.rules import Refusal, flood
from tests.fakes.telegram.server import ANN, BOT, GROUP, TOKEN, Telegram

SECRET = TOKEN.partition(":")[2]


@pytest.fixture
async def telegram():
    async with Telegram() as telegram:
        yield telegram


def details(sensor):
    return [status["detail"] for status in sensor.calls("_purrcat/status")]


async def test_a_kill_loses_no_message_repeats_no_piece_and_forgets_no_button(telegram, tmp_path):
    three, command = [letter * 3000 for letter in "abc"], "/answer 7 " + "是" * 40
    telegram.fail("sendMessage", flood(149), ANN["id"], after=1)
    async with Sensor(telegram, tmp_path) as first:
        reply = first.post(ANN["id"], "\n\n".join(three))
        await first.until(lambda: "again in 149 s" in first.log)
        await first.send(GROUP, "Approve?", key="ask", buttons={"Yes": command})
        unreceipted = telegram.say("hold")
        telegram.say("/status", chat=GROUP)
        await first.until(lambda: first.held and first.prompts(GROUP))
        polls = len(telegram.asked("getUpdates"))
        await telegram.until(lambda: len(telegram.asked("getUpdates")) > polls)
    assert telegram.holds(unreceipted) and len(telegram.shown(ANN["id"])) == 1
    async with Sensor(telegram, tmp_path) as second:
        await second.until(lambda: second.held)
        second.release()
        await second.send(ANN["id"], "\n\n".join(three), reply)
        [card] = telegram.shown(GROUP)
        await telegram.confirmed(telegram.press(card, "Yes"))
        await second.send(GROUP, "Approved by Ann", key="ask")
    assert second.prompts(ANN["id"]) == first.prompts(ANN["id"])
    assert [sent.text for sent in telegram.shown(ANN["id"])] == three
    assert second.prompts(GROUP)[-1]["text"] == command
    assert (card.earlier, card.text, card.buttons) == (["Approve?"], "Approved by Ann", {})


async def test_a_slow_download_in_a_full_window_hides_nothing_and_outlives_a_kill(
    telegram, tmp_path
):
    document = telegram.file(b"slow")
    telegram.slow_files[document["file_id"]] = arrived = asyncio.Event()
    telegram.say("first", document=document)
    telegram.say("second")
    for _ in range(110):
        telegram.say("chatter", chat=GROUP)
    async with Sensor(telegram, tmp_path) as first:
        assert await first.hears("/status", chat=GROUP)
    assert not telegram.updates and not first.prompts(ANN["id"])
    [backlog] = tmp_path.glob("backlog-*")
    assert backlog.stat().st_mode & 0o077 == 0
    last = telegram.say("third")
    async with Sensor(telegram, tmp_path) as second:
        await second.until(lambda: "connected" in second.states)
        arrived.set()
        await telegram.confirmed(last)
        await second.until(lambda: backlog.read_text() == "[]")
    heard = [(each["text"], len(each["files"])) for each in second.prompts(ANN["id"])]
    assert heard == [("first", 1), ("second", 0), ("third", 0)]


@pytest.mark.parametrize("listening", [False, True])
async def test_talk_behind_a_slow_download_is_written_down_only_if_listened_to(
    telegram, tmp_path, listening
):
    document = telegram.file(b"slow")
    telegram.slow_files[document["file_id"]] = asyncio.Event()
    (tmp_path / "overheard.jsonl").write_text('["-1  1001", "[[\\"a plum\\", 0]]"]\n')
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.listen(listening and GROUP)
        telegram.say(f"@{BOT['username']} first", chat=GROUP, document=document)
        for _ in range(110):
            telegram.say("a plum", chat=GROUP)
        await sensor.until(lambda: list(tmp_path.glob("backlog-*.json")))
        assert b"first" in sensor.on_disk() and (b"plum" in sensor.on_disk()) == listening


async def test_a_command_behind_a_slow_download_is_not_written_to_the_disk(telegram, tmp_path):
    document, command = telegram.file(b"slow"), "/config search.api_key sk-0123456789"
    telegram.slow_files[document["file_id"]] = arrived = asyncio.Event()
    telegram.say("first", document=document)
    secret = telegram.say(command)
    for _ in range(110):
        last = telegram.say("chatter", chat=GROUP)
    async with Sensor(telegram, tmp_path) as sensor:
        [backlog] = await sensor.until(lambda: list(tmp_path.glob("backlog-*.json")))
        assert "first" in backlog.read_text() and "sk-" not in backlog.read_text()
        assert telegram.holds(secret)
        arrived.set()
        await telegram.confirmed(last)
    assert [each["text"] for each in sensor.prompts(ANN["id"])] == ["first", command]


async def test_each_cause_of_a_409_is_told_once_and_polling_goes_on(telegram, tmp_path):
    telegram.webhook = True
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.until(lambda: sensor.notices)
        assert sensor.states[-1] == "failed" and "webhook" in details(sensor)[-1]
        telegram.webhook = False
        await sensor.until(lambda: sensor.states[-1] == "connected")
        while len(sensor.notices) < 2:
            async with aiohttp.request("GET", f"{telegram.url}/bot{TOKEN}/getUpdates"):
                await asyncio.sleep(0.05)
        assert await sensor.hears("still there?")
    webhook, rival = sensor.notices
    assert "deleteWebhook" in webhook and "Another program" in rival
    assert sensor.states[-1] == "failed", "one poll that succeeds does not show the rival gone"


async def test_silence_and_outages_are_outlived_and_drop_the_offset(tmp_path):
    quick = [
        "telegram_api.ANSWERING = 2",
        "telegram_polling.LONG = 2",
        "telegram_polling.GLANCE = 9",
    ]
    async with connected(tmp_path, hurried=quick) as sensor:
        telegram = sensor.telegram
        answer = telegram._on_getUpdates

        async def silent_before_confirming(params):
            if "offset" in params:
                telegram._on_getUpdates = answer
                telegram.updates, telegram.next_update = [], 5  # A week goes by.
                telegram.say("after")
                await asyncio.Event().wait()
            return await answer(params)

        telegram._on_getUpdates = silent_before_confirming
        telegram.say("before")
        await sensor.until(lambda: len(sensor.heard) == 2)
        assert "TimeoutError; trying again" in details(sensor)
        telegram.fail("getUpdates", Refusal(502, "Bad Gateway"))
        telegram.say("ends the poll that is open")
        await sensor.until(lambda: "Bad Gateway; trying again" in details(sensor))
        telegram.say("ends the next")
        await sensor.until(lambda: sensor.states[-1] == "connected")


@pytest.mark.parametrize(
    ("env", "language", "state", "words"),
    [
        ({"TELEGRAM_BOT_TOKEN": " "}, "en", "waiting", "needs TELEGRAM_BOT_TOKEN"),
        ({"TELEGRAM_BOT_TOKEN": "@my_bot"}, "zh", "failed", "不接受这个 TELEGRAM_BOT_TOKEN"),
        ({"TELEGRAM_BOT_TOKEN": "1:revoked"}, "en", "failed", "does not accept"),
        ({"TELEGRAM_API_BASE": "telegram"}, "en", "failed", "TELEGRAM_API_BASE must be a URL"),
        ({"ALL_PROXY": "socks9://127.0.0.1"}, "en", "failed", "cannot use the proxy"),
    ],
)
async def test_a_bad_setting_is_named_at_once(telegram, tmp_path, env, language, state, words):
    async with Sensor(telegram, tmp_path, env, language) as sensor:
        [notice] = await sensor.until(lambda: sensor.notices)
        assert words in notice and sensor.states[-1] == state


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
async def test_a_proxy_carries_everything_and_no_secret_is_shown(telegram, tmp_path, scheme):
    carried = bytearray()

    async def relay(source, sink):
        while data := await source.read(65536):
            carried.extend(data)
            sink.write(data)
        sink.close()

    async def proxy(reader, writer):
        if scheme != "http":
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\x05\x00")
            await reader.readexactly(10)
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
        if not carried:  # Not HTTP, which makes an error that quotes the URL.
            carried.extend(await reader.read(1))
            writer.write(b"nonsense\r\n\r\n")
            return await relay(reader, writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", telegram.port)
        both = relay(reader, far_writer), relay(far_reader, writer)
        return await asyncio.gather(*both, return_exceptions=True)

    async with await asyncio.start_server(proxy, "127.0.0.1") as server:
        env = {
            "all_proxy": f"{scheme}://me:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "TELEGRAM_BOT_TOKEN": f' "bot{TOKEN}"\r\n',
            "TELEGRAM_API_BASE": f"{telegram.url}/bot",
        }
        async with Sensor(telegram, tmp_path, env) as sensor:
            await sensor.hears("", document=telegram.file(b"a file's bytes"))
            await sensor.send(ANN["id"], "a reply")
    assert all(part in carried for part in (b"getUpdates", b"a file's bytes", b"a reply"))
    assert "***" in sensor.log and SECRET not in sensor.log and "hunter2" not in sensor.log


async def test_the_pace_keeps_every_rate_that_telegram_enforces(monkeypatch):
    now, telegram, pace = [0.0], Telegram(), new_pacer()

    async def sleep(seconds):
        now[0] += seconds + 1e-6

    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: now[0])
        patch.setattr(asyncio, "sleep", sleep)
        for chat in [GROUP] * 45 + [ANN["id"]] * 10 + list(range(1, 99)):
            await pace.wait(str(chat))
            telegram._count(chat)
    assert 120 < now[0] < 150


async def test_a_keyed_message_of_version_0_1_is_still_edited_in_place(telegram, tmp_path):
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.send(GROUP, "Approve?", buttons={"Yes": "/approve 1"})
    [card] = telegram.shown(GROUP)
    stored = [f"{BOT['id']}:{GROUP}:approval-1", str(card.id)]
    (tmp_path / "shown.jsonl").write_text(json.dumps(stored) + "\n")
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.send(GROUP, "Approved", key="approval-1")
    assert [(s.id, s.text, s.buttons) for s in telegram.shown(GROUP)] == [(card.id, "Approved", {})]


async def test_an_answer_that_version_0_1_sent_but_did_not_acknowledge_stays(telegram, tmp_path):
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.send(GROUP, "Done.")
    [answer] = telegram.shown(GROUP)
    for name, key in {"shown": f"{BOT['id']}:{GROUP}:turn", "sent": "d1-0"}.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps([key, str(answer.id)]) + "\n")
    async with Sensor(telegram, tmp_path) as sensor:
        await sensor.send(GROUP, "Done.", delivery_id="d1", key="turn")
    assert [(sent.id, sent.text) for sent in telegram.shown(GROUP)] == [(answer.id, "Done.")]
