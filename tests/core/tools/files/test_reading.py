import asyncio
import dataclasses
import io
import json
import os
import re

import openpyxl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.base.errors import ToolError
from core.tools.files import access
from core.tools.files.pages import Page


def test_the_spec_is_small_and_has_every_argument(owner):
    spec = owner.tool.spec
    assert len(json.dumps(dataclasses.asdict(spec), separators=(",", ":"))) <= 1200
    assert " ".join(spec.parameters["properties"]) == (
        "action path content old_string new_string replace_all destination pattern offset limit "
        "depth"
    )


async def test_only_the_four_looking_actions_are_read_only(owner):
    arguments = {"content": "", "old_string": "a", "new_string": "", "destination": "b"}
    read_only = [
        action
        for action in owner.tool.spec.parameters["properties"]["action"]["enum"]
        if (await owner.prepare(action, "a", pattern="a", **arguments)).read_only
    ]
    assert read_only == ["list", "read", "search", "glob"]


@pytest.mark.parametrize(
    ("action", "arguments", "advice"),
    [
        ("cat", {}, "'read'"),
        ("read", {"path": ""}, "needs path"),
        ("write", {"path": "a"}, "needs content"),
        ("edit", {"path": "a", "old_string": "", "new_string": "b"}, "old_string must"),
        ("read", {"path": "a", "offset": 3}, "past the end. The last one is 1"),
        ("read", {"path": "binary"}, "not a text file"),
        ("read", {"path": "pipe"}, "pipe"),
        ("read", {"path": "."}, "is a folder"),
        ("list", {"path": "nowhere"}, "does not exist"),
        ("glob", {"path": "nowhere", "pattern": "*"}, "does not exist"),
        ("glob", {"pattern": "{a,b}" * 30}, "alternatives"),
        ("search", {"pattern": "*.py"}, "not a regular expression.*use glob"),
    ],
)
async def test_a_bad_call_is_told_how_to_mend_itself(owner, action, arguments, advice):
    owner.has({"a": "text\n", "binary": bytes(range(256))})
    os.mkfifo(owner.root / "pipe")
    with pytest.raises(ToolError, match=advice):
        await owner(action, **arguments)


async def test_a_read_pages_by_offset_and_limit(owner):
    owner.has({"a": "一\r\n二\r\n三\r\n四".encode("gbk"), "empty": ""})
    assert await owner("read", "a", offset=0, limit=0) == "一\n二\n三\n四"
    text = await owner("read", "a", offset=2, limit=2)
    assert text == "二\n三\n[Lines 2-3 of 4. Go on with offset=4.]\n"
    assert await owner("read", "empty") == "[The file is empty.]"


@given(st.lists(st.tuples(st.sampled_from("a猫🐈\n"), st.integers(1, 900)), min_size=1, max_size=9))
def test_following_the_offsets_gives_all_of_any_text_within_the_limit(runs):
    text, seen, offset = "".join(char * count for char, count in runs), "", 1
    while offset:
        page = Page(offset, None, 1024).of_text(text)
        assert len(page.encode()) <= 1024
        seen += re.sub(r"\[Lines.*", "", page)
        offset = (onward := re.search(r"offset=(\d+)", page)) and int(onward[1])
    assert seen.replace("\n", "") == text.replace("\n", "")


async def test_spreadsheets_and_pictures_are_read_by_what_they_are(owner):
    book = openpyxl.Workbook()
    book.active.append(["城市", 12])
    book.save(owner.root / "sales")
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    owner.has({"cat.jpg": picture.getvalue()})
    assert "| 城市 | 12 |" in await owner("read", "sales")
    assert (
        await owner("search", "sales", pattern="城")
        == "/agent_vm/sales:3 (sheet Sheet): | 城市 | 12 |"
    )
    output = await (await owner.prepare("read", "cat.jpg")).run()
    assert [each.mime for each in output.pictures] == ["image/png"]


async def test_a_list_goes_as_deep_as_asked_and_survives_odd_names(owner):
    assert await owner("list") == "/agent_vm is empty."
    owner.has({"a/b/c": "123", "line\nbreak": ""})
    assert await owner("list") == "a/\nline\\nbreak (0 bytes)"
    assert await owner("list", "a", depth=2) == "b/\nb/c (3 bytes)"
    assert await owner("list", limit=1) == "a/\n[Results 1-1 of 2. Go on with offset=2.]"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("./*.py", "a.py"),
        ("src/*", "src/b.py src/d.md src/deep/"),
        ("**/deep/*.py", "src/deep/c.py"),
        ("/agent_vm/src/**/*.{py,md}", "src/b.py src/d.md src/deep/c.py"),
        ("*a" * 40 + "*b", "Nothing found."),
    ],
    ids=lambda value: value[:12],
)
async def test_glob_finds_by_name(owner, pattern, expected):
    owner.has(dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.md", "a" * 200], ""))
    found = await owner("glob", pattern=pattern)
    assert found.replace("/agent_vm/", "").split() == expected.split()


async def test_search_reads_every_encoding_and_says_what_it_passed_over(owner):
    owner.has(
        {"a": "x\r\n发票 12\r\n".encode("utf-16"), "b/c": "y" * 999 + "发票 3", "d": bytes(9)}
    )
    os.mkfifo(owner.root / "pipe")
    first, second, note = (await owner("search", pattern=r"发票 \d+$")).splitlines()
    assert first == "/agent_vm/a:2: 发票 12"
    assert second == f"/agent_vm/b/c:1: …{'y' * 100}发票 3"
    assert note.startswith("[Binary, huge or unreadable files not searched: 1.")


async def test_many_matches_and_vast_trees_are_cut_short_with_a_note(owner, monkeypatch):
    owner.has({"a": "x\n" * 5000, "b": "", "c": ""})
    found = await owner("search", pattern="x")
    assert "Stopped at 1000 matches" in found and "Go on with offset=" in found
    assert len(found.encode()) <= owner.settings.limits.tool_output_bytes
    monkeypatch.setattr(access, "_MOST_ENTRIES", 1)
    assert "Give a narrower path" in await owner("list")


def matchers():
    return [each for each in psutil.Process().children() if "match.py" in " ".join(each.cmdline())]


async def test_a_runaway_pattern_is_ended_by_its_time_or_by_a_stop(owner, monkeypatch):
    owner.has({"a": "a" * 100 + "!"})
    search = asyncio.create_task(owner("search", pattern="(a+)+$"))
    while not matchers():
        await asyncio.sleep(0.01)
    assert await owner("list") == "a (101 bytes)"
    search.cancel()
    await asyncio.wait([search])
    assert not matchers()
    monkeypatch.setattr("core.tools.files.search._MATCH_SECONDS", 0.3)
    with pytest.raises(ToolError, match="takes too long"):
        await owner("search", pattern="(a+)+$")
    assert not matchers()


async def test_a_hook_reads_the_whole_plain_text_and_checks_for_files(owner):
    owner.has({"a": "\ufeff" + "line\r\n" * 9000})
    assert (await owner.hook("read", "a")).text == "line\n" * 9000
    assert [(await owner.hook("exist_check", path)).failed for path in ("a", "b")] == [False, True]
    owner.limit(message_bytes=100)
    with pytest.raises(ToolError, match="message_bytes"):
        await owner.hook("read", "a")


async def test_looking_takes_in_the_skills_and_passes_over_the_sandboxs_folder(member, home):
    member.has({"a.py": "hit", ".sandbox/lib/a.py": "hit", "b/.sandbox": "hit"})
    member.has({"s/SKILL.md": "", "s/a.py": "hit"}, under=home.root / "skills")
    scripts = ["/agent_vm/a.py", "/agent_vm/skills/s/a.py"]
    assert (await member("glob", pattern="**/a.py")).split() == scripts
    found = (await member("search", pattern="hit")).splitlines()
    assert {line.partition(":")[0] for line in found} == {*scripts, "/agent_vm/b/.sandbox"}
    assert (await member("list")).splitlines() == ["a.py (3 bytes)", "b/", "skills/ (read-only)"]
    assert "lib/a.py" in await member("glob", pattern=".sandbox/**/*.py")
