"""Makes httpx, which the MCP library needs, choose its proxy by `proxy_for`."""

import os
from ssl import SSLContext

import httpx2

from core.net.proxies import proxy_for


class ProxyTransport(httpx2.AsyncBaseTransport):
    """Chooses a proxy for each request, since a login leads to other hosts than the server's."""

    def __init__(self, certificates: SSLContext) -> None:
        self._certificates = certificates
        self._pools: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url), os.environ)
        if proxy not in self._pools:
            try:
                self._pools[proxy] = httpx2.AsyncHTTPTransport(self._certificates, proxy=proxy)
            except (ValueError, httpx2.InvalidURL):  # Their words may quote the password.
                raise httpx2.ProxyError("the proxy's address cannot be used") from None
        return await self._pools[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
