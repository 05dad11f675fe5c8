import asyncio
import signal
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.base.processes import Capture, Grace, inherited, run, run_script, start
from tests.fakes.bot import eventually

ENV = inherited(["PATH"])


@given(st.lists(st.binary(max_size=30)), st.integers(1, 60))
def test_head_and_tail_are_kept_however_the_stream_is_cut(chunks, limit):
    capture, whole = Capture(limit), b"".join(chunks)
    for chunk in chunks:
        capture.write(chunk)
    if (dropped := len(whole) - limit) > 0:
        gap = b"\n[... %d bytes left out ...]\n" % dropped
        whole = whole[: limit // 2] + gap + whole[limit // 2 + dropped :]
    assert capture.content() == whole


def shell(script):
    return ["/bin/sh", "-c", script]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_program_gets_its_input_and_its_output_is_capped():
    given = b"a" * 500_000 + b"z" * 500_000
    argv = shell("cat; echo oops >&2; exit 3")
    done = await run(argv, env=ENV, seconds=60, given=given, limit=4)
    assert (done.code, done.stderr.text()) == (3, "oops\n")
    assert done.stdout.text() == "aa\n[... 999996 bytes left out ...]\nzz"


async def test_a_program_need_not_read_its_input():
    assert (await run(shell(":"), env=ENV, seconds=60, given=b"a" * 10**6)).code == 0


async def test_a_missing_program_raises():
    with pytest.raises(FileNotFoundError):
        await run(["/no/such/program"], env=ENV, seconds=60)


async def test_what_a_program_leaves_in_its_group_ends_with_it():
    done = await run(shell("sleep 600 & echo $!"), env=ENV, seconds=60)
    await eventually(lambda: is_gone(int(done.stdout.text())))


async def test_a_slow_program_times_out():
    before = psutil.Process().children()
    with pytest.raises(TimeoutError):
        await run(shell("sleep 600"), env=ENV, seconds=0.05)
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    ("script", "grace", "code"),
    [
        ("echo; read -r _; exit 5", Grace(after_input=60), 5),
        ("trap 'exit 6' TERM; echo; while :; do sleep 0.01; done", Grace(after_term=60), 6),
        ("trap '' TERM; echo; sleep 600", Grace(0.01, 0.01, 60), -signal.SIGKILL),
    ],
)
async def test_stopping_goes_no_further_than_it_must(script, grace, code):
    async with await start(shell(script), env=ENV, grace=grace) as child:
        await child.stdout.readline()
    assert await child.wait(0) == code
    with pytest.raises(ConnectionError):
        await child.write(b"late")


@pytest.mark.parametrize("steps", range(1, 12))
async def test_cancellations_at_any_moment_leave_no_process(steps):
    before = psutil.Process().children()
    task = asyncio.create_task(run(shell("sleep 600"), env=ENV, seconds=60))
    for _ in range(steps):
        await asyncio.sleep(0)
    while task.cancel():
        await asyncio.wait([task], timeout=0)
    assert task.cancelled()
    assert set(psutil.Process().children()) <= set(before)


async def test_our_scripts_see_no_secrets_and_a_failure_gives_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    script = tmp_path / "script.py"
    script.write_text("import os, sys; print(os.getenv('API_KEY')); sys.exit(int(input()))")
    assert await run_script(script, given=b"0", seconds=60) == b"None\n"
    assert await run_script(script, given=b"1", seconds=60) is None
    assert await run_script(script, given=b"0", seconds=0) is None


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no limit on memory")
async def test_a_script_has_limits_that_hold_without_the_service(tmp_path):
    (script := tmp_path / "limits.py").write_text(
        "import resource as r; print(r.getrlimit(r.RLIMIT_CPU), r.getrlimit(r.RLIMIT_AS))"
    )
    limits = await run_script(script, given=b"", seconds=59.5, memory_bytes=2**30)
    assert limits == b"(90, 90) (1073741824, 1073741824)\n"
