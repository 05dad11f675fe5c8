"""HTTP through the environment's proxy. A sensor that uses this declares aiohttp-socks."""

import re

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from sensorkit.proxies import proxy_for

# What the network or a proxy may raise. Its words can quote the URL, or the proxy's password.
OUTAGES = (
    aiohttp.ClientError,
    OSError,
    EOFError,
    ProxyError,
    ProxyConnectionError,
    ProxyTimeoutError,
)


def new_session(url: str) -> aiohttp.ClientSession:
    """Open a session for that server. Raises `ValueError` if its proxy cannot be used."""
    proxy = proxy_for(url)
    # No limit on connections: stalled downloads must not take the last one from a poll.
    if proxy and proxy.lower().startswith("socks"):
        address = re.sub(r"^(socks\d)[ah]", r"\1", proxy, flags=re.IGNORECASE)
        return aiohttp.ClientSession(connector=ProxyConnector.from_url(address, rdns=True, limit=0))
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), proxy=proxy)


async def read_past(response: aiohttp.ClientResponse, most: int) -> bytes:
    """Read a body, and stop once it has more than `most` bytes."""
    content = bytearray()
    while len(content) <= most and (chunk := await response.content.readany()):
        content += chunk
    return bytes(content)
