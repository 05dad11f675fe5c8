"""Loads a search engine's page as Chrome does: DuckDuckGo refuses Python's TLS handshake.

It applies no address guard, so it is only for the engines' addresses and the owner's `search.url`.
"""

import asyncio
import importlib

from yarl import URL

from core.base.texts import Text
from core.config.settings import Limits
from core.net.client import MOST_REDIRECTS, Failed, TooLarge


async def browse(
    url: URL, proxy: str | None, limits: Limits, *, from_home: bool = False
) -> tuple[int, bytes]:
    """Return the status and the body. `from_home` first takes the cookies of the site's home page.
    Raises `WebError`."""
    await asyncio.to_thread(importlib.import_module, "primp")
    import primp

    def connect() -> primp.AsyncClient:
        client = primp.AsyncClient(
            impersonate="chrome", impersonate_os="windows", max_redirects=MOST_REDIRECTS
        )
        client.proxy = proxy  # Set here, None also keeps it from choosing one by itself.
        return client

    async def load(client: primp.AsyncClient, page: URL) -> tuple[int, bytes]:
        body = bytearray()
        async with await client.get(str(page), stream=True) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limits.file_bytes:
                    raise TooLarge(Text("web.too_large", limit=limits.file_bytes))
        return response.status_code, bytes(body)

    try:
        async with (
            asyncio.timeout(limits.fetch_seconds),
            await asyncio.to_thread(connect) as client,
        ):
            if from_home:
                await load(client, url.with_path("/"))
            return await load(client, url)
    except TimeoutError:
        cause = Text("web.slow", seconds=limits.fetch_seconds)
    except primp.DNSError:  # Its own messages quote the address, and so the query.
        cause = Text("web.no_name")
    except primp.RedirectError:
        cause = Text("web.redirects", limit=MOST_REDIRECTS)
    except primp.RequestError:
        cause = Text("web.refused")
    except primp.PrimpError:
        cause = Text("web.broke_off")
    raise Failed(url.host, cause)
