"""What the service holds in memory, and what it refuses. benchmarks/peaks.py measures the sizes."""

import gc
import itertools
import weakref

import aiohttp
import pytest

from bot.delivery.attachments import read_files
from core.agent import desks
from core.base.rights import OWNER_SPACE
from core.harness.execution.job import Done
from core.harness.runs.large_values import Stored
from core.harness.runs.store import RunStore
from core.store.journal import Journal
from core.workspace.workspace import Workspace
from tests.fakes.bot import TOKEN, eventually
from tests.fakes.models.prefixes import breaks, extends
from tests.fakes.runs import Rig, graph, node


@pytest.fixture
async def rig(new_bot):
    rig = await Rig(new_bot.home).open()
    yield rig
    await rig.close()


@pytest.fixture
def no_collector():
    """The collector goes by the number of objects, so what is large must not wait for it."""
    gc.disable()
    yield
    gc.enable()


def journals(bot):
    return [desk.journal for desk in bot.parts.agent._desks.by_id.values() if desk.journal]


async def test_the_admin_socket_refuses_a_frame_of_too_many_values_and_goes_on(bot):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.ws_connect(f"{bot.url}/api/chat") as socket,
    ):
        await socket.send_json({"id": 1, "method": "initialize", "params": {"a": [[]] * 140_000}})
        assert "too many JSON values" in (await socket.receive_json())["error"]["message"]
        await socket.send_json({"id": 2, "method": "initialize", "params": {"a": "[]," * 140_000}})
        assert "result" in await socket.receive_json()


async def test_idle_chats_leave_memory_by_their_bytes_and_go_on_as_they_were(
    no_collector, bot, provider, monkeypatch
):
    monkeypatch.setattr(desks, "_IDLE_BYTES", 1_000_000)
    names = [f"p{number}" for number in range(6)]
    bot.configure(members=[f"chat:{name}" for name in names])
    provider.default = lambda request: "Yes."
    await bot.restart()
    for name in names:
        await bot.chat.ask("short", name)
    await bot.settled()
    assert len(journals(bot)) == 6

    earlier = [weakref.ref(each) for each in journals(bot)]
    for name in names:  # Each is held three times: as said, as stored, and as sent.
        await bot.chat.ask("long " * 25_000, name)
    await bot.settled()
    assert len(journals(bot)) == 2 and not any(each() for each in earlier[:4])
    await bot.chat.ask("again", names[0])
    assert not breaks(provider.requests[::6])


async def test_a_chat_past_its_budget_holds_only_its_latest_unanswered_messages(bot, provider):
    await bot.chat.ask("answered", "member")
    bot.configure(limits={"chat_tokens_per_day": 1})
    await bot.restart()
    for number in range(20):
        await bot.chat.ask(f"<{number}> " + "word " * 10_000, "member")
        assert journals(bot)[0].tokens < 75_000
    assert len(provider.requests) == 1
    [held] = journals(bot)
    loaded = await bot.parts.db.read(lambda db: Journal.load(db, held.session_id))
    assert loaded.transcript == held.transcript

    bot.configure(limits={})
    await bot.restart()
    await bot.chat.ask("tomorrow", "member")
    sent = provider.requests[-1].raw
    assert extends(provider.requests[-1], provider.requests[0])
    assert (sent.count(b"left out here"), b"19" in sent, sent.count(b"word ") <= 40_000) == (
        1,
        True,
        True,
    )


async def test_a_member_cannot_pile_up_long_messages_behind_a_running_turn(bot, provider):
    bot.configure(limits={"message_bytes": 10_000})
    await bot.restart()
    provider.gate.clear()
    await bot.chat.say("first", "member")
    await eventually(
        lambda: provider.active and not bot.rows("SELECT 1 FROM inbox WHERE body IS NOT NULL")
    )
    receipts = [await bot.chat.say("a" * 10_000, "member") for _ in range(5)]
    assert [each["accepted"] for each in receipts] == [True] * 4 + [False]
    await bot.chat.gets("already waiting", "dm-member")
    assert (await bot.chat.say("short", "member"))["accepted"]
    provider.gate.set()
    await bot.settled()
    assert (await bot.chat.say("a" * 10_000, "member"))["accepted"]


async def test_a_run_holds_large_values_by_reference_also_after_a_crash(rig, monkeypatch):
    held, most_held = {}, []
    with_values = RunStore.with_values

    async def spy(store, run, nodes, *more):
        held.update(nodes)
        values = [value for each in nodes.values() for value in each.outputs.values()]
        most_held.append(sum(not isinstance(value, Stored) for value in values))
        return await with_values(store, run, nodes, *more)

    async def add_name(job, progress):
        return Done({"x": (job.inputs.get("a") or "." * 2**20) + job.node_id})

    async def play(job, progress):
        return await (add_name if job.type == "step" else rig.player.real.run)(job, progress)

    monkeypatch.setattr(RunStore, "with_values", spy)
    rig.player.run = play
    steps = "abcdefgh"
    wires = [f"{one}.x {other}.a" for one, other in itertools.pairwise(steps)]
    out = node("out", "task_output", target_vars=[{"name": "all"}, {"name": "said"}])
    ask = node("ask", "human_intervention", prompt="Go?")
    run = await rig.start(
        graph([*steps, ask, out], *wires, "h.x out.all", "ask.human_reply out.said")
    )
    await rig.until(run, "WAITING")
    assert max(most_held) <= 1
    await eventually(lambda: all(isinstance(held[n].outputs["x"], Stored) for n in steps), 5)

    await rig.crash()
    await rig.do("reply", run, "ask", "go")
    await rig.until(run, "COMPLETED")
    assert rig.told["ended"][-1][1] == {"all": "." * 2**20 + steps, "said": "go"}
    assert all(isinstance(held[each].outputs["x"], Stored) for each in steps)


async def test_a_node_whose_inputs_are_too_much_together_fails(rig):
    await rig.limit(file_bytes=10_000)
    big = [node(name, "string", value=name * 9_000) for name in "abcd"]
    ports = [{"name": name} for name in "abcde"]
    nodes = [*big, node("e", "human_intervention"), node("out", "task_output", target_vars=ports)]
    run = await rig.start(
        graph(nodes, *(f"{n}.text out.{n}" for n in "abcd"), "e.human_reply out.e")
    )
    await rig.until(run, "WAITING")
    await rig.do("reply", run, "e", "go")
    assert "together pass 30,000 bytes" in (await rig.until(run, "ERROR"))["out"].error


async def test_a_nodes_inputs_are_freed_when_it_ends(no_collector, rig):
    await rig.until(await rig.start(graph([node("a", "string", value="a")])), "COMPLETED")
    job = weakref.ref(rig.player.passed_on.pop())
    assert job() is None


async def test_a_large_file_for_a_reply_waits_on_disk_as_it_was_and_arrives_whole(bot, provider):
    bot.write("agent_vm/big.txt", text := "0123456789" * 200_000)
    provider.script("[Here](/agent_vm/big.txt)")
    assert (await bot.chat.answers_to(await bot.chat.say("send it")))[-1].file == text.encode()

    workspace = Workspace(bot.home, OWNER_SPACE, bot.parts.engine.settings)
    [(_, held)], _ = read_files(workspace, ["big.txt"])
    bot.write("agent_vm/big.txt", "changed")
    assert not isinstance(held, bytes) and held.read() == text.encode()
