"""What holds in every sandbox, isolating or not."""

import asyncio
import os
import sys
import uuid
from pathlib import Path

import pytest

from core.base.rights import OWNER_SPACE
from core.config.settings import MB
from tests.core.sandbox.rig import GROUP, REAL_DOCKER, running, until, wheel

pytestmark = pytest.mark.parametrize(
    "kind", ["bubblewrap", "docker", "host", REAL_DOCKER], indirect=True
)


def stubborn_tree():
    """A command with three sleepers, one a daemon, and what to know them by."""
    marker = f"600.{uuid.uuid4().int % 10**9}"
    return f"trap '' TERM HUP; (setsid sleep {marker} &); sleep {marker} & sleep {marker}", marker


async def test_output_of_both_streams_and_the_exit_code_come_back(rig):
    output = await rig.run(r"echo 你好; echo oops >&2; printf 'a\xff\xfeb\n'; cat; exit 3")
    assert (output.text, output.failed) == ("你好\noops\na��b\n[Exit code 3]", True)
    result = await rig.sandboxes.run(OWNER_SPACE, "echo out; echo err >&2", 60, approved=True)
    assert (result.ending, result.stdout, result.stderr) == (0, "out\n", "err\n")
    assert rig.told == []


async def test_a_command_longer_than_an_argument_writes_a_file_of_the_service_user(rig):
    await rig.says(f"cat > /agent_vm/long.txt <<'END'\n{'x' * 140_000}\nEND")
    status = (rig.workspace / "long.txt").stat()
    assert (status.st_size, status.st_uid) == (140_001, os.getuid())


async def test_folder_and_exports_carry_over_within_a_session_only(rig):
    await rig.run(
        "mkdir '报 表'; cd '报 表'; export A=$'it\\'s\\n$(id)'; B=1; unset MPLBACKEND; exit 1"
    )
    show = 'echo "${PWD##*/}|$A|$B|$MPLBACKEND"'
    assert await rig.says(f"{show}; cd ..") == "报 表|it's\n$(id)||"
    assert await rig.says(show, session="other") == "agent_vm|||Agg"


async def test_the_service_environment_is_not_inherited(rig, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-not-for-the-model")
    shown = await rig.says("env")
    assert "PATH=" in shown
    assert "DEEPSEEK" not in shown


async def test_the_clock_shows_the_time_zone_of_the_settings(rig):
    rig.set(timezone="Asia/Shanghai")
    assert await rig.says("date +%z") == "+0800"


async def test_a_time_out_ends_the_whole_tree_and_keeps_the_output(rig):
    command, marker = stubborn_tree()
    for seconds in (0.5, 2, 8, 30):  # On a busy machine it may not even have begun.
        output = await rig.run(f"echo begun; {command}", timeout=seconds)
        if "begun" in output.text:
            break
    assert output.failed
    assert output.text.startswith(f"begun\n[Stopped after {seconds} seconds")
    assert running(marker) == []


async def test_cancelling_ends_the_whole_tree_and_no_other_command(rig):
    command, marker = stubborn_tree()
    other = asyncio.create_task(rig.says("until [ -e go ]; do sleep 0.05; done; echo spared"))
    task = asyncio.create_task(rig.run(command, session="other"))
    await until(lambda: len(running(marker)) == 3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert running(marker) == []
    (rig.workspace / "go").touch()
    assert await other == "spared"


async def test_background_processes_end_with_the_command(rig):
    command, marker = stubborn_tree()
    task = asyncio.create_task(rig.says(f"{command} & until [ -e go ]; do sleep 0.05; done"))
    await until(lambda: len(running(marker)) == 3)
    (rig.workspace / "go").touch()
    assert await task == "(no output)"
    await until(lambda: not running(marker))


async def test_killing_the_service_ends_the_whole_tree(rig):
    command, marker = stubborn_tree()
    program = (
        "import asyncio, pathlib, sys; from core.config.home import Home;"
        "from tests.core.sandbox.rig import Rig;"
        "asyncio.run(Rig(Home(pathlib.Path(sys.argv[1])), sys.argv[2]).run(sys.argv[3]))"
    )
    service = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        program,
        rig.home.root,
        rig.kind,
        command,
        cwd=Path(__file__).parents[3],
    )
    try:
        await until(lambda: len(running(marker)) == 3)
    finally:
        service.kill()
        await service.wait()
    await until(lambda: not running(marker))
    assert await rig.says("echo again") == "again"


async def test_long_output_keeps_its_head_and_tail_and_endless_output_is_stopped(rig):
    rig.limit(command_output_bytes=20_000)
    text = await rig.says("seq 100000")
    assert text.startswith("1\n2\n")
    assert text.endswith("\n100000")
    assert "[... 568895 bytes left out ...]" in text
    endless = await rig.run("yes")
    assert "printed without end" in endless.text
    assert len(endless.text) < 21_000


HOG = "{ head -c 40000000 /dev/zero; sleep 100; } | tail"
ENDLESS = "ulimit -v 4000000; tail /dev/zero"  # The limit spares the machine if the cap fails.


@pytest.mark.parametrize(
    "command",
    [f"for i in 1 2 3 4; do {HOG} & done; wait", ENDLESS, f"{ENDLESS} | cat; true"],
    ids=["together", "alone", "with exit code 0"],
)
async def test_a_command_past_the_memory_cap_is_stopped_and_told_so(rig, command):
    rig.limit(sandbox_memory_bytes=100 * MB)
    output = await rig.run(command, timeout=60)
    assert output.failed
    assert "more than 100 MB of memory" in output.text
    assert await rig.says("echo again") == "again"


async def test_a_kill_below_the_cap_is_explained_and_not_blamed_on_the_cap(rig):
    output = await rig.run("sh -c 'kill -9 $$'")
    assert "[Exit code 137]\n[It was killed." in output.text
    assert "machine ran out of memory" in output.text


async def test_a_command_past_the_process_cap_is_stopped_and_told_so(rig):
    rig.limit(sandbox_processes=20)
    output = await rig.run("for i in {1..60}; do sleep 100 & done; sleep 60; echo survived")
    assert output.failed
    assert "survived" not in output.text
    assert "more than 20 processes" in output.text
    assert await rig.says("echo again") == "again"


async def test_a_full_workspace_takes_no_more_but_can_be_tidied(rig):
    rig.limit(workspace_bytes=2 * MB)
    fill = "mkdir a; for i in {1..9}; do head -c 500000 /dev/zero > a/$i; done"
    assert "quota of 2 MB" in (await rig.run(f"{fill}; sleep 100", space=GROUP)).text
    assert "quota of 2 MB" in (await rig.run("echo more > b", space=GROUP)).text
    assert (rig.home.workspace(GROUP) / "b").read_text() == ""
    await rig.says("cd a", space=GROUP)
    await rig.says("rm ?", space=GROUP)
    assert await rig.says("echo more > c; cd ..; cat a/c", space=GROUP) == "more"
    await rig.says(f"{fill}; sleep 0.6")  # The owner has no quota.


async def test_a_skill_dropped_in_can_be_run(rig):
    await rig.says("true")
    (skill := rig.home.root / "skills/greet").mkdir()
    (skill / "greet").write_text("echo hello $1")
    assert await rig.says("bash /agent_vm/skills/greet/greet cat") == "hello cat"


CHART = """
import warnings; warnings.simplefilter("error", UserWarning)
import matplotlib.pyplot as plt, pandas as pd
pd.DataFrame({"月份": ["一月", "二月"], "销售额": [3, -2]}).to_excel("sales.xlsx", index=False)
pd.read_excel("sales.xlsx").plot.bar(x="月份", title="季度销售额")
plt.savefig("plain.png")
plt.style.use("seaborn-v0_8"); plt.rcParams["font.family"] = "SimHei"
plt.figure().suptitle("季度销售额", weight="bold")
plt.savefig("styled.png")
"""


async def test_a_member_charts_a_spreadsheet_with_no_chinese_glyph_missing(rig):
    await rig.with_packages()
    assert await rig.says(f"python - <<'END'{CHART}END", space=GROUP) == "(no output)"
    for name in ("plain.png", "styled.png"):
        assert (rig.home.workspace(GROUP) / name).read_bytes().startswith(b"\x89PNG")


async def test_what_pip_installs_lasts_in_that_space_alone(rig):
    await rig.with_packages()
    rig.workspace.mkdir()
    (rig.workspace / "purr-1-py3-none-any.whl").write_bytes(wheel(requires="pandas"))
    await rig.says("pip install --no-index purr-1-py3-none-any.whl")
    assert await rig.says("python3 -m purr", session="later") == "purring"
    assert "No module named purr" in (await rig.run("python3 -m purr", space=GROUP)).text
