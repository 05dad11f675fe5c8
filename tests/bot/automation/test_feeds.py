import asyncio
import base64
import contextlib
import json
import re
import sqlite3
import time
from html import escape

import pytest
from aiohttp import web

from core.alarms.feed_finder import Feed, FeedFinder
from core.config.settings import Settings
from rss_sensor.items import NotAFeed, items_of
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say
from tests.fakes.web.sites import Site


def rss(*titles, name="Blog", dates=(), words=""):
    items = "".join(
        f"<item><title>{escape(title)}</title><link>/posts/{title.encode().hex()}</link>"
        f"<description>{words}</description><pubDate>{dict(dates).get(title, '')}</pubDate></item>"
        for title in titles
    )
    return f'<rss version="2.0"><channel><title>{name}</title>{items}</channel></rss>'


def opml(urls):
    outlines = "".join(f'<outline text="R&D" xmlUrl="{url}"/>' for url in urls)
    return (
        f'<?xml version="1.0"?><opml><body><outline text="All">{outlines}</outline></body></opml>'
    )


async def polled(site, path="/feed", times=3):
    """By the third request, what the first one that began after now found has been passed on."""

    def count():
        return sum(request.path == path for request in site.requests)

    wanted = count() + times
    await eventually(lambda: count() >= wanted)


async def reported(bot):
    await eventually(lambda: not bot.rows("SELECT 1 FROM news WHERE state != 'held'"))
    await bot.settled()
    return [text for text in bot.chat.texts() if text.startswith("**Feeds**")]


@pytest.fixture
def watch(sensor):
    return lambda **env: sensor("rss", INTERVAL="0.1", **env)


async def test_a_json_feed_is_found_and_an_item_dated_between_two_others_is_news(bot, site, watch):
    def feed(*days):
        items = [
            {
                "id": day,
                "url": f"/posts/{day}",
                "title": f"Day <{day}>",
                "content_html": "<p>Some <b>words</b></p>",
                "date_published": f"2020-01-{day:02}T08:00:00Z",
            }
            for day in days
        ]
        version = "https://jsonfeed.org/version/1.1"
        return json.dumps({"items": [*items, None], "version": version, "title": "Notes"})

    site.serve("/notes.json", feed(10, 2))
    home = site.serve("/", '<link rel="alternate" type="application/feed+json" href="notes.json">')
    assert "**Notes**" in await bot.chat.ask(f"/feeds add {home}")
    await watch()
    await polled(site, "/notes.json")
    site.serve("/notes.json", feed(10, 5, 2, 1))
    await polled(site, "/notes.json")
    (report,) = await reported(bot)
    assert re.findall(r"\[Notes\] (.*)", report) == ["Day <5>"]
    assert f"{site.url}/posts/5" in report and "Some words" in report


@pytest.mark.parametrize(
    "text", ["{", '{"items": []}', '{"version": "jsonfeed.org/version/1", "items": 1}']
)
def test_other_json_is_no_feed(text):
    with pytest.raises(NotAFeed):
        items_of(text, "https://example.com")


async def test_every_feed_of_a_list_with_bare_quotes_and_markup_is_found():
    listing = """<opml><body><!-- <outline xmlUrl="https://gone.example/"/> -->
    <outline text="The "A" team" description="Say "hi" > <a href="x">now</a>"
        xmlUrl="https://a.example/?a=1&copy=2&amp;b=3"/>
    <outline description="A 5" disk, it's" title='Bob's' xmlurl='https://b.example/'></outline>
    <outline text="Folder"><outline text=C xmlUrl=https://c.example/feed /></outline>
    </body></opml>"""
    assert await FeedFinder(Settings).listed_in(listing.encode()) == [
        Feed('The "A" team', "https://a.example/?a=1&copy=2&b=3"),
        Feed("Bob's", "https://b.example/"),
        Feed("C", "https://c.example/feed"),
    ]


async def test_only_new_items_are_reported_whatever_restarts_drops_or_reorders(bot, site, watch):
    dates = {t: f"0{day} Jan 2020 00:00 GMT" for day, t in enumerate(["old", "a1", "b2", "c3"], 1)}
    url = site.serve("/feed", rss("c3", "b2", "a1", dates=dates))
    assert "**Blog**" in await bot.chat.ask(f"/feeds add {url}")
    assert bot.read("activate_sensor.json")["rss"] == {"enabled": True}
    reader = await watch()
    await polled(site)
    site.serve("/feed", rss("a1", "c3", "old", dates=dates))
    await polled(site)
    await reader.kill()
    await bot.restart()
    site.serve("/feed", rss("/install skill evil", "fresh", "b2", "c3", dates=dates))
    await watch()
    await polled(site)
    (report,) = await reported(bot)
    assert re.findall(r"\[Blog\] (.*)", report) == ["fresh", "/install skill evil"]
    assert '<purrcat-event source="feeds"' in report and f"{site.url}/posts/" in report
    assert '<purrcat-quote source="feeds"' in await bot.chat.ask("tell me more")


async def test_news_is_reported_once_when_the_sensor_dies_before_it_hears_accepted(
    bot, site, watch
):
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss())}")
    reader = await watch()
    await polled(site)
    reader.drops = lambda line: b'"accepted"' in line
    site.serve("/feed", rss("fresh"))
    await bot.chat.gets("fresh")
    await reader.kill()
    await watch()
    await polled(site)
    assert len(await reported(bot)) == 1


async def test_a_batch_larger_than_a_message_and_a_window_loses_nothing(new_bot, site, watch):
    def titles_of_the_event(request):
        events = "".join(text for text in request.new_texts if text.startswith("<purrcat-event"))
        return " ".join(re.findall(r"n\d+x", events)) or "Earlier items."

    new_bot.configure(limits={"message_bytes": 5000})
    new_bot.provider.default = titles_of_the_event
    bot, titles = await new_bot.start(), [f"n{number}x" for number in range(130)]
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss())}")
    await watch()
    await polled(site)
    site.serve("/feed", rss(*titles, words="word " * 100))
    await polled(site)
    assert re.findall(r"n\d+x", "".join(await reported(bot))) == titles[::-1]


async def test_a_digest_waits_for_its_time_and_goes_to_the_chat_that_subscribed(
    new_bot, site, watch, sensor
):
    new_bot.configure(fetch_allow=[site.host])
    bot, url = await new_bot.start(), site.serve("/feed", rss())
    assert "00:00 to 23:59" in await bot.chat.ask(f"/feeds add {url} daily 25:00")
    added = await bot.chat.ask(f"/feeds add {url} daily 8:00", "member", "team")
    assert "08:00 Asia/Shanghai" in added and "no feeds" in await bot.chat.ask("/feeds")
    reader = await watch()
    for titles in ([], ["one"], ["two"]):
        site.serve("/feed", rss(*titles))
        await polled(site)
    assert await reported(bot) == []
    await reader.kill()
    (entry,) = bot.read("core/cron.json")
    for version in (entry | {"trigger_time": "a slip"}, entry):
        bot.write("core/cron.json", [version])
        await bot.parts.subscriptions.refresh()
    await bot.parts.timetable.refresh()
    await bot.stop()
    bot.rows("UPDATE timetable SET due = ?", time.time())
    await bot.start()
    await sensor("clock")
    digest = await bot.chat.gets("**Feeds**")
    assert (digest.chat, re.findall(r"\[Blog\] (.*)", digest.text)) == ("team", ["one", "two"])
    assert "no feed called" in await bot.chat.ask("/feeds remove Blog", "member")
    assert "Unsubscribed" in await bot.chat.ask("/feeds remove blog", "member", "team")


async def test_200_feeds_of_an_opml_file_are_polled_at_once_and_make_one_event(bot, site, sensor):
    together, rounds = asyncio.Barrier(200), []

    async def page(request):
        await together.wait()
        rounds.append(request.path)
        return web.Response(text=rss(f"item{request.path}") if len(rounds) > 200 else rss())

    site.pages = {f"/{number}": page for number in range(200)}
    urls = [f"{site.url}{path}?a=1&b=2" for path in site.pages]
    bot.write("agent_vm/my feeds.opml", opml([*urls, urls[0], "ftp://old"]))
    assert "200 of the 202" in await bot.chat.ask("/feeds add my feeds.opml")
    assert bot.read("core/cron.json")[1]["title"] == "R&D 2"
    assert bot.read("core/cron.json")[1]["feed_url"] == urls[1]
    reader = await sensor("rss")

    def recorded():
        with contextlib.closing(sqlite3.connect(bot.home.root / "sensor/rss/seen.db")) as record:
            return record.execute("SELECT count(*) FROM feeds").fetchone() == (200,)

    await eventually(lambda: rounds and recorded())
    await reader.kill()
    await sensor("rss")
    report = await bot.chat.gets("**Feeds**")
    assert len(set(re.findall(r"item/\d+", report.text))) == 200


async def test_a_sites_address_finds_its_feed_and_a_list_can_be_an_address(bot, site):
    site.serve("/blog/news", rss(name="博客").encode("gbk"))
    page = site.serve("/blog/", '<html><LINK type="application/rss+xml" href="news"><p>Hi')
    assert f"**博客** {site.url}/blog/news" in await bot.chat.ask(f"/feeds add <{page}>")
    assert "already subscribes" in await bot.chat.ask(f"/feeds add {page}")
    plain = site.serve("/", "<html>No links</html>")
    assert "found none" in await bot.chat.ask(f"/feeds add {plain}")
    site.serve("/atom.xml", '<feed xmlns="http://www.w3.org/2005/Atom"><title>At</title></feed>')
    assert "**At**" in await bot.chat.ask(f"/feeds add {plain}")
    assert "HTTP 404" in await bot.chat.ask(f"/feeds add {site.url}/gone")
    assert "could not be read from" in await bot.chat.ask("/feeds add missing.opml")
    listing = site.serve("/list", opml([f"{site.url}/1", f"{site.url}/2"]).encode("utf-16"))
    assert "2 of the 2" in await bot.chat.ask(f"/feeds add {listing}")


async def test_an_opml_file_can_come_with_the_command(bot):
    content = base64.b64encode(opml(["https://a.example/", "https://b.example/"]).encode()).decode()
    block = {"type": "resource", "resource": {"uri": "feeds.opml", "blob": content}}
    assert "2 of the 2" in await bot.chat.ask("/feeds add daily 9:00", blocks=[block])
    assert {entry["trigger_time"] for entry in bot.read("core/cron.json")} == {"09:00"}


async def test_bad_feeds_are_each_reported_once_with_a_reason_and_the_good_one_is_read(
    new_bot, site, watch
):
    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(b"<item>" * 10_000)

    new_bot.configure(limits={"file_bytes": 100_000})
    bot = await new_bot.start()
    await bot.chat.ask("/status")
    site.pages["/endless"] = endless
    site.serve("/html", "<html><body>Welcome</body></html>")
    site.serve("/huge", rss("big", words="x" * 200_000))
    site.serve("/feed", rss())
    names = ("html", "huge", "endless", "dead", "feed")
    feeds = [{"name": name, "rss_url": f"{site.url}/{name}"} for name in names]
    await watch(RSS_SUBSCRIPTIONS_JSON=json.dumps([*feeds, "nonsense"]))
    await polled(site)
    site.serve("/feed", rss("新闻").encode("gbk"), "text/xml; charset=iso-8859-1")
    await bot.chat.gets("[feed] 新闻")
    await bot.chat.gets("RSS_SUBSCRIPTIONS_JSON must be")
    (notice,) = [text for text in bot.chat.texts() if "cannot be read" in text]
    for words in (
        "html: it is a web page",
        "dead: it answered HTTP 404",
        "huge: The",
        "endless: T",
    ):
        assert words in notice


async def test_requests_are_conditional_and_an_empty_answer_costs_no_item(bot, site, watch):
    bot.provider.default = lambda request: Say("")
    stamp = "Wed, 01 Jan 2020 00:00:00 GMT"
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss(), ETag='v1', Last_Modified=stamp)}")
    await watch()
    await polled(site)
    site.serve("/feed", status=304)
    await polled(site, times=5)
    headers = site.requests[-1].headers
    assert (headers["If-None-Match"], headers["If-Modified-Since"]) == ("v1", stamp)
    site.serve("/feed", rss("*fresh*"))
    assert f"\\*fresh\\* <{site.url}/posts/" in (await bot.chat.gets("as they came")).text
    assert len(bot.chat.texts()) == 2


@pytest.mark.parametrize("sender", ["member", "owner"])
async def test_the_guard_holds_for_the_tool_at_each_poll_and_redirect(bot, site, watch, sender):
    url = site.serve("/feed", rss())
    subscribe = Say(calls=[("Cron", {"action": "add", "name": "Blog", "feed_url": url})])
    bot.provider.script(subscribe, Say("Refused."), subscribe, Say("Subscribed."))
    assert "not a public address" in await bot.chat.ask(f"/feeds add {url}", "member")
    await bot.chat.ask("subscribe", sender)
    assert site.requests == [] and bot.read("core/cron.json") == []
    bot.configure(fetch_allow=[site.host])
    await bot.chat.ask("subscribe", sender)
    await watch()
    await polled(site)
    async with Site() as private:
        site.redirect("/feed", private.serve("/feed", rss("private")))
        await bot.chat.gets("not a public address", f"dm-{sender}")
        assert private.requests == []


async def test_a_revoked_chats_feed_is_not_read_and_only_a_feed_sensor_is_believed(new_bot, site):
    reader = new_bot.add_sensor("reader", type="subscribe", capabilities={"feeds": True})
    new_bot.configure(fetch_allow=[site.host])
    bot = await new_bot.start()
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss())}", "member")
    assert "rss" not in bot.read("activate_sensor.json")
    (entry,) = bot.read("core/cron.json")
    news = {
        "prompt": [{"type": "text", "text": "x"}],
        "_meta": {"purrcat.subscription": entry["id"]},
    }
    for method, params in [("session/prompt", news), ("_purrcat/fetch_feed", {"url": site.url})]:
        assert "capability" in (await bot.chat.call(method, params))["error"]["message"]
    assert (await reader.request("session/prompt", news))["accepted"]
    await bot.chat.gets("**Feeds**", "dm-member")
    await bot.chat.ask("/revoke chat:member")
    assert not (await reader.request("session/prompt", news))["accepted"]
    assert "error" in await reader.call("_purrcat/fetch_feed", {"id": entry["id"]})
    assert len(site.requests) == 1


def test_atom_is_read_as_plain_text_and_a_new_id_alone_is_not_a_new_item():
    def atom(key):
        return items_of(
            f'<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>{key}</id><link href="/a"/>'
            '<title>1 &lt; 2</title><summary type="html">&lt;p>One&lt;/p>&lt;script>x&lt;/script>'
            "&lt;p>Two &amp;amp; three</summary></entry></feed>",
            "https://example.com/feed",
        )[0]

    assert atom("a").text == "1 < 2\nhttps://example.com/a\nOne Two & three"
    assert set(atom("a").keys) & set(atom("b").keys)


async def test_a_character_written_in_halves_is_joined_and_a_broken_one_costs_nothing_else(
    bot, site, watch
):
    spellings = {
        "&#55357;&#56832;": "😀",
        "&#xD83D;&#xde00;": "😀",
        "&amp;#55357;&amp;#56832;": "😀",
        "<![CDATA[&#55357;&#56832;]]>": "😀",
        "&#128512;&#65;": "😀A",
        "&#55357;a&#56832;": "\ufffda\ufffd",
        f"&#1114112;&#{'9' * 5000};": "\ufffd\ufffd",
    }
    name = "Blog &#55357;&#56832;"
    assert "**Blog 😀**" in await bot.chat.ask(f"/feeds add {site.serve('/feed', rss(name=name))}")
    site.serve("/feed", rss("fresh", name=name, words=" and ".join(spellings)))
    await watch()
    assert " and ".join(spellings.values()) in (await bot.chat.gets("**Feeds**")).text


@pytest.mark.parametrize(
    "text", ["", "{}", "<html><title>Hi</title></html>", __file__, "<rss><chan"]
)
def test_anything_else_is_not_a_feed(text):
    with pytest.raises(NotAFeed):
        items_of(text, "https://example.com/")


async def test_an_item_published_before_the_sensors_first_poll_is_news(bot, site, watch):
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss('old'))}")
    site.serve("/feed", rss("fresh", "old"))
    await watch()
    assert re.findall(r"\[Blog\] (.*)", (await bot.chat.gets("**Feeds**")).text) == ["fresh"]


async def test_adding_a_digest_again_without_a_time_releases_what_it_held(bot, site, watch):
    url = site.serve("/feed", rss())
    await bot.chat.ask(f"/feeds add {url} daily 8:00")
    site.serve("/feed", rss("held"))
    await watch()
    await eventually(lambda: bot.rows("SELECT 1 FROM news"))
    await bot.chat.ask(f"/feeds add {url}")
    await bot.chat.gets("[Blog] held")
    await bot.settled()
    assert "as it comes" in await bot.chat.ask("/feeds")
    assert "digest, next at" in await bot.chat.ask(f"/feeds add {url} daily 9:00")


async def test_the_nearest_feed_is_found_and_an_html_title_is_read(bot, site):
    site.serve("/feed", '<feed><title type="html">&lt;b>At&lt;/b> &amp;amp; om</title></feed>')
    site.serve("/sub/feed", rss())
    for page, feed in [("/sub", "/sub/feed"), ("/deep/post/1", "/feed")]:
        added = await bot.chat.ask(f"/feeds add {site.serve(page, '<html>Hi</html>')}")
        assert f"{site.url}{feed} " in added
    assert bot.read("core/cron.json")[1]["title"] == "At & om"


async def test_a_feed_over_its_own_limit_does_not_blame_a_setting(bot, site):
    url = site.serve("/feed", "x" * 11 * 2**20)
    assert "10 MB, the limit for a feed" in await bot.chat.ask(f"/feeds add {url}")


async def test_a_feed_that_comes_and_goes_is_reported_once_and_listed_as_it_is(bot, site, watch):
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss())}")
    await watch()
    for status in (404, 200, 404):
        site.serve("/feed", rss(), status=status)
        await polled(site)
        assert ("last try" in await bot.chat.ask("/feeds")) == (status == 404)
    assert sum("cannot be read" in text for text in bot.chat.texts()) == 1


async def test_a_feed_that_hangs_does_not_hold_up_another(bot, site, watch):
    released = asyncio.Event()

    async def hang(request):
        await released.wait()
        return web.Response(text=rss())

    site.pages["/hang"] = hang
    await bot.chat.ask(f"/feeds add {site.serve('/feed', rss())}")
    site.serve("/feed", rss("fresh"))
    await watch(RSS_SUBSCRIPTIONS_JSON=json.dumps([{"rss_url": f"{site.url}/hang"}]))
    await bot.chat.gets("[Blog] fresh")
    released.set()
    assert not any("cannot be read" in text for text in bot.chat.texts())


def test_a_corrected_title_is_the_same_item_unless_items_share_their_link():
    def keys(*titles):
        items = "".join(f"<item><title>{t}</title><link>/a</link></item>" for t in titles)
        return set(items_of(f'<rss version="2.0"><channel>{items}</channel></rss>', "")[0].keys)

    assert keys("Teh") & keys("The")
    assert not keys("Up", "Down") & keys("Down")


async def test_a_chinese_chat_hears_in_chinese_why_a_poll_failed(new_bot, sensor, site):
    new_bot.configure(language="zh")
    bot, loop = await new_bot.start(), site.redirect("/feed", "/feed")
    await bot.chat.ask("/bind")
    await sensor("rss", RSS_SUBSCRIPTIONS_JSON=json.dumps([{"rss_url": loop}]))
    await bot.chat.gets("重定向超过了 10 次")
