"""Whole runs, whose nodes act, need approvals and ask questions wherever the runner puts them."""

import os

import pytest

from tests.contracts.node_runner.second_process import RemoteRunner, SecondProcess
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say
from tests.fakes.runs import ANN, Rig, graph, node

# Notes each start in `effects`, and ends once `go` exists. It notes a cancellation too.
SLOW = """import asyncio
note('started')
try:
    while not (context.services.home.root / 'go').exists():
        await asyncio.sleep(0.005)
except asyncio.CancelledError:
    note('stopped')
    raise
return {'x': 'done'}"""


def writing(path, content="hi"):
    return graph([node("write", "file_writer", content=content, file_path=str(path))])


async def test_a_node_runs_in_the_runners_process(rig, remote):
    rig.add_type("where", "import os\nreturn {'x': os.getpid()}")
    run = await rig.start(graph([node("a", "where")]))
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "a") == (remote.process.process.pid if remote else os.getpid())


async def test_a_side_effect_happens_and_its_file_reaches_the_chat(rig):
    write = node("write", "file_writer", file_path="a.txt", send_to_chat=True)
    say = node("say", "template_renderer", template="{{ 6 * 7 }} 猫")
    run = await rig.start(graph([say, write], "say.rendered_text write.content"))
    await rig.until(run, "COMPLETED")
    assert (rig.home.root / "agent_vm/a.txt").read_text("utf-8") == "42 猫"
    assert [made[1:] for made in rig.told["made"]] == [("write", ["/agent_vm/a.txt"])]


@pytest.mark.parametrize(("side_effects", "starts"), [(True, 1), (False, 2)])
async def test_after_a_crash_only_a_node_without_side_effects_runs_again(rig, side_effects, starts):
    rig.add_type("slow", SLOW, side_effects=side_effects)
    run = await rig.start(graph([node("a", "slow")]))
    await eventually(rig.effects)
    await rig.crash()
    await eventually(lambda: "stopped" in rig.effects())
    rig.write("go", "")
    records = await rig.until(run, "ERROR" if side_effects else "COMPLETED")
    assert ("may or may not have taken effect" in records["a"].error) == side_effects
    assert rig.effects().count("started") == starts
    assert {job.key for job in rig.player.passed_on} == {(run.id, "a", 0)}


async def test_cancel_reaches_the_node_and_retry_is_a_new_attempt(rig):
    rig.add_type("slow", SLOW, side_effects=True)
    run = await rig.start(graph([node("a", "slow")]))
    await eventually(rig.effects)
    await rig.do("cancel", run)
    await eventually(lambda: rig.effects() == ["started", "stopped"])
    rig.write("go", "")
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")
    assert [job.attempt for job in rig.player.passed_on] == [0, 1]


async def test_progress_is_told_while_the_node_works(rig):
    rig.add_type("slow", f"context.caller.progress('Half of ' + context.env['KEY'])\n{SLOW}")
    await rig.start(graph([node("a", "slow")], env={"KEY": "hunter22"}))
    assert (await eventually(lambda: rig.told["remarked"]))[0][1] == "Half of [secret]"


async def test_an_approval_is_asked_once_across_a_crash_and_then_the_action_runs(rig, tmp_path):
    rig.write("file.json", {"default_permission": "writable"})
    run = await rig.start(writing(path := tmp_path / "host.txt"), actor=ANN)
    (asked,) = await eventually(rig.parts.approvals.open_requests)
    assert str(path) in asked.body.what
    await rig.crash()
    await eventually(lambda: len(rig.player.passed_on) == 2)
    assert not path.exists()
    await rig.decide("approved")
    await rig.until(run, "COMPLETED")
    assert path.read_text() == "hi" and len(await rig.db.rows("SELECT 1 FROM requests")) == 1
    assert [(job.attempt, len(job.approved)) for job in rig.player.passed_on] == [
        *[(0, 0)] * 2,
        (1, 1),
    ]


async def test_a_denial_fails_the_node_in_words_for_a_person_and_retry_asks_again(rig, tmp_path):
    rig.write("file.json", {"default_permission": "writable"})
    run = await rig.start(writing(path := tmp_path / "host.txt"), actor=ANN)
    await rig.decide("denied")
    assert (await rig.until(run, "ERROR"))["write"].error == "The owner denied this."
    await rig.do("retry", run, actor=ANN)
    await eventually(rig.parts.approvals.open_requests)
    assert not path.exists()


async def test_a_command_on_the_host_runs_once_and_only_when_approved(rig):
    await rig.parts.settings.edit(lambda data: data.update(sandbox="host"))
    run = await rig.start(graph([node("run", "command", command="echo x >> made")]))
    await eventually(rig.parts.approvals.open_requests)
    assert not (made := rig.home.root / "agent_vm/made").exists()
    await rig.decide("approved")
    await rig.until(run, "COMPLETED")
    assert made.read_text() == "x\n"
    await rig.do("rollback", run, "run")
    await eventually(rig.parts.approvals.open_requests)
    assert made.read_text() == "x\n"


async def test_a_question_waits_across_a_crash_and_its_reply_reaches_the_node(rig):
    ask = node("ask", "human_intervention", prompt="Tea?", options=["Yes", "茶"])
    run = await rig.start(graph([ask]))
    await rig.until(run, "WAITING")
    await rig.crash()
    await rig.do("reply", run, None, "茶")
    await rig.until(run, "COMPLETED")
    assert [(q.text, q.options) for _, _, q in rig.told["asked"]] == [("Tea?", ("Yes", "茶"))]
    assert await rig.output(run, "ask", "human_reply") == "茶"
    assert [job.attempt for job in rig.player.passed_on] == [0, 1]


async def test_an_agent_works_in_the_service_and_may_ask(rig, provider):
    provider.script(Say(calls=[("yield_to_human", {"reason": "About what?"})]), "Cats.")
    run = await rig.start(graph([node("ai", "agent_loop", messages="Write a poem.")]))
    assert (await rig.until(run, "WAITING"))["ai"].question.text == "About what?"
    await rig.do("reply", run, None, "cats")
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "ai", "summary") == "Cats."
    assert [job.attempt for job in rig.player.passed_on] == [0, 1, 2]


async def test_secrets_and_large_values_reach_nodes_but_are_in_no_message(rig, remote):
    rig.add_type("use", "return {'x': [inputs['a'][::-1], context.env['KEY'], 'long' * 10**6]}")
    rig.add_type("count", "return {'x': len(inputs['a'][2])}")
    nodes = [node("env", "env_loader", exposed_keys=["KEY"]), node("a", "use"), node("b", "count")]
    run = await rig.start(graph(nodes, "env.KEY a.a", "a.x b.a", env={"KEY": "hunter22"}))
    await rig.until(run, "COMPLETED")
    assert rig.player.passed_on[-1].inputs["a"][:2] == ["22retnuh", "hunter22"]
    assert await rig.output(run, "b") == 4_000_000
    if remote:
        crossed = "".join(remote.messages)
        assert "hunter22" not in crossed and "22retnuh" not in crossed and len(crossed) < 10_000


async def test_a_side_effect_is_not_repeated_when_its_process_is_killed(new_bot):
    with SecondProcess() as second:
        rig = await Rig(new_bot.home, RemoteRunner(second, new_bot.home)).open()
        try:
            rig.add_type("slow", SLOW, side_effects=True)
            run = await rig.start(graph([node("a", "slow")]))
            await eventually(rig.effects)
            second.process.kill()
            assert (await rig.until(run, "ERROR"))["a"].error == "The other process was lost."
            await rig.crash()
            await rig.until(run, "ERROR")
            assert len(rig.player.passed_on) == 1
        finally:
            await rig.close()
