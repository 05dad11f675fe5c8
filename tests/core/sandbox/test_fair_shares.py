"""What one chat's commands can take of the machine."""

import asyncio
import shlex
import shutil

import psutil
import pytest

from core.base.errors import ToolError
from core.base.rights import Role, Space
from core.base.shares import Claimant, working_for
from core.config.settings import MB
from core.workspace.workspace import Workspace
from tests.core.sandbox.rig import GROUP, REAL_DOCKER, until

everywhere = pytest.mark.parametrize("kind", ["bubblewrap", "docker", REAL_DOCKER], indirect=True)
under_bubblewrap = pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)
WAIT = "until [ -e go ]; do sleep 0.1; done"


def python(code):
    """The name is broken up, or the shared packages would be installed."""
    return f"pytho''n3 -c {shlex.quote(f'import os, time; {code}')}"


@under_bubblewrap
async def test_a_speaker_has_a_share_of_the_commands_and_the_owner_a_reserve(rig):
    rig.limit(command_concurrency=4)  # One is the owner's, a chat has two, and a speaker one.
    spaces, tasks = [GROUP, Space("chat:second"), Space("chat:third")], []

    def begun():
        folders = map(rig.home.workspace, spaces)
        return sorted(path.suffix[1:] for folder in folders for path in folder.glob("*.by-*"))

    # Each wave has what it can get before the next one asks.
    for chat, speakers, count in (
        (0, "aaaa", 1),
        (0, "b", 2),
        (0, "c", 2),
        (1, "ad", 3),
        (2, "e", 3),
    ):
        for number, speaker in enumerate(speakers):
            with working_for(Claimant(Role.MEMBER, spaces[chat], speaker)):
                command = f"touch {number}.by-{speaker}; {WAIT}"
                tasks.append(asyncio.create_task(rig.says(command, space=spaces[chat])))
        await until(lambda count=count: len(begun()) >= count)
    assert await rig.says("echo mine") == "mine"
    assert begun() == ["by-a", "by-b", "by-d"]
    for folder in map(rig.home.workspace, spaces):
        folder.mkdir(exist_ok=True)
        (folder / "go").touch()
    await asyncio.gather(*tasks)
    assert len(begun()) == 9


@everywhere
async def test_a_chats_commands_share_one_cap_on_memory_and_the_largest_is_stopped(rig):
    rig.limit(sandbox_memory_bytes=150 * MB)
    hold = "a = b'x' * {} * 2**20\nwhile not os.path.exists('go'): time.sleep(0.1)".format
    small = asyncio.create_task(rig.run(python(hold(60)), space=GROUP))
    large = await rig.run(python(hold(100)), timeout=60, space=GROUP)
    (rig.home.workspace(GROUP) / "go").touch()
    assert "together used more than 150 MB" in large.text and not (await small).failed


@pytest.mark.parametrize("kind", ["bubblewrap", REAL_DOCKER], indirect=True)
@pytest.mark.parametrize(
    "files",
    [
        "os.open('/tmp/a', os.O_CREAT | os.O_RDWR), os.open('/dev/shm/a', os.O_CREAT | os.O_RDWR)",
        "os.memfd_create('a'), os.memfd_create('b')",
    ],
    ids=["scratch folders", "memfd"],
)
async def test_files_in_memory_count_as_memory(rig, files):
    rig.limit(sandbox_memory_bytes=100 * MB)
    fill = f"[os.write(f, b'x' * 2**20) for f in ({files}) for _ in range(45)]"
    command = python(f"{fill}; a = b'x' * 30 * 2**20; time.sleep(60)")
    assert "more than 100 MB of memory" in (await rig.run(command, timeout=30, space=GROUP)).text


@under_bubblewrap
async def test_a_mapped_file_in_memory_counts_once(rig):
    rig.limit(sandbox_memory_bytes=100 * MB)
    mapped = "f = os.memfd_create('a'); os.ftruncate(f, 60 * 2**20); m = mmap.mmap(f, 0)"
    fill = "[m.write(b'x' * 2**20) for _ in range(60)]"
    await rig.says(python(f"import mmap; {mapped}; {fill}; time.sleep(0.4)"), space=GROUP)


@pytest.mark.parametrize("kind", ["docker", REAL_DOCKER], indirect=True)
async def test_an_idle_container_keeps_no_large_files_in_memory(rig):
    await rig.says("head -c 40000000 /dev/zero >/tmp/a; sleep 0.4", space=GROUP)
    assert (await rig.run("ls /tmp/a", space=GROUP)).failed


@everywhere
async def test_space_cannot_be_reserved_past_the_quota(rig):
    rig.limit(workspace_bytes=2 * MB)
    assert (await rig.run("touch a; fallocate -n -l 50M a", space=GROUP)).failed
    assert (rig.home.workspace(GROUP) / "a").stat().st_blocks == 0
    ordinary = python("os.posix_fallocate(os.open('b', os.O_CREAT | os.O_RDWR), 0, 9000)")
    assert await rig.says(f"{ordinary}; stat -c %s b; yes | head -1", space=GROUP) == "9000\ny"


@under_bubblewrap
async def test_space_that_was_reserved_earlier_counts(rig):
    await rig.says("touch a; fallocate -n -l 5M a")
    rig.home.workspace(GROUP).mkdir(parents=True)
    (rig.workspace / "a").rename(rig.home.workspace(GROUP) / "a")
    assert Workspace(rig.home, GROUP, lambda: rig.settings).usage() > 4 * MB


@everywhere
async def test_deleted_files_that_are_open_count_against_the_quota(rig):
    rig.limit(workspace_bytes=2 * MB)
    hide = "for i in 1 2 3 4; do exec {f}>a; rm a; head -c 1000000 /dev/zero >&$f; done; sleep 60"
    assert "quota of 2 MB" in (await rig.run(hide, timeout=30, space=GROUP)).text


@under_bubblewrap
async def test_the_disk_keeps_a_reserve_however_many_chats_there_are(rig, monkeypatch):
    def disk_usage(path):
        used = sum(file.stat().st_size for file in rig.home.root.glob("workspaces/*/big*"))
        return real(path)._replace(free=13 * MB - used)

    real, other = shutil.disk_usage, Space("chat:other")
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    rig.limit(disk_reserve_bytes=10 * MB)
    write = "head -c 2000000 /dev/zero >big"
    await rig.says(write, space=GROUP)
    for command in (f"{write}1; {write}2; sleep 60", "echo more >small"):
        assert "kept for the owner" in (await rig.run(command, timeout=30, space=other)).text
    with pytest.raises(ToolError, match="kept for the owner"):
        Workspace(rig.home, Space("chat:third"), lambda: rig.settings).write("a", b"x")
    await rig.says(write)
    await rig.says("sleep 0.3; rm big*", space=other)
    await rig.says("echo more >small", space=other)


@under_bubblewrap
async def test_the_machines_last_memory_is_the_owners(rig, monkeypatch):
    def virtual_memory():
        is_short = (rig.home.workspace(GROUP) / "hogged").exists()
        return real._replace(available=MB if is_short else real.total)

    real = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", virtual_memory)
    output = await rig.run("touch hogged; sleep 60", timeout=30, space=GROUP)
    assert "short of memory" in output.text
    await rig.says("sleep 0.3")
