import asyncio
import base64
import signal
import subprocess
import sys

import pytest
from PIL import Image

from bot.cli.client import files
from bot.service.home_lock import HomeLock
from tests.fakes.bot import PURRCAT, eventually
from tests.fakes.documents import pdf
from tests.fakes.mcp_servers import mailbox
from tests.fakes.models.provider import Fail, Say, Stall
from tests.fakes.terminal import terminal
from tests.fakes.workflows import parsing, working


@pytest.fixture
async def asking(new_process):
    """Starts `purrcat ask`, and does not wait for it."""
    started = []

    async def start(text):
        started.append(
            await asyncio.create_subprocess_exec(
                *(PURRCAT, "ask", text, "--home", new_process.home.root),
                env=new_process.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        )
        return started[-1]

    yield start
    for each in started:
        if each.returncode is None:
            each.kill()
            await each.wait()


async def result(process):
    out, errors = await process.communicate()
    return process.returncode, out.decode(), errors.decode()


async def test_alone_it_prints_only_the_reply_and_leaves_no_service(new_process, provider):
    provider.script("**你好** \x1b]0;title\x07 [red]there[/red]")
    status, out, errors = await new_process.command("ask", "say", "hello")
    assert (status, out, errors) == (0, "**你好** \ufffd]0;title\ufffd [red]there[/red]\n", "")
    assert "say hello" in provider.requests[0].new_texts[-1]
    assert not HomeLock(new_process.home).was_abandoned
    assert not new_process.chat.online
    assert new_process.rows("SELECT * FROM outbox") == []


async def test_a_failure_is_explained_and_exits_with_1(process, provider):
    provider.script(Fail(401))
    status, out, errors = await process.command("ask", "hello")
    assert (status, out) == (1, "") and "did not accept the key" in errors
    status, out, errors = await process.command("ask", "/stauts")
    assert (status, out) == (1, "") and "/status" in errors


async def test_piped_text_and_files_reach_the_model(new_process, provider, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "照片.png")
    (tmp_path / "notes.txt").write_text("milk")
    arguments = "ask", "Explain:", "-", "--file", "照片.png", "--file", "notes.txt"
    status, out, _ = await new_process.command(*arguments, stdin="第一行\r\n二".encode("gbk"))
    assert status == 0 and "Explain:\n\n第一行\n二" in out and "照片.png" in out
    assert b"image_url" in provider.requests[0].raw
    assert next((new_process.home.root / "agent_vm").rglob("notes.txt")).read_text() == "milk"


async def test_a_sent_document_is_read_with_its_scanned_page(new_process, provider, tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("Invoice 7", None))
    search = ("FileSystem", {"action": "glob", "pattern": "a.pdf"})

    def read(request):
        return Say(calls=[("FileSystem", {"action": "read", "path": request.new_results[0]})])

    provider.script(Say(calls=[search]), read, "Paid 70", lambda request: request.new_results[0])
    status, out, _ = await new_process.command("ask", "What is due?", "--file", "a.pdf")
    assert status == 0 and "Invoice 7" in out and "as a model read it:]\nPaid 70" in out
    assert len(provider.requests[2].pictures) == 1


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([], b"", "nothing to send"),
        ([], b"x" * 101, "limits.message_bytes"),
        (["hi", "--file", "absent"], b"", "absent cannot be read"),
        (["hi", "--file", "large"], b"", "limits.file_bytes"),
        (["hi", *["--file", "small"] * 11], b"", "can carry 10 files"),
        (["/status", "--file", "small"], b"", "takes no file"),
    ],
)
async def test_bad_input_is_refused_before_any_service_starts(
    new_process, tmp_path, arguments, stdin, cause
):
    new_process.configure(limits={"message_bytes": 100, "file_bytes": 100})
    (tmp_path / "large").write_bytes(b"x" * 101)
    (tmp_path / "small").write_bytes(b"x" * 100)
    status, out, errors = await new_process.command("ask", *arguments, stdin=stdin)
    assert (status, out) == (1, "") and cause in errors
    assert not new_process.home.database.exists()


async def test_asks_that_start_together_each_get_their_own_answer(new_process, asking):
    topics = {"/help stop": "/stop", "/help usage": "/usage", "ping": "ping"}
    processes = [await asking(text) for text in topics]
    for word, each in zip(topics.values(), processes, strict=True):
        status, out, _ = await result(each)
        assert status == 0
        assert [other for other in topics.values() if other in out] == [word]


async def test_it_takes_over_from_a_killed_service_and_nothing_is_done_twice(
    process, provider, asking
):
    provider.script(Stall())
    ask = await asking("only once")
    await provider.wait_for(1)
    await process.kill()
    status, out, errors = await result(ask)
    assert status == 0 and out.count("only once") == 1 and "now runs in this terminal" in errors
    assert len(provider.requests) == 2


async def test_a_reply_that_nobody_read_goes_to_stderr_of_the_next(process, provider, asking):
    provider.gate.clear()
    ask = await asking("the first")
    await provider.wait_for(1)
    ask.kill()
    await ask.wait()
    provider.gate.set()
    await eventually(lambda: process.rows("SELECT * FROM outbox"))
    status, out, errors = await process.command("ask", "the second")
    assert status == 0 and "the second" in out and "the first" not in out
    assert errors.count("the first") == 1


async def test_ctrl_c_stops_the_turn(new_process, provider, asking):
    provider.script(Stall())
    ask = await asking("think for ever")
    await provider.wait_for(1)
    ask.send_signal(signal.SIGINT)
    assert await result(ask) == (130, "", "")
    assert new_process.rows("SELECT * FROM sessions WHERE busy") == []


async def test_an_approval_is_shown_with_the_command_that_answers_it(
    process, provider, asking, tmp_path_factory
):
    target = tmp_path_factory.mktemp("host") / "outside.txt"
    process.write("file.json", {"permissions": {"writable": [str(target.parent)]}})
    call = "FileSystem", {"action": "write", "path": str(target), "content": "hi"}
    provider.script(Stall(), Say(calls=[call]))
    ask = await asking("think for ever")
    await provider.wait_for(1)
    await process.chat.say("write it", sender="member")
    assert b"- Deny: `/deny " in await ask.stderr.readuntil(b"purrcat ask ")
    command = (await ask.stderr.readline()).decode().split()
    assert not target.exists()
    assert (await process.command("ask", *command))[0] == 0
    await eventually(target.exists)


@pytest.mark.thorough
async def test_a_host_finishes_another_asks_turn_before_it_leaves(new_process, provider, asking):
    may_end = asyncio.Event()

    async def slowly(request):
        await may_end.wait()
        return "Second."

    provider.gate.clear()
    provider.script("First.", slowly)
    host = await asking("first")
    await provider.wait_for(1)
    assert (await new_process.command("ask", "/new"))[0] == 0
    guest = await asking("second")
    await provider.wait_for(2)
    provider.gate.set()
    assert await host.stdout.readline() == b"First.\n"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(host.wait(), 1.5)
    may_end.set()
    assert await result(guest) == (0, "Second.\n", "")
    assert await result(host) == (0, "", "")
    assert len(provider.requests) == 2


@pytest.mark.thorough
async def test_a_host_leaves_an_open_chat_to_take_over(new_process, provider, asking):
    provider.script(Stall())
    host = await asking("think for ever")
    await provider.wait_for(1)
    with terminal(new_process, "chat") as screen:
        await screen.answer("Connected to the running", "/stop")
        assert await result(host) == (1, "", "The turn was stopped.\n")
        await screen.see("now runs in this terminal")


async def test_the_terminal_gets_in_while_settings_json_is_broken(process):
    process.write("settings.json", "{")
    assert (await process.command("ask", "/status"))[0] == 0
    assert "/pair" in (await process.command("pair"))[1]


async def test_on_a_terminal_markdown_is_rendered_and_a_linked_file_is_saved(new_process, provider):
    new_process.write("agent_vm/report.txt", "new")
    new_process.write("downloads/report.txt", "old")
    provider.script("**Done**: Vec<T> &#27;[2J [the report](report.txt)")
    with terminal(new_process, "ask", "go") as screen:
        assert await screen.status() == 0
    folder = new_process.home.root / "downloads"
    assert "\x1b[1mDone" in screen.output and "Vec<T>" in screen.output
    assert "\x1b[2J" not in screen.output and str(folder / "report-2.txt") in screen.output
    assert [(folder / n).read_text() for n in ("report.txt", "report-2.txt")] == ["old", "new"]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../.bashrc", "bashrc"),
        ("..\\..\\a.txt", "a.txt"),
        ("..", "file"),
        ("-rf \x1b\0\n.txt", "rf .txt"),
        ("猫" * 300 + ".txt", "猫" * 60 + ".txt"),
    ],
    ids=range(5),
)
def test_a_hostile_file_name_stays_a_name(tmp_path, name, saved):
    content = base64.b64encode(b"data").decode()
    assert files.save(tmp_path, name, content) == tmp_path / saved
    assert files.save(tmp_path, name, content) == tmp_path / saved


def test_the_terminal_commands_do_not_import_the_service():
    code = "import sys; from bot.cli.commands import ask, pair, start; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"bot.app", "bot.commands.framework", "core.agent.agent"} & set(loaded)


def test_a_first_start_does_not_load_the_terminals_libraries(tmp_path):
    code = "from bot.cli.commands import serve; serve.ensure_home(serve.Home.locate(sys.argv[1]))"
    argv = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)", tmp_path]
    loaded = set(subprocess.check_output(argv, text=True).split())
    assert "bot.app" in loaded and not {"prompt_toolkit", "rich"} & loaded


async def test_a_run_is_waited_for_until_it_asks_or_ends(new_process):
    new_process.write("graphs/broken.json", parsing("not JSON"))
    status, out, errors = await new_process.command("ask", "/run hello Ann")
    assert (status, errors) == (0, "") and "Tea or coffee?" in out
    status, out, errors = await new_process.command(
        "chat", stdin=b"/reply tea\n/tasks\n/run broken\n"
    )
    assert out.index(": done") < out.index("**Runs**")
    assert status == 1 and ": failed" in errors
    assert new_process.rows("SELECT * FROM outbox") == []


async def test_a_piped_chats_next_line_answers_a_confirmation(new_process, provider, tmp_path):
    mail = tmp_path / "mail.log"
    server = {"command": sys.executable, "args": [mailbox.__file__, str(mail)]}
    new_process.write("mcp_config.json", {"mcpServers": {"mail": server}})
    purge = {"server_name": "mail", "tool_name": "purge", "arguments": {}}
    provider.script(Say(calls=[("CallMCP", purge)]), "Purged.", "Bye.")
    status, out, errors = await new_process.command("chat", stdin=b"Purge it.\nyes\nThanks.\n")
    assert status == 0 and mail.exists() and "purrcat ask /confirm" in errors
    assert out.index("Purged.") < out.index("Bye.")


async def test_ctrl_c_stops_waiting_for_a_run_and_leaves_it_going(process, provider, asking):
    process.write("graphs/slow.json", working())
    provider.script(Stall())
    waiting = await asking("/run slow")
    assert b"running" in await waiting.stdout.readline()
    await eventually(lambda: provider.requests)
    waiting.send_signal(signal.SIGINT)
    assert (await result(waiting))[0] == 130
    assert process.rows("SELECT state FROM runs") == [("RUNNING",)]
