"""Starting, credentials, and a connection that fails in every way."""

import asyncio
import json
import re
import tomllib

import pytest

from feishu_sensor.app import App, draft_seconds, host_of
from tests.fakes.feishu.rest import APP_ID, APP_SECRET, GROUP_SCOPE, SCOPES, WITHIN_MESSAGE
from tests.fakes.feishu.rig import Gateway, receipt
from tests.fakes.feishu.server import TICKET, Feishu
from tests.sensors.peer import FEISHU, Peer


@pytest.fixture
async def feishu():
    async with Feishu(ping_interval=1) as feishu:
        yield feishu


async def test_a_hung_endpoint_and_a_silent_server_are_outlived_at_no_cost(feishu, tmp_path):
    feishu.hung_discoveries = 1
    async with Gateway(tmp_path, feishu.env) as peer:
        await peer.until(lambda: feishu.discoveries)
        assert set(peer.states) == {"connecting"}
        await peer.until(lambda: feishu.pings >= 2)
        assert peer.states[-1] == "connected"
        feishu.go_silent()
        await peer.until(lambda: feishu.sockets and peer.states.count("connected") >= 2)
        assert feishu.metered == 0
        assert f"publish the app at http://{feishu.address}/app/{APP_ID}" in str(peer.received)
        assert await feishu.say("still there?") == 200
        assert peer.calls("_purrcat/status")[-1] == {"state": "connected", "detail": ""}
    retries = [s["detail"] for s in peer.calls("_purrcat/status") if s["state"] == "connecting"]
    assert "Feishu did not answer in time; trying again" in retries
    assert "Feishu went silent; trying again" in retries
    assert TICKET not in peer.log and APP_SECRET not in peer.log


async def test_ids_cards_and_reactions_outlive_a_reconnect_and_a_kill(feishu, tmp_path):
    feishu.ping_interval = 120
    choice = {"buttons": [("Fast", "/model fast")], "thread": "omt_1", "delivery_id": "d" * 32}
    feishu.scopes -= {GROUP_SCOPE, "contact:contact.base:readonly"}
    async with Gateway(tmp_path, feishu.env) as first:
        first.outcome = receipt("turn")
        await feishu.connected()
        await feishu.say("go", "ou_ann", "oc_team", True, True, "om_go", "omt_1")
        await feishu.say("go", "ou_bob", "oc_dm", message_id="om_direct")
        await feishu.hang_up()
        await feishu.connected(2)
        assert await feishu.say("go", "ou_bob", "oc_dm", message_id="om_direct") == 200
        await first.post("Which?", "oc_team", **choice)
        await first.post("Running", "oc_team", key="run")
        first.draft("oc_dm", "So far")
        picker, run, stream = await feishu.wait_for(3)
        first.draft("oc_dm", "So far, so good")
        await feishu.until(lambda: "good" in stream.text and len(feishu.reacted) == 2)
        feishu.callbacks.clear()
        assert (await feishu.press(picker, "Fast")).code == 200340
        assert "200340" in picker.face.notes and f"/app/{APP_ID}/event" in picker.face.notes
    for scope in (GROUP_SCOPE, "contact:contact.base:readonly"):
        [notice] = [each for each in first.notices if scope in each]
        assert f"`{scope}`: (optional)" in notice and f"/app/{APP_ID}/auth?q=" in notice

    assert len(first.heard) == 2
    feishu.callbacks.add("card.action.trigger")
    feishu.scopes.add(GROUP_SCOPE)
    async with Gateway(tmp_path, {**feishu.env, "FEISHU_STREAM": "Off"}) as second:
        second.outcome = receipt("obeyed")
        await feishu.connected(3)
        assert await feishu.say("go", "ou_bob", "oc_dm", message_id="om_direct") == 200
        await second.post("Which?", "oc_team", **choice)  # As after a lost acknowledgement.
        await feishu.press(picker, "Fast", "ou_ann")
        await feishu.until(lambda: not picker.buttons)
        await second.post("Done", "oc_team", key="run")
        await second.post("All good", "oc_dm", key="turn", stop="end_turn", answers=["om_direct"])
        second.draft("oc_team", "Not shown")
        await second.post("Again?", "oc_team", [("Yes", "/new")])
        await feishu.until(lambda: feishu.reacted == ["om_go"])
        for parent in (picker.id, "om_go"):
            await feishu.say("why?", chat="oc_team", group=True, parent_id=parent)
        await asyncio.sleep(1.2)  # Longer than a draft waits.
        second.process.stdin.close()
        assert await second.process.wait() == 0
    (command, origin), *replies = second.heard
    assert [each["mentioned"] for _, each in replies] == [True, False]
    assert (command, origin["chat_type"], origin["thread_id"]) == ("/model fast", "group", "omt_1")
    assert "<person id='ou_ann'" in picker.face.notes
    assert [sent.text for sent in feishu.sent] == ["Which?", "Done", "All good", "Again?"]
    assert (run.text, stream.streaming, stream.buttons) == ("Done", False, [])
    assert not feishu.sent[-1].face.notes


async def test_a_proxy_carries_the_discovery_the_socket_sends_and_downloads(feishu, tmp_path):
    asked = []

    async def relay(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def proxy(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*feishu.address.split(":"))
        head = await reader.readuntil(b"\r\n\r\n")
        asked.append(head.split(b" HTTP/")[0].decode())
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        both = relay(reader, far_writer), relay(far_reader, writer)
        await asyncio.gather(*both, return_exceptions=True)

    async with await asyncio.start_server(proxy, "127.0.0.1") as server:
        env = {**feishu.env, "ALL_PROXY": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with Gateway(tmp_path, {**env, "FEISHU_STREAM": "often"}) as peer:
            await feishu.connected()
            await peer.deliver("hello")
            await feishu.send_file("a.txt", b"a")
    assert peer.prompts[0]["files"] == {"a.txt": b"a"}
    assert any("/resources/" in line for line in asked)
    assert peer.notices[0].startswith("FEISHU_STREAM must be")
    assert {
        f"POST http://{feishu.address}/callback/ws/endpoint",
        f"CONNECT {feishu.address}",
        f"POST http://{feishu.address}/open-apis/im/v1/messages?receive_id_type=chat_id",
    } <= set(asked)


async def test_the_sdk_serves_without_its_generated_modules(feishu, tmp_path):
    async with Gateway(tmp_path, {**feishu.env, "PYTHONPROFILEIMPORTTIME": "1"}) as peer:
        await feishu.connected()
        await feishu.send_file("a.txt", b"a")
        assert await peer.deliver(("b.txt", "text/plain", b"b")) is None
    parts = set(re.findall(r"\| +lark_oapi\.(\w+)", peer.log))
    assert parts == {"core", "ws"}


async def test_a_wrong_secret_gives_one_notice_and_gives_up_no_reply(feishu, tmp_path):
    async with Peer(FEISHU, tmp_path, {**feishu.env, "FEISHU_APP_SECRET": "wr0ng"}) as peer:
        reply = peer.offer("kept")
        await peer.until(lambda: "failed" in peer.states and "Trying chat oc_dm again" in peer.log)
        [notice] = peer.notices
        assert "/sensor set feishu FEISHU_APP_SECRET VALUE" in notice
        assert not peer.acks(reply)
        assert "wr0ng" not in peer.log


async def test_an_app_of_the_other_brand_is_told_its_domain(feishu, tmp_path):
    feishu.is_other_brand = True
    async with Peer(FEISHU, tmp_path, feishu.env) as peer:
        await peer.until(lambda: "failed" in peer.states and peer.notices)
    [notice] = peer.notices
    assert "/sensor set feishu FEISHU_DOMAIN lark" in notice and "other program" not in notice


@pytest.mark.parametrize("scopes", [SCOPES, SCOPES - WITHIN_MESSAGE | {"im:message"}])
async def test_the_narrow_scopes_or_the_broad_one_do_all_the_work(feishu, tmp_path, scopes):
    feishu.scopes = scopes
    async with Gateway(tmp_path, feishu.env) as peer:
        peer.outcome = receipt("turn")
        await feishu.connected()
        await feishu.send_file("a.txt", b"a", "om_file")
        await feishu.until(lambda: feishu.reacted == ["om_file"])
        assert await peer.deliver("Read.") is None
    assert "GET application/v6/scopes" in feishu.calls
    assert (peer.prompts[0]["files"], peer.notices) == ({"a.txt": b"a"}, [])


@pytest.mark.parametrize(("language", "where"), [("en", "Credentials &"), ("zh", "凭证与基础信息")])
async def test_a_missing_credential_is_asked_for_by_name(feishu, tmp_path, language, where):
    env = {**feishu.env, "FEISHU_APP_SECRET": " ", "FEISHU_CHAT_ID": '"oc_home"\n'}
    async with Peer(FEISHU, tmp_path, env, language) as peer:
        await peer.until(lambda: peer.states == ["waiting"])
        peer.write(id="alive", method="ping")
        await peer.until(lambda: peer.received[-1].get("id") == "alive")
    [notice] = peer.notices
    assert where in notice and "/sensor set feishu FEISHU_APP_SECRET VALUE" in notice
    assert "FEISHU_APP_ID" not in notice
    assert peer.calls("initialize")[0]["_meta"] == {"purrcat.default_chat": "oc_home"}


async def test_a_domain_that_makes_no_sense_is_named(feishu, tmp_path):
    async with Peer(FEISHU, tmp_path, {**feishu.env, "FEISHU_DOMAIN": "fishu"}) as peer:
        await peer.until(lambda: peer.notices)
    assert peer.notices[0].startswith("FEISHU_DOMAIN must be")
    assert peer.states == ["failed"]


@pytest.mark.parametrize(
    "domain", ["Lark", "open.larksuite.com", "https://open.larksuite.com/open-apis/"]
)
def test_a_domain_may_be_written_in_any_usual_way(domain):
    assert host_of(domain) == "https://open.larksuite.com"


@pytest.mark.parametrize(
    ("value", "seconds"),
    {"": 1, "ON": 1, "5": 5, "2.5s": 2.5, "0.01": 0.2, "0": 0, "False": 0, "-1": None}.items(),
)
def test_streaming_may_be_slowed_or_switched_off(value, seconds):
    assert draft_seconds(value) == seconds


def test_each_scope_that_set_up_asks_for_is_explained_and_documented():
    permissions = json.loads(FEISHU.with_name("permissions.json").read_text())
    texts = tomllib.loads((FEISHU.parent / "texts" / "en.toml").read_text())
    page = (FEISHU.parents[2] / "docs" / "feishu.md").read_text()
    page += (FEISHU.parents[2] / "docs" / "feishu-documents.md").read_text()
    assert {*permissions["scopes"], *permissions["optional_scopes"]} <= set(texts)
    assert all(f"`{name}`" in page for names in permissions.values() for name in names)


def test_an_error_is_described_without_secrets():
    error = OSError("s3cret: wss://h/ws?device_id=1&ticket=T via http://me:p@ss@proxy:8 failed")
    assert App("id", "s3cret", "").describe(error) == "***: wss://h/ws via http://proxy:8 failed"


def test_the_manifest_declares_what_the_script_reads():
    manifest = json.loads(FEISHU.with_name("config.json").read_text())
    source = "".join(path.read_text() for path in FEISHU.parent.rglob("*.py"))
    assert set(re.findall(r'environ.get\("(\w+)"', source)) == set(manifest["env"])


async def test_a_keyed_card_of_version_0_1_is_still_edited_in_place(feishu, tmp_path):
    async with Gateway(tmp_path, feishu.env) as peer:
        await peer.post("Approve?", "oc_dm", [("Yes", "/approve 1")])
    stored = ["oc_dm  approval-1 0", feishu.sent[0].id]
    (tmp_path / "keyed.jsonl").write_text(json.dumps(stored) + "\n")
    async with Gateway(tmp_path, feishu.env) as peer:
        await peer.post("Approved", "oc_dm", key="approval-1")
    assert [(sent.text, sent.buttons) for sent in feishu.sent] == [("Approved", [])]
