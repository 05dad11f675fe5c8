import gzip
import socket
import ssl
from ipaddress import ip_address

import aiohttp.connector
import pytest
from aiohttp import web

from core.config.settings import Settings
from core.net.client import Request, WebClient, WebError
from tests.fakes.web.certificates import certificate
from tests.fakes.web.sites import Proxy, Site, SocksProxy, never


@pytest.fixture
async def site():
    async with Site() as site:
        site.serve("/", "hello")
        yield site


def client(*allowed, environ=None, addresses=("127.0.0.1",), **limits):
    async def resolve(host):
        if not addresses:
            raise socket.gaierror
        return [ip_address(address) for address in addresses]

    settings = Settings(fetch_allow=list(allowed), limits=limits)
    return WebClient(lambda: settings, environ or {}, resolve)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "１２７.0.0.1"]
)
async def test_loopback_is_refused_before_any_request(site, host):
    with pytest.raises(WebError, match=r"not a public address.*fetch_allow"):
        await WebClient(Settings, environ={}).send(Request(f"http://{host}:{site.port}/"))
    assert site.requests == []


async def test_address_that_the_owner_configured_is_not_checked(site):
    assert (await client().send(Request(site.url, guarded=False))).body == b"hello"


async def test_connection_goes_to_the_address_that_was_checked(site):
    """The system cannot resolve this name, so a second look-up would fail."""
    response = await client("127.0.0.1").send(Request(f"http://site.invalid:{site.port}/"))
    assert response.body == b"hello"
    assert site.requests[0].host == f"site.invalid:{site.port}"


async def test_name_is_refused_if_any_of_its_addresses_is(site):
    mixed = client("127.0.0.1", addresses=("127.0.0.1", "::1"))
    with pytest.raises(WebError, match="not a public address"):
        await mixed.send(Request(f"http://site.invalid:{site.port}/"))


async def test_each_redirect_is_checked(site):
    async with Site() as inner:
        url = site.redirect("/a", "b")
        site.redirect("/b", inner.serve("/", "private"))
        with pytest.raises(WebError, match="not a public address"):
            await client(site.host).send(Request(url))
        assert inner.requests == []
        response = await client(site.host, inner.host).send(Request(url, {"X-Key": "k"}))
    assert (response.url, response.body) == (f"{inner.url}/", b"private")
    assert ["X-Key" in r.headers for r in (site.requests[-1], *inner.requests)] == [True, False]


@pytest.mark.parametrize(
    ("location", "cause"),
    [("/a", "more than 10 times"), ("file:///notes", "not a web address"), ("http://[", "valid")],
)
async def test_bad_redirect_is_an_error(site, location, cause):
    with pytest.raises(WebError, match=cause):
        await client(site.host).send(Request(site.redirect("/a", location)))


async def test_cookie_lasts_through_redirects_and_no_longer(site):
    async def gate(request):
        if request.cookies.get("seen"):
            return web.Response(text="welcome")
        return web.Response(status=302, headers={"Location": "/gate", "Set-Cookie": "seen=1"})

    site.pages["/gate"], same = gate, client("127.0.0.1")
    for _ in range(2):
        response = await same.send(Request(f"http://site.invalid:{site.port}/gate"))
        assert response.body == b"welcome"
    assert len(site.requests) == 4


async def test_size_is_limited_as_declared_as_streamed_and_as_unpacked(site):
    async def endless(request):
        await (stream := web.StreamResponse()).prepare(request)
        while True:
            await stream.write(b"x" * 10_000)

    site.pages["/endless"] = endless
    site.serve("/large", b"x" * 100_001)
    site.serve("/packed", gzip.compress(bytes(20_000_000)), Content_Encoding="gzip")
    limited = client(site.host, file_bytes=100_000)
    for path in ("/large", "/endless", "/packed"):
        with pytest.raises(WebError, match="larger than 100000 bytes"):
            await limited.send(Request(site.url + path))
    fits = site.serve("/fits", gzip.compress(bytes(100_000)), Content_Encoding="gzip")
    assert (await limited.send(Request(fits))).body == bytes(100_000)


async def test_failures_name_their_cause(site):
    site.pages["/slow"] = never
    with pytest.raises(WebError, match=r"more than 0\.1 seconds"):
        await client(site.host, fetch_seconds=0.1).send(Request(f"{site.url}/slow"))
    with pytest.raises(WebError, match="name was not found"):
        await client(addresses=()).send(Request("http://site.invalid/"))
    with pytest.raises(WebError, match="damaged"):
        await client(site.host).send(Request(site.serve("/z", "plain", Content_Encoding="gzip")))


async def test_proxy_is_given_the_checked_address_and_nothing_that_was_refused(site):
    request = Request(f"http://site.invalid:{site.port}/")
    async with Proxy(site) as proxy:
        environ = {"HTTP_PROXY": proxy.url}
        with pytest.raises(WebError, match="not a public address"):
            await client(environ=environ).send(request)
        await client("127.0.0.1", environ=environ | {"no_proxy": "a, .invalid"}).send(request)
        assert proxy.heads == []
        assert (await client("127.0.0.1", environ=environ).send(request)).body == b"hello"
        await client("site.invalid", environ=environ).send(request)
    assert [head.split()[1] for head in proxy.heads] == [f"{site.url}/", request.url]
    assert f"Host: site.invalid:{site.port}" in proxy.heads[0]


@pytest.mark.parametrize(("kind", "proxied"), [(Proxy, False), (Proxy, True), (SocksProxy, True)])
async def test_certificate_is_checked_against_the_name(tmp_path, monkeypatch, kind, proxied):
    pem = certificate(tmp_path / "site.pem", "site.invalid")
    serving, trusting = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    serving.load_cert_chain(pem)
    trusting.load_verify_locations(pem)
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trusting)
    async with Site(serving) as site, kind(site) as proxy:
        site.serve("/", "hello")
        secure = client("127.0.0.1", environ={"https_proxy": proxy.url} if proxied else {})
        assert (await secure.send(Request(f"https://site.invalid:{site.port}/"))).body == b"hello"
        with pytest.raises(WebError, match="certificate"):
            await secure.send(Request(f"https://other.invalid:{site.port}/"))
    assert [head.split()[:2] for head in proxy.heads] == [["CONNECT", site.host]] * 2 * proxied
