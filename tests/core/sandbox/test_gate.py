"""What the proxy lets through, asked over a pair of sockets. No name is really looked up."""

import asyncio
import contextlib
import socket
import ssl
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from aiohttp import web
from yarl import URL

from core.base.errors import ToolError
from core.base.shares import Shares, Size
from core.config.settings import Settings
from core.net.client import WebClient
from core.sandbox.network.gate import Gate, Oversight
from core.sandbox.network.indexes import Indexes
from tests.fakes.web.certificates import certificate
from tests.fakes.web.sites import Proxy, Site, SocksProxy


@pytest.fixture
async def site():
    async def echo(request):
        return web.Response(text=f"{request.host} {request.path_qs} {await request.text()}")

    async with Site() as site:
        site.pages["/"] = echo
        yield site


@pytest.fixture
async def secure(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate(tmp_path / "site.pem", "site.invalid"))
    async with Site(tls) as site:
        site.serve("/", "hello")
        yield site


@pytest.fixture
async def gated(tmp_path):
    """Makes a gate. Every name is at 127.0.0.1, and any that starts with "no" is declined."""
    async with contextlib.AsyncExitStack() as stack:

        def make(*allowed, connections=50, **environ):
            seen = SimpleNamespace(asked=[], looked_up=[], told=[])

            async def resolve(host):
                seen.looked_up.append(host)
                return [ip_address("127.0.0.1")]

            async def may_connect(host):
                seen.asked.append(host)
                if host.startswith("no"):
                    raise ToolError("The person declined this.")

            settings = Settings(fetch_allow=list(allowed))
            client = WebClient(lambda: settings, environ, resolve)
            indexes = Indexes.of_machine({"HOME": str(tmp_path), **environ})
            oversight = Oversight(may_connect, seen.told.append, lambda: asyncio.sleep(0))
            gate = Gate(client, indexes, oversight, Shares(Size.of(connections)).claim)
            stack.push_async_callback(gate.close)
            return gate, seen

        yield make


@contextlib.asynccontextmanager
async def connected(gate):
    ours, theirs = socket.socketpair()
    gate.accept(theirs)
    reader, writer = await asyncio.open_connection(sock=ours)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def send(gate, text):
    async with connected(gate) as (reader, writer):
        writer.write(text.replace("\n", "\r\n").encode())
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        return head + (await reader.read(2**16)).decode()


async def through_tls(gate, target, name):
    """Fetch `/` in a tunnel, asking for the site `name`. Returns "" if the tunnel was cut."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    async with connected(gate) as (reader, writer):
        writer.write(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
        assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
        with contextlib.suppress(OSError):
            await writer.start_tls(tls, server_hostname=name)
            writer.write(b"GET / HTTP/1.0\r\n\r\n")
            return (await reader.read()).decode().rpartition("\n")[2]
        return ""


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "site.invalid"]
)
@pytest.mark.parametrize("form", ["GET http://{}/", "CONNECT {}"])
async def test_the_guard_refuses_loopback_in_any_spelling(gated, site, host, form):
    answer = await send(gated()[0], f"{form.format(f'{host}:{site.port}')} HTTP/1.1\n\n")
    assert " 403 " in answer and "not a public address" in answer and site.requests == []


async def test_a_declined_name_is_not_looked_up_and_the_asking_ends(gated, site):
    gate, seen = gated("127.0.0.1")
    for number in (0, 0, 1, 2, 3, 4):
        assert " 403 " in await send(
            gate, f"GET http://no{number}.invalid:{site.port}/ HTTP/1.1\n\n"
        )
    assert seen.asked == [f"no{number}.invalid" for number in range(3)]
    assert (seen.looked_up, site.requests, gate.has_read_outside) == ([], [], False)
    assert len(seen.told) == len(gate.notes("")) == 5


@pytest.mark.parametrize(
    "body", ["Content-Length: 2\n\nhi", "Transfer-Encoding: chunked\n\n1;x=y\nh\n1\ni\n0\n\n"]
)
async def test_one_request_goes_to_the_checked_address_under_its_own_name(gated, site, body):
    host = f"site.invalid:{site.port}"
    second = "GET http://other.invalid/ HTTP/1.1\nHost: other.invalid\n\n"
    request = f"POST http://{host}?a=%2f HTTP/1.1\nHost: other.invalid\n{body}{second}"
    answer = await send(gated("127.0.0.1")[0], request)
    assert (
        answer.endswith(f"Connection: close\r\n\r\n{host} /?a=%2f hi") and len(site.requests) == 1
    )


@pytest.mark.parametrize(
    "head",
    [
        "GET / HTTP/1.1",
        "GET https://{}/ HTTP/1.1",
        "GET http://user@{}/ HTTP/1.1",
        "GET http://a`b.invalid/ HTTP/1.1",
        "CONNECT site.invalid HTTP/1.1",
        "CONNECT site.invalid:99999 HTTP/1.1",
        "POST http://{}/ HTTP/1.1\nContent-Length: 1\nContent-Length: 2",
        "POST http://{}/ HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked",
        "GET http://{}/ HTTP/1.1\nA: b\rHost: c",
        pytest.param("GET http://{}/ HTTP/1.1\nA: " + "b" * 70_000, id="long"),
    ],
)
async def test_a_malformed_request_goes_nowhere(gated, site, head):
    gate, seen = gated(site.host)
    assert " 400 " in await send(gate, head.format(site.host) + "\n\n")
    assert seen.asked == site.requests == []


@pytest.mark.parametrize("kind", [Proxy, SocksProxy])
async def test_the_machines_proxy_is_given_the_checked_address(gated, site, secure, kind):
    async with kind(site) as plain, kind(secure) as tunnel:
        password = "me:p%40ss@" if kind is Proxy else ""
        proxy = plain.url.replace("//", f"//{password}")
        gate, _ = gated("127.0.0.1", http_proxy=proxy, https_proxy=tunnel.url)
        answer = await send(gate, f"GET http://site.invalid:{site.port}/ HTTP/1.1\n\n")
        assert " 200 " in answer and site.requests[0].headers["Host"].startswith("site.invalid")
        assert await through_tls(gate, f"site.invalid:{secure.port}", "site.invalid") == "hello"
    assert (
        site.host in plain.heads[0].split("\r")[0] and f"CONNECT {secure.host}" in tunnel.heads[0]
    )
    assert ("Basic bWU6cEBzcw==" in plain.heads[0]) == bool(password)


async def test_a_tunnel_cannot_ask_for_another_site_at_the_same_address(gated, secure):
    gate, seen = gated("127.0.0.1")
    assert await through_tls(gate, f"site.invalid:{secure.port}", "thief.invalid") == ""
    assert secure.requests == [] and "its own site" in str(*seen.told)


async def test_pypis_downloads_need_no_question_and_its_uploads_do(gated, secure):
    async with Proxy(secure) as proxy:  # It takes every host to the test's site.
        gate, seen = gated("127.0.0.1", https_proxy=proxy.url, UV_INDEX="https://test.pypi.org")
        for host in ("pypi.org", "files.pythonhosted.org"):
            assert await through_tls(gate, f"{host}:443", host) == "hello"
        for name in ("upload.pypi.org", ""):
            assert await through_tls(gate, "pypi.org:443", name) == ""
        assert (seen.asked, gate.has_read_outside) == ([], False)
        for host in ("upload.pypi.org", "test.pypi.org"):
            await through_tls(gate, f"{host}:443", host)
    assert seen.asked == ["upload.pypi.org", "test.pypi.org"] and gate.has_read_outside


async def test_a_private_index_is_open_for_downloads_alone(gated, site):
    gate, seen = gated(PIP_INDEX_URL=f"http://me:secret@{site.host}/simple")
    assert " 200 " in await send(gate, f"GET {site.url}/ HTTP/1.1\n\n") and seen.asked == []
    body = "/ HTTP/1.1\nContent-Length: 1\n\nx"
    for request in (f"POST {site.url}{body}", f"GET {site.url}{body}"):
        assert " 403 " in await send(gate, request)
    assert " 403 " in await send(gate, f"CONNECT {site.host} HTTP/1.1\n\n")
    assert len(site.requests) == 1


async def test_connections_past_the_share_are_closed_and_the_model_is_told(gated):
    gate, _ = gated(connections=1)
    async with connected(gate), connected(gate) as (reader, _):
        assert await reader.read() == b""
    assert "Too many connections" in str(*gate.notes(""))


def test_indexes_are_found_where_pip_and_uv_keep_them(tmp_path):
    files = {
        ".config/pip/pip.conf": "\ufeff[install]\nextra-index-url =\n https://a.invalid/%20\n file:///x",
        ".pip/pip.conf": "broken",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://b.invalid:443/s"\n'
        'publish-url = "https://b.invalid/up"\n[pip]\nextra-index-url = ["http://c.invalid:81"]',
        ".pypirc": "[own]\nrepository = https://d.invalid/legacy/",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    environ = {"HOME": str(tmp_path), "UV_INDEX": "own=https://d.invalid/s https://e.invalid/?a=b"}
    indexes = Indexes.of_machine(environ)
    found = {str(url): indexes.may_take_uploads(url) for url in indexes.origins}
    assert {url: uploads for url, uploads in found.items() if ".invalid" in url} == {
        "https://a.invalid": False,
        "https://b.invalid": True,
        "http://c.invalid:81": False,
        "https://d.invalid": True,
        "https://e.invalid": False,
    }
    assert URL("https://pypi.org") in indexes.origins
