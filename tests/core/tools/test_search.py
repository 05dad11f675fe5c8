import pytest

from core.base.errors import ToolError
from tests.fakes.mcp_servers.unruly import entry
from tests.fakes.web.tools import MEMBER, OWNER, Hands, event


@pytest.fixture
async def hands(home):
    async with Hands(home) as hands:
        yield hands


async def search(hands, route, query, caller=OWNER, **more):
    return (await hands.use("Search", caller, route=route, query=query, **more)).text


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
        return f"{space.key} {query} {top_k}", False

    assert await search(Hands(home, recall), "memory", "周报", MEMBER) == "feishu:oc_1 周报 5"


@pytest.mark.parametrize("route", ["web", "local", "memory"])
async def test_event_cannot_search(hands, route):
    with pytest.raises(ToolError, match="event"):
        await search(hands, route, "anything", event())


@pytest.mark.parametrize("query", [" ", "x" * 401], ids=["empty", "long"])
async def test_query_has_limits(hands, query):
    with pytest.raises(ToolError, match="query"):
        await search(hands, "web", query)
