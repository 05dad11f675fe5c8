"""aiohttp through a SOCKS proxy. Imported only where there is one."""

import asyncio
from ssl import SSLContext, SSLError
from typing import Any

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError


class SocksConnector(ProxyConnector):
    """Raises aiohttp's own errors, and checks the certificate against `server_hostname`.

    The library would check it against the URL's host, which for Fetch is the checked address.
    """

    async def _wrap_create_connection(
        self,
        *args: Any,
        ssl: SSLContext | None = None,
        server_hostname: str | None = None,
        **kwargs: Any,
    ) -> Any:
        key = kwargs["req"].connection_key
        try:
            plain, protocol = await super()._wrap_create_connection(*args, **kwargs)
            if ssl:
                start_tls = asyncio.get_running_loop().start_tls
                secure = await start_tls(plain, protocol, ssl, server_hostname=server_hostname)
                assert secure
                protocol.connection_made(secure)
            return protocol.transport, protocol
        except (ProxyConnectionError, ProxyTimeoutError):
            raise aiohttp.ClientProxyConnectionError(key, OSError()) from None
        except ProxyError:
            raise aiohttp.ClientConnectorError(key, OSError()) from None
        except SSLError as error:
            raise aiohttp.ClientConnectorSSLError(key, error) from None
