"""Mistakes that leave a graph legal are pointed out."""

import argparse
import asyncio
import json

import pytest

from bot.cli.commands import check
from core.base.texts import Text
from core.sandbox.sandboxes import Sandboxes
from tests.fakes.models.provider import Fail, Say
from tests.fakes.workflows import asking, graph, milestone, names, parsing, start, working


async def test_each_slip_is_named_and_what_editors_leave_is_not(bot):
    async def warnings(written):
        return [str(each) for each in (await bot.parts.graphs.check("g", written)).warnings]

    for written, words in [
        (asking(answerd_by="owner"), 'Did you mean "answered_by"'),
        (asking(Answered_By="owner"), 'Did you mean "answered_by"'),
        ({"nodes": asking()["nodes"][:1], "edge": []}, 'Did you mean "edges"'),
        (asking() | {"global_schema": {"a": {"requird": False}}}, 'Did you mean "required"'),
        (graph({"r": ("if_else_router", {"var_a": 1, "op": ">"})}), 'Did you mean "operator"'),
        ({"nodes": [{"id": "a", "type": "string", "value": 1}]}, 'Move it into "config"'),
        (graph({"t": ("template_renderer", {"template": "{{nmae}}"})}), 'feeds "nmae"'),
    ]:
        [warning] = await warnings(written)
        assert words in warning
    edited = asking(name="Ask", color="red", inputs=[], outputs=[], label="x") | {"viewport": {}}
    edited["nodes"][0] |= {"id": " ask ", "position": [0, 0], "width": 9, "selected": True}
    edited["edges"][0] |= {"id": "e1", "animated": True, "target": "out "}
    assert await warnings(edited) == []


async def test_bundled_graphs_have_no_slips_and_repeat_no_name(bot):
    for entry in await bot.parts.graphs.entries():
        titles = [node.title for node in entry.plan.graph.nodes.values()]
        assert entry.plan.warnings == [] and len(set(titles)) == len(titles), entry.name


async def test_every_door_shows_the_warnings(bot, provider, capsys):
    bot.write("graphs/ship.json", written := asking(answerd_by="owner"))
    for command in ("/graph ship", "/run ship"):
        answers = await bot.chat.answers_to(await bot.chat.say(command))
        assert any("answered_by" in each.text for each in answers), command

    files = argparse.Namespace(files=[str(bot.home.root / "graphs/ship.json")], json=False)
    assert await asyncio.to_thread(check.run, bot.home, files) == 0
    assert "answered_by" in capsys.readouterr().err

    save = {"action": "save_graph", "graph_name": "new", "content": json.dumps(written)}
    provider.script(Say(calls=[("Task", save)]), "Saved.")
    receipt = await bot.chat.say("save it")
    await bot.chat.ask((await bot.chat.gets("Save the new graph")).commands[0])
    await bot.chat.answers_to(receipt)
    assert "answered_by" in provider.requests[-1].body["messages"][-1]["content"]


async def test_an_undeclared_output_is_logged_and_a_skipped_result_is_explained(bot):
    bot.write("nodes/mine/mine.json", {"outputs": ["result"]})
    bot.write(
        "nodes/mine/node.py",
        "from src.harness.node.base import BaseNode\n"
        "class Node(BaseNode):\n"
        "    async def execute(self, inputs, context): return {'reslt': 1}\n",
    )
    nodes = {"a": ("mine", {}), "out": ("task_output", {"target_vars": names("x")})}
    bot.write("graphs/g.json", graph(nodes, "a.result > out.x"))
    run = await start(bot, "g")
    assert "was skipped" in (await milestone(bot.chat, run, ": done")).text
    assert 'Did you mean "result"' in await bot.chat.ask("/log")


async def test_repairs_say_what_they_will_not_do(bot):
    bot.write("graphs/parse.json", parsing("{}"))
    run = await start(bot, "parse")
    await milestone(bot.chat, run, ": done")
    assert "takes no instructions" in await bot.chat.ask("/inject first hello")
    assert "has changed" not in await bot.chat.ask("/rollback first")
    bot.write("graphs/parse.json", parsing('{"a": 1}'))
    assert "has changed" in await bot.chat.ask("/rollback first")


async def test_a_nodes_error_has_no_advice_for_a_model_or_a_chat(bot, provider):
    bot.write("graphs/read.json", graph({"r": ("text_file_reader", {"file_path": "x.txt"})}))
    failed = await milestone(bot.chat, await start(bot, "read"), ": failed")
    assert failed.text.endswith("x.txt does not exist.")
    bot.write("graphs/work.json", working())
    provider.rule = lambda request: b"plums" in request.raw and Fail(400, "bad")
    failed = await milestone(bot.chat, await start(bot, "work"), ": failed")
    assert failed.text.endswith("(HTTP 400 bad).")


@pytest.mark.parametrize(("file", "words"), [("my flow", "My  flow"), ("dir/dir", "dir")])
async def test_a_graph_is_found_where_people_put_it(bot, file, words):
    bot.write(f"graphs/{file}.json", asking())
    await milestone(bot.chat, await start(bot, words), " asks")


async def test_a_long_wait_for_the_sandbox_is_told_at_once(bot, monkeypatch):
    async def installing(self, space, script, timeout, *, progress, **options):
        progress(Text("sandbox.preparing"))
        await asyncio.Event().wait()

    monkeypatch.setattr(Sandboxes, "run", installing)
    bot.write("graphs/py.json", graph({n: ("python_runner", {"code": "1"}) for n in "ab"}))
    await start(bot, "py")
    await bot.chat.gets("Setting up Python")
    assert "Setting up Python" in await bot.chat.ask("/log")
    assert sum("Setting up Python" in text for text in bot.chat.texts()) == 2
