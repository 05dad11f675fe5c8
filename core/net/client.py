"""HTTP for links that others chose: the address guard, and limits on size, time and redirects."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import ip_address

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from core.base.errors import ToolError
from core.base.rights import Space
from core.base.texts import Text
from core.config.settings import Settings
from core.net.guard import Address, allows_address, allows_host, is_public, written_address
from core.net.proxies import BadProxy, proxy_for, session_through

MOST_REDIRECTS = 10
_LONGEST_URL = 8192
_NO_CONNECTION = (aiohttp.ClientConnectorError, socket.gaierror, BadProxy)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; PurrCatBot)",
    "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate",
}


class WebError(ToolError):
    """No response was had. The message says why."""

    is_unsent = False  # It is certain that no server has had the request.


class TooLarge(WebError):
    """The response is larger than was allowed."""


class Failed(WebError):
    """The exchange with a host failed."""

    def __init__(self, host: str | None, cause: Text) -> None:
        super().__init__(Text("web.failed", host=host, cause=cause))
        self.cause = cause


@dataclass(frozen=True)
class Request:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)  # Sent to the first origin alone.
    body: bytes | None = None  # Makes it a POST.
    guarded: bool = True  # False for an address that the owner configured.
    most_bytes: int = 0  # In place of `limits.file_bytes`.
    seconds: float = 0  # In place of `limits.fetch_seconds`.
    space: Space | None = None  # Whose own `fetch_allow` counts too.
    method: str = ""  # In place of GET or POST. Only a 302 or a 303 then makes a GET of it.


@dataclass(frozen=True)
class Response:
    url: str  # Where the redirects ended.
    status: int
    headers: Mapping[str, str]
    mime: str
    charset: str | None
    body: bytes


async def look_up(host: str) -> Sequence[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def web_address(text: str) -> URL:
    """Parse an http or https URL. Raises `WebError` for anything else."""
    try:
        url = URL(text.strip()).with_fragment(None)
        if url.scheme in ("http", "https") and url.host and len(text) <= _LONGEST_URL:
            written = written_address(url.raw_host or "")
            return url.with_host(str(written)) if written else url
    except ValueError:
        pass
    raise WebError(Text("web.no_address", text=repr(text[:200]), limit=_LONGEST_URL))


class WebClient:
    """Sends guarded requests. It holds no connection between them, so has nothing to close."""

    def __init__(
        self,
        settings: Callable[[], Settings],
        environ: Mapping[str, str] = os.environ,
        resolve: Callable[[str], Awaitable[Sequence[Address]]] = look_up,
    ) -> None:
        self._settings, self._environ, self._resolve = settings, environ, resolve

    async def send(self, request: Request) -> Response:
        """Send a request and follow its redirects. Any other status is given. Raises `WebError`."""
        url = web_address(request.url)
        seconds = request.seconds or self._settings().limits.fetch_seconds
        redirected = False
        cookies = aiohttp.CookieJar()  # Some sites set one and redirect to themselves.
        try:
            async with asyncio.timeout(seconds):
                for _ in range(MOST_REDIRECTS + 1):
                    response = await self._exchange(url, request, cookies)
                    if not (location := _redirect(response.status, response.headers)):
                        return response
                    redirected = True
                    target = web_address(str(url.join(URL(location))))
                    if target.origin() != url.origin():
                        request = replace(request, headers={})
                    url, request = target, _next_hop(request, response.status)
        except WebError as error:
            error.is_unsent = not (redirected or isinstance(error, TooLarge))
            raise
        except TimeoutError:
            cause = Text("web.slow", seconds=seconds)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = Failed(url.host, _cause(error))
            failure.is_unsent = not redirected and isinstance(error, _NO_CONNECTION)
            raise failure from None
        else:
            cause = Text("web.redirects", limit=MOST_REDIRECTS)
        raise Failed(url.host, cause)

    async def _exchange(self, url: URL, request: Request, cookies: aiohttp.CookieJar) -> Response:
        checked = await self.check(url, request.space) if request.guarded else ()
        proxy, target, headers = self.proxy_for(url), url, {**_HEADERS, **request.headers}
        if proxy and checked:
            # A proxy that was given the name would look it up again, and might get another answer.
            target = url.with_host(str(min(checked, key=lambda address: address.version)))
            headers["Host"] = url.host_port_subcomponent or ""
        resolver = _PinnedResolver(checked) if checked and not proxy else None
        async with (
            session_through(
                proxy,
                {"resolver": resolver},
                cookie_jar=cookies if target is url else aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                max_field_size=2**16,  # Content-Security-Policy outgrows the default on real sites.
            ) as session,
            session.request(
                request.method or ("GET" if request.body is None else "POST"),
                target,
                data=request.body,
                headers=headers,
                server_hostname=url.raw_host if url.scheme == "https" else None,
                allow_redirects=False,
                middlewares=[_send_once] if request.method in ("PUT", "DELETE") else (),
            ) as reply,
        ):
            limit = request.most_bytes or self._settings().limits.file_bytes
            is_bare = request.method == "HEAD" or _redirect(reply.status, reply.headers)
            body = b"" if is_bare else await _read(reply, limit)
            return Response(
                str(url), reply.status, reply.headers, reply.content_type, reply.charset, body
            )

    async def check(self, url: URL, space: Space | None = None) -> Sequence[Address]:
        """Give the addresses to connect to; none for a host that the owner allows by name."""
        allowed, host = self._settings().opened_to(space).fetch_allow, url.raw_host or ""
        if allows_host(allowed, url):
            return ()
        written = written_address(host)
        addresses = [written] if written else await self._resolve(host)
        if addresses and all(is_public(a) or allows_address(allowed, a) for a in addresses):
            return addresses
        raise WebError(Text("web.not_public", host=url.host))

    def proxy_for(self, url: URL) -> str | None:
        """Choose the proxy that this client would use for an address."""
        return proxy_for(str(url), self._environ)


class _PinnedResolver(AbstractResolver):
    """Answers with what the guard saw, so that a name cannot change its address in between."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Hide a lost connection from aiohttp, which would send an idempotent request again."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError from error


async def _read(reply: aiohttp.ClientResponse, limit: int) -> bytes:
    body, refusal = bytearray(), TooLarge(Text("web.too_large", limit=limit))
    if reply.status != 304 and (reply.content_length or 0) > limit:
        raise refusal
    async for chunk in reply.content.iter_chunked(2**16):  # Already decompressed.
        body += chunk
        if len(body) > limit:
            raise refusal
    return bytes(body)


def _next_hop(request: Request, status: int) -> Request:
    """Give the request that follows a redirect with this status."""
    is_moved = status == 301 or (status == 302 and request.method != "POST")
    if status in (307, 308) or request.method == "HEAD" or (request.method and is_moved):
        return request
    return replace(request, body=None, method="")


def _redirect(status: int, headers: Mapping[str, str]) -> str | None:
    return headers.get("Location") if status in (301, 302, 303, 307, 308) else None


def _cause(error: Exception) -> Text:
    """Say why it failed. aiohttp's words quote whole URLs, and a proxy's may hold its password."""
    match error:
        case socket.gaierror() | aiohttp.ClientConnectorDNSError():
            return Text("web.no_name")
        case aiohttp.ClientHttpProxyError():
            return Text("web.proxy_status", status=error.status)
        case aiohttp.ClientProxyConnectionError() | BadProxy():
            return Text("web.proxy_away")
        case aiohttp.ClientSSLError():
            return Text("web.insecure")
        case aiohttp.ClientConnectorError():
            return Text("web.refused")
        case ValueError():
            return Text("web.invalid")
    return Text("web.broke_off")
