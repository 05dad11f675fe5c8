"""Cross-signing, against a real Synapse, which checks each signature that it is sent."""

import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from unpaddedbase64 import decode_base64, encode_base64

from tests.fakes.bot import eventually
from tests.fakes.matrix.rig import new_world

API = "/_matrix/client/v3"
# matrix-js-sdk 37.5, which Element is built on, stored this seed under this recovery key.
SEED = b"s" * 32
RECOVERY_KEY = "EsU2 cufb rupa YT9s nmgK Qi6F Rm3H aL8Y 2GYa 9bhg FeSQ YjTP"
STORED = {
    "iv": "cyVfKWgEWrZ3j8+J2QbQ8g==",
    "ciphertext": "7Yd+ZaiYCtonnJek8YHOsu0yJpXNnL/t2Fb371+c0lfslVe5Pel+aps0qw==",
    "mac": "c2R/O3hfoaNyi377ZGcPsyQg5iMAiDJ+oJqgh9LgfZo=",
}


@pytest.fixture
async def world(tmp_path):
    async with new_world(tmp_path) as world:
        yield world


def canonical(content):
    bare = {name: content[name] for name in content.keys() - {"signatures", "unsigned"}}
    return json.dumps(bare, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def vouches(key, content):
    [(name, public)] = key["keys"].items()
    if signature := content["signatures"][content["user_id"]].get(name):
        verifier = Ed25519PublicKey.from_public_bytes(decode_base64(public))
        verifier.verify(decode_base64(signature), canonical(content))
    return bool(signature)


async def as_others_see(world):
    """The bot's master key, and those of its devices to which a chain of signatures leads."""
    user, ann = world.account.user_id, await world.person("Ann")
    query = {"device_keys": {user: []}}
    known = await world.synapse.call("POST", f"{API}/keys/query", query, ann.client.access_token)
    master, signing = (known[f"{kind}_keys"].get(user) for kind in ("master", "self_signing"))
    if not master:
        return None, []
    assert vouches(master, signing)
    devices = known["device_keys"][user].items()
    return master["keys"], [name for name, device in devices if vouches(signing, device)]


async def used_in_an_app(world, seed=SEED):
    """Give the account a new identity, and return its master key."""
    user, token = world.account.user_id, await world.synapse.token(world.account)
    master, body = Ed25519PrivateKey.generate(), {}
    for usage, key in (
        ("master", master),
        ("self_signing", Ed25519PrivateKey.from_private_bytes(seed)),
    ):
        public = encode_base64(key.public_key().public_bytes_raw())
        content = {"user_id": user, "usage": [usage], "keys": {f"ed25519:{public}": public}}
        [name] = body.get("master_key", content)["keys"]
        content["signatures"] = {user: {name: encode_base64(master.sign(canonical(content)))}}
        body[f"{usage}_key"] = content
    who = {"type": "m.id.user", "user": user}
    body["auth"] = {
        "type": "m.login.password",
        "identifier": who,
        "password": world.account.password,
    }
    await world.synapse.call("POST", f"{API}/keys/device_signing/upload", body, token)
    path = f"{API}/user/{user}/account_data/m.cross_signing.self_signing"
    await world.synapse.call("PUT", path, {"encrypted": {"first": STORED}}, token)
    await world.synapse.call("POST", f"{API}/logout", {}, token)
    return body["master_key"]["keys"]


def detail(sensor):
    return sensor.calls("_purrcat/status")[-1]["detail"]


async def signed(world, other_than=()):
    async def look():
        master, devices = await as_others_see(world)
        return set(devices) - set(other_than) and (master, devices)

    return await eventually(look)


async def test_a_new_account_gets_one_identity_through_a_kill_and_a_new_device(world):
    uploaded = world.relay.swallow_answer("/device_signing/")
    async with world.sensor() as sensor:
        await sensor.until(uploaded.is_set)
    master, devices = await as_others_see(world)
    assert master and not devices

    world.relay.answer("/signatures/", 502, {})
    async with world.sensor("matrix_syncing.POLL_SECONDS = 0.1") as sensor:
        [first] = await world.devices()
        assert await signed(world) == (master, [first])
        await world.synapse.administer(
            "DELETE", f"/v2/users/{world.account.user_id}/devices/{first}"
        )
        assert await signed(world, [first]) == (master, await world.devices())
        await sensor.connected()
    assert not sensor.notices and world.relay.count("/device_signing/") == 1
    [file] = world.folder.glob("identity-*")
    assert file.stat().st_mode & 0o077 == 0
    assert not any(seed in sensor.log for seed in json.loads(file.read_text())["seeds"].values())


async def test_an_identity_from_an_app_is_kept_and_joined_with_its_recovery_key(world):
    master = await used_in_an_app(world)
    async with world.sensor() as sensor:
        await sensor.connected()
    assert len(sensor.notices) == 1 and "MATRIX_RECOVERY_KEY" in detail(sensor)
    wrong = RECOVERY_KEY.replace("rupa", "rupb")
    async with world.sensor(MATRIX_RECOVERY_KEY=wrong, MATRIX_RESET_IDENTITY="yes") as sensor:
        await sensor.connected()
    assert "does not open" in sensor.notices[0] and await as_others_see(world) == (master, [])

    pasted = f'"{RECOVERY_KEY.replace(" ", chr(0xA0))}"\r\n'
    async with world.sensor(MATRIX_RECOVERY_KEY=pasted) as sensor:
        await sensor.connected()
    assert await as_others_see(world) == (master, await world.devices())
    assert not (sensor.notices or detail(sensor) or world.relay.count("/device_signing/"))
    assert "cufb" not in sensor.log and not list(world.folder.glob("identity-*"))


async def test_the_owners_say_replaces_the_identity_that_it_names_and_no_later_one(world):
    old, token = await used_in_an_app(world), await world.synapse.token(world.account)
    async with world.sensor(MATRIX_TOKEN=token) as sensor:
        [notice] = await sensor.until(lambda: sensor.notices)
    env = {"MATRIX_RESET_IDENTITY": re.search(r"RESET_IDENTITY (\w+)`", notice)[1]}
    async with world.sensor(MATRIX_TOKEN=token, MATRIX_PASSWORD="", **env) as sensor:
        await sensor.connected()
    assert "MATRIX_PASSWORD" in sensor.notices[0] and await as_others_see(world) == (old, [])

    # A server whose logins are delegated answers so, until the reset is approved on its page.
    page = {"flows": [{"stages": ["m.oauth"]}], "params": {"m.oauth": {"url": "https://x.test/r"}}}
    world.relay.answer("/device_signing/", 401, page)
    async with world.sensor(
        "matrix_syncing.POLL_SECONDS = 0.1", MATRIX_TOKEN=token, **env
    ) as sensor:
        assert (await signed(world))[0] != old
        await sensor.until(lambda: sensor.states[-1] == "connected" and not detail(sensor))
        later = await used_in_an_app(world, b"t" * 32)
        approval, other = await sensor.until(lambda: sensor.notices[1:] and sensor.notices)
    assert "https://x.test/r" in approval and "already has an identity" in other
    assert await as_others_see(world) == (later, [])


async def test_an_identity_that_an_app_makes_while_the_bot_uploads_its_own_is_kept(world):
    uploading, release = world.relay.hold("/device_signing/")
    async with world.sensor() as sensor:
        await sensor.until(uploading.is_set)
        master = await used_in_an_app(world)
        release.set()
        await sensor.until(lambda: "MATRIX_RECOVERY_KEY" in detail(sensor))
    assert await as_others_see(world) == (master, [])


async def test_a_server_without_cross_signing_is_still_served(world):
    world.relay.answer("/device_signing/", 404, {"errcode": "M_UNRECOGNIZED"}, times=9)
    async with world.sensor() as sensor:
        await sensor.connected()
        ann = await world.person("Ann")
        room = await ann.open(encrypted=True)
        await sensor.hears(room, await ann.say(room, "hello"))
    assert detail(sensor) == "not cross-signed: M_UNRECOGNIZED" and len(sensor.notices) == 1
