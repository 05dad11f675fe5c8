"""`http_request` and `mcp_call`, against a site and a server on loopback."""

import json
import socket
import sys

import pytest
from aiohttp import web

from core.requests.approvals import Resource
from tests.core.harness.nodes.bench import MEMBER
from tests.fakes.mcp_servers import mailbox

ODD = 'a/b?c=d&e#f "g" <h> {{ 7*7 }} 猫'


@pytest.fixture
def echo(bench, site):
    async def page(request):
        seen = {"method": request.method, "path": request.raw_path, "body": await request.text()}
        query = [list(pair) for pair in request.query.items()]
        return web.json_response(seen | {"query": query, "headers": dict(request.headers)})

    class Pages(dict):
        def get(self, path):
            return super().get(path, page)

    site.pages = Pages()
    bench.set(fetch_allow=[site.host])

    async def call(config, inputs=None, **options):
        config = {"url": site.url} | config
        assert not await bench.faults("http_request", **config)
        return (await bench.gives("http_request", config, inputs, **options))["json"]

    return call


async def test_values_stay_text_wherever_they_are_put(echo, site):
    config = {
        "method": "post",
        "url": site.url + "/to/{{ item.name }}?first={{ query }}",
        "query": {"q": "{{ query }}", "tag": ["x", 2], "none": "{{ item.absent }}"},
        "headers": '{"x-note": "Re: {{ n }}", "accept": "text/csv"}',
        "body": '{"text": "Say {{ query }}", "n": "{{ n }}", "all": ["{{ item }}"]}',
    }
    seen = await echo(config, {"item": {"name": "../a b"}, "query": ODD, "n": 3})
    assert (seen["method"], seen["path"].partition("?")[0]) == ("POST", "/to/..%2Fa%20b")
    assert seen["query"] == [["first", ODD], ["q", ODD], ["tag", "x"], ["tag", "2"]]
    assert json.loads(seen["body"]) == {"text": f"Say {ODD}", "n": 3, "all": [{"name": "../a b"}]}
    wanted = {"X-Note": "Re: 3", "Accept": "text/csv", "Content-Type": "application/json"}
    assert wanted.items() <= seen["headers"].items()

    for kind, body, sent in [
        ("application/x-www-form-urlencoded", "a={{ x }}", "a=%3C1%262%3E"),
        ("application/x-www-form-urlencoded", {"a": "{{ x }}"}, "a=%3C1%262%3E"),
        ("text/xml", "<a>{{ x }}</a>", "<a>&lt;1&amp;2&gt;</a>"),
        ("text/xml", "<a>{{ x | e }}{{ x ~ '' | e }}</a>", f"<a>{'&lt;1&amp;2&gt;' * 2}</a>"),
        ("text/plain", "It is {{ x }}", "It is <1&2>"),
    ]:
        config = {"method": "PUT", "headers": {"content-type": kind}, "body": body}
        assert (await echo(config, {"x": "<1&2>"}))["body"] == sent
    assert (await echo({"method": "PATCH"}, {"body": ODD}))["body"] == ODD
    assert (await echo({"url": "{{ url }}/x"}, {"url": site.url}))["path"] == "/x"
    url = site.url + "/{{ repo | urlencode }}?{{ more | urlencode }}&q={{ x | e }}"
    seen = await echo({"url": url}, {"repo": "a/b c", "more": {"k": "1 &", "l": 2}, "x": "&"})
    assert seen["path"].startswith("/a/b%20c?")
    assert seen["query"] == [["k", "1 &"], ["l", "2"], ["q", "&amp;"]]


@pytest.mark.parametrize(
    ("config", "value", "words"),
    [
        ({"url": "SITE/users/{{ x }}/keys"}, "..", "another host or path"),
        ({"url": "SITE/users/{{ x }}"}, "", "another host or path"),
        ({"url": "SITE/users/{{ x | urlencode }}"}, "a/../../keys", "another host or path"),
        ({"url": "SITE{{ x | urlencode }}/issues"}, "/keys", "another host or path"),
        ({"url": "SITE{{ x }}"}, "@localhost", "another host or path"),
        ({"url": "{{ x }}"}, "plums", "not a web address"),
        ({"headers": {"X-A": "{{ x }}"}}, "a\r\nX-B: b", "line break"),
        ({"headers": {"X-A": "{{ x }}"}}, "a" * 40_000, "32000"),
        ({"headers": {"host": "{{ x }}"}}, "localhost", '"Host" is not a header'),
        ({"query": "{{ x }}"}, "a=b", "query"),
        ({"body": "{{ x }}"}, "a", "Set method to POST"),
    ],
    ids=range(11),
)
async def test_a_value_that_cannot_stay_text_sends_nothing(bench, echo, site, config, value, words):
    config = config | {"url": config.get("url", "SITE").replace("SITE", site.url)}
    assert words in await bench.fails("http_request", config, {"x": value})
    assert not site.requests


async def test_settings_that_cannot_work_are_faults(bench):
    for config, words in [
        ({"body": '{"n": {{ n }}}'}, "between quotes"),
        ({"url": "example.com"}, "http://"),
        ({"url": "https://example.com/{% if a %}b{% endif %}"}, "template_renderer"),
        ({"method": "FETCH"}, "Use one of"),
        ({"headers": "Accept: */*"}, "headers"),
        ({"query": {"q": "{{ a | nope }}"}}, "nope"),
    ]:
        assert words in await bench.faults("http_request", **config)


async def test_only_a_request_that_had_no_effect_may_be_tried_again(bench, echo, site):
    async def may_repeat(method, url):
        result = await bench.run("http_request", {"method": method, "url": url})
        assert result.error
        return result.retryable

    async def hang_up(request):
        request.transport.close()
        return web.Response()

    broken, busy = site.serve("/500", "No such repo", status=500), site.serve("/429", status=429)
    site.pages["/lost"] = hang_up
    assert "HTTP 500 Internal Server Error. No such repo" in await bench.fails(
        "http_request", {"url": broken}
    )
    assert await may_repeat("GET", broken) and await may_repeat("POST", busy)
    assert not await may_repeat("POST", broken)
    for method in ("POST", "PUT", "DELETE"):
        site.requests.clear()
        assert not await may_repeat(method, site.url + "/lost")
        assert len(site.requests) == 1
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bench.set(fetch_allow=["127.0.0.1"])
        closed = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert await may_repeat("POST", closed)
        assert not await may_repeat("POST", site.redirect("/on", closed, 303))

    kind = await bench.types.find("http_request")
    calls = {"method": "get"}, {"method": "POST"}, {}
    assert list(map(kind.has_side_effects, calls)) == [False, True, True]


async def test_redirects_and_responses_that_are_no_json(bench, echo, site):
    for status, method, body in [(301, "POST", "x"), (307, "POST", "x"), (303, "GET", "")]:
        seen = await echo({"method": "POST", "body": "x", "url": site.redirect("/a", "/b", status)})
        assert (seen["method"], seen["body"]) == (method, body)
    page = site.serve("/page", "小猫在睡觉".encode("gbk"), "text/plain; charset=gbk")
    for config, status, text in [
        ({"url": page}, 200, "小猫在睡觉"),
        ({"url": page, "method": "HEAD"}, 200, ""),
        ({"url": site.serve("/none", status=204)}, 204, ""),
    ]:
        outputs = await bench.gives("http_request", config)
        assert outputs == {"status": status, "text": text, "json": None}


async def test_an_exposed_run_asks_for_any_address_but_the_authors(bench, echo, site):
    options = {"exposed": True, "env": {"key": "k/1234+5", "hook": site.url}}
    await echo(
        {"method": "POST", "query": {"k": "{{ k }}"}}, {"k": "k/1234+5", "body": "x"}, **options
    )
    await echo({"url": ""}, {"url": site.url}, **options)
    assert not bench.asked
    await echo({"query": {"q": "{{ q }}", "k": "{{ k }}"}}, {"q": "x", "k": "k/1234+5"}, **options)
    await echo({"method": "POST"}, {"url": site.url + "/given", "body": "notes"}, **options)
    get, post = bench.asked
    assert get.confirms == post.confirms == "way out" and "k=[secret]" in get.shown
    assert get.address and not post.address  # That the address was given spares only a bare GET.
    assert "notes" in post.shown


@pytest.mark.thorough
async def test_an_mcp_tool_is_called_with_the_agents_checks(bench, tmp_path):
    sent = tmp_path / "sent"
    await bench.configure(mail={"command": sys.executable, "args": [mailbox.__file__, str(sent)]})
    send = {"server": "mail", "tool": "send", "arguments": {"text": "Re: {{ x }}"}}
    read = {"server": "Mail", "tool": "read"}
    assert await bench.gives("mcp_call", send, {"x": ODD}) == {"text": "Done.", "json": None}
    assert "stranger" in (await bench.gives("mcp_call", read, exposed=True, in_doubt=True))["text"]
    assert not bench.asked
    assert "may or may not" in await bench.fails("mcp_call", send, {"x": 1}, in_doubt=True)
    assert "lacks text" in await bench.fails("mcp_call", send | {"arguments": {}})

    bench.refuses = True
    await bench.fails("mcp_call", send, {"x": 2}, exposed=True)
    await bench.fails("mcp_call", {"server": "mail", "tool": "purge"})
    await bench.fails("mcp_call", read, **MEMBER)
    asked = [(each.confirms, each.resource) for each in bench.asked]
    assert asked == [("way out", None), ("destructive", None), (None, Resource("mcp", "mail"))]
    assert sent.read_text() == f"sent Re: {ODD}\n"
    counted = await bench.gives("mcp_call", {"server": "mail", "tool": "folders"})
    assert counted["json"] == ["inbox"]
