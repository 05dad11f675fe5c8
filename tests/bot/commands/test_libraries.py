"""`/library` and `/libraries`."""

import base64
import tarfile

from bot.backups.packing import pack
from core.base.rights import Space
from tests.fakes.libraries import fill


def attached(name, text):
    blob = base64.b64encode(text.encode()).decode()
    return {"type": "resource", "resource": {"uri": name, "blob": blob}}


async def test_the_owner_makes_a_library_of_a_folder(bot, tmp_path):
    ask, broken = bot.chat.ask, {f"scan {n:02}.pdf": b"%PDF-1.7" for n in range(32)}
    folder = fill(tmp_path / "Team docs", {"leave.md": "25 days", **broken})
    assert "/library add NAME FOLDER" in await ask("/libraries")
    for words, refusal in {
        f"x {bot.home.root}/core": "bot's own home",
        f"x {tmp_path}": "holds the bot's own home",
        f"x {tmp_path}/absent": "No such file",
        "x ./docs": "a source is a folder",
        r"x C:\Users\me": "Windows path",
        f"../x {folder}": "one word",
        f"team docs {folder}": "one word",
        f"x {folder} {'long ' * 70}": "at most 300",
    }.items():
        assert refusal in await ask(f"/library add {words}")
    assert "libraries" not in bot.read("settings.json")

    # What a slip has left empty is made anew by the right command.
    assert "No sensor" in await ask("/library add handbook https://a.invalid/wiki/b，手册")
    entry = {"source": "https://a.invalid/wiki/b", "description": "手册"}
    assert bot.read("settings.json")["libraries"] == {"handbook": entry}
    answer = await ask(f"/library add Handbook {folder} How we work")
    entry = {"source": str(folder), "description": "How we work"}
    assert bot.read("settings.json")["libraries"] == {"Handbook": entry}
    assert "Ready. Documents: 33" in answer and "- scan 00.pdf is damaged" in answer
    for words in ("libraries", "settings"):
        assert "How we work" in await ask(f"/config {words}")
    assert "in use" in await ask(f'/library add handbook "{folder}/.."')
    assert "Add or delete the file there" in await ask("/library remove handbook leave.md")

    assert "This chat has no library" in await ask("/libraries", "member", "team")
    assert 'no library "handbook"' in await ask("/libraries handbook", "member", "team")
    shown = await ask("/library list handbook", "owner", "team")
    assert "Documents: 33" in shown and "scan 00" not in shown
    bot.write("chats.json", {"chat:team": {"name": "Team", "libraries": "handbook"}})
    for sender in ("member", "owner"):
        page = await bot.chat.answer("/libraries handbook", sender, "team")
        assert "How we work" in page.text and str(tmp_path) not in page.text
    assert "scan 31.pdf" not in page.text and "scan 31.pdf" in await ask(page.commands[0])

    for name in broken:
        (folder / name).unlink()
    assert "Ready. Documents: 1." in await ask("/library refresh")
    assert "Its source is untouched" in await ask("/library remove handbook")
    assert bot.read("chats.json") == {"chat:team": {"name": "Team", "libraries": []}}
    assert (folder / "leave.md").exists() and bot.read("settings.json")["libraries"] == {}
    actions = [row[0] for row in bot.rows("SELECT action FROM audit")]
    assert actions == ["added library", "added library", "removed library"]


async def test_an_admin_makes_one_of_sent_files_and_reaches_no_other(new_bot, tmp_path):
    folder = fill(tmp_path / "hr", {"pay.md": "salaries"})
    new_bot.configure(
        admins=["chat:ann", "chat:bob"],
        libraries={"hr": str(folder), "board": "files"},
        limits={"member_messages_per_minute": 100},
    )
    bot = await new_bot.start()
    originals = bot.home.root / "libraries"
    fill(originals, {"left-over/plan.md": "mergers"})

    async def ann(text, *files, group="team"):
        return await bot.chat.answer(text, "ann", group, blocks=files)

    for words, refusal in {
        f"add mine {folder}": "Only the owner",
        "add mine https://example.feishu.cn/wiki/abc": "Only the owner",
        "add hr Words": "in use",
        "add board /agent_vm/x": "in use",
        "add left-over": "in use",
        "remove hr": 'no library "hr"',
        "remove board everything": 'no library "board"',
        "refresh hr": 'no library "hr"',
    }.items():
        assert refusal in (await ann(f"/library {words}")).text, words

    answer = await ann("/library add faq What we are asked", attached("price.md", "Ten euros."))
    assert "Added price.md" in answer.text and "Ready. Documents: 1" in answer.text
    assert bot.read("chats.json") == {"chat:team": {"libraries": ["faq"]}}
    escape = await ann("/library add faq /agent_vm/../settings.json")
    assert "leads out of the workspace" in escape.text

    # A file that came earlier is offered. Sent again with other content, it replaces the first.
    await ann("What is this?", attached("price.md", "Twelve euros."))
    offer = await ann("/library add faq")
    added = await ann(offer.commands[0])
    assert "Replaced price.md" in added.text and not (await ann("/library add faq")).commands
    await ann("/library add faq", attached("price-2.md", "Dollars."))
    assert "Removed price-2.md" in (await ann("/library remove faq price-2.md")).text
    found = await bot.service.abilities.libraries.search(Space("chat:team"), "euros", 5)
    assert [each.text for each in found] == ["Twelve euros."]

    pack(bot.home, tmp_path / "backup.tar.gz", lambda done, total: None)
    with tarfile.open(tmp_path / "backup.tar.gz") as backup:
        kept = [name.partition("/")[2] for name in backup.getnames() if "price" in name]
    assert [name for name in kept if "workspaces" not in name] == ["libraries/faq/price.md"]

    assert "faq" in (await ann("/libraries", group=None)).text
    assert "hr" not in (await ann("/libraries", group=None)).text
    assert "No library here" in await bot.chat.ask("/libraries", "bob")
    refusal = await bot.chat.ask("/library remove faq everything", "bob", "team")
    assert "the admin who made faq" in refusal
    await ann("/chat libraries remove faq")
    question = await ann("/library remove faq")
    assert "price" not in question.text + str(question.commands)
    assert "kept nowhere else" in question.text and (originals / "faq/price.md").exists()
    assert "and its files" in (await ann(question.commands[-1])).text
    assert not (originals / "faq").exists() and "faq" not in bot.read("settings.json")["libraries"]
