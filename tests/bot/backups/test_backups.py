import argparse
import asyncio
import contextlib
import gzip
import io
import json
import os
import random
import sqlite3
import tarfile

import pytest

from bot.backups.manifest import MANIFEST
from bot.backups.packing import pack
from bot.backups.restoring import restore
from bot.backups.unpacking import Backup
from bot.cli.commands import backup as backup_command
from bot.cli.commands.restore import run
from core.base.texts import Problem
from core.config.home import Home
from core.store.database import Change
from core.store.schema import migrate

HEAD = {"format": 1, "version": "0", "created": 0, "running": False}


def quiet(done, total):
    assert 0 <= done <= total


def tree(root):
    def content(path):
        return str(path.readlink()) if path.is_symlink() else path.is_dir() or path.read_bytes()

    return {str(path.relative_to(root)): content(path) for path in root.rglob("*")}


def entry(name, kind=tarfile.REGTYPE, content=b"", **more):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for key, value in more.items():
        setattr(info, key, value)
    return info.tobuf() + content + b"\0" * (-len(content) % 512)


def archive(*entries, **head):
    first = entry(MANIFEST, content=json.dumps(HEAD | head).encode())
    return gzip.compress(b"".join([first, *entries, b"\0" * 1024]))


def restore_into(home, file):
    with file.open("rb") as opened:
        backup = Backup(opened, file.name, 2**30)
        return restore(home, backup, backup.check(quiet), quiet)


STATE = entry("home/state", tarfile.DIRTYPE)
SOUND = archive(entry("home/a", content=random.Random(1).randbytes(50_000)))
BAD = {
    "empty": (b"", "not made by"),
    "another tar": (gzip.compress(entry("a") + b"\0" * 1024), "not made by"),
    "cut in the middle": (SOUND[:20_000], "cut short"),
    "cut at the end": (SOUND[:-4], "cut short"),
    "a changed byte": (SOUND[:20_000] + bytes([SOUND[20_000] ^ 1]) + SOUND[20_001:], "damaged"),
    "a bad header": (archive(entry("home/a"), b"x" * 512, entry("home/b")), "damaged"),
    "a bad manifest": (archive(entry("home/a"), created="soon"), "damaged"),
    "no entries": (archive(), "damaged"),
    "a newer format": (archive(entry("home/a"), format=2), "newer"),
    "up": (archive(entry("home/../a")), "outside"),
    "absolute": (archive(entry("/a")), "outside"),
    "absolute below": (archive(entry("home//a")), "outside"),
    "through a link": (
        archive(entry("home/a", tarfile.SYMTYPE, linkname=".."), entry("home/a/b")),
        "outside",
    ),
    "onto a link": (
        archive(entry("home/a", tarfile.SYMTYPE, linkname="../b"), entry("home/a")),
        "outside",
    ),
    "a linked database": (
        archive(STATE, entry("home/state/purrcat.db", tarfile.SYMTYPE, linkname="../../b")),
        "outside",
    ),
    "a hard link": (archive(entry("home/a", tarfile.LNKTYPE, linkname="b")), "outside"),
    "a pipe": (archive(entry("home/a", tarfile.FIFOTYPE)), "no ordinary file"),
    "too large": (archive(entry("home/a", size=2**60)), "unpacks to more"),
    "a huge header": (archive(entry("home/a", tarfile.XHDTYPE, size=2**32)), "damaged"),
    "no database": (archive(STATE, entry("home/state/purrcat.db", content=b"x" * 5000)), "damaged"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused_and_the_home_is_as_it_was(home, tmp_path, case):
    (home.state / "lock").touch()
    (home.root / "settings.json").write_text("{}")
    (file := tmp_path / "backup").write_bytes(BAD[case][0])
    before = tree(tmp_path)
    with pytest.raises(Problem, match=BAD[case][1]):
        run(home, argparse.Namespace(file=str(file), force=True))
    assert tree(tmp_path) == before


def test_a_database_of_a_later_version_is_refused(home, tmp_path):
    with contextlib.closing(migrate(home.database)) as db:
        db.execute("PRAGMA user_version = 999")
    pack(home, tmp_path / "b", quiet)
    with pytest.raises(Problem, match="newer"):
        restore_into(Home(tmp_path / "new"), tmp_path / "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "home"]


def test_a_backup_holds_all_but_what_can_be_made_again(home, tmp_path):
    kept = [
        "settings.json",
        "agent_vm/猫 1.log",
        "agent_vm/\udcff",
        "sensor/a/cursor",
        "state/undo/1",
    ]
    left = ["state/lock", "state/purrcat.log.1", "state/sandbox/python/x", "state/sensors/a.python"]
    for name in (*kept, *left, "state/logs/m.log", "sensor/audio/models/x", "../outside/secret"):
        (home.root / name).parent.mkdir(parents=True, exist_ok=True)
        (home.root / name).write_bytes(os.fsencode(name))
    (home.root / "agent_vm/\udcff").chmod(0o750)
    (home.root / "agent_vm/out").symlink_to(tmp_path / "outside")
    os.mkfifo(home.root / "agent_vm/pipe")
    pack(home, home.root / "earlier", quiet)
    packed = pack(home, home.root / "b", quiet)
    assert (packed.files, packed.missed, packed.links_out) == (len(kept), {}, [])

    restore_into(new := Home(tmp_path / "new"), home.root / "b")
    files = {name: content for name, content in tree(new.root).items() if content is not True}
    link = {"agent_vm/out": str(tmp_path / "outside")}
    assert files == {name: os.fsencode(name) for name in kept} | link
    modes = [(new.root / name).stat().st_mode & 0o777 for name in (".", "agent_vm/\udcff")]
    assert modes == [0o700, 0o750]


def test_a_backup_that_fails_leaves_the_earlier_one_and_no_draft(home, tmp_path):
    home.database.write_bytes(b"not a database" * 100)
    (file := tmp_path / "b").write_text("earlier")
    for target, why in [
        (file, "could not be copied"),
        (tmp_path / "nowhere" / "b", "could not be written"),
        (home.root / "agent_vm" / "b", "agent could read"),
    ]:
        with pytest.raises(Problem, match=why):
            pack(home, target, quiet)
    assert (file.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_a_volume_keeps_its_old_contents_inside(home, tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == home.root)
    (home.root / "settings.json").write_text("older")
    pack(home, tmp_path / "b", quiet)
    (home.root / "settings.json").write_text("newer")
    aside = restore_into(home, tmp_path / "b").aside
    assert [(each / "settings.json").read_text() for each in (home.root, aside)] == [
        "older",
        "newer",
    ]
    assert aside.parent == home.root and pack(home, tmp_path / "b", quiet).files == 1


async def test_the_copy_is_of_one_moment_while_commits_go_on(home, db, tmp_path):
    packing = asyncio.create_task(
        asyncio.to_thread(lambda: [pack(home, tmp_path / str(n), quiet) for n in range(3)])
    )
    number = 0
    while not packing.done():
        change, number = Change(), number + 1
        for side in "ab":
            change.sql("INSERT INTO marks VALUES (?, ?)", f"{side}{number}", "x" * 2000)
        await db.commit(change)
    await packing
    await asyncio.to_thread(restore_into, new := Home(tmp_path / "new"), tmp_path / "2")
    with contextlib.closing(sqlite3.connect(new.database)) as copy:
        (a, b) = copy.execute("SELECT count(*) FROM marks GROUP BY substr(key, 1, 1)").fetchall()
    assert a == b


def test_a_backup_goes_out_on_stdout_and_comes_in_on_stdin(
    home, tmp_path, capsysbinary, monkeypatch
):
    def restore_from(raw):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(raw)))
        return run(other, piped)

    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    piped, other = argparse.Namespace(file="-", force=False), Home(tmp_path / "other")
    (home.root / "settings.json").write_text('{"language": "en"}')
    assert backup_command.run(home, piped) == 0
    out, errors = capsysbinary.readouterr()
    assert b"Wrote stdout" in errors
    with pytest.raises(Problem, match="stdin is cut short"):
        restore_from(out[:-20])
    assert restore_from(out) == 0
    assert (other.root / "settings.json").read_text() == '{"language": "en"}'
