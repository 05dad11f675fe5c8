"""Documents, as the agent reads and searches them in a chat."""

import base64

from tests.fakes.documents import pdf, word
from tests.fakes.models.provider import Say
from tests.fakes.tool_use import use
from tests.fakes.web.sites import Site


def put(bot, name, raw):
    path = bot.home.root / "agent_vm" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(raw)
    return path


async def with_scans(bot, tool="FileSystem", **arguments):
    """Make a call. Give its result, and the models that were sent a page."""
    steps = iter([Say(calls=[(tool, arguments)]), "Done."])
    bot.provider.default = lambda request: next(steps) if "tools" in request.body else "Paid 70"
    before = len(bot.provider.requests)
    assert await bot.chat.ask(f"Go on. {arguments.get('url', '')}") == "Done."
    requests = bot.provider.requests[before:]
    return requests[-1].new_results[0], [each.body["model"] for each in requests if each.pictures]


async def test_scans_are_read_a_few_at_a_time_and_once_and_are_counted(bot):
    put(bot, "a.pdf", raw := pdf("Cover", *[None] * 5))
    text, asked = await with_scans(bot, action="read", path="a.pdf")
    assert text.count("[A scan, as a model read it:]\nPaid 70") == 4 and asked == ["stand-in"] * 4
    assert "Page 6" not in text and "Go on with offset=20" in text
    assert bot.rows("SELECT sum(calls) FROM usage")[0][0] == 2 + 4
    hits, asked = await with_scans(bot, action="search", path="a.pdf", pattern="Paid")
    assert hits.splitlines()[-1] == "/agent_vm/a.pdf:23 (page 6): Paid 70" and len(asked) == 1
    bot.configure(fetch_allow=["127.0.0.1"])
    async with Site() as site:
        url = site.serve("/scan", raw, "application/pdf")
        text, asked = await with_scans(bot, "Fetch", source="web", url=url)
    assert text.count("Paid 70") == 5 and not asked


async def test_a_scan_goes_to_a_model_that_sees_or_says_how_to_get_one(bot, provider):
    put(bot, "a.pdf", pdf(None))
    bot.write("model.json", provider.model_json(vision=False))
    text, asked = await with_scans(bot, action="read", path="a.pdf")
    assert "No model here can see" in text and "/config model.vision." in text and not asked
    await bot.chat.ask(f"/config model.vision.openai:eyes.base_url {provider.url}")
    await bot.chat.ask(f"/config model.vision.openai:eyes.key {provider.key}")
    text, asked = await with_scans(bot, action="read", path="a.pdf")
    assert "Paid 70" in text and asked == ["eyes"]
    await bot.chat.ask("/config model.vision.qwen.key sk-0123456789")  # As the advice has it.
    assert len(bot.read("model.json")["vision"]) == 2


async def test_what_a_model_says_of_a_page_that_it_was_not_sent_is_not_taken(bot, provider):
    put(bot, "a.pdf", pdf(None))
    provider.sees = False
    text, _ = await with_scans(bot, action="read", path="a.pdf")
    assert "No model here can see" in text and "Paid" not in text


async def test_a_folders_search_finds_words_in_documents_and_names_what_it_could_not_read(bot):
    put(bot, "a.docx", word("Intro", "Sick leave is paid"))
    put(bot, "b.pdf", pdf("Cover", "Any sick\nleave, and com-\npensation", None))
    put(bot, "c.csv", "имя,отпуск\nИван,sick leave\n".encode("cp1251"))
    put(bot, "d.pdf", pdf("sick leave", password="secret"))
    found = await use(bot, "FileSystem", action="search", pattern="ick leave|compensation")
    assert sorted(found.splitlines()) == [
        "/agent_vm/a.docx:3: Sick leave is paid",
        "/agent_vm/b.pdf:7 (page 2): Any sick leave, and com-",
        "/agent_vm/b.pdf:8 (page 2): leave, and compensation",
        "/agent_vm/c.csv:2: Иван,sick leave",
        "[Not searched: /agent_vm/d.pdf is protected by a password. Ask for a copy without one.]",
        "[Not searched: the scanned pages of /agent_vm/b.pdf. Give that file as the path.]",
    ]


async def test_an_uploaded_table_is_read_and_edited_in_its_own_encoding(bot):
    raw = "이름,나이\n김철수,30\n".encode("cp949")
    file = {
        "type": "resource",
        "resource": {"uri": "a.csv", "blob": base64.b64encode(raw).decode()},
    }
    await bot.chat.ask("Here.", blocks=[file])
    path = "sensor/files/chat/a.csv"
    assert await use(bot, "FileSystem", action="read", path=path) == "이름,나이\n김철수,30\n"
    edit = {"action": "edit", "path": path, "old_string": "철수"}
    assert "cp949, which has no '😀'" in await use(bot, "FileSystem", **edit, new_string="😀")
    await use(bot, "FileSystem", **edit, new_string="영희")
    assert (bot.home.root / "agent_vm" / path).read_bytes().decode("cp949").endswith("김영희,30\n")
