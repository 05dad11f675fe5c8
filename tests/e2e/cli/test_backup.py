"""Backup and restore, through the real command."""

import contextlib
import sqlite3

from core.config.home import Home
from tests.fakes.bot import ProcessBot, eventually
from tests.fakes.models.prefixes import breaks
from tests.fakes.models.provider import Say
from tests.fakes.terminal import terminal
from tests.fakes.workflows import asking, milestone, start


async def test_a_running_home_goes_on_elsewhere_with_its_conversation_and_run(
    process, provider, tmp_path
):
    bot, file, old = process, tmp_path / "purrcat.tar.gz", process.home
    bot.write("graphs/ask.json", asking())
    await bot.chat.ask("I like plums")
    run = await start(bot, "ask")
    await milestone(bot.chat, run, " asks")
    await bot.settled()
    (tmp_path / "outside").write_text("not the home's")
    (old.root / "agent_vm/link").symlink_to(tmp_path / "outside")

    status, out, errors = await bot.command("backup", file)
    assert (status, file.stat().st_mode & 0o777) == (0, 0o600) and "Wrote" in out
    assert "sensor/chat.py" in errors and "\x1b" not in errors
    status, _, errors = await bot.command("restore", file, "--force")
    assert status == 1 and "Stop it first" in errors
    await bot.stop()
    old.root.rename(tmp_path / "gone")

    bot.home = Home(tmp_path / "another 家")
    assert (await bot.command("restore", file))[0] == 0
    assert (bot.home.root / "agent_vm/link").readlink() == tmp_path / "outside"
    kept = {path.name for path in bot.home.state.iterdir() if path.is_file()}
    assert kept == {"purrcat.db", "chats.json"}
    await bot.start()
    await bot.chat.ask("and pears")
    assert len(provider.requests) == 2 and breaks(provider.requests) == []
    await bot.chat.ask(f"/reply {run} Yes")
    assert "Yes" in (await milestone(bot.chat, run, ": done")).text
    assert "restored" in await bot.chat.ask("/audit")


async def test_what_the_original_may_have_done_since_is_not_done_again(new_bot, provider, tmp_path):
    """The backup catches a call that waits for approval, and a reply that is not acknowledged."""
    bot, target = new_bot, tmp_path / "host" / "plan.txt"
    target.parent.mkdir()
    new_process = ProcessBot(Home(tmp_path / "unused"), provider)
    new_process.home = bot.home
    bot.write("file.json", {"permissions": {"writable": [str(target.parent)]}})
    await bot.start()
    code = (await bot.chat.ask("/invite")).split("/pair ")[1][:9]
    await bot.settled()
    provider.script(
        Say(calls=[("FileSystem", {"action": "write", "path": str(target), "content": "x"})])
    )
    bot.chat.acks = False
    await bot.chat.say("write it", "member")
    await eventually(bot.parts.approvals.open_requests)
    await bot.chat.gets("asked in")
    assert (await new_process.command("backup", tmp_path / "b"))[0] == 0
    await bot.stop()

    bot.home = new_process.home = Home(tmp_path / "restored")
    assert (
        "turns 1, runs 0, messages to send 2"
        in (await new_process.command("restore", tmp_path / "b"))[1]
    )
    bot.chat.acks = True
    await bot.start()
    await bot.chat.gets("restored from a backup", "dm-member")
    await bot.settled()
    results = [each for each in provider.requests[-1].body["messages"] if each["role"] == "tool"]
    assert "interrupted" in results[0]["content"] and not target.exists()
    assert sum("asked in" in text for text in bot.chat.texts()) == 1
    assert bot.parts.approvals.open_requests() == [] and breaks(provider.requests) == []
    await bot.chat.ask(f"/pair {code}", "ann")
    assert "chat:ann" not in bot.read("settings.json")["members"]


async def test_a_home_is_replaced_only_when_asked_and_then_set_aside(new_process, tmp_path):
    bot, file = new_process, tmp_path / "b.tgz"
    with contextlib.closing(sqlite3.connect(bot.home.root / "sensor/seen.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE seen AS SELECT 'item'")
        with terminal(bot, "backup", str(file)) as screen:
            assert await screen.status() == 0 and "Backing up" in screen.output
    assert "--force" in (await bot.command("backup", file))[2]
    bot.write("core/SOUL.md", "newer")

    status, _, errors = await bot.command("restore", file)
    assert status == 1 and "--force" in errors
    for answer, status in (("", 1), ("y", 0)):
        assert (bot.home.root / "core/SOUL.md").exists()
        with terminal(bot, "restore", str(file)) as screen:
            await screen.answer("[y/N]", answer)
            assert await screen.status() == status
    (aside,) = tmp_path.glob("home.before-restore-*")
    assert (aside / "core/SOUL.md").read_text() == "newer" and aside.name in screen.output
    assert not (bot.home.root / "core/SOUL.md").exists()
    assert sorted(path.name for path in (bot.home.root / "sensor").iterdir()) == [
        "chat.py",
        "seen.db",
    ]
    with contextlib.closing(sqlite3.connect(bot.home.root / "sensor/seen.db")) as db:
        assert db.execute("SELECT * FROM seen").fetchall() == [("item",)]
