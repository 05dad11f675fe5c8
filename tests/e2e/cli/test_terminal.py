import json
import signal

import pytest

from bot.cli.client.slash import may_hold_a_secret
from bot.service.home_lock import HomeLock
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall
from tests.fakes.terminal import CTRL_C, CTRL_D, UP, terminal

READY = "Ctrl-D leaves."


async def test_a_chat_shows_tools_and_markdown_and_no_escape_code_of_the_model(process, provider):
    call = "Search", {"query": "cats \x1b[2J"}
    provider.script(Say(calls=[call]), "**喵** [red]plain[/red] \x1b]52;c;aGk=\x07 end")
    with terminal(process, "chat") as screen:
        await screen.answer("Connected to the running", "你好，猫")
        await screen.see("· Search cats")
        await screen.see("[red]plain[/red]")
        await process.settled()
        screen.press("/exit\r")
        assert await screen.status() == 0
    assert "你好，猫" in provider.requests[0].new_texts[-1]
    assert "\x1b]52" not in screen.output and "\x1b[2J" not in screen.output
    assert "**" not in screen.output


async def test_a_draft_streams_ctrl_c_stops_and_typing_steers(process, provider):
    provider.script(Stall("Unfinished" * 9))
    with terminal(process, "chat") as screen:
        await screen.answer(READY, "begin")
        await screen.see("Unfinished")
        screen.press(CTRL_C)
        await screen.see("The turn was stopped.")

        provider.gate.clear()
        provider.script(Say(calls=[("Search", {"query": "cats"})]))
        screen.press("look\r")
        await provider.wait_for(2)
        screen.press("\x1b[200~only\rtabbies\x1b[201~\r")
        await eventually(lambda: process.rows("SELECT 1 FROM inbox WHERE body LIKE '%tabbies%'"))
        provider.gate.set()
        await screen.see("echo:")
        screen.press(CTRL_D)
        assert await screen.status() == 0
    assert len(provider.requests) == 3 and "only\ntabbies" in provider.requests[2].new_texts[-1]


async def test_completion_attachments_and_a_history_without_secrets(process, provider, tmp_path):
    (tmp_path / "my notes.txt").write_text("milk")
    with terminal(process, "chat") as screen:
        await screen.see(READY)
        screen.press("/sto")
        await screen.see("End the running turn")
        screen.press("\x15/attach my\\ notes.txt\r")
        await screen.answer("will go with your next", "/sensr set feishu SECRET hunter2hunter2")
        await screen.see("Did you mean")
        screen.press("\x1b[200~/help stop\r/help usage\x1b[201~\r")
        await screen.answer("cache", "read this")
        await screen.see("[Attached:")
        screen.press(CTRL_D)
        await screen.status()
    history = process.home.state / "history.json"
    assert json.loads(history.read_text())[0] == "read this"
    assert history.stat().st_mode & 0o777 == 0o600
    assert b"hunter2" not in process.everything_stored()

    with terminal(process, "chat") as screen:
        await screen.see(READY)
        await screen.see(">")
        screen.press(UP)
        await screen.see("read this")


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("/sensor set feishu KEY value", True),
        ("／ＳＥＮＳＯＲ set feishu KEY value", True),
        ("sensor set feishu KEY value", True),
        ("/sensor ste feishu KEY value", True),
        ("/cofnig search.api_key value", True),
        ("@bot /pair ABCD-EFGH", True),
        ("/pairABCD-EFGH", True),
        ("first\n/piar ABCD-EFGH", True),
        ("my key is sk-0123456789abcdefgh", True),
        ("/new holiday plans", False),
        ("/attach notes.txt", False),
        ("/etc/hosts is broken", False),
        ("what is a pair of socks?", False),
    ],
)
def test_which_lines_are_kept_out_of_the_history(line, secret):
    assert may_hold_a_secret(line) is secret


@pytest.mark.parametrize("how", ["SIGTERM", "the window closes"])
async def test_a_hosted_service_has_its_sensors_and_stops_cleanly(process, how):
    await process.stop()
    process.chat.online = False
    home_lock = HomeLock(process.home)
    with terminal(process, "chat") as screen:
        await screen.see("runs until you leave")
        await process.chat.until(lambda: process.chat.online)
        if how == "SIGTERM":
            screen.child.kill(signal.SIGTERM)
            assert await screen.status() == 0
        else:
            screen.child.ptyproc.fileobj.close()
            await eventually(lambda: not screen.child.isalive())
    assert home_lock.address() is None and not home_lock.was_abandoned


async def test_an_open_chat_takes_over_when_the_service_stops(process):
    with terminal(process, "chat") as screen:
        await screen.see(READY)
        await process.stop()
        screen.press("still there?\r")
        await screen.see("now runs in this terminal")
        await screen.see("echo:")
        screen.press(CTRL_D)
        assert await screen.status() == 0
    assert len(process.provider.requests) == 1


async def test_without_a_terminal_each_line_is_a_message(process, provider):
    provider.script("One.", "Two.")
    lines = "\ufefffirst\r\n\n第二\n/exit\nnever\n".encode()
    assert await process.command("chat", stdin=lines) == (0, "One.\nTwo.\n", "")
    assert len(provider.requests) == 2 and "第二" in provider.requests[1].new_texts[-1]
