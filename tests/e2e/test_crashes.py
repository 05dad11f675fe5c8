"""Promises 1 and 2, through the real command and `kill -9`."""

import asyncio

import psutil
import pytest

from tests.fakes.bot import PURRCAT, eventually, is_alive
from tests.fakes.models.prefixes import breaks
from tests.fakes.models.provider import Fail, Say, echo
from tests.fakes.workflows import working


@pytest.mark.parametrize("chats", [20, 1])
async def test_twenty_accepted_messages_are_answered_once_after_a_kill(
    new_process, provider, chats
):
    new_process.configure(members=[f"chat:m{number}" for number in range(chats)])
    new_process.activate("chat", env={"RELAY_STUBBORN": "yes"})
    bot = await new_process.start()
    provider.gate.clear()
    receipts = [await bot.chat.say(f"<{n}>", f"m{n % chats}") for n in range(20)]
    assert all(receipt["accepted"] for receipt in receipts)
    await provider.wait_for(chats)
    old = psutil.Process(bot.process.pid).children(recursive=True)
    await bot.kill()
    assert len(old) == 2 and all(map(is_alive, old))

    provider.gate.set()
    await bot.start()
    await bot.settled()
    for number in range(20):
        assert sum(f"<{number}>" in text for text in bot.chat.texts(f"dm-m{number % chats}")) == 1
    assert not any(map(is_alive, old))


async def test_a_reply_keeps_its_id_when_killed_before_the_ack(process, provider):
    process.chat.acks = False
    await process.chat.say("hello")
    await process.chat.gets("echo")
    await process.kill()
    process.chat.acks = True
    await process.start()
    await process.settled()
    sent = [line["params"] for line in process.chat.lines if line.get("method") == "session/update"]
    assert len(sent) == 2 and sent[0] == sent[1]
    assert len(provider.requests) == 1


async def test_a_kill_during_bash_does_not_run_the_command_twice(process, provider):
    log = process.home.root / "agent_vm/log.txt"
    command = ("Bash", {"command": "echo ran >> log.txt; sleep 600"})
    provider.script(Say(calls=[command, ("FileSystem", {"action": "read", "path": "log.txt"})]))
    receipt = await process.chat.say("do it")
    await eventually(lambda: log.exists() and log.read_text())
    tree = psutil.Process(process.process.pid).children(recursive=True)
    await process.kill()
    await process.start()
    await process.chat.answers_to(receipt)
    interrupted, read = (m["content"] for m in provider.requests[-1].body["messages"][-2:])
    assert "outcome is unknown" in interrupted and "ran" in read
    assert (log.read_text(), provider.rejected) == ("ran\n", [])
    assert not any(map(is_alive, tree))


KILLER = """
import os
from core.agent.resilience import strikes
from core.models.wires.encoder import Encoder
strikes._CALM_SECONDS = 1
body = Encoder.body
def deadly(self, *arguments):
    written = body(self, *arguments)
    if b"poison" in written and os.path.exists(os.environ["ARMED"]):
        os.kill(os.getpid(), 9)
    return written
Encoder.body = deadly
"""


async def test_only_the_message_that_kills_the_service_is_set_aside(
    new_process, provider, tmp_path
):
    bot, armed = new_process, tmp_path / "fault/sitecustomize.py"
    armed.parent.mkdir()
    armed.write_text(KILLER)
    bot.environment |= {"PYTHONPATH": str(armed.parent), "ARMED": str(armed)}
    await bot.start()
    provider.gate.clear()
    innocent = await bot.chat.say("innocent")
    await provider.wait_for(1)
    saying = asyncio.create_task(bot.chat.say("poison", "member"))
    await eventually(lambda: bot.process.returncode is not None)
    saying.cancel()
    for _ in range(3):
        dying = await asyncio.create_subprocess_exec(
            PURRCAT, "serve", "--home", bot.home.root, env=bot.environment
        )
        assert await dying.wait() == -9
    provider.gate.set()
    await bot.start()
    told = await bot.chat.gets("> poison", "dm-member")
    assert "innocent" in (await bot.chat.answers_to(innocent))[0].text
    assert "fine" in await bot.chat.ask("fine", "member")
    armed.unlink()
    assert "poison" in await bot.chat.ask(told.commands[0], "member")


@pytest.mark.thorough
async def test_clean_stops_count_against_no_message(process, provider):
    provider.gate.clear()
    receipt = await process.chat.say("patient")
    for requests in range(1, 5):
        await provider.wait_for(requests)
        assert await process.stop() == 0
        assert "Traceback" not in process.output
        await process.start()
    provider.gate.set()
    assert "patient" in (await process.chat.answers_to(receipt))[0].text


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
@pytest.mark.thorough
async def test_thirty_turns_with_restarts_and_a_new_soul_only_extend(new_process, provider, wire):
    new_process.write("model.json", provider.model_json(wire))
    bot = await new_process.start()
    for turn in range(30):
        if turn == 10:
            bot.write("core/SOUL.md", "You keep a lighthouse.")
        if turn in (15, 20):
            await (bot.kill() if turn == 15 else bot.stop())
            await bot.start()
        if turn % 3 == 0:
            provider.script(
                Say("一下", [("FileSystem", {"action": "list"})], reasoning=f"hm {turn}")
            )
        provider.script("好的")
        await bot.chat.ask(f"第 {turn} 回")
    assert (len(provider.requests), provider.rejected, breaks(provider.requests)) == (40, [], [])
    assert provider.requests[-1].raw.count(b"lighthouse") == 1


async def test_ask_does_not_wait_out_an_outage_and_its_message_is_answered_later(process, provider):
    await process.chat.ask("/bind")
    provider.default = lambda request: Fail(503, headers={"Retry-After": "0.01"})
    status, printed, errors = await process.command("ask", "plums?")
    assert (status, printed) == (1, "") and "keep trying for up to 6 h" in errors
    process.write("graphs/work.json", working())
    status, _, errors = await process.command("ask", "/run work")
    assert status == 1 and "keep trying" in errors
    provider.default = echo
    process.write("model.json", provider.model_json(timeout=99))
    await process.chat.gets("plums?")
    await eventually(lambda: process.rows("SELECT state FROM runs") == [("COMPLETED",)])
