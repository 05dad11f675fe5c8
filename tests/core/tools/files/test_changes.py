import asyncio
import errno
import os
import threading

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from core.base import disk
from core.base.errors import ToolError
from core.tools.files.text import TextContent
from core.workspace import history

CHANGES = [
    ("write", "new/deep/file", {"content": "N"}),
    ("write", "a", {"content": "N"}),
    ("edit", "a", {"old_string": "A", "new_string": "N"}),
    ("delete", "a", {}),
    ("delete", "d", {}),
    ("move", "a", {"destination": "d/b"}),
    ("move", "d", {"destination": "new/deep"}),
    ("move", "d", {"destination": "{host}"}),
    ("move", "{host}/h", {"destination": "a"}),
    ("move", "d/link", {"destination": "a"}),
    ("copy", "a", {"destination": "d/b"}),
    ("copy", "d", {"destination": "{host}/new/"}),
]


@pytest.fixture
def furnished(owner, host):
    owner.has({"a": "A", "d/b": "B", "d/e/c": "C"})
    owner.has({"h": "H"}, host)
    (owner.root / "a").chmod(0o750)
    (owner.root / "d/link").symlink_to("b")
    (owner.root / "d/empty").mkdir()
    owner.rules(writable=[host])
    return owner


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk"])
async def test_a_file_keeps_its_encoding_line_ends_and_mode(owner, codec, ending):
    def saved(text):
        return text.replace("\n", ending).encode(codec)

    owner.has({"a": saved("你好\nworld\nend\n")})
    (owner.root / "a").chmod(0o751)
    await owner("edit", "a", old_string="你好\nworld", new_string="再见\r\nbig\nworld")
    assert (owner.root / "a").read_bytes() == saved("再见\nbig\nworld\nend\n")
    await owner("write", "a", content="全新\n")
    await owner.hook("add_in", "a", "more\n")
    assert (owner.root / "a").read_bytes() == saved("全新\nmore\n")
    assert (owner.root / "a").stat().st_mode & 0o777 == 0o751


LINES = st.lists(st.sampled_from(["a", "猫", "\n", "\r\n"]), max_size=12).map("".join)


@given(LINES, LINES, LINES)
def test_an_edit_leaves_every_other_byte_alone(before, middle, after):
    assume(before or after)
    content = TextContent(f"{before}<{middle}>{after}".encode(), "a", "utf_8")
    old = f"<{middle}>".replace("\r\n", "\n")
    assert content.edited(old, "X", everywhere=False, limit=99) == (f"{before}X{after}".encode(), 1)


async def test_an_edit_needs_one_match_or_replace_all(owner):
    owner.has({"a": "x = 1\n  y = 1\n"})
    with pytest.raises(ToolError, match=r"2 times.*replace_all"):
        await owner("edit", "a", old_string="1", new_string="2")
    with pytest.raises(ToolError, match="like line 2"):
        await owner("edit", "a", old_string="\ty = 1", new_string="")
    assert "2 places" in await owner(
        "edit", "a", old_string="1", new_string=r"\1", replace_all=True
    )
    assert (owner.root / "a").read_text() == "x = \\1\n  y = \\1\n"


async def test_edits_at_the_same_time_all_count(owner):
    owner.has({"a": "abcdef"})
    await asyncio.gather(
        *(owner("edit", "a", old_string=c, new_string=c.upper()) for c in "abcdef")
    )
    assert (owner.root / "a").read_text() == "ABCDEF"


async def test_move_and_copy_put_things_where_mv_and_cp_would(furnished, host):
    assert await furnished("copy", "a", destination="d") == "Copied /agent_vm/a to /agent_vm/d/a."
    os.utime(furnished.root / "d/a", (5, 5))
    await furnished("move", "d", destination=f"{host}/new/")
    assert not (furnished.root / "d").exists()
    assert (host / "new/d/e/c").read_text() == "C"
    assert str((host / "new/d/link").readlink()) == "b"
    moved = (host / "new/d/a").stat()
    assert (moved.st_mode & 0o777, moved.st_mtime) == (0o750, 5)


@pytest.mark.parametrize(
    ("action", "path", "arguments", "advice"),
    [
        ("move", "d", {"destination": "d/e"}, "inside it"),
        ("copy", "a", {"destination": "."}, "itself"),
        ("copy", "d", {"destination": "a"}, "exists"),
        ("move", "nothing", {"destination": "a"}, "does not exist"),
        ("delete", "/agent_vm/d/..", {}, "has to stay"),
        ("write", "d", {"content": ""}, "is a folder"),
        ("write", "a/b", {"content": ""}, "not a folder"),
        ("write", "new/" + "x" * 300, {"content": ""}, "too long"),
        ("write", "r.docx", {"content": "# Report"}, "Python in Bash"),
        ("write", "a", {"content": "x" * 101}, "file_bytes"),
        ("edit", "a", {"old_string": "A", "new_string": "x" * 101}, "file_bytes"),
    ],
    ids=lambda value: str(value)[:10],
)
async def test_a_refused_change_leaves_no_trace(
    furnished, snapshot, action, path, arguments, advice
):
    furnished.limit(file_bytes=100)
    before = snapshot(furnished.root)
    with pytest.raises(ToolError, match=advice):
        await furnished(action, path, **arguments)
    assert snapshot(furnished.root) == before
    with pytest.raises(ToolError, match="nothing to undo"):
        await furnished("undo")


@pytest.mark.parametrize(("action", "path", "arguments"), CHANGES)
async def test_every_change_can_be_undone_after_a_restart(
    furnished, host, snapshot, action, path, arguments
):
    before = snapshot(furnished.root) | snapshot(host)
    arguments = {name: value.format(host=host) for name, value in arguments.items()}
    await furnished(action, path.format(host=host), **arguments)
    assert snapshot(furnished.root) | snapshot(host) != before
    furnished.restart()
    assert (await furnished("undo")).startswith(f"Undid the {action} of /")
    assert snapshot(furnished.root) | snapshot(host) == before


@pytest.mark.parametrize(
    ("action", "touched"), [("write", "a"), ("delete", "a"), ("move", "a"), ("copy", "z")]
)
async def test_undo_does_not_clobber_a_file_changed_since(furnished, snapshot, action, touched):
    await furnished(action, "a", content="N", destination="z")
    furnished.has({touched: "by hand"})
    before = snapshot(furnished.root)
    with pytest.raises(ToolError, match="has changed since"):
        await furnished("undo")
    assert snapshot(furnished.root) == before


async def test_undo_does_not_read_through_a_file_that_has_grown_vast(owner):
    await owner("write", "a", content="A")
    os.truncate(owner.root / "a", 2**40)
    with pytest.raises(ToolError, match="has changed since"):
        await owner("undo")
    await owner("move", "a", destination="b")
    (owner.root / "b").unlink()


async def test_undo_keeps_what_was_put_in_a_new_folder_since(owner):
    await owner("write", "new/a", content="A")
    owner.has({"new/b": "B"})
    await owner("undo")
    assert [path.name for path in (owner.root / "new").iterdir()] == ["b"]


async def test_undo_goes_back_step_by_step_for_one_path_and_one_chat(owner, member):
    for path, content in (("a", "1"), ("a", "2"), ("a", "3"), ("b", "B")):
        await owner("write", path, content=content)
    await owner.hook("write_in", "log", "by a hook")
    with pytest.raises(ToolError, match="nothing to undo"):
        await member("undo")
    await owner("undo", "a")
    await owner("undo", "/agent_vm/a")
    await owner("undo")
    assert {path.name: path.read_text() for path in owner.root.iterdir()} == {
        "a": "1",
        "log": "by a hook",
    }
    await owner.hook("delete", "log")
    assert not (owner.root / "log").exists()


async def test_the_history_is_bounded_in_count_and_size(owner, home, monkeypatch):
    monkeypatch.setattr(history, "MOST_STEPS", 3)
    monkeypatch.setattr(history, "MOST_BYTES", 10_000)
    for n in range(5):
        await owner("write", "a", content=str(n))
    assert len(list(home.state.rglob("*.zip"))) == 3
    owner.has({"b": bytes(6000), "c": bytes(6000), "huge": bytes(10_001)})
    await owner("delete", "b")
    await owner("delete", "c")
    assert len(list(home.state.rglob("*.zip"))) == 1
    with pytest.raises(ToolError, match="too many to keep for undo"):
        await owner("delete", "huge")
    assert (owner.root / "huge").exists()


async def test_a_damaged_record_is_an_error_and_hides_no_earlier_one(owner, home):
    await owner("write", "a", content="A")
    await owner("write", "b", content="B")
    max(home.state.rglob("*.zip")).write_bytes(b"PK")
    with pytest.raises(ToolError, match="damaged"):
        await owner("undo")
    await owner("undo", "a")
    assert [path.name for path in owner.root.iterdir()] == ["b"]


async def test_writes_copies_and_undo_keep_the_quota(member):
    member.limit(workspace_bytes=100)
    await member("write", "a", content="x" * 60)
    for action in ("write", "copy"):
        with pytest.raises(ToolError, match="quota"):
            await member(
                action, "b" if action == "write" else "a", content="x" * 41, destination="b"
            )
    await member("move", "a", destination="b")
    await member("delete", "b")
    member.has({"c": bytes(60)})
    with pytest.raises(ToolError, match="quota"):
        await member("undo")


def at_second_write(monkeypatch, happen):
    write, calls = disk.write, []

    def watched(*arguments, **options):
        calls.append(arguments)
        if len(calls) == 2:
            happen()
        write(*arguments, **options)

    monkeypatch.setattr(disk, "write", watched)


async def test_a_full_disk_half_way_takes_the_change_back(furnished, host, snapshot, monkeypatch):
    def fill():
        raise OSError(errno.ENOSPC, "No space left on device")

    before = snapshot(furnished.root) | snapshot(host)
    at_second_write(monkeypatch, fill)
    with pytest.raises(ToolError, match="No space left"):
        await furnished("move", "d", destination=host)
    assert snapshot(furnished.root) | snapshot(host) == before


async def test_a_change_cut_short_by_a_crash_can_be_undone(furnished, host, snapshot, monkeypatch):
    before = snapshot(furnished.root) | snapshot(host)
    at_second_write(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await furnished("move", "d", destination=host)
    assert (host / "d/b").exists()
    furnished.restart()
    await furnished("undo")
    assert snapshot(furnished.root) | snapshot(host) == before


async def test_a_stop_half_way_takes_the_change_back(furnished, host, snapshot, monkeypatch):
    reached, go_on = threading.Event(), threading.Event()
    before = snapshot(furnished.root) | snapshot(host)
    at_second_write(monkeypatch, lambda: (reached.set(), go_on.wait()))
    move = asyncio.create_task(furnished("move", "d", destination=host))
    await asyncio.to_thread(reached.wait)
    move.cancel()
    await asyncio.sleep(0.01)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await move
    assert snapshot(furnished.root) | snapshot(host) == before


async def test_a_move_to_another_disk_copies(furnished, snapshot, monkeypatch):
    def rename(*arguments, **options):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    before = snapshot(furnished.root)
    monkeypatch.setattr(disk, "rename", rename)
    await furnished("move", "a", destination="d/b")
    assert (furnished.root / "d/b").read_text() == "A" and not (furnished.root / "a").exists()
    await furnished("undo")
    assert snapshot(furnished.root) == before
