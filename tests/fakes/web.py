"""Sites, search engines and a proxy, all on loopback."""

import asyncio
import base64
import contextlib
import html
from urllib.parse import quote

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


class Engines:
    """The five search engines, finding `hits`: rows of title, URL and snippet."""

    KEY = "search-key-0123456789"

    def __init__(self, site, hits):
        self.hits, self.queries = hits, []
        self.duckduckgo_mood = "willing"  # Or "suspicious", or "blocked".
        site.pages |= {
            "/keyless": self._keyless,
            "/searxng/search": self._searxng,
            "/brave": self._brave,
            "/tavily": self._tavily,
        }

    async def _keyless(self, request):
        return await (self._duckduckgo if request.method == "POST" else self._bing)(request)

    async def _duckduckgo(self, request):
        self.queries.append(("duckduckgo", (await request.post())["q"]))
        if self.duckduckgo_mood == "blocked":
            await never(request)
        if self.duckduckgo_mood == "suspicious":
            return _page('<div class="anomaly-modal__title">Are you a robot?</div>', status=202)
        rows = [("result--ad", "Buy now", "https://ads.example/", "Cheap")] if self.hits else []
        rows += [("web-result", *hit) for hit in self.hits]
        results = "".join(
            f'<div class="result results_links {kind}"><h2 class="result__title">'
            f'<a class="result__a" href="//duckduckgo.com/l/?uddg={quote(url, safe="")}&amp;rut=1">'
            f'{html.escape(title)}</a></h2><a class="result__snippet">{html.escape(text)}</a></div>'
            for kind, title, url, text in rows
        )
        return _page(results or '<div class="no-results">No results.</div>')

    async def _bing(self, request):
        def wrapped(url):
            return base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")

        self.queries.append(("bing", request.query["q"]))
        results = "".join(
            '<li class="b_algo"><a class="tilk" href="https://icon.example/"></a><h2>'
            f'<a href="https://www.bing.com/ck/a?!&amp;&amp;p=1&amp;u=a1{wrapped(url)}&amp;ntb=1">'
            f'{html.escape(title)}</a></h2><div class="b_caption"><p>'
            f'<span class="algoSlug_icon">WEB</span>{html.escape(text)}</p></div></li>'
            for title, url, text in self.hits
        )
        return _page('<ol id="b_results">' + (results or '<li class="b_no">Nothing</li>') + "</ol>")

    async def _searxng(self, request):
        self.queries.append(("searxng", request.query["q"]))
        if request.query.get("format") != "json":
            return _page("A page for people")
        return web.json_response({"results": self._rows(len(self.hits))})

    async def _brave(self, request):
        query, count = request.query["q"], int(request.query.get("count", 20))
        self.queries.append(("brave", query))
        too_much = count > 20 or len(query) > 400 or len(query.split()) > 50
        if request.headers.get("X-Subscription-Token") != self.KEY or too_much:
            return web.json_response({"type": "ErrorResponse"}, status=422)
        rows = [
            {"title": title, "url": url, "description": f"<strong>{html.escape(text)}</strong>"}
            for title, url, text in self.hits[:count]
        ]
        return web.json_response({"type": "search"} | ({"web": {"results": rows}} if rows else {}))

    async def _tavily(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.KEY}":
            return web.json_response({"detail": {"error": "Unauthorized"}}, status=401)
        body = await request.json()
        self.queries.append(("tavily", body["query"]))
        if body["max_results"] > 20 or len(body["query"]) > 400:
            return web.json_response({"detail": {"error": "Bad request"}}, status=400)
        return web.json_response({"results": self._rows(body["max_results"])})

    def _rows(self, count):
        return [{"title": t, "url": url, "content": text} for t, url, text in self.hits[:count]]


def _page(body, status=200):
    return web.Response(text=f"<html><body>{body}</body>", content_type="text/html", status=status)
