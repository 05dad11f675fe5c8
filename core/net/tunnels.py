"""Opens a plain connection by a route that the guard has checked, through the machine's proxy."""

import asyncio
import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass

from yarl import URL

from core.base.texts import Text
from core.net.client import Failed
from core.net.guard import Address

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_SECONDS = 30
_SECONDS_BEFORE_NEXT = 4  # For an address that has others after it.


@dataclass(frozen=True)
class Route:
    """How to reach one host and port."""

    origin: URL
    addresses: Sequence[Address]  # Those that were checked. With none, the name is used.
    proxy: str | None
    download_only: bool = False  # It is open for downloads, and nothing else was allowed.

    @property
    def pinned(self) -> URL:
        """Give what a proxy is asked for. Given the name, it might get another address for it."""
        first = min(self.addresses, key=lambda address: address.version, default=None)
        return self.origin.with_host(str(first)) if first else self.origin

    @property
    def http_proxy(self) -> str | None:
        return self.proxy if self.proxy and not self.proxy.startswith("socks") else None


async def connect(route: Route, *, tunnel: bool) -> Streams:
    """Connect to the host; without `tunnel`, an HTTP proxy stands for it. Raises `Failed`."""
    try:
        async with asyncio.timeout(_SECONDS):
            if route.http_proxy:
                return await _through_http(route, URL(route.http_proxy), tunnel)
            if route.proxy:
                return await _through_socks(route.pinned, route.proxy)
            return await _directly(route)
    except (OSError, ValueError, EOFError, asyncio.LimitOverrunError):
        cause = Text("web.proxy_away" if route.proxy else "web.refused")
        raise Failed(route.origin.host, cause) from None


def credentials_for(proxy: URL) -> str:
    """Write the header line with a proxy's password, if it has one."""
    if proxy.user is None:
        return ""
    token = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
    return f"Proxy-Authorization: Basic {token}\r\n"


async def _directly(route: Route) -> Streams:
    *others, last = [*map(str, route.addresses)] or [route.origin.raw_host or ""]
    for host in others:
        try:
            async with asyncio.timeout(_SECONDS_BEFORE_NEXT):
                return await asyncio.open_connection(host, route.origin.port)
        except OSError:
            continue
    return await asyncio.open_connection(last, route.origin.port)


async def _through_http(route: Route, proxy: URL, tunnel: bool) -> Streams:
    secure = proxy.scheme == "https" or None
    reader, writer = await asyncio.open_connection(proxy.raw_host, proxy.port, ssl=secure)
    if not tunnel:
        return reader, writer
    try:
        target = f"{route.pinned.host_subcomponent}:{route.origin.port}"
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials_for(proxy)}\r\n"
        writer.write(head.encode())
        status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
        if status != 200:
            raise Failed(route.origin.host, Text("web.proxy_status", status=status))
    except BaseException:
        writer.transport.abort()
        raise
    return reader, writer


async def _through_socks(target: URL, proxy: str) -> Streams:
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    client = Proxy.from_url(re.sub(r"^(socks\d)[ah]", r"\1", proxy), rdns=True)
    try:
        connection = await client.connect(target.raw_host or "", target.port or 0)
    except ProxyError:
        raise Failed(target.host, Text("web.refused")) from None
    return await asyncio.open_connection(sock=connection)
