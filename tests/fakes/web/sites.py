"""Sites and a proxy, both on loopback."""

import asyncio
import contextlib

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

    def __init__(self, site):
        self.heads, self._site = [], site

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _relay(self, reader, writer):
        async def copy(source, sink):
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while chunk := await source.read(2**16):
                    sink.write(chunk)

        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._site.port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            upstream.write(head)
        await asyncio.gather(copy(reader, upstream), copy(answers, writer))
