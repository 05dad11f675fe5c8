"""A group gets cited answers from its library, which no other chat can reach."""

import re
import shutil

import docx
import pptx
import pytest

from core.libraries.index import Index
from tests.fakes.bot import eventually
from tests.fakes.documents import pdf, saved
from tests.fakes.libraries import caught_up, fill
from tests.fakes.models.provider import Say
from tests.fakes.models.rules import text_of

LIBRARY = "/agent_vm/library/handbook"
INDEXED = "SELECT 1 FROM documents WHERE queued IS NULL"
PLANTED = re.compile("quince|medlar|damson|山楂")


def handbook(folder):
    word, slides = docx.Document(), pptx.Presentation()
    for level, heading, text in (
        (1, "Leave", "Ask your manager first."),
        (2, "Parental leave", "Parents get 16 weeks, and a basket of quince."),
        (1, "差旅", "出差住宿每晚不超过 600 元，酒店送山楂。"),
    ):
        word.add_heading(heading, level)
        word.add_paragraph(text)
    for title, text in (("Welcome", "Day one"), ("Wi-Fi", "Guests join the network damson.")):
        slide = slides.slides.add_slide(slides.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, text
    files = {
        "HR/Staff guide.docx": saved(word.save),
        "Expenses.pdf": pdf("Contents", "Taxis are paid back\nwith the code medlar."),
        "Onboarding.pptx": saved(slides.save),
        "Salaries.pdf": pdf("Secret", password="purr"),
    }
    return fill(folder, files)


def citing(request):
    """A model that searches for the question, and answers with the best passage and its source."""
    last = request.body["messages"][-1]
    if last["role"] != "tool":
        question = re.search(r"Q: (.*)", "\n".join(request.new_texts))[1]
        return Say(calls=[("Search", {"route": "library", "query": question})])
    found = re.search(r"^1\. (.*)\n((?:> .*\n)+)", text_of(last), re.M)
    return f"{found[2]}\n({found[1]})" if found else text_of(last)


async def results(bot, place, *calls):
    bot.provider.script(Say(calls=list(calls)), "Done.")
    assert await bot.chat.ask("Go on.", *place) == "Done."
    return [text_of(each) for each in bot.provider.requests[-1].body["messages"][-len(calls) :]]


def file(action, path, **more):
    return "FileSystem", {"action": action, "path": path, **more}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_a_group_gets_a_cited_answer_that_no_other_chat_can(new_bot, provider, tmp_path):
    folder, team = handbook(tmp_path / "handbook"), ("member", "team")
    other = fill(tmp_path / "other", {"menu.md": "Parents eat soup."})
    new_bot.configure(groups=["chat:team", "chat:sales"], admins=["chat:ann"])
    bot = await new_bot.start()
    ask, provider.default = bot.chat.ask, citing
    assert "has no library" in await ask("Q: parental leave", *team)
    prefix = provider.requests[-1].body["messages"]

    state = await ask(f"/library add handbook {folder} How we work")
    assert "Salaries.pdf is protected by a password" in state
    await ask(f"/library add canteen {other}")
    await ask("/chat libraries add handbook", "owner", "team")
    await ask("/chat libraries add canteen", "owner", "sales")
    await caught_up(bot.service.abilities.libraries)
    for question, fact, source in (
        (
            "How long is leave for parents?",
            "16 weeks",
            "HR/Staff guide.docx, Leave > Parental leave",
        ),
        ("Can I get a taxi paid back?", "medlar", "Expenses.pdf, page 2"),
        ("which network do guests use", "damson", "Onboarding.pptx, slide 2"),
        ("出差住宿的标准是多少？", "600 元", "HR/Staff guide.docx, 差旅"),
    ):
        answer = await ask(f"Q: {question}", *team)
        assert fact in answer and f"({LIBRARY}/{source}" in answer
    messages = provider.requests[-1].body["messages"]
    assert messages[: len(prefix)] == prefix
    assert "handbook: How we work" in str(messages) and "canteen" not in str(messages)

    read, listed, copied, refused = await results(
        *(bot, team, file("read", f"{LIBRARY}/Expenses.pdf"), file("list", ".", depth=3)),
        file("copy", f"{LIBRARY}/HR", destination="mine"),
        file("delete", f"{LIBRARY}/Expenses.pdf"),
    )
    assert "medlar" in read and "Copied" in copied and "read-only" in refused
    assert listed.split("\n") == ["library/ (read-only)", "library/handbook/"]
    link = f"[Here]({LIBRARY}/Expenses.pdf)"
    provider.script(link)
    sent = await bot.chat.answers_to(await bot.chat.say("Send it.", *team))
    assert [each.file for each in sent if each.file] == [(folder / "Expenses.pdf").read_bytes()]

    (copy,) = [each.parent for each in bot.home.state.glob("libraries/*/files/Expenses.pdf")]
    ways = [
        ("Search", {"route": "library", "query": "parents taxis guests 住宿", "topk": 20}),
        ("Search", {"route": "memory", "query": "parents taxis guests"}),
        ("Bash", {"command": f"ln -s {copy} door; find /agent_vm/ door/ {copy} {folder}"}),
        file("read", f"{LIBRARY}/Expenses.pdf"),
        file("read", "library/canteen/../handbook/Expenses.pdf"),
        file("read", f"{copy}/Expenses.pdf"),
        file("read", "door/Expenses.pdf"),
        file("search", "library", pattern="."),
    ]
    since = len(provider.requests), len(bot.chat.received)
    for place in (("member", "sales"), ("owner", "sales"), ("member",), ("ann",)):
        await results(bot, place, *ways)
        provider.script(link)
        await ask("Send it.", *place)
        await ask("/libraries", *place)
    assert "handbook" in await ask("/chat libraries add handbook", "ann", "sales")
    assert bot.read("chats.json")["chat:sales"] == {"libraries": ["canteen"]}
    elsewhere = str([each.body for each in provider.requests[since[0] :]])
    assert "Parents eat soup" in elsewhere and "Onboarding" not in elsewhere
    assert not PLANTED.search(elsewhere + str(bot.chat.received[since[1] :]))
    assert not any(each.file for each in bot.chat.received[since[1] :])
    assert not bot.parts.approvals.open_requests()

    # A passage is outside text, so an address that the model makes of it is not fetched unasked.
    await ask("/new", *team)
    search = "Search", {"route": "library", "query": "taxi"}
    fetch = "Fetch", {"source": "web", "url": f"{bot.url}/medlar"}
    provider.script(Say(calls=[search]), Say(calls=[fetch]), "Done.")
    receipt = await bot.chat.say("Go on.", *team)
    question = await bot.chat.gets("/medlar", "team")
    await ask(question.commands[-1], *team)
    await bot.chat.answers_to(receipt)

    await ask("/chat libraries remove handbook", "ann", "team")
    found, read = await results(bot, team, search, file("read", f"{LIBRARY}/Expenses.pdf"))
    assert "has no library" in found and "does not exist" in read


async def test_scanned_pages_are_read_once_and_only_so_many_a_day(new_bot, provider, tmp_path):
    folder = fill(tmp_path / "scans", {"lease.pdf": pdf("Cover", None, None, None)})
    models = provider.model_json()
    new_bot.write("model.json", models | {"vision": models["main"]})
    new_bot.configure(libraries={"scans": str(folder)}, limits={"library_scans_per_day": 2})
    provider.default = "The rent is 900 euros."
    bot = await new_bot.start()

    async def shows(words):
        return words in await bot.chat.ask("/libraries")

    await eventually(lambda: shows("no model has read yet: 4."))
    (folder / "lease.pdf").rename(folder / "flat.pdf")
    await bot.restart()
    await eventually(
        lambda: shows("flat.pdf: these pages are scans that no model has read yet: 4.")
    )
    assert len(provider.requests) == 2
    provider.default = citing
    assert "scans/flat.pdf, page 2" in await bot.chat.ask("Q: how much is the rent")


@pytest.mark.thorough
async def test_indexing_goes_on_after_a_kill(new_process, provider, tmp_path):
    pages = {f"{n}.md": f"Note number{n}x. " + f"word{n} " * 300 for n in range(400)}
    new_process.configure(libraries={"notes": str(fill(tmp_path / "notes", pages))})
    bot, provider.default = await new_process.start(), citing

    index = Index(await eventually(lambda: next(bot.home.state.glob("libraries/*/*.db"), None)))
    await eventually(lambda: index.path.stat().st_size > 200_000 and index.rows(INDEXED))
    await bot.kill()
    assert 0 < len(index.rows(INDEXED)) < 400
    (tmp_path / "notes/7.md").unlink()
    await bot.start()
    await eventually(lambda: index.counts() == (399, 0, 0))
    assert len(index.rows("SELECT DISTINCT title FROM passages")) == 399
    assert "notes/399.md" in await bot.chat.ask("Q: number399x")
    assert "notes/7.md" not in await bot.chat.ask("Q: number7x word7")


async def test_a_file_that_is_too_large_is_not_said_to_be_absent(new_bot, tmp_path):
    folder = fill(tmp_path / "a", {"Report.pdf": bytes(5000)})
    new_bot.configure(libraries={"handbook": str(folder)}, limits={"file_bytes": 4000})
    bot, path = await new_bot.start(), f"{LIBRARY}/Report.pdf"
    await caught_up(bot.service.abilities.libraries)
    fetch = "Fetch", {"source": "web", "url": path}
    read, fetched = await results(bot, (), file("read", path), fetch)
    assert "more than 4,000 bytes" in read and "Read it with FileSystem" in fetched
    assert "does not exist" in (await results(bot, ("member", "team"), file("read", path)))[0]
