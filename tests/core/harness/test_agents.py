import json

import pytest

from tests.fakes.bot import eventually
from tests.fakes.models.provider import Fail, Say
from tests.fakes.runs import graph, node


def agent(**config):
    return graph([node("ai", "agent_loop", messages="Write a poem.", **config)])


def finish(summary):
    return Say(calls=[("task_done", {"summary": summary})])


def write(path, content="x"):
    return Say(calls=[("FileSystem", {"action": "write", "path": path, "content": content})])


def sent(provider):
    return json.dumps(provider.requests[-1].body["messages"])


async def test_the_summary_is_the_last_answer_and_tokens_are_counted(rig, provider):
    provider.script(Say("A poem."))
    run = await rig.start(agent())
    assert (await rig.until(run, "COMPLETED"))["ai"].tokens > 100
    assert await rig.output(run, "ai", "summary") == "A poem."
    assert [each["role"] for each in await rig.output(run, "ai", "messages")] == [
        "user",
        "assistant",
    ]


async def test_a_summary_file_comes_before_the_last_answer(rig, provider):
    provider.gate.clear()
    run = await rig.start(agent())
    await provider.wait_for(1)
    rig.write(f"agent_vm/tasks/{run.id}/ai/summary.txt", "From the file.\n")
    provider.gate.set()
    await rig.until(run, "COMPLETED")
    assert await rig.output(run, "ai", "summary") == "From the file."


async def test_end_checks_send_the_agent_back_until_fields_and_files_are_there(rig, provider):
    provider.script(Say("Done."), finish({"title": "Cat"}), write("poem.md"), Say("Written."))
    run = await rig.start(agent(task_done_info={"title": "Its title"}, target_files=["poem.md"]))
    await rig.until(run, "COMPLETED")
    assert "lacks" in "".join(provider.requests[1].new_texts)
    assert "poem.md does not exist" in "".join(provider.requests[2].new_texts)
    assert await rig.output(run, "ai", "summary") == {"title": "Cat"}
    assert any("FileSystem" in line.text for line in await rig.runs.log(run, "ai"))


async def test_an_agent_waits_when_its_replays_are_used_up(rig, provider):
    run = await rig.start(agent(target_files=["@TASKSPACE/never.md"]))
    assert "never.md" in (await rig.until(run, "WAITING"))["ai"].question.text


async def test_an_agent_that_yields_waits_across_a_crash_and_takes_the_reply(rig, provider):
    provider.script(Say(calls=[("yield_to_human", {"reason": "About what?"})]), finish("Cats."))
    run = await rig.start(agent())
    assert (await rig.until(run, "WAITING"))["ai"].question.text == "About what?"
    await rig.crash()
    await rig.do("reply", run, None, "about cats")
    await rig.until(run, "COMPLETED")
    assert "about cats" in provider.requests[1].new_texts[0]
    assert await rig.output(run, "ai", "summary") == "Cats."


async def test_after_a_crash_an_agent_goes_on_from_its_journal(rig, provider):
    def then_stall(request):
        provider.gate.clear()
        return write("once.txt")

    provider.script(then_stall)
    run = await rig.start(agent())
    await provider.wait_for(2)
    await rig.crash()
    provider.gate.set()
    await rig.until(run, "COMPLETED")
    assert sent(provider).count("Write a poem.") == 1
    assert "once.txt" in sent(provider)


@pytest.mark.parametrize("first", [write("draft.txt"), Say("Too early.")])
async def test_a_running_agent_takes_an_instruction_before_its_next_call(rig, provider, first):
    provider.gate.clear()
    provider.script(first, Say("Rhymed."))
    run = await rig.start(agent())
    await provider.wait_for(1)
    await rig.do("inject", run, "ai", "make it rhyme")
    provider.gate.set()
    await rig.until(run, "COMPLETED")
    assert (len(provider.requests), sent(provider).count("make it rhyme")) == (2, 1)
    assert await rig.output(run, "ai", "summary") == "Rhymed."


async def test_an_ended_agent_keeps_its_history_on_inject_but_not_on_rollback(rig, provider):
    provider.script(Say("First draft."))
    run = await rig.start(agent())
    await rig.until(run, "COMPLETED")
    await rig.do("inject", run, "ai", "shorter")
    await rig.until(run, "COMPLETED")
    assert "First draft." in sent(provider)
    await rig.do("rollback", run, "ai")
    await rig.until(run, "COMPLETED")
    assert "First draft." not in sent(provider)
    assert "shorter" not in sent(provider)


async def test_cancel_stops_the_agent_even_if_a_crash_comes_first(rig, provider, monkeypatch):
    async def too_late(conversation):
        pass

    provider.gate.clear()
    first = await rig.start(agent())
    await provider.wait_for(1)
    await rig.do("cancel", first)
    await eventually(lambda: not rig.parts.agent.running())
    second = await rig.start(agent())
    await provider.wait_for(2)
    monkeypatch.setattr(rig.parts.agent, "stop", too_late)
    await rig.do("cancel", second)
    await rig.crash()
    await eventually(lambda: not rig.parts.agent.running())
    assert len(provider.requests) == 2


async def test_a_failing_model_or_an_unknown_paradigm_is_the_nodes_error(rig, provider):
    provider.rule = lambda request: Fail(400, "No such thing.")
    run = await rig.start(agent())
    assert "No such thing." in (await rig.until(run, "ERROR"))["ai"].error
    provider.rule = lambda request: None
    await rig.do("retry", run)
    await rig.until(run, "COMPLETED")
    run = await rig.start(agent(agentloop="codr"))
    assert '"coder"' in (await rig.until(run, "ERROR"))["ai"].error


async def test_a_paradigm_may_be_given_as_yaml(rig, provider):
    text = "hooks:\n  on_loop_start:\n    - injection: {content: Work in @TASKSPACE please}"
    run = await rig.start(agent(agentloop=text))
    assert (await rig.until(run, "COMPLETED"))["ai"].error == ""
    assert f"Work in /agent_vm/tasks/{run.id}/ai please" in sent(provider)


@pytest.mark.parametrize(
    ("core", "used"), [("", "cheap"), ("Stand-In", "stand-in"), ("x", "cheap")]
)
async def test_the_model_is_the_graphs_core_or_else_the_task_model(rig, provider, core, used):
    models = provider.model_json()
    rig.write("model.json", models | {"task": {"openai:cheap": models["main"]["openai:stand-in"]}})
    await rig.until(await rig.start(agent() | {"core": core}), "COMPLETED")
    assert provider.requests[0].body["model"] == used


async def test_an_agent_that_is_cancelled_before_a_restart_takes_it_up_is_an_error(rig, provider):
    """If it stayed READY, a parent's `retries` would take it for a node that had not begun."""
    provider.gate.clear()
    run = await rig.start(agent())
    await provider.wait_for(1)
    await rig.executors.close()
    await rig.do("cancel", run)
    await rig.crash()
    record = (await rig.until(run, "CANCELLED"))["ai"]
    assert (record.state, record.retryable) == ("ERROR", False)
