import asyncio
import dataclasses
import io
import json

import docx
import psutil
import pytest
from PIL import Image

from core.base.errors import ToolError
from tests.fakes.web.sites import Site
from tests.fakes.web.tools import MEMBER, OWNER, Hands, event, until

PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 41>> stream
BT /F 12 Tf 10 99 Td (Sales rose 4%) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
startxref
0
%%EOF"""
COSTLY_PAGE = "<div>" * 200 + "<b>x</b>" * 2_000_000


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def hands(home, site):
    hands = Hands(home)
    hands.set(fetch_allow=[site.host], limits={"fetch_seconds": 120})
    return hands


async def read(hands, url, caller=OWNER):
    return (await hands.use("Fetch", caller, source="web", url=url)).text.partition("\n\n")[2]


def converters():
    children = psutil.Process().children()
    return [child for child in children if "html.py" in " ".join(child.as_dict()["cmdline"] or ())]


@pytest.mark.parametrize(("name", "most"), [("Fetch", 650), ("Search", 650), ("CallMCP", 450)])
def test_spec_fits_its_share_of_the_prompt(home, name, most):
    spec = dataclasses.asdict(Hands(home).tools[name].spec)
    assert len(json.dumps(spec, separators=(",", ":"))) <= most


async def test_gbk_page_becomes_markdown_with_links_from_where_it_ended(hands, site):
    site.serve(
        "/新/a", '<h1>周报</h1><a href="b">下一页</a>'.encode("gbk"), "text/html; charset=gbk"
    )
    text = await read(hands, site.redirect("/old", "/%E6%96%B0/a"), MEMBER)
    assert text == f"# 周报\n\n[下一页]({site.url}/%E6%96%B0/b)"


@pytest.mark.parametrize("kind", ["application/json", "text/plain", "text/html"])
async def test_json_and_text_arrive_as_they_are(hands, site, kind):
    assert (
        await read(hands, site.serve("/a", '{"a_b": "<b>中</b>"}', kind)) == '{"a_b": "<b>中</b>"}'
    )


async def test_documents_and_pictures_are_told_by_content(hands, site):
    assert "Sales rose 4%" in await read(hands, site.serve("/report", PDF, "text/html"))
    document = docx.Document()
    document.add_paragraph("会议纪要")
    document.save(saved := io.BytesIO())
    assert "会议纪要" in await read(hands, site.serve("/d", saved.getvalue(), "application/zip"))
    Image.new("RGB", (4, 4)).save(saved := io.BytesIO(), "JPEG")
    output = await hands.use("Fetch", source="web", url=site.serve("/p", saved.getvalue()))
    assert [picture.mime for picture in output.pictures] == ["image/jpeg"]


async def test_what_cannot_be_read_says_why(hands, site):
    with pytest.raises(ToolError, match="HTTP 404 Not Found"):
        await read(hands, f"{site.url}/missing")
    with pytest.raises(ToolError, match=r"is binary \(video/mp4"):
        await read(hands, site.serve("/film", bytes(range(256)) * 9, "video/mp4"))
    with pytest.raises(ToolError, match="needs url"):
        await hands.use("Fetch", source="web")
    assert "JavaScript" in await read(hands, site.serve("/app", "<script>draw()</script>"))


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
async def test_an_error_comes_with_the_start_of_its_explanation(hands, site, kind):
    url = site.serve("/api", "city is required" + "." * 5000, kind, status=400)
    with pytest.raises(ToolError, match=r"(?s)HTTP 400.*outside content.*city is req") as raised:
        await read(hands, url)
    assert len(str(raised.value)) < 1200


async def test_costly_page_is_given_up_and_leaves_no_process(hands, site):
    async def then_hurry(request):
        hands.set(limits={"fetch_seconds": 0.3})  # The download has its own time by now.
        return await serve(request)

    url = site.serve("/costly", COSTLY_PAGE)
    serve, site.pages["/costly"] = site.pages["/costly"], then_hurry
    with pytest.raises(ToolError, match="too much time or memory"):
        await read(hands, url)
    assert converters() == []


async def test_cancelling_ends_the_conversion(hands, site):
    reading = asyncio.create_task(read(hands, site.serve("/costly", COSTLY_PAGE)))
    await until(converters)
    reading.cancel()
    await asyncio.wait([reading])
    assert reading.cancelled()
    assert converters() == []


async def test_event_may_fetch_its_own_links_and_nothing_else(hands, site):
    url = site.serve("/item", "news", "text/plain")
    caller = event(f"{url}#comments", "not a link")
    assert await read(hands, url, caller) == "news"
    for other in (f"{url}?note=private", f"{url}/more", site.url):
        with pytest.raises(ToolError, match="only its own links"):
            await read(hands, other, caller)
    for arguments in ({"source": "skill", "name": "a"}, {"source": "mcp", "server_name": "a"}):
        with pytest.raises(ToolError, match="event"):
            await hands.use("Fetch", caller, **arguments)
    hands.set(fetch_allow=[])
    with pytest.raises(ToolError, match="not a public address"):
        await read(hands, url, caller)
    assert len(site.requests) == 1
