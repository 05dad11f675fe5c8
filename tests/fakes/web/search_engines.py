"""The search engines on loopback, with the markup and the refusals that other projects report.

The pages follow the parsers of SearXNG and ddgs, and recorded pages in other projects' tests.
"""

import base64
import html
from urllib.parse import quote

from aiohttp import web

from tests.fakes.web.sites import never


class Engines:
    """Every engine finds `hits`: rows of title, URL and snippet.

    The four without a key share `/keyless`, and are told apart by their parameters. `moods` makes
    one "suspicious" (it asks for proof of a person), "blocked" (it never answers), "empty", or
    "misleading" (it finds `decoys`).
    """

    KEY = "search-key-0123456789"

    def __init__(self, site, hits):
        self.hits, self.decoys, self.queries, self.moods = hits, [], [], {}
        self.has_credit = True
        site.serve("/", "Home", Set_Cookie="MUID=1; Path=/")
        site.serve("/captcha", "<title>访问异常页面</title><p>请输入验证码")
        site.pages |= {
            "/keyless": self._keyless,
            "/searxng/search": self._searxng,
            "/brave": self._brave,
            "/tavily": self._tavily,
            "/bocha": self._bocha,
        }

    def asked(self, query):
        return [name for name, words in self.queries if words == query]

    async def _keyless(self, request):
        marks = {"b": "duckduckgo", "p": "yahoo", "pn": "so360"}
        name = next((name for mark, name in marks.items() if mark in request.query), "bing")
        self.queries.append((name, request.query["p" if name == "yahoo" else "q"]))
        mood = self.moods.get(name)
        if mood == "blocked":
            await never(request)
        # The real ones know a program by its TLS handshake; here its headers stand for that.
        is_program = "Sec-Fetch-Mode" not in request.headers
        hits = {"misleading": self.decoys, "empty": []}.get(mood, self.hits)
        escaped = [(html.escape(title), url, html.escape(text)) for title, url, text in hits]
        return getattr(self, f"_{name}")(request, escaped, is_program or mood == "suspicious")

    def _duckduckgo(self, request, hits, refuses):
        if refuses:
            return _page('<div class="anomaly-modal__title">Are you a robot?</div>', status=202)
        rows = [("result--ad", "Buy now", "https://ads.example/", "Cheap")] if hits else []
        rows += [("web-result", *hit) for hit in hits]
        results = "".join(
            f'<div class="result results_links {kind}"><div class="links_main result__body">'
            '<h2 class="result__title"><a rel="nofollow" class="result__a" '
            f'href="//duckduckgo.com/l/?uddg={quote(url, safe="")}&amp;rut=1">{title}</a></h2>'
            f'<a class="result__snippet">{text}</a></div></div>'
            for kind, title, url, text in rows
        )
        return _page(results or '<div class="no-results">No results.</div>')

    def _yahoo(self, request, hits, refuses):
        def row(kind, title, url, text, *, older=False):
            link = f"https://r.search.yahoo.com/_ylt=A;_ylu=B/RV=2/RO=10/RU={quote(url, safe='')}"
            anchor = f'<a class="d-ib" href="{link}/RK=2/RS=c-">'
            crumbs = 'class="d-ib p-abs">Site › path'
            head = f'{anchor}<div {crumbs}</div><h3 class="title"><span>{title}</span></h3></a>'
            if older:
                head = f'<h3 class="title">{anchor}<span {crumbs}</span>{title}</a></h3>'
            return (
                f'<li><div class="dd {kind}"><div class="compTitle options-toggle">{head}</div>'
                f'<div class="compText aAbs"><p class="fc-dustygray">{text}</p></div></div></li>'
            )

        if refuses:
            return _page("", status=429)
        rows = [
            row("ads AdTop", "Buy now", "https://ads.example/", "Cheap"),
            row("algo algo-sr", "Buy now", "https://www.bing.com/aclick?ld=1", "Cheap"),
            *(row("algo algo-sr", *hit, older=n % 2) for n, hit in enumerate(hits)),
        ]
        return _page(f'<div id="web"><ol class="reg searchCenterMiddle">{"".join(rows)}</ol></div>')

    def _so360(self, request, hits, refuses):
        if refuses:
            raise web.HTTPFound("/captcha")
        if "QiHooGUID" not in request.cookies:
            raise web.HTTPFound(request.path_qs, headers={"Set-Cookie": "QiHooGUID=1; Path=/"})
        if not hits:  # A robot that has asked too much gets the same.
            return _page("<p>抱歉，未找到相关结果</p>")
        card = f'<a href="https://ai.so.com/search/1">{hits[0][0]}</a>'
        rows = [f'<li class="res-list"><h3>{card}</h3></li>']
        for number, (title, url, text) in enumerate(hits):
            target = f'data-mdurl="{html.escape(url)}"'
            on_row, on_link = (target, "") if number % 2 else ("", target)
            summary = 'span class="res-list-summary"' if number % 2 else 'p class="res-desc"'
            rows.append(
                f'<li class="res-list" {on_row}><h3 class="res-title">'
                f'<a href="https://www.so.com/link?m=abc" {on_link}><em>{title}</em></a></h3>'
                f"<{summary}>{text}</{summary.split()[0]}>"
                '<p class="g-linkinfo"><cite>site</cite></p></li>'
            )
        return _page(f'<ul class="result">{"".join(rows)}</ul>')

    def _bing(self, request, hits, refuses):
        def wrapped(url):
            return base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")

        if refuses:
            return _page('<h1>One last step</h1><div class="captcha-container"></div>')
        typed_there = "MUID" in request.cookies and request.query.get("form") == "QBRE"
        if not typed_there or "count" in request.query:
            hits = [("Sign in to HBO Max", "https://video.example/help", "Find out how.")]
        results = "".join(
            '<li class="b_algo"><a class="tilk" href="https://icon.example/"></a><h2>'
            f'<a href="https://www.bing.com/ck/a?!&amp;&amp;p=1&amp;u=a1{wrapped(url)}&amp;ntb=1">'
            f'{title}</a></h2><div class="b_caption"><p>'
            f'<span class="algoSlug_icon">WEB</span>{text}</p></div></li>'
            for title, url, text in hits
        )
        return _page('<ol id="b_results">' + (results or '<li class="b_no">Nothing</li>') + "</ol>")

    async def _bocha(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.KEY}":
            return web.json_response({"code": "401", "message": "Invalid API KEY"}, status=401)
        if not self.has_credit:
            return web.json_response({"code": "403", "message": "Not enough money"}, status=403)
        body = await request.json()
        self.queries.append(("bocha", body["query"]))
        rows = [{"name": t, "url": url, "snippet": text} for t, url, text in self.hits]
        pages = {"value": rows[: body.get("count", 10)]} if rows else None
        return web.json_response({"code": 200, "msg": None, "data": {"webPages": pages}})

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
