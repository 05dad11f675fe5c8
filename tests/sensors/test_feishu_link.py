"""Starting, credentials, and a connection that fails in every way."""

import asyncio
import json
import re
import tomllib

import pytest

from feishu_app import App, host_of
from tests.fakes.feishu import TICKET, Feishu
from tests.fakes.feishu_rest import APP_SECRET
from tests.sensors.peer import FEISHU, Peer


@pytest.fixture
async def feishu():
    async with Feishu(ping_interval=1) as feishu:
        yield feishu


async def test_a_hung_endpoint_and_a_silent_server_are_outlived_at_no_cost(feishu, tmp_path):
    feishu.hung_discoveries = 1
    async with Peer(FEISHU, tmp_path, feishu.env) as peer:
        await peer.until(lambda: feishu.discoveries)
        assert set(peer.states) == {"connecting"}
        await peer.until(lambda: feishu.pings >= 2)
        assert peer.states[-1] == "connected"
        feishu.go_silent()
        await peer.until(lambda: feishu.sockets and peer.states.count("connected") >= 2)
        assert await feishu.say("still there?") == 200
    retries = [s["detail"] for s in peer.calls("_purrcat/status") if s["state"] == "connecting"]
    assert "Feishu did not answer in time; trying again" in retries
    assert "Feishu went silent; trying again" in retries
    assert feishu.metered == 0
    assert TICKET not in peer.log and APP_SECRET not in peer.log


async def test_ids_and_replies_keep_their_meaning_across_reconnects_and_restarts(feishu, tmp_path):
    feishu.ping_interval = 120
    two_cards = "| a |\n|---|\n| 1 |\n\n" * 4
    async with Peer(FEISHU, tmp_path, feishu.env) as first:
        await feishu.connected()
        await feishu.say("hi", message_id="om_1")
        await feishu.hang_up()
        await feishu.connected(2)
        await feishu.say("hi", message_id="om_1")
        await first.deliver(two_cards, "oc_group", "d" * 32)
        first.process.stdin.close()
        assert await first.process.wait() == 0
    async with Peer(FEISHU, tmp_path, feishu.env) as second:
        assert await second.deliver(two_cards, "oc_group", "d" * 32) is None
        await feishu.connected(3)
        await feishu.say("hi", message_id="om_1")
        await feishu.say("why?", group=True, parent_id=feishu.sent[0].id)
        await feishu.say("why?", group=True, parent_id="om_1")
    assert len(feishu.sent) == 2
    assert first.heard[0] == first.heard[1] == second.heard[0]
    assert [origin["mentioned"] for _, origin in second.heard[1:]] == [True, False]


async def test_a_proxy_carries_the_discovery_the_socket_and_the_sends(feishu, tmp_path):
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
        env = {**feishu.env, "http_proxy": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with Peer(FEISHU, tmp_path, env) as peer:
            await feishu.connected()
            await peer.deliver("hello")
    assert {
        f"POST http://{feishu.address}/callback/ws/endpoint",
        f"CONNECT {feishu.address}",
        f"POST http://{feishu.address}/open-apis/im/v1/messages?receive_id_type=chat_id",
    } <= set(asked)


async def test_a_wrong_secret_gives_one_notice_and_gives_up_no_reply(feishu, tmp_path):
    async with Peer(FEISHU, tmp_path, {**feishu.env, "FEISHU_APP_SECRET": "wr0ng"}) as peer:
        reply = peer.offer("kept")
        await peer.until(lambda: "failed" in peer.states and "Trying chat oc_dm again" in peer.log)
        [notice] = peer.notices
        assert "/sensor set feishu FEISHU_APP_SECRET VALUE" in notice
        assert not peer.acks(reply)
        assert "wr0ng" not in peer.log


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


def test_an_error_is_described_without_secrets():
    error = OSError("s3cret: wss://h/ws?device_id=1&ticket=T via http://me:p@ss@proxy:8 failed")
    assert App("id", "s3cret", "").describe(error) == "***: wss://h/ws via http://proxy:8 failed"


def test_the_manifest_declares_what_the_script_reads():
    manifest = json.loads(FEISHU.with_name("config.json").read_text())
    assert set(re.findall(r'environ.get\("(\w+)"', FEISHU.read_text())) == set(manifest["env"])


def test_both_languages_have_the_same_texts_and_blanks():
    def blanks(language):
        texts = tomllib.loads((FEISHU.parent / "texts" / f"{language}.toml").read_text())
        return {key: set(re.findall(r"{\w+}", text)) for key, text in texts.items()}

    assert blanks("en") == blanks("zh")
