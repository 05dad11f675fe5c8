"""What a command sees of its chat's libraries."""

import asyncio

import pytest

from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from tests.core.sandbox.rig import GROUP, REAL_DOCKER, until
from tests.fakes.libraries import Stacks, fill

THOROUGH_DOCKER = pytest.param("docker", marks=pytest.mark.thorough)


@pytest.mark.parametrize("kind", ["bubblewrap", THOROUGH_DOCKER, REAL_DOCKER], indirect=True)
async def test_libraries_are_read_only_and_come_and_go_at_once(rig, home, tmp_path):
    folder = fill(tmp_path / "docs", {"a.txt": "plums", "key.pem": "pears", "hr/b.txt": "figs"})
    (folder / "out").symlink_to("/etc/passwd")
    other = fill(tmp_path / "other", {"c.txt": "limes"})
    stacks = Stacks(home)
    stacks.write("file.json", {"permissions": {"blocked": ["*.pem"]}})
    await stacks.open(手册=str(folder), other=str(other))
    rig.sandboxes = Sandboxes(home, lambda: rig.settings, rig.secrets, libraries=stacks.libraries)
    rig.bash, workspace = Bash(rig.sandboxes, home), home.workspace(GROUP)

    async def seen():
        return (await rig.says("find library* ! -type d | sort", space=GROUP)).split()

    await rig.says("mkdir library; echo mine > library/own.txt", space=GROUP)
    stacks.write("chats.json", {GROUP.key: {"libraries": ["手册"]}})
    own, *given = await seen()
    assert given == ["library/手册/a.txt", "library/手册/hr/b.txt"]
    assert (workspace / own).read_text() == "mine\n"  # It was moved aside.
    read = await rig.run("cat /agent_vm/library/手册/a.txt", space=GROUP)
    assert (read.text, read.outside) == ("plums", True)
    for change in ("touch library/x", "chmod u+w library/*/a.txt", "rm -f library/*/a.txt"):
        assert "Read-only" in (await rig.run(change, space=GROUP)).text

    stacks.write("file.json", {"permissions": {"blocked": ["*.pem", "hr"]}})
    assert await seen() == [own, "library/手册/a.txt"]

    running = asyncio.ensure_future(rig.run("touch begun; sleep 60", space=GROUP))
    await until((workspace / "begun").exists)
    stacks.write("chats.json", {GROUP.key: {"libraries": ["other"]}})
    assert await seen() == [own, "library/other/c.txt"]
    assert "has been taken from this chat" in (await running).text
    stacks.write("chats.json", {})
    assert await seen() == [own]
    await stacks.close()
