"""A disk that is really full, and a database that is really damaged, under the real command."""

import contextlib
import shlex
import shutil
from pathlib import Path

import psutil
import pytest

from tests.fakes.bot import PURRCAT, eventually


@pytest.fixture
def small_disk(new_process, tmp_path, monkeypatch):
    """The service sees 8 MB of memory as its `state` folder. `first` runs before it starts."""
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")

    def use(first=":"):
        state, script = new_process.home.state, tmp_path / "purrcat"
        inner = shlex.quote(f'cd {state}; {first}; exec {PURRCAT} "$@"')
        mount = f"--dev-bind / / --size {8 * 2**20} --tmpfs {state}"
        script.write_text(f'#!/bin/sh\nexec bwrap --die-with-parent {mount} sh -c {inner} sh "$@"')
        script.chmod(0o755)
        monkeypatch.setattr("tests.fakes.bot.PURRCAT", str(script))

    return use


async def offer(chat, text, message_id):
    meta = chat.origin(message_id=message_id)
    return await chat.call(
        "session/prompt", {"prompt": [{"type": "text", "text": text}], "_meta": meta}
    )


async def test_a_full_disk_accepts_nothing_tells_the_owner_and_loses_nothing(
    new_process, provider, small_disk
):
    small_disk()
    bot = await new_process.start()
    provider.gate.clear()
    first = await bot.chat.say("before")
    await provider.wait_for(1)
    [service] = psutil.Process(bot.process.pid).children()
    filler = Path(f"/proc/{service.pid}/root{bot.home.state}/filler")
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass
    provider.gate.set()

    assert "has room" in (await offer(bot.chat, "during", "m2"))["error"]["message"]
    assert "error" in await offer(bot.chat, "/new", "m3")
    await bot.chat.gets("Check that the disk has room", "dm-owner")
    assert len(bot.chat.received) == 1

    filler.unlink()
    [answer] = await bot.chat.answers_to(first)
    [later] = await bot.chat.answers_to((await offer(bot.chat, "during", "m2"))["result"])
    assert "before" in answer.text and "during" in later.text and len(provider.requests) == 2
    assert "Traceback" not in bot.output


@pytest.mark.parametrize("room", [0, 4096])
async def test_a_start_on_a_full_disk_says_so(new_process, small_disk, room):
    small_disk(f"head -c {8 * 2**20 - room} /dev/zero >filler")
    status, _, errors = await new_process.command("serve")
    assert status == 1 and "disk" in errors and "Traceback" not in errors


async def test_a_damaged_table_accepts_nothing_and_tells_the_owner_what_to_do(process):
    await process.chat.ask("hello")
    await process.settled()
    await process.stop()
    [(size,)] = process.rows("PRAGMA page_size")
    [(page,)] = process.rows(
        "SELECT rootpage FROM sqlite_master WHERE name LIKE '%autoindex_inbox%'"
    )
    with process.home.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    await process.start()
    assert "is damaged" in (await offer(process.chat, "anyone?", "m2"))["error"]["message"]
    await process.chat.gets("purrcat restore", "dm-owner")
    await eventually(lambda: "is damaged" in process.output)
    await process.stop()
    status, report, _ = await process.command("doctor")
    assert status == 1 and "purrcat restore" in report


@pytest.mark.parametrize("spoil", [lambda whole: b"junk" * 2000, lambda whole: whole[:9000]])
async def test_a_database_that_cannot_be_opened_is_left_as_it_is(process, spoil):
    await process.stop()
    process.home.database.write_bytes(spoilt := spoil(process.home.database.read_bytes()))
    status, _, errors = await process.command("serve")
    assert status == 1 and "purrcat restore" in errors and "Traceback" not in errors
    assert process.home.database.read_bytes() == spoilt
