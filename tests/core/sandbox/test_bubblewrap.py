import os
import shutil
import sys
from pathlib import Path

import pytest

from core.config.home import Home
from core.config.settings import MB
from tests.core.sandbox.rig import Rig

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)


async def test_a_user_folder_under_usr_is_hidden(rig, monkeypatch):
    folder = next(path for path in Path("/usr/share").iterdir() if any(path.glob("*")))
    monkeypatch.setenv("HOME", str(folder))
    assert await rig.says(f"ls -A {folder}") == "(no output)"
    assert (await rig.run(f"touch {folder}/new")).failed


async def test_neither_a_home_nor_other_files_beside_the_interpreter_are_seen(
    kind, tmp_path, monkeypatch
):
    prefix = tmp_path / "prefix"
    for name in ("lib/library", "lib/bot/model.json", "share/diary"):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    monkeypatch.setattr(sys, "base_prefix", str(prefix))
    rig = Rig(Home(prefix / "lib/bot"), kind)
    assert await rig.says(f"find {prefix} -type f") == f"{prefix}/lib/library"
    await rig.sandboxes.close()


async def test_the_machine_passwords_and_keys_are_not_mounted(rig):
    assert (await rig.run("ls /etc/shadow /etc/ssh /etc/ssl/private")).text.count("No such") == 3


async def test_an_exported_variable_never_reaches_bubblewrap_itself(rig):
    await rig.says("export LD_LIBRARY_PATH=/agent_vm")
    assert await rig.says("env | grep -c LD_LIB; ! grep -s LD_LIB /proc/1/environ") == "1"


@pytest.mark.skipif(not os.access("/usr/bin/node", os.X_OK), reason="needs Debian's nodejs")
async def test_node_runs_under_a_tight_memory_cap(rig):
    rig.limit(sandbox_memory_bytes=200 * MB)
    script = "new WebAssembly.Memory({initial: 1}); setTimeout(() => console.log('ran'), 300)"
    assert await rig.says(f'node -e "{script}"') == "ran"


async def test_a_deleted_workspace_is_made_again(rig):
    await rig.says("true")
    shutil.rmtree(rig.workspace)
    assert await rig.says("pwd") == "/agent_vm"


async def test_files_copied_from_etc_are_read_only_and_their_originals_out_of_reach(rig):
    assert await rig.says("cat /etc/passwd") == Path("/etc/passwd").read_text().rstrip("\n")
    assert "Read-only" in (await rig.run("touch /etc/passwd")).text
    assert "/etc/" not in await rig.says("ls -l /proc/[0-9]*/fd/ 2>&1; true")


async def test_a_script_of_wide_and_control_characters_arrives_whole_in_a_utf8_shell(rig):
    word = "猫🐈\x01\x7f" * 3000
    assert await rig.says(f"word='{word}'; echo ${{#word}} ${{LC_ALL-unset}}") == "12000 unset"
