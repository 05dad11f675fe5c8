"""Which proxy a request takes: one rule for the service and for the programs that it starts."""

import contextlib
import re
import urllib.request
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import aiohttp

# No range of IPv6: many programs refuse to start with one in NO_PROXY.
_ALWAYS_DIRECT = (
    *("localhost", "127.0.0.1", "::1"),
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
)
# Names are looked up by the proxy, since where one is needed the local answers are often wrong.
_SCHEMES = {"": "http", "socks": "socks5h", "socks5": "socks5h", "socks4": "socks4a"}


class BadProxy(aiohttp.InvalidURL):
    """The proxy's address cannot be used. It is not quoted, since it may hold a password."""


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """Choose the proxy that an environment names for a URL, or None to connect directly."""
    variables, address = _variables(environ), urlsplit(url)
    proxy = variables.get(f"{address.scheme}_proxy") or variables.get("all_proxy")
    if not proxy:
        return None
    host, port = address.hostname or "", address.port or (443 if address.scheme == "https" else 80)
    for entry in variables["no_proxy"].split(","):
        with contextlib.suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return None
    exempt = urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
        f"{host}:{port}", {"no": variables["no_proxy"]}
    )
    return None if exempt else proxy


def with_proxies(environ: Mapping[str, str]) -> dict[str, str]:
    """Rewrite a child's proxy variables so that its HTTP library chooses as `proxy_for` does."""
    variables = _variables(environ)
    return {**environ, **variables, **{name.upper(): each for name, each in variables.items()}}


def session_through(
    proxy: str | None, pool: Mapping[str, Any], **options: Any
) -> aiohttp.ClientSession:
    """Open a session that uses this proxy, or none. `pool` holds the connector's options."""
    if proxy and proxy.startswith("socks"):
        from core.net.socks import SocksConnector

        try:
            address = re.sub(r"^(socks\d)[ah]", r"\1", proxy)  # The library has `rdns` for that.
            connector = SocksConnector.from_url(address, rdns=True, **pool)
            return aiohttp.ClientSession(connector=connector, **options)
        except ValueError:
            raise BadProxy("") from None
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(**pool), proxy=proxy, **options)


def _variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Give the proxy variables in their plainest spelling. Empty if no proxy is named."""

    def value(name: str) -> str:
        return environ.get(name, "").strip() or environ.get(name.upper(), "").strip()

    names = ("http_proxy", "https_proxy", "all_proxy")
    proxies = {name: _proxy_url(value(name)) for name in names if value(name)}
    if not proxies:
        return {}
    if proxies.get("all_proxy", "").startswith("http"):  # Some libraries do not read ALL_PROXY.
        proxies = dict.fromkeys(names, proxies["all_proxy"]) | proxies
    entries = re.findall(r"[^,\s]+", value("no_proxy").lower())
    exempt = dict.fromkeys([*(entry.lstrip("*.") for entry in entries), *_ALWAYS_DIRECT])
    return proxies | {"no_proxy": "*" if "*" in entries else ",".join(filter(None, exempt))}


def _proxy_url(written: str) -> str:
    scheme, _, rest = written.rpartition("://")
    scheme, rest = _SCHEMES.get(scheme.lower(), scheme.lower()), rest.rstrip("/")
    lacks_port = scheme.startswith("socks") and not re.search(r":\d+$", rest)
    return f"{scheme}://{rest}{':1080' if lacks_port else ''}"
