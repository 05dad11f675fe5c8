import pytest

from core.tools.tool import ToolError
from tests.fakes.mcp_unruly import entry
from tests.fakes.web import Engines, Site
from tests.fakes.web_hands import MEMBER, OWNER, Hands, event

HITS = [
    ("天气 & 预报", "https://weather.example/?city=a%20b&d=1", "Rain <5 mm>"),
    *((f"Page {n}", f"https://example.org/{n}", "Text") for n in range(30)),
]
PATHS = {
    "duckduckgo": "/keyless",
    "bing": "/keyless",
    "searxng": "/searxng/",
    "brave": "/brave",
    "tavily": "/tavily",
}


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def engines(site):
    return Engines(site, HITS)


@pytest.fixture
async def hands(home, site):
    async with Hands(home) as hands:
        hands.set(search={"url": f"{site.url}/keyless"})
        yield hands


async def search(hands, route, query, caller=OWNER, **more):
    return (await hands.use("Search", caller, route=route, query=query, **more)).text


@pytest.mark.parametrize("provider", PATHS)
async def test_each_engine_gives_the_same_results(hands, site, engines, provider):
    hands.environ["KEY"] = Engines.KEY
    hands.set(search={"provider": provider, "url": site.url + PATHS[provider], "api_key": "${KEY}"})
    assert (await search(hands, "web", "杭州 c++ & a=b#", topk=2)).split("\n\n")[1:] == [
        "1. 天气 & 预报\nhttps://weather.example/?city=a%20b&d=1\nRain <5 mm>",
        "2. Page 0\nhttps://example.org/0\nText",
    ]
    assert engines.queries == [(provider, "杭州 c++ & a=b#")]
    assert (await search(hands, "web", "a " * 100, topk=99)).count("https://") == 20
    engines.hits = []
    assert await search(hands, "web", "nothing") == "No results. Try other words."


@pytest.mark.parametrize("mood", ["suspicious", "blocked"])
async def test_default_falls_back_to_bing_and_stays_there(hands, engines, mood, monkeypatch):
    engines.duckduckgo_mood = mood
    monkeypatch.setattr("core.tools.web.searcher._FIRST_SHARE", 0.005)
    assert "weather.example" in await search(hands, "web", "one")
    monkeypatch.undo()
    assert "weather.example" in await search(hands, "web", "two")
    assert [name for name, query in engines.queries if query == "two"] == ["bing"]


async def test_default_needs_no_key(hands, engines):
    assert "weather.example" in await search(hands, "web", "rain", MEMBER)
    assert engines.queries == [("duckduckgo", "rain")]


@pytest.mark.parametrize(
    ("chosen", "path", "cause"),
    [
        ({"provider": "brave"}, "/brave", "search.api_key is not set"),
        ({"provider": "brave", "api_key": "wrong-key-123"}, "/brave", "Check search.api_key"),
        ({"provider": "tavily", "api_key": "wrong-key-123"}, "/tavily", "Check search.api_key"),
        ({"provider": "tavily", "api_key": "${UNSET}"}, "/tavily", "UNSET, which is not set"),
        ({"provider": "searxng"}, None, "search.url is not set"),
        ({"provider": "searxng"}, "/closed", "json among search.formats"),
        ({"provider": "searxng"}, "/captcha/search", "holds no results"),
        ({}, "/captcha/search", "duckduckgo: .*robots.* bing: .*robots"),
    ],
)
async def test_failure_is_not_passed_off_as_no_results(hands, site, engines, chosen, path, cause):
    site.serve("/closed/search", status=403)
    site.serve("/captcha/search", "<p>Prove that you are human")
    hands.set(search=chosen | {"url": site.url + path if path else ""})
    with pytest.raises(ToolError, match=cause) as failure:
        await search(hands, "web", "rain")
    assert "wrong-key" not in str(failure.value)


@pytest.mark.parametrize(
    ("route", "query", "best"),
    [
        ("local", "charting a spreadsheet", 'skill "charts"'),
        ("local", "帮我写周报", 'skill "weekly"'),
        ("local", "明天天气怎么样", 'tool "getWeather"(city)'),
        ("local", "weather", 'tool "getWeather"'),
        ("skill", "weather", 'skill "travel"'),
        ("mcp", "environment variable", 'tool "environment"'),
    ],
)
async def test_skills_and_tools_are_ranked_in_both_languages(hands, route, query, best):
    hands.add_skill("charts", "Draw a chart from spreadsheets")
    hands.add_skill("weekly", "整理本周的工作并生成周报")
    hands.add_skill("travel", "Plan a trip around the weather, with a budget 和报销")
    await hands.configure(a=entry())
    await hands.call("a", "pid")
    assert best in (await search(hands, route, query)).splitlines()[0]


async def test_search_shows_what_is_there_and_no_more_than_is_open(hands):
    assert await search(hands, "local", "anything") == "Nothing of this kind is available."
    hands.add_skill("charts", "Draw a chart")
    await hands.configure(private=entry(), broken={})
    await hands.call("private", "pid")
    assert 'Not searched: MCP server "broken" (failed)' in await search(hands, "mcp", "weather")
    assert (await search(hands, "local", "weather", MEMBER)).endswith("Installed: charts")


async def test_memory_is_searched_in_the_callers_own_space(home):
    async def recall(space, query, top_k, session_id):
        return f"{space.key} {query} {top_k}"

    assert await search(Hands(home, recall), "memory", "周报", MEMBER) == "feishu:oc_1 周报 5"


@pytest.mark.parametrize("route", ["web", "local", "memory"])
async def test_event_cannot_search(hands, route):
    with pytest.raises(ToolError, match="event"):
        await search(hands, route, "anything", event())


@pytest.mark.parametrize("query", [" ", "x" * 401], ids=["empty", "long"])
async def test_query_has_limits(hands, query):
    with pytest.raises(ToolError, match="query"):
        await search(hands, "web", query)
