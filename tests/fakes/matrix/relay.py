"""The network between the sensor and Synapse, where a test can watch, delay or lose a call.

It passes everything to its one Synapse whatever host is asked for, so it is an HTTP proxy too.
"""

import asyncio
import contextlib
import re

import aiohttp
from aiohttp import web
from yarl import URL


class Relay:
    def __init__(self, synapse):
        self.synapse = synapse
        self.calls = []  # "METHOD path"
        self.hosts = set()
        self._rules = []

    async def __aenter__(self):
        self._session = aiohttp.ClientSession()
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def count(self, words):
        return sum(words in call for call in self.calls)

    def answer(self, pattern, status, body, *, holding=b"", times=1):
        """Answer in Synapse's place the next calls that match `pattern`."""

        async def respond(_):
            return web.json_response(body, status=status)

        self._rules += [(pattern, holding, respond)] * times

    def swallow_answer(self, pattern):
        """Pass the next such call on and never answer it. The event says that Synapse has it."""
        done = asyncio.Event()

        async def respond(forward):
            await forward()
            done.set()
            await asyncio.Event().wait()

        self._rules.append((pattern, b"", respond))
        return done

    def hold(self, pattern):
        """Keep the next such call back. Returns two events: that it came, and to let it go."""
        came, released = asyncio.Event(), asyncio.Event()

        async def respond(forward):
            came.set()
            await released.wait()
            return await forward()

        self._rules.append((pattern, b"", respond))
        return came, released

    def mend(self):
        self._rules.clear()

    async def _handle(self, request):
        body, call = await request.content.read(), f"{request.method} {request.path}"
        self.calls.append(call)
        self.hosts.add(request.host)

        async def forward():
            kept = ("Authorization", "Content-Type")
            headers = {name: request.headers[name] for name in kept if name in request.headers}
            url = URL(self.synapse.url + request.rel_url.raw_path_qs, encoded=True)
            async with self._session.request(
                request.method, url, data=body, headers=headers
            ) as got:
                passed = {k: got.headers[k] for k in (*kept, "Retry-After") if k in got.headers}
                return web.Response(body=await got.read(), status=got.status, headers=passed)

        for rule in self._rules:
            if re.search(rule[0], call) and rule[1] in body:
                self._rules.remove(rule)
                return await rule[2](forward)
        return await forward()


@contextlib.asynccontextmanager
async def socks_proxy(relay):
    """The URL of a SOCKS5 proxy that leads to the relay, for a client that asks by name."""

    async def pour(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        await reader.readexactly((await reader.readexactly(5))[4] + 2)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", relay.port)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"socks5h://127.0.0.1:{server.sockets[0].getsockname()[1]}"
