"""Searching the web from a chat. `search.url` keeps every engine on loopback."""

import pytest

from core.base.backoff import Backoff
from core.tools.web.hits import Hit, related
from tests.fakes.tool_use import use
from tests.fakes.web.search_engines import Engines
from tests.fakes.web.sites import Proxy, Site

HITS = [
    ("杭州天气 & 预报", "https://weather.example/a%20b?city=a%26b&d=1", "Rain <5 mm>"),
    *((f"杭州天气 {n}", f"https://example.org/{n}", "Rain") for n in range(30)),
]
KEYLESS = ["duckduckgo", "yahoo", "so360", "bing"]
PATHS = dict.fromkeys(KEYLESS, "/keyless") | {
    "searxng": "/searxng/",
    "brave": "/brave",
    "tavily": "/tavily",
    "bocha": "/bocha",
}
FOUND, NOTHING = "weather.example", "No results. Try other words."


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def engines(site):
    return Engines(site, HITS)


@pytest.fixture
async def bot(new_bot, site, monkeypatch):
    monkeypatch.setattr("core.tools.web.searcher._HEAD_START_SECONDS", 60)
    new_bot.configure(search={"url": f"{site.url}/keyless"})
    return await new_bot.start()


async def search(bot, query, sender="owner", **more):
    return await use(bot, "Search", sender, route="web", query=query, **more)


@pytest.mark.parametrize("name", PATHS)
async def test_each_engine_gives_the_same_results(bot, site, engines, name, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", Engines.KEY)
    bot.configure(search={"url": site.url + PATHS[name], "api_key": "${SEARCH_KEY}"})
    await bot.chat.ask(f"/config search.provider {name}")
    query = "杭州天气 rain c++ & a=b#"
    assert (await search(bot, query, topk=2)).split("\n\n")[1:] == [
        "1. 杭州天气 & 预报\nhttps://weather.example/a%20b?city=a%26b&d=1\nRain <5 mm>",
        "2. 杭州天气 0\nhttps://example.org/0\nRain",
    ]
    assert set(engines.queries) == {(name, query)}
    assert (await search(bot, "a " * 100, topk=99)).count("https://") == 20
    engines.hits = []
    is_unclear = name in ("yahoo", "so360")  # Their empty page may be a refusal.
    assert ("holds no results" if is_unclear else NOTHING) in await search(bot, "nothing")


async def test_the_default_needs_no_key_and_asks_one_engine(bot, engines):
    assert FOUND in await search(bot, "rain", "member")
    engines.hits = []
    assert await search(bot, "nothing") == NOTHING
    assert engines.queries == [("duckduckgo", "rain"), ("duckduckgo", "nothing")]


async def test_an_engine_that_refused_rests_and_then_has_its_place_again(bot, engines, monkeypatch):
    engines.moods = {"duckduckgo": "suspicious"}
    monkeypatch.setattr("core.tools.web.searcher._REST", Backoff(0, 0))  # Over at once.
    assert FOUND in await search(bot, "rain")
    engines.moods = {}
    assert FOUND in await search(bot, "rains")
    assert (engines.asked("rain"), engines.asked("rains")) == (KEYLESS[:2], ["duckduckgo"])

    engines.moods = {"duckduckgo": "suspicious"}
    monkeypatch.setattr("core.tools.web.searcher._REST", Backoff(3600, 3600))
    await search(bot, "杭州")
    assert FOUND in await search(bot, "天气")
    assert engines.asked("天气") == ["yahoo"]
    engines.moods = dict.fromkeys(
        KEYLESS[1:], "suspicious"
    )  # One that rests is still the last hope.
    assert FOUND in await search(bot, "raining")
    assert engines.asked("raining") == [*KEYLESS[1:], "duckduckgo"]


async def test_in_mainland_china_the_blocked_engines_delay_one_search(bot, engines, monkeypatch):
    engines.moods = {"duckduckgo": "blocked", "yahoo": "blocked", "bing": "suspicious"}
    monkeypatch.setattr("core.tools.web.searcher._HEAD_START_SECONDS", 0.05)
    assert FOUND in await search(bot, "杭州天气")
    monkeypatch.setattr("core.tools.web.searcher._HEAD_START_SECONDS", 60)
    assert FOUND in await search(bot, "明天杭州天气怎么样")
    assert set(engines.asked("明天杭州天气怎么样")) == {"so360"}


@pytest.mark.parametrize("mood", ["misleading", "empty"])
async def test_blocked_engines_do_not_hold_up_a_search_without_hits(
    bot, engines, monkeypatch, mood
):
    engines.decoys = [("尼古拉·特斯拉_百度百科", "https://people.example/", "发明家")]
    engines.moods = dict.fromkeys(KEYLESS[:2], "blocked") | dict.fromkeys(KEYLESS[2:], mood)
    bot.configure(limits={"fetch_seconds": 600})
    monkeypatch.setattr("core.tools.web.searcher._LAST_WAIT_SECONDS", 0.5)
    said = NOTHING if mood == "empty" else "not about the query"
    monkeypatch.setattr("core.tools.web.searcher._HEAD_START_SECONDS", 0.05)
    assert said in await search(bot, "特斯拉 股价")
    if mood == "misleading":  # Now they rest, and get no head start.
        monkeypatch.setattr("core.tools.web.searcher._HEAD_START_SECONDS", 600)
        assert "yahoo: It did not answer." in await search(bot, "特斯拉 市值")


async def test_unrelated_hits_never_reach_the_model(bot, engines):
    engines.hits = [("References and Borrowing", "https://rust.example/book", "Ownership rules")]
    engines.decoys = [(f"Rust {n}", f"https://games.example/{n}", "Survive.") for n in range(10)]
    engines.moods = dict.fromkeys(KEYLESS[1:3], "misleading") | {"duckduckgo": "suspicious"}
    result = await search(bot, "rust ownership borrowing")
    assert "rust.example" in result
    engines.moods["bing"] = "misleading"
    result = await search(bot, "rust ownership borrowing")
    assert "bing: Its hits are not about the query" in result
    assert not any(b"games.example" in request.raw for request in bot.provider.requests)


async def test_an_empty_page_of_bing_is_believed_only_if_no_other_has_hits(bot, engines):
    engines.moods = dict.fromkeys(KEYLESS[:3], "suspicious") | {"bing": "empty"}
    assert await search(bot, "rain") == NOTHING
    del engines.moods["so360"]
    assert FOUND in await search(bot, "rains")
    assert engines.asked("rains")[0] == "bing"


@pytest.mark.parametrize(
    ("query", "true", "decoy"),
    [
        ("saffron cake", "Swedish Saffron Cakes", "Saffron: benefits and uses"),
        ("how to install docker debian", "Installing Docker Engine", "How to use the word how"),
        ("best coffee in portland or", "Portland's 20 coffee shops", "BEST Definition or Meaning"),
        ("gezond eten", "Gezond eten met de Schijf van Vijf", "ECOUNT ERP"),
        ("iPhone 17 评测", "iPhone17 深度评测", "iPhone - Apple"),
        ("电子病历 厂商 报价", "电子病历系统厂商中标公告", "电子（基本粒子之一）_百度百科"),
        ("特斯拉 股价", "特斯拉(TSLA)股票最新价格_行情_股价走势", "尼古拉·特斯拉_百度百科"),
        ("特斯拉股价", "特斯拉(TSLA)股票价格", "尼古拉·特斯拉_百度百科"),
        ("特斯拉", "尼古拉·特斯拉_百度百科", "特别的爱"),
        ("清华大学 研究生 招生简章", "清华大学研究生招生网", "清华大学_百度百科"),
        ("清华大学研究生招生简章", "清华大学研究生招生网", "清华大学_百度百科"),
        ("中国科学技术大学 招生", "中国科学技术大学本科招生网", "中国科学技术大学_百度百科"),
        ("人工智能 监管 新规", "生成式人工智能监管办法出台", "人工智能（智能科学与技术专业术语）"),
        ("人工智能", "什么是人工智能", "人工湖"),
        ("苹果股价", "苹果(AAPL)股票价格_行情", "苹果（蔷薇科植物）的营养价值"),
        ("明天杭州天气怎么样", "杭州天气预报", "明天（鲁迅的小说）"),
        ("北京到上海高铁时刻表 最新", "北京到上海高铁时刻表查询", "北京市_百度百科"),
        ("pyhton tutorial", "The Python Tutorial", "Tutorial: definition and meaning"),
        ("rsut ownrship", "Understanding Ownership in Rust", "Rust on Steam"),
        ("kuberntes", "Kubernetes", "Cuban cigars"),
        ("python3 tutorial", "The Python Tutorial", "Python3 downloads"),
        ("2026年杭州有哪些值得去的景点", "2026杭州必去景点推荐", "2026年日历"),
        ("猫", "猫的品种", "Roblox"),
        ("asyncio site:docs.python.org -twisted", "asyncio: Asynchronous I/O", "Python.org docs"),
        ("ferret OR stoat", "Keeping ferrets", "Sign in"),
        (
            "home cleanliness mental health correlation study clutter stress anxiety research",
            "Home clutter and mental well-being",
            "HBO Max at home: a study guide",
        ),
    ],
)
def test_a_true_page_is_told_from_a_decoy(query, true, decoy):
    true, decoy, stray = (Hit(title, "https://x.example/", "") for title in (true, decoy, "Ad"))
    assert related(query, [true, stray, true]) == [true, true]
    assert related(query, [decoy] * 9 + [true]) == []


@pytest.mark.parametrize(
    ("chosen", "path", "cause"),
    [
        ({"provider": "brave"}, "/brave", "search.api_key is not set"),
        ({"provider": "brave", "api_key": "wrong-key-123"}, "/brave", "Check search.api_key"),
        ({"provider": "tavily", "api_key": "wrong-key-123"}, "/tavily", "Check search.api_key"),
        ({"provider": "tavily", "api_key": "${UNSET}"}, "/tavily", "UNSET, which is not set"),
        ({"provider": "bocha", "api_key": "wrong-key-123"}, "/bocha", "Check search.api_key"),
        ({"provider": "bocha", "api_key": Engines.KEY}, "/bocha", "out of credit"),
        ({"provider": "searxng"}, None, "search.url is not set"),
        ({"provider": "searxng"}, "/closed", "json among search.formats"),
        ({"provider": "searxng"}, "/captcha/search", "holds no results"),
        ({}, "/captcha", "robots away. bing: Its answer holds no results"),
        ({}, "/round", "redirected more than 10 times"),
        ({}, "/large", "larger than 100000 bytes"),
    ],
)
async def test_failure_is_not_passed_off_as_no_results(bot, site, engines, chosen, path, cause):
    engines.has_credit = False
    site.serve("/closed/search", status=403)
    site.serve("/captcha/search", "<p>Prove that you are human")
    site.serve("/large", "x" * 200_000)
    site.redirect("/round", "/round")
    url = site.url + path if path else ""
    bot.configure(search=chosen | {"url": url}, limits={"file_bytes": 100_000})
    result = await search(bot, "rain")
    assert "The search failed." in result
    assert cause in result
    assert "wrong-key" not in result


async def test_silent_engines_end_at_the_time_limit(bot, engines):
    engines.moods = dict.fromkeys(KEYLESS, "blocked")
    bot.configure(limits={"fetch_seconds": 0.1})
    assert (await search(bot, "rain")).count("it took more than 0.1 seconds") == 4


async def test_the_real_command_uses_a_proxy_except_for_loopback(new_process, site, engines):
    async with Proxy(site) as proxy:
        new_process.environment |= {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        new_process.configure(search={"provider": "duckduckgo", "url": f"{site.url}/keyless"})
        bot = await new_process.start()
        assert FOUND in await search(bot, "rain")
        assert not any("/keyless" in head for head in proxy.heads)
        bot.configure(search={"provider": "duckduckgo", "url": "http://engine.test/keyless"})
        assert FOUND in await search(bot, "rain")
        assert any(head.startswith("GET http://engine.test/keyless?") for head in proxy.heads)
        assert await bot.stop() == 0
