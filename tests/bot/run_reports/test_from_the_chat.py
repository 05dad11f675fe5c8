import base64
import io
import json

import pytest
from PIL import Image

from bot.commands.runs.inputs import typed_inputs
from bot.run_reports import progress
from core.config.document import Bounds, Document
from core.harness.definition.graph import Graph
from core.store.database import Change
from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.models.provider import Say
from tests.fakes.workflows import (
    asking,
    graph,
    milestone,
    names,
    parsing,
    run_id,
    start,
    working,
)

SCHEMA = {"topic": {"type": "string"}, "n": {"type": "integer"}, "file": {"type": "string"}}
ECHO = graph(
    {
        "in": ("task_input", {"global_vars": names(*SCHEMA)}),
        "say": ("template_renderer", {"template": "{{ topic }}|{{ n + 1 }}|{{ file }}"}),
        "out": ("task_output", {"target_vars": names("text")}),
    },
    *(f"in.{name} > say.{name}" for name in SCHEMA),
    "say.rendered_text > out.text",
    global_schema=SCHEMA,
)
ATTACHED = [
    {"type": "resource", "resource": {"uri": "a.txt", "blob": base64.b64encode(b"a").decode()}}
]


@pytest.mark.parametrize(
    ("words", "inputs"),
    [
        ("topic=why cats purr N=3", {"topic": "why cats purr", "n": "3"}),
        ('topic="a n=b" n＝3', {"topic": "a n=b", "n": "3"}),
        ("topic=“猫 n=1”", {"topic": "猫 n=1"}),
        ("topic=it's at http://a/?b=c", {"topic": "it's at http://a/?b=c"}),
        ("explain why E=mc2 matters", {"topic": "explain why E=mc2 matters"}),
        ("E=mc2 n=3", {"topic": "E=mc2", "n": "3"}),
        ("topic = Bob n =3", {"topic": "Bob", "n": "3"}),
        ("topic：张三 n: 3", {"topic": "张三", "n": "3"}),
        ("sum up this file: it is long", {"topic": "sum up this file: it is long"}),
        ('topic= n=3 file=""', {"n": "3", "file": ""}),
        ("two\nlines n=3", {"topic": "two\nlines", "n": "3"}),
        ('{"topic": "x", "n": 3}', {"topic": "x", "n": 3}),
        ('{"topic": "x"} n=4 as an answer', {"topic": "x", "n": "n=4 as an answer"}),
    ],
)
def test_inputs_are_read_as_people_type_them(words, inputs):
    echo = Graph("echo", Document("", "", ECHO), None, {})
    assert typed_inputs(echo, words, [], Bounds()) == inputs


async def test_run_asks_for_what_is_missing_across_a_restart_and_takes_a_file(bot, provider):
    bot.write("graphs/echo.json", ECHO)
    assert "needs **topic**" in await bot.chat.ask("/run echo", blocks=ATTACHED)
    assert "echo:" in await bot.chat.ask("not my question", "member")
    await bot.restart()
    assert "needs **n**" in await bot.chat.ask("x=1 {braces}")
    assert "whole number" in await bot.chat.ask("many")
    run = run_id(await bot.chat.ask("３"))
    done = await milestone(bot.chat, run, ": done")
    assert done.text.endswith("x=1 {braces}|4|/agent_vm/sensor/files/chat/a.txt")

    assert "x=1 {braces}|4|" in await bot.chat.ask("what came out?")
    assert len(provider.requests) == 2


async def test_a_question_for_an_input_can_be_cancelled(bot):
    assert (await bot.chat.answer("/run hello")).commands == ["/cancel"]
    assert "not started" in await bot.chat.ask("/cancel")
    assert "echo:" in await bot.chat.ask("Ann")
    assert "Nothing has been run" in await bot.chat.ask("/tasks")


async def test_an_invalid_graph_or_input_is_refused_with_every_fault(bot):
    bot.write("graphs/bad.json", graph({"a": ("strng", {}), "b": ("file_writer", {})}))
    refusal = await bot.chat.ask("/run bad")
    assert 'node "a"' in refusal and 'Did you mean "string"' in refusal and 'node "b"' in refusal
    assert 'Did you mean "who"' in await bot.chat.ask("/run hello whom=Ann")
    assert 'Did you mean "hello"' in await bot.chat.ask("/run helo")
    assert "its file has faults" in await bot.chat.ask("/graphs")
    assert bot.rows("SELECT 1 FROM runs") == []


async def test_a_repeated_run_command_starts_one_run(bot):
    for _ in range(2):
        await bot.chat.say("/run hello who=Ann", message_id="once")
        await bot.restart()
    assert len(bot.rows("SELECT 1 FROM runs")) == 1


async def test_a_second_press_is_told_that_nothing_waits_any_more(bot):
    bot.write("graphs/ship.json", asking())
    run = await start(bot, "ship")
    [yes] = (await milestone(bot.chat, run, " asks")).commands
    assert "Passed on" in await bot.chat.ask(yes)
    assert "not waiting any more" in await bot.chat.ask(yes)
    assert (await milestone(bot.chat, run, ": done")).text.endswith("\n\nYes")


async def test_the_id_may_be_left_out_only_where_one_run_fits(bot):
    bot.write("graphs/ship.json", asking())
    first, second = [await start(bot, "ship") for _ in range(2)]
    for run in (first, second):
        await milestone(bot.chat, run, " asks")
    assert "no run" in await bot.chat.ask("/reply zzz9 go")
    choices = (await bot.chat.answer("/reply go on")).commands
    assert sorted(choices) == sorted(f"/reply {run}#1 go on" for run in (first, second))
    await bot.chat.ask(f"/reply {first.upper()} go on")
    await milestone(bot.chat, first, ": done")
    await bot.chat.ask("/reply 2027")
    assert (await milestone(bot.chat, second, ": done")).text.endswith("2027")


async def test_a_failed_run_is_mended_and_retried_from_its_button(bot):
    bot.write("graphs/parse.json", parsing("not json"))
    run = await start(bot, "parse")
    failed = await milestone(bot.chat, run, ": failed")
    assert "**parse**" in failed.text
    assert "not json" in await bot.chat.ask(f"/log {run} parse")
    assert (
        [each for each in bot.chat.received if "not json" in each.text][-1]
        .commands[0]
        .startswith(f"/retry {run}#")
    )
    bot.write("graphs/parse.json", parsing('{"a": "mended"}'))
    assert (await bot.chat.ask(failed.commands[0])).endswith(": parse")
    assert (await milestone(bot.chat, run, ": done")).text.endswith("mended")


async def test_inject_rollback_and_cancel(bot, provider):
    bot.write("graphs/work.json", working())
    provider.script("Seven.", "Seven ripe ones.", "Eight.")
    run = await start(bot, "work")
    await milestone(bot.chat, run, ": done")
    assert "Its nodes are: agent, out" in await bot.chat.ask("/inject")
    await bot.chat.ask("/inject agent only ripe ones")
    assert (await milestone(bot.chat, run, ": done", 2)).text.endswith("Seven ripe ones.")
    assert b"Seven." in provider.requests[1].raw

    await bot.chat.ask((await bot.chat.answer("/rollback")).commands[0])
    assert (await milestone(bot.chat, run, ": done", 3)).text.endswith("Eight.")
    assert b"Seven" not in provider.requests[2].raw

    provider.gate.clear()
    await bot.chat.ask("/rollback agent")
    await provider.wait_for(4)
    assert "no run" in await bot.chat.ask("/cancel everything")
    assert "cancelled" in await bot.chat.ask("/cancel")
    assert "cancelled" in await bot.chat.ask("/tasks")


async def test_graph_and_task_send_a_picture_and_a_text_form(bot):
    run = await start(bot, "hello who=安")
    await milestone(bot.chat, run, " asks")
    for command, words in (
        ("/graph hello", "`Ask 提问` (`ask`) `human_intervention` →"),
        ("/task", "⏸ Ask 提问 (ask)"),
    ):
        text, picture = await bot.chat.answers_to(await bot.chat.say(command))
        assert words in text.text and Image.open(io.BytesIO(picture.file)).format == "PNG"
    assert text.commands == [
        f"/reply {run} ask#1 Tea 茶",
        f"/reply {run} ask#1 Coffee 咖啡",
        f"/cancel {run}",
    ]


async def test_a_long_output_comes_as_a_file(bot, provider):
    bot.write("graphs/work.json", working())
    provider.script("long " * 5000)
    await milestone(bot.chat, await start(bot, "work"), ": done")
    assert (await bot.chat.gets("outputs.md")).file.decode() == ("long " * 5000).strip()


async def test_a_card_catches_up_after_the_database_has_failed(new_bot, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.05)
    rich = new_bot.add_sensor("rich", trusted=True, capabilities=CAPABLE | {"edit": True})
    new_bot.write("graphs/asking.json", asking())
    db = (await new_bot.start()).parts.db
    trigger = "BEFORE DELETE ON marks WHEN old.key LIKE 'stale card %'"
    failure = f"CREATE TRIGGER failing {trigger} BEGIN SELECT RAISE(ABORT, 'no room'); END"
    await db.commit(Change().sql(failure))
    key = f"run-{run_id(await rich.ask('/run asking', None))}"
    await eventually(lambda: "no room" in caplog.text)
    await db.commit(Change().sql("DROP TRIGGER failing"))
    await rich.until(
        lambda: any(e.meta["purrcat.key"] == key and "⏸" in e.text for e in rich.received)
    )


async def test_one_card_is_kept_up_to_date_and_a_large_run_floods_nothing(
    new_bot, provider, monkeypatch
):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.05)
    rich = new_bot.add_sensor("rich", trusted=True, capabilities=CAPABLE | {"edit": True})
    large = working()
    large["nodes"] += [
        {"id": f"n{n}", "type": "string", "config": {"value": n}} for n in range(600)
    ]
    large["edges"] += [
        {
            "source": f"n{n}",
            "sourceHandle": "text",
            "target": f"n{n + 1}",
            "targetHandle": "trigger",
        }
        for n in range(599)
    ]
    new_bot.write("graphs/large.json", large)
    bot = await new_bot.start()
    provider.script(Say(calls=[("yield_to_human", {"reason": "Which tree?"})]), "Seven.")
    run = run_id(await rich.ask("/run large", None))

    def cards(messenger=rich, of=run):
        return [each for each in messenger.received if each.meta["purrcat.key"] == f"run-{of}"]

    await rich.until(lambda: "waiting for a reply" in cards()[-1].text)
    assert "⏸ agent · " in cards()[-1].text and " tokens" in cards()[-1].text
    assert cards()[-1].commands == [f"/cancel {run}"] and cards()[-1].text.count("\n") < 25

    monkeypatch.setattr(progress, "_FIRST_PAUSE", 10)
    await rich.ask("/reply the old one", None)
    await milestone(rich, run, ": done")
    await bot.stop()
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.05)
    await bot.start()
    await rich.until(lambda: ": done" in cards()[-1].text)
    assert cards()[-1].commands == [] and len(cards()) < 40

    plain = await start(bot, "large")
    await milestone(bot.chat, plain, ": done")
    assert len(cards(bot.chat, plain)) == 1


async def test_a_member_sees_and_steers_only_their_own_chats_runs(bot):
    bot.configure(limits={"member_messages_per_minute": 1000})
    owners = await start(bot, "hello who=Owner")
    await milestone(bot.chat, owners, " asks")
    for place in (("member",), ("owner", "team")):
        assert owners not in await bot.chat.ask("/tasks", *place)
        for command in ("task", "log", "cancel", "reply", "retry", "inject", "rollback"):
            assert "no run" in await bot.chat.ask(f"/{command} {owners} ask tea", *place), command

    groups = await start(bot, "hello who=Ann", "ann", "team")
    question = await milestone(bot.chat, groups, " asks")
    assert question.chat == "team"
    assert "Only whoever started" in await bot.chat.ask(question.commands[0], "bob", "team")
    assert groups in await bot.chat.ask("/tasks")
    await bot.chat.ask(question.commands[0], "ann", "team")
    await milestone(bot.chat, groups, ": done")
    [order] = bot.home.root.rglob("order.txt")
    assert order.is_relative_to(bot.home.root / "workspaces")


async def test_a_member_needs_approval_for_a_closed_graph_and_keeps_a_members_rights(
    bot, provider, tmp_path
):
    bot.write("file.json", {"permissions": {"readonly": [str(tmp_path / "host")]}})
    (tmp_path / "host").mkdir()
    (tmp_path / "host/plan.txt").write_text("the plan")
    bot.write("graphs/work.json", working())
    await bot.chat.ask("/bind")
    assert "waiting for approval" in (answer := await bot.chat.ask("/run work", "member"))
    request = await bot.chat.gets('Run the graph "work"', "dm-owner")
    assert provider.requests == []
    provider.script(
        Say(calls=[("FileSystem", {"action": "read", "path": str(tmp_path / "host/plan.txt")})])
    )
    await bot.chat.ask(request.commands[0])
    await bot.chat.gets("plan.txt", "dm-owner")

    await bot.chat.ask("/revoke chat:member")
    assert "cancelled" in await bot.chat.ask(f"/log {run_id(answer)}")
    assert all(b"the plan" not in request.raw for request in provider.requests)


async def test_a_graphs_env_is_never_shown(bot):
    nodes = {
        "env": ("env_loader", {"exposed_keys": names("TOKEN")}),
        "out": ("task_output", {"target_vars": names("leak")}),
    }
    bot.write(
        "graphs/keys.json", graph(nodes, "env.TOKEN > out.leak", env={"TOKEN": "hunter2-xyz"})
    )
    run = await start(bot, "keys")
    await milestone(bot.chat, run, ": done")
    for command in ("/graph keys", "/task", f"/log {run} env", f"/log {run} out", "what came out?"):
        await bot.chat.ask(command)
    assert "hunter2" not in json.dumps(bot.chat.lines)
