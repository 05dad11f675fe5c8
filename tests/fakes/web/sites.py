"""Sites and proxies, all on loopback."""

import asyncio
import contextlib
from ipaddress import ip_address

from aiohttp import web


class Site:
    """`pages` maps a path to a handler. `requests` holds every request that arrived."""

    def __init__(self, tls=None):
        self.pages, self.requests, self._tls = {}, [], tls

    async def __aenter__(self):
        async def handle(request):
            self.requests.append(request)
            page = self.pages.get(request.path)
            return await page(request) if page else web.Response(status=404)

        server = web.Server(handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def serve(self, path, body=b"", kind="text/html", status=200, **headers):
        async def page(request):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            content = body.encode() if isinstance(body, str) else body
            return web.Response(body=content, status=status, headers={"Content-Type": kind} | named)

        self.pages[path] = page
        return self.url + path

    def redirect(self, path, location, status=302):
        return self.serve(path, status=status, Location=location)


async def never(request):
    await asyncio.Event().wait()


class Proxy:
    """Records each request's head, and relays it to one site whatever it asks for."""

    scheme = "http"

    def __init__(self, site):
        self.heads, self._site = [], site

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"{self.scheme}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _relay(self, reader, writer):
        async def copy(source, sink):
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while chunk := await source.read(2**16):
                    sink.write(chunk)

        first = await self._greet(reader, writer)
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._site.port)
        upstream.write(first)
        await asyncio.gather(copy(reader, upstream), copy(answers, writer))

    async def _greet(self, reader, writer):
        """Read what is meant for the proxy, and return what of it goes on to the site."""
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        if not head.startswith(b"CONNECT"):
            return head
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return b""


class SocksProxy(Proxy):
    """The same in SOCKS5 (RFC 1928). A head is `CONNECT host:port`."""

    scheme = "socks5"

    async def _greet(self, reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        if (kind := (await reader.readexactly(4))[3]) == 3:
            host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
        else:
            host = ip_address(await reader.readexactly(4 if kind == 1 else 16))
        self.heads.append(f"CONNECT {host}:{int.from_bytes(await reader.readexactly(2))}")
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return b""
