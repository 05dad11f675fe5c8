"""Every route that the router has, with what no client should send."""

import asyncio
import json
import random
import re
from urllib.parse import urlsplit

import pytest

from tests.fakes.bot import TOKEN
from tests.fakes.workflows import asking, milestone, start

NAMES = [
    *("nothing", "%00", "a%00b", "..", "%2e%2e%2f%2e%2e%2fsettings", "%2Fetc", "a%5Cb", "%20", "."),
    *(
        "%ff%fe",
        "%ed%a0%80",
        "%E7%8C%AB",
        "%0d%0a",
        "%",
        "-1",
        "9" * 30,
        "x" * 300,
        "%E7%8C%AB" * 99,
    ),
]
QUERIES = ["node=%00", "node=%ed%a0%80&q=%ff", "limit=-1", f"before={'9' * 30}", "limit=x&q=%00"]
BODIES = [
    *(b"", b"null", b"[]", b"7", b'"x"', b"{", b"\0", b"\xff\xfe{", b"\x81", b'{"a":1,"a":2}'),
    *(b"[" * 100_000, b'{"a":' * 500 + b"1" + b"}" * 500, b"9" * 5000, b'{"\\ud800":1}'),
    "{}".encode("utf-16"),
]
HEADERS = [
    *({"Content-Encoding": "gzip"}, {"Content-Encoding": "br"}, {"If-Match": "\xff"}),
    {"Content-Type": "application/json; charset=nothing"},
    {"Content-Type": "multipart/form-data", "Accept-Language": "\xff;q=x", "Host": "[\xff:x"},
    {"Cookie": '\xff="; ;=', "Origin": "http://[", "Range": "bytes=x", "If-None-Match": "\xff"},
    {"Upgrade": "websocket", "Connection": "upgrade, close", "Sec-WebSocket-Key": "\xff"},
]
ODD = [
    *(None, True, -1, 10**30, 10**400, 1e308, float("nan"), float("inf"), "", " ", "\0", "a\0b"),
    *("\ud800", "a\udfffb", "../x", "x" * 5000, "猫" * 200, "{{", "a: &a [*a]", "? [1]\n: 2"),
    *('hooks: "\\ud800"', [], [[]], [None], {}, {"": None}, {"\ud800": "\ud800"}, {"a": 10**400}),
]
ODD_VALUES_A_PLACE = 2


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*path, step))


def replaced(value, path, odd):
    if not path:
        return odd
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], odd)
    return copy


async def send(url, method, target, body=b"", headers=None):
    """By hand, since a client would refuse or repair most of these."""
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    fields = {"Host": address.netloc, "Authorization": f"Bearer {TOKEN}", "Connection": "close"}
    fields |= {"Content-Length": len(body)} | (headers or {})
    lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
    try:
        writer.write("\r\n".join(lines).encode("latin-1") + body)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        return int(head.split()[1]), await reader.readexactly(int(length[1]) if length else 0)
    finally:
        writer.close()


@pytest.fixture
async def served(new_bot, provider):
    """With markets that answer on loopback, and with real things for the routes to name."""
    kinds = ("sensors", "graphs", "agentloops", "skills", "mcps")
    new_bot.configure(markets=dict.fromkeys(kinds, provider.url))
    new_bot.write("graphs/ask.json", asking())
    bot = await new_bot.start()
    await bot.chat.ask("hello")
    run = await start(bot, "ask")
    await milestone(bot.chat, run, " asks")
    session = (await bot.api("GET", "/api/sessions"))[1][0]["id"]
    return bot, {"id": run, "node": "ask", "session_id": session, "name": "mine"}


def requests_for(method, template, real, chance):
    def path(**odd):
        return re.sub(r"\{(\w+)\}", lambda m: (real | odd).get(m[1], "x"), template)

    # One body with the fields of all routes gets past the first check of each.
    fields = {"content": "hooks: {}", "paradigm": "default", "node_id": "ask", "source": "nothing"}
    fields |= {"graph_name": "hello", "inputs": {"who": "Ann"}, "task_name": "x", "code": "x"}
    fields |= {"sensor": {"name": "nothing", "env": {"A": "b"}}}
    is_graph = re.search(r"/api/(graphs|editor)", template)
    good = asking() if is_graph else fields
    body = json.dumps(good).encode() if method != "GET" else b""
    for slot in re.findall(r"\{(\w+)\}", template):
        yield from ((path(**{slot: name}), body, {}) for name in NAMES)
    yield from ((f"{path()}?{query}", body, {}) for query in QUERIES)
    yield from ((path(), body, headers) for headers in HEADERS)
    if method != "GET":
        yield from ((path(), each, {}) for each in BODIES)
        for place in places(good):
            for odd in ["a\0\ud800", *chance.sample(ODD, ODD_VALUES_A_PLACE)]:
                yield path(), json.dumps(replaced(good, place, odd)).encode(), {}


async def test_no_malformed_request_gets_a_500(served):
    (bot, real), faults, sent = served, {}, 0
    routes = [
        each for each in bot.service.interface.admin.app.router.routes() if each.method != "HEAD"
    ]
    for route in routes:
        method, template = route.method, route.resource.canonical
        for target, body, headers in requests_for(method, template, real, random.Random(template)):
            status, answer = await send(bot.url, method, target, body, headers)
            sent += 1
            if status >= 500 and not (status == 502 and b'"error"' in answer):
                faults.setdefault(f"{method} {template}", (target[:80], body[:400], headers))
    assert faults == {}
    assert sent > 1000
    assert await bot.chat.ask("still there?")
