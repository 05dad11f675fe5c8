"""Logging in, restarts, outages and proxies, against a real Synapse."""

import json

import pytest

from tests.fakes.matrix.relay import socks_proxy
from tests.fakes.matrix.rig import direct, new_world
from tests.sensors.peer import SENSORS, Peer

SCRIPT = SENSORS / "matrix" / "matrix.py"
NOT_FOUND = {"errcode": "M_UNRECOGNIZED"}


@pytest.fixture
async def world(tmp_path):
    async with new_world(tmp_path) as world:
        yield world


@pytest.mark.parametrize(
    ("env", "language", "state", "words"),
    [
        ({}, "en", "waiting", "/sensor set matrix MATRIX_PASSWORD"),
        ({"MATRIX_TOKEN": "t"}, "zh", "waiting", "还缺少 MATRIX_HOMESERVER。"),
        ({"MATRIX_TOKEN": "t", "MATRIX_HOMESERVER": "my server"}, "en", "failed", "name or URL"),
    ],
)
async def test_what_is_missing_is_said_at_once(tmp_path, env, language, state, words):
    async with Peer(SCRIPT, tmp_path, env, language) as peer:
        [notice] = await peer.until(lambda: peer.notices)
        assert words in notice and peer.states == [state]


async def test_a_wrong_address_or_password_is_explained_and_never_logged(world):
    world.relay.answer("/versions", 404, NOT_FOUND)
    world.relay.answer("/.well-known/", 404, NOT_FOUND)
    async with world.sensor(MATRIX_PASSWORD="not-the-password") as sensor:
        await sensor.until(lambda: len(sensor.notices) == 2)
    assert "no Matrix homeserver" in sensor.notices[0] and "M_FORBIDDEN" in sensor.notices[1]
    assert sensor.states[-1] == "failed" and "not-the-password" not in sensor.log


async def test_a_token_must_be_valid_and_have_a_device_of_its_own(world):
    ann = await world.person("Ann")
    world.relay.answer("/whoami", 401, {"errcode": "M_UNKNOWN_TOKEN"})
    env = {"MATRIX_TOKEN": ann.client.access_token, "MATRIX_USER": "", "MATRIX_PASSWORD": ""}
    async with world.sensor(**env) as sensor:
        await sensor.until(lambda: len(sensor.notices) == 2)
    assert "does not accept MATRIX_TOKEN" in sensor.notices[0]
    assert "no device of its own" in sensor.notices[1]
    assert not world.relay.count("/keys/upload") and ann.client.access_token not in sensor.log


async def test_a_token_works_through_a_proxy_and_a_servers_name_leads_to_its_api(world):
    pointer = {"m.homeserver": {"base_url": "http://api.purrcat.test/"}}
    world.relay.answer("/versions", 404, NOT_FOUND)
    world.relay.answer("/.well-known/", 200, pointer)
    env = {"MATRIX_HOMESERVER": "http://purrcat.test", "http_proxy": world.relay.url}
    token = await world.synapse.token(world.account)
    async with world.sensor(MATRIX_TOKEN=token, MATRIX_PASSWORD="", **env) as sensor:
        await sensor.connected()
    assert world.relay.hosts == {"purrcat.test", "api.purrcat.test"}
    assert not world.relay.count("/login")


async def test_silence_errors_and_a_logout_are_shown_and_overcome_through_socks(world):
    ann, relay = await world.person("Ann"), world.relay
    more = "matrix_client.DEADLINE = 3; matrix_syncing.POLL_SECONDS = 0.1"
    async with (
        socks_proxy(relay) as proxy,
        world.sensor(more, MATRIX_HOMESERVER="http://purrcat.test", ALL_PROXY=proxy) as sensor,
    ):
        await sensor.connected()
        room = await ann.open(encrypted=True)
        relay.swallow_answer("/sync")
        silent = {"state": "connecting", "detail": "TimeoutError; trying again"}
        await sensor.until(lambda: silent in sensor.calls("_purrcat/status"))
        await sensor.hears(room, await ann.say(room, "in the outage"))
        await sensor.connected()

        [first] = await world.devices()
        await world.synapse.administer("DELETE", f"/v2/users/{ann.bot_id}/devices/{first}")
        await sensor.until(lambda: "M_UNKNOWN_TOKEN" in sensor.log)
        assert await sensor.deliver("from a new device", direct(room, ann)) is None
        await ann.sees(room, "from a new device")
        assert await world.devices() not in ([], [first])


async def test_restarts_lose_nothing_answer_no_history_and_keep_device_and_keyed_messages(world):
    ann, ben, eve = [await world.person(name) for name in ("Ann", "Ben", "Eve")]
    old, token = await ann.invite_bot(), await world.synapse.token(world.account)
    await world.synapse.call("POST", f"/_matrix/client/v3/join/{old}", {}, token)
    await world.synapse.call("POST", "/_matrix/client/v3/logout", {}, token)
    await ann.say(old, "before the first start")
    waiting = await eve.invite_bot()
    small_pages = "from matrix_sensor import timeline as matrix_timeline; matrix_timeline.PAGE = 3"

    async with world.sensor(small_pages) as sensor:
        sensor.strangers = {eve.id}
        await sensor.connected()
        secret = await ann.open(encrypted=True)
        sensor.holding = True
        await sensor.hears(secret, await ann.say(secret, "never receipted"))
        assert not sensor.prompts(old)
        await sensor.deliver_keyed("Approval needed", secret, "approval")
        stored = world.relay.swallow_answer("/send/")
        sensor.notify("_purrcat/draft", secret, "turn", text="So far")
        await sensor.until(stored.is_set)
        stalled, _ = world.relay.hold("/sync")  # So only the server knows of Ben.
        await sensor.until(stalled.is_set)
        await ann.client.room_invite(old, ben.id)
        assert "no longer a direct chat" in await sensor.deliver("private", direct(old, ann))
    devices = await world.devices()

    await ann.say(old, "among three")
    await ben.client.room_leave(old)
    missed = [f"missed {number}" for number in range(8)]
    for text in missed:
        last = await ann.say(old, text)
    async with world.sensor(small_pages) as sensor:
        await sensor.hears(old, last)
        await eve.until_bot_is(waiting, "join")
        await sensor.deliver_keyed("Approved", secret, "approval")
        await sensor.deliver_keyed("All done", secret, "turn")
    await ann.sees(secret, "All done")
    assert await ann.texts(secret) == ["Approved", "All done"]
    assert [(each["text"], each["chat_type"]) for each in sensor.prompts(old)] == [
        ("among three", "group"),
        *((text, "direct") for text in missed),
    ]
    assert [each["text"] for each in sensor.prompts(secret)] == ["never receipted"]
    assert world.relay.count("/messages") > 1
    assert await world.devices() == devices and len(devices) == world.relay.count("/login") == 1
    state = world.folder / "state.json"
    assert state.stat().st_mode & 0o077 == 0
    assert json.loads(state.read_text())["token"] not in sensor.log


async def test_a_slow_download_or_join_holds_up_no_other_room_and_outlives_a_kill(world):
    ann, ben = await world.person("Ann"), await world.person("Ben")
    async with world.sensor() as sensor:
        await sensor.connected()
        slow, other = await ann.open(encrypted=True), await ben.open()
        downloading, _ = world.relay.hold("/download/")
        joining, _ = world.relay.hold("/join/")
        await ann.send_file(slow, "first", b"slow", filename="a.txt")
        await ann.say(slow, "second")
        invited = await ben.invite_bot()
        await sensor.until(lambda: downloading.is_set() and joining.is_set())
        for text in ("meanwhile", "and more"):
            await sensor.hears(other, await ben.say(other, text))
        assert (
            not sensor.prompts(slow) and "second" not in (world.folder / "state.json").read_text()
        )
    last = await ann.say(slow, "third")
    async with world.sensor() as sensor:
        await sensor.hears(slow, last)
        await ben.until_bot_is(invited, "join")
    heard = [(each["text"], each["files"], each["chat_type"]) for each in sensor.prompts(slow)]
    assert heard == [
        ("first", [("a.txt", "text/plain", b"slow")], "direct"),
        ("second", [], "direct"),
        ("third", [], "direct"),
    ]


async def test_lost_keys_make_a_new_device_and_an_unknown_sync_token_is_given_up(world):
    user, token = world.account.user_id, await world.synapse.token(world.account)
    [device] = await world.devices()
    keys = {"user_id": user, "device_id": device, "algorithms": [], "signatures": {}}
    keys["keys"] = {f"ed25519:{device}": "lost"}
    await world.synapse.call("POST", "/_matrix/client/v3/keys/upload", {"device_keys": keys}, token)
    saved = {"login_as": f"{world.relay.url} {user}", "device_id": device, "token": token}
    saved |= {"user_id": user, "since": "from-another-server"}
    (world.folder / "state.json").write_text(json.dumps(saved))
    async with world.sensor() as sensor:
        await sensor.connected()
    assert "Invalid stream token" in sensor.log and len(await world.devices()) == 2


async def test_a_key_that_comes_late_opens_its_message_even_after_a_restart(world):
    ann = await world.person("Ann")
    async with world.sensor() as sensor:
        await sensor.connected()
        room = await ann.open(encrypted=True)
        await ann.client.keys_claim(ann.client.get_missing_sessions(room))
        [(_, key)] = ann.client.olm.share_group_session_parallel(room, [ann.bot_id], True)
        ann.client.olm.outbound_group_sessions[room].shared = True
        ann.client.rooms[room].members_synced = True
        content = {"msgtype": "m.text", "body": "early"}
        sent = await ann.client.room_send(room, "m.room.message", content)
        await sensor.until(lambda: sent.event_id in (world.folder / "state.json").read_text())
        assert not sensor.prompts(room)
    async with world.sensor() as sensor:
        await sensor.connected()
        path = "/_matrix/client/v3/sendToDevice/m.room.encrypted/late"
        await world.synapse.call("PUT", path, key, ann.client.access_token)
        assert (await sensor.hears(room, sent.event_id))["text"] == "early"
    assert await ann.texts(room) == []


async def test_a_restart_finds_no_word_of_a_sealed_message_and_no_trace_of_talk(world):
    kind = "m.room.encrypted"
    sealed = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgAplum", "session_id": "lost"}
    async with world.sensor("matrix_receiver.KEY_SECONDS = 4") as sensor:
        await sensor.connected()
        ann, ben = await world.person("Ann"), await world.person("Ben")
        room = await ann.open(ben)
        sensor.holding = True
        talk = await ben.say(room, "just us")
        await sensor.hears(room, talk)
        unread = await ann.send(room, sealed | {"sender_key": "k", "device_id": "D"}, kind)
        await sensor.until(lambda: b'"until"' in sensor.on_disk())
        assert unread.encode() in (stored := sensor.on_disk())
        assert talk.encode() not in stored and b"AwgAplum" not in stored
    async with world.sensor():
        reply = await ann.sees(room, "could not decrypt")
    assert reply["m.relates_to"]["m.in_reply_to"]["event_id"] == unread
