"""One choice of proxy, in the service and in what it starts. All traffic stays on loopback."""

import os
import socket

import httpx2
import pytest
import requests.utils

from core.config.settings import Limits, Settings
from core.models.failures import Cause, Failure
from core.models.transport import Transport
from core.net.client import Request, WebClient, WebError, web_address
from core.net.httpx_transport import ProxyTransport
from core.net.proxies import proxy_for, with_proxies
from core.tools.web.browser import browse
from sensorkit import proxies as sensor_proxies
from tests.fakes.web.sites import Proxy, Site, SocksProxy

P = "http://p:1"
CHOICES = [
    ({"HTTPS_PROXY": " p:1 "}, "https://a.test", P),
    ({"HTTPS_PROXY": P}, "http://a.test", None),
    ({"HTTPS_PROXY": "other:2", "https_proxy": P}, "https://a.test", P),
    ({"HTTPS_PROXY": P, "https_proxy": ""}, "https://a.test", P),
    ({"HTTPS_PROXY": P, "ALL_PROXY": "socks5://s:2"}, "https://a.test", P),
    ({"ALL_PROXY": "socks5://s:2"}, "https://a.test", "socks5h://s:2"),
    ({"all_proxy": "SOCKS://me:pw@s/"}, "http://a.test", "socks5h://me:pw@s:1080"),
    ({"ALL_PROXY": P}, "http://localhost:8", None),
    ({"ALL_PROXY": P}, "http://a.localhost", None),
    ({"ALL_PROXY": P}, "http://127.0.0.2", None),
    ({"ALL_PROXY": P}, "http://[::1]:8", None),
    ({"ALL_PROXY": P}, "http://192.168.1.5:11434", None),
    ({"ALL_PROXY": P}, "http://100.64.0.1", P),
    ({"ALL_PROXY": P, "NO_PROXY": "100.64.0.0/10"}, "http://100.64.0.1", None),
    ({"ALL_PROXY": P, "NO_PROXY": "b.test, .a.test"}, "https://x.a.test:8", None),
    ({"ALL_PROXY": P, "NO_PROXY": "*.A.test"}, "https://x.a.test", None),
    ({"ALL_PROXY": P, "NO_PROXY": ".a.test"}, "https://a.test", None),
    ({"ALL_PROXY": P, "NO_PROXY": "a.test"}, "https://a.test.b.test", P),
    ({"ALL_PROXY": P, "NO_PROXY": "a.test:8"}, "https://x.a.test:8", None),
    ({"ALL_PROXY": P, "NO_PROXY": "a.test:8"}, "https://a.test", P),
    ({"ALL_PROXY": P, "NO_PROXY": "b.test,*"}, "https://a.test", None),
]


@pytest.fixture
def use_environment(monkeypatch):
    def use(variables):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return use


@pytest.mark.parametrize(("environ", "url", "proxy"), CHOICES)
def test_the_service_a_sensor_and_a_sensors_library_choose_alike(
    use_environment, environ, url, proxy
):
    assert proxy_for(url, environ) == proxy
    use_environment(with_proxies(environ))
    assert sensor_proxies.proxy_for(url) == proxy
    assert sensor_proxies.proxy_for(url.replace("http", "ws", 1)) == proxy
    assert requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url)) == proxy


def test_without_a_proxy_a_childs_environment_is_left_alone():
    """On macOS, any proxy variable would turn off Python's use of the system's settings."""
    assert with_proxies({"PATH": "/bin"}) == {"PATH": "/bin"}


async def by_a_model(url):
    transport = Transport(os.environ)
    try:
        return (await transport.fetch(url, {}, None, 10))["said"]
    finally:
        await transport.aclose()


async def by_fetch(url):
    return (await WebClient(Settings).send(Request(url, guarded=False))).body.decode()


async def by_search(url):
    address = web_address(url)
    return (await browse(address, WebClient(Settings).proxy_for(address), Limits()))[1].decode()


async def by_mcp(url):
    async with httpx2.AsyncClient(transport=ProxyTransport(httpx2.create_ssl_context())) as http:
        return (await http.get(url)).text


@pytest.mark.parametrize("kind", [Proxy, SocksProxy])
@pytest.mark.parametrize("get", [by_a_model, by_fetch, by_search, by_mcp])
async def test_every_client_gives_the_proxy_the_name_and_passes_it_by_for_loopback(
    use_environment, kind, get
):
    async with Site() as site, kind(site) as proxy:
        use_environment({"ALL_PROXY": proxy.url})
        assert "hello" in await get(site.serve("/", '{"said": "hello"}'))
        assert proxy.heads == []
        assert "hello" in await get("http://site.invalid:81/")
    assert len(proxy.heads) == 1 and "site.invalid:81" in proxy.heads[0].split()[1]


@pytest.mark.parametrize("scheme", ["socks5", "socks9"])
async def test_a_socks_proxy_that_cannot_be_used_fails_without_its_password(
    use_environment, scheme
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_environment({"ALL_PROXY": f"{scheme}://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"})
        errors = {}
        for get in (by_a_model, by_fetch, by_search, by_mcp):
            with pytest.raises((Failure, WebError, httpx2.TransportError)) as raised:
                await get("http://site.invalid/")
            errors[get] = raised.value
    assert "hunter2" not in repr(errors)
    assert errors[by_a_model].cause is Cause.UNREACHABLE and "proxy" in str(errors[by_fetch])
