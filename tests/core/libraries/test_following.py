"""A library's copy and index follow its source."""

import asyncio
import os
import shutil

import openpyxl
import pytest

from core.base.rights import OWNER_SPACE, Space
from core.base.texts import Problem, Text
from core.config.settings import Limits
from core.documents.reader import DocumentReader
from core.libraries import checks
from core.libraries import libraries as libraries_module
from core.libraries.folder import require_allowed
from core.libraries.sent_files import SentFiles
from core.libraries.source import Document, Listing, Unavailable
from core.tools.library_search import search_libraries
from tests.fakes.documents import patched, pdf, saved
from tests.fakes.libraries import fill


@pytest.fixture
def reads(monkeypatch):
    """The names that the reader is given."""
    names, read = [], DocumentReader.read

    async def noting(self, raw, name):
        names.append(name)
        return await read(self, raw, name)

    monkeypatch.setattr(DocumentReader, "read", noting)
    return names


async def faults(library):
    return "\n".join(map(str, await library.faults(50, 0)))


async def test_only_what_changed_is_read_and_an_unmounted_folder_is_not_an_empty_one(
    stacks, tmp_path, reads, monkeypatch
):
    files = {"a.txt": "plums", "b.txt": "pears", "old/c.txt": "figs", "same.txt": "limes"}
    folder = fill(tmp_path / "docs", files)
    await stacks.open(docs=str(folder))
    assert (sorted(reads), await stacks.find("plum")) == (sorted(files), ["a.txt"])

    reads.clear()
    before = (folder / "a.txt").stat()
    shutil.rmtree(folder / "old")
    fill(folder, {"a.txt": "dates", "old": "kiwis", "same.txt": "limes"})
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    await stacks.caught_up()
    assert sorted(reads) == ["a.txt", "old"]
    assert await stacks.find("plums figs") == []
    assert sorted(await stacks.find("dates kiwis limes")) == ["a.txt", "old", "same.txt"]
    assert await stacks.files() == {"a.txt", "b.txt", "old", "same.txt"}

    reads.clear()
    folder.rename(tmp_path / "away")
    monkeypatch.setattr(libraries_module, "_TELL_SECONDS", -1)
    assert "No such file" in str((await stacks.caught_up()).problem)
    fill(folder, {".not-mounted": ""})
    library = await stacks.open(docs=str(folder))
    assert "not mounted" in str(library.problem)
    await stacks.libraries.run_due()
    await stacks.libraries.run_due()
    assert ["docs is not being kept up to date" in str(each) for each in stacks.told] == [True]
    assert await stacks.find("pears") == ["b.txt"]
    shutil.rmtree(folder)
    (tmp_path / "away").rename(folder)
    assert ((await stacks.caught_up()).problem, reads) == (None, [])

    for path in folder.iterdir():
        path.unlink()
    assert (await stacks.caught_up()).problem is None
    assert (await stacks.find("pears"), await stacks.files()) == ([], set())


async def test_what_cannot_be_read_is_named_and_nothing_blocked_or_private_is_copied(
    stacks, home, tmp_path
):
    secret = fill(tmp_path / "secret", {"pay.txt": "plums"})
    folder = fill(
        tmp_path / "docs",
        {
            **dict.fromkeys(["ok.txt", ".env", ".git/x", "~$ok.docx", "KEY.pem"], "plums"),
            **dict.fromkeys(["hr/pay.txt", "later/a.txt", "Case.txt", "case.txt"], "plums"),
            os.fsdecode("周报.txt".encode("gbk")): "pears",
            "two\nlines.txt": "figs",
            "broken.pdf": b"%PDF-1.7 and no more",
            "huge.txt": "plums " * 1000,
            "empty.txt": "",
        },
    )
    (folder / "out").symlink_to(secret)
    (folder / "out.txt").symlink_to(secret / "pay.txt")
    os.mkfifo(folder / "pipe")
    (home.root / "model.json").write_text('"plums"')
    os.link(home.root / "model.json", folder / "model.txt")
    stacks.write("file.json", {"permissions": {"blocked": ["*.pem", str(folder / "hr")]}})

    library = await stacks.open({"file_bytes": 5000}, docs=str(folder))
    twin = next(name for name in await stacks.files() if name.startswith("case-"))
    copied = {"ok.txt", "later/a.txt", "Case.txt", twin, "周报.txt", "two_lines.txt", "empty.txt"}
    assert await stacks.files() == copied | {"broken.pdf"}
    assert (await library.status()).blocked == 2
    assert [line.split(".")[0].split(":")[0] for line in (await faults(library)).split("\n")] == [
        *("broken", "huge", "out", "out", "pipe")
    ]
    for cause in ("broken.pdf is damaged", "huge.txt: it has more than 5,000", "out: it is a link"):
        assert cause in await faults(library)
    assert (await stacks.find("周报"), await stacks.find("broken")) == (
        ["周报.txt"],
        ["broken.pdf"],
    )

    # A new rule holds before anything is next read, with no listing in between.
    stacks.write("file.json", {"permissions": {"blocked": ["*.pem", "hr", "later", "case.*"]}})
    assert await stacks.files() == copied - {"later/a.txt", "Case.txt", twin} | {"broken.pdf"}
    assert await stacks.find("plums") == ["ok.txt"]
    library = await stacks.open(docs=str(folder))
    assert "huge.txt" in await stacks.find("plums") and "huge" not in await faults(library)


async def test_a_start_with_faulty_rules_opens_nothing_that_they_block(stacks, tmp_path):
    folder = fill(tmp_path / "docs", {"a.txt": "plums", "pay.txt": "plums"})
    stacks.write("file.json", {"permissions": {"blocked": ["pay.*", "!a.txt"]}})
    library = await stacks.open(docs=str(folder))
    assert (await stacks.find("plums"), await stacks.libraries.current(OWNER_SPACE)) == ([], {})
    assert "mends file.json" in str(library.problem)
    stacks.write("file.json", {"permissions": {"blocked": ["pay.*"]}})
    assert (await stacks.find("plums"), library.problem) == (["a.txt"], None)


async def test_a_file_of_which_only_a_part_is_searched_is_named(stacks, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "plums"
    book.create_sheet("Costs")
    torn = patched(saved(book.save), "xl/worksheets/sheet2.xml", "</worksheet>", "")
    files = {"manual.pdf": pdf("pears", *[""] * 1000), "torn.xlsx": torn}
    library = await stacks.open(docs=str(fill(tmp_path / "docs", files)))
    manual, sheets = (await faults(library)).split("\n")
    assert manual.startswith("manual.pdf: it has too many pages")
    assert sheets.startswith("torn.xlsx: these parts are damaged") and "sheet Costs" in sheets
    assert set(await stacks.find("plums pears")) == {"manual.pdf#page 1", "torn.xlsx#sheet Sheet"}


def test_a_source_is_never_the_home_what_holds_it_or_what_a_command_can_redirect(home, tmp_path):
    (workspace := home.workspace(OWNER_SPACE)).mkdir()
    (fine := tmp_path / "fine").mkdir()
    (workspace / "door").symlink_to(fine)
    (tmp_path / "alias").symlink_to(home.state)
    require_allowed(home, fine)
    for folder in (home.root, tmp_path, "/", "/proc/1", workspace / "door", tmp_path / "alias"):
        with pytest.raises(Problem, match="bot's own home"):
            require_allowed(home, tmp_path / folder)


async def test_what_a_kill_or_a_bad_disk_leaves_is_put_right(stacks, home, tmp_path):
    folder = fill(tmp_path / "docs", {"a.txt": "plums", "b.txt": "pears"})
    copy = (await stacks.open(docs=str(folder))).copy
    (copy.files / "a.txt").unlink()
    fill(copy.files, {"gone/c.txt": "figs", ".purrcat-draft": "limes"})
    await stacks.open(docs=str(folder))
    assert await stacks.files() == {"a.txt", "b.txt"}

    copy.index.path.write_bytes(b"not a database" * 100)
    with pytest.raises(Problem, match="not a database"):
        await stacks.find("plums")
    assert await stacks.find("plums") == ["a.txt"]

    await stacks.open(docs=str(fill(tmp_path / "other", {"c.txt": "figs"})))
    assert await stacks.find("plums figs") == ["c.txt"] and not copy.folder.exists()


async def test_a_full_library_takes_no_more_of_a_folder_or_of_sent_files(stacks, home, tmp_path):
    sent, limits = SentFiles(home, "faq"), Limits(library_bytes=10)
    for name in ("a.txt", "b.txt", "a.txt"):  # One that is replaced makes room.
        sent.add(name, b"plums", limits)
    with pytest.raises(Problem, match="library_bytes"):
        sent.add("c.txt", b"x", limits)
    assert sent.names() == ["a.txt", "b.txt"]

    other = fill(tmp_path / "other", {f"{n}.txt": "figs" for n in range(5)})
    library = await stacks.open({"library_bytes": 12}, docs=str(other))
    status = await library.status()
    assert (status.done, status.total) == (3, 5) and "library_bytes" in str(library.problem)
    fill(other, {"0.txt": "dates"})
    library = await stacks.open({"disk_reserve_bytes": 2**60}, docs=str(other))
    assert "disk_reserve_bytes" in str(library.problem)
    assert await stacks.files() == {"1.txt", "2.txt"}


class Wiki:
    pause = 60

    def __init__(self):
        self.pages, self.fetched, self.checked, self.away = {}, [], [], False

    async def list(self):
        if self.away:
            raise Unavailable(Text("libraries.changing"))
        pages = self.pages.items()
        return Listing([Document(names, self.version(key), key) for key, (names, _) in pages])

    def version(self, key):
        return "1" if key == "shut" else self.pages[key][1]

    async def latest(self, document):
        self.checked.append(key := document.id)
        if self.away:
            raise Unavailable(Text("libraries.changing"))
        return document._replace(version=self.version(key)) if key in self.pages else None

    async def fetch(self, document):
        self.fetched.append(document.id)
        if (text := self.pages[document.id][1]) is None:
            raise Problem(Text("libraries.cannot_open", cause="not shared"))
        return text.encode()


async def test_a_source_that_is_no_folder(stacks):
    wiki = Wiki()
    stacks.open_remote = lambda address: wiki
    wiki.pages = {
        "one": (("..", "../../A.md"), "plums"),
        "two": (("Team", "B.md"), "pears"),
        "twin": (("Team", "B.md"), "figs"),
        "parent": (("Team",), "limes"),
        "shut": (("C.md",), None),
    }
    stacks.write("chats.json", {"chat:team": {"libraries": ["WIKI"]}})
    library = await stacks.open(wiki="https://example.feishu.cn/wiki/abc")
    assert len(await stacks.files()) == len(await stacks.find("plums pears figs limes")) == 4
    assert "_/.._.._A.md" in await stacks.files()
    assert (
        await faults(library)
        == "C.md: it cannot be opened (not shared). Let the bot's user read it."
    )
    holds = stacks.libraries.holds
    assert await holds(Space("chat:team"), "two") and not await holds(Space("chat:other"), "two")
    assert not await holds(OWNER_SPACE, "three") and not await holds(OWNER_SPACE, "")

    wiki.fetched.clear()
    wiki.away = True
    assert (await stacks.caught_up()).problem and len(await stacks.files()) == 4
    wiki.away, wiki.pages["shut"] = False, (("C.md",), "dates")
    del wiki.pages["one"]
    await stacks.caught_up()
    assert (wiki.fetched, await stacks.find("plums"), await holds(OWNER_SPACE, "one")) == (
        [],
        [],
        False,
    )
    await stacks.libraries.refresh(library)
    assert (await stacks.find("dates"), wiki.fetched) == (["C.md"], ["shut"])


async def test_a_wikis_page_is_checked_before_it_is_quoted(stacks, monkeypatch):
    wiki = Wiki()
    stacks.open_remote = lambda address: wiki
    wiki.pages = {key: ((f"{key}.md",), f"leave: 25 days, {key}") for key in ("a", "b", "c")}
    wiki.pages["d"] = ("d.md",), "plums"
    library = await stacks.open(wiki="https://example.feishu.cn/wiki/abc")

    async def found():
        return (await search_libraries(stacks.libraries, OWNER_SPACE, "leave", 10)).text

    assert (await found()).count("25 days") == 3 and not wiki.checked

    library.equal_at -= 3600
    wiki.pages["a"] = ("a.md",), "leave: 30 days"
    for text in await asyncio.gather(found(), found()):
        assert (text.count("25 days"), text.count("30 days")) == (2, 1)
        assert "listed 60 minutes ago" in text and "could not be asked" not in text
    assert sorted(wiki.checked) == ["a", "b", "c"] and wiki.fetched[4:] == ["a"]

    monkeypatch.setattr(checks, "_VALID_SECONDS", 0)
    wiki.away = True
    assert (await found()).count("could not be asked") == 3
    with pytest.raises(Problem, match="cannot be asked"):
        await stacks.libraries.holds(OWNER_SPACE, "d")
    wiki.away = False
    del wiki.pages["d"]
    assert not await stacks.libraries.holds(OWNER_SPACE, "d")
    await stacks.caught_up()
    wiki.pages["moved"] = ("moved.md",), wiki.pages.pop("b")[1]
    assert sorted(await stacks.find("leave")) == ["a.md", "c.md", "moved.md"]
