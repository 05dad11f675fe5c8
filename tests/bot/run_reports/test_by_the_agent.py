import io
import json

from PIL import Image

from tests.fakes.models.provider import Say
from tests.fakes.workflows import asking, graph, milestone, run_id, start, working


def task(action, **arguments):
    return Say(calls=[("Task", {"action": action, **arguments})])


async def result_of(bot, call, *place):
    def repeat(request):
        return [each["content"] for each in request.body["messages"] if each["role"] == "tool"][-1]

    bot.provider.script(call, repeat)
    return await bot.chat.ask("go", *place)


async def test_the_agent_lists_starts_follows_and_kills_but_never_answers(bot):
    assert "hello: Asks tea or coffee" in await result_of(bot, task("list_graphs"))
    assert '"who" is missing' in await result_of(bot, task("add", graph_name="hello"))
    await result_of(bot, task("add", graph_name="hello", name="Elevenses", inputs={"who": "Ann"}))
    run = run_id((await bot.chat.gets("**Elevenses**", "dm-owner")).text)
    await milestone(bot.chat, run, " asks")

    assert f"Task {run} (Elevenses; graph hello): WAITING" in await result_of(
        bot, task("list_tasks")
    )
    assert "ask: WAITING Hello, Ann!" in await result_of(bot, task("get_details", task_id=run))
    answer = task("submit_request", task_id=run, node_id="ask", content="tea")
    assert "Only a person can answer" in await result_of(bot, answer)
    assert "no run" in await result_of(bot, task("kill", task_id=run), "member")
    assert "needs task_id" in await result_of(bot, task("kill"))
    assert "CANCELLED" in await result_of(bot, task("kill", task_id=run))


async def test_the_agent_can_instruct_a_waiting_agent(bot, provider):
    bot.write("graphs/work.json", working())
    provider.script(Say(calls=[("yield_to_human", {"reason": "Which tree?"})]))
    run = await start(bot, "work")
    await milestone(bot.chat, run, " asks")
    provider.script(task("submit_request", task_id=run, node_id="agent", content="the old one"))
    await bot.chat.ask("tell it the old one")
    assert "the old one" in (await milestone(bot.chat, run, ": done")).text


async def test_a_workflow_is_made_validated_shown_approved_and_run(bot, provider):
    guide = await result_of(bot, task("save_graph"))
    assert "bytes left out" not in guide
    assert all(f"- {name}:" in guide for name in await bot.parts.node_types.current())
    example = json.JSONDecoder().raw_decode(guide[guide.index("{") :])[0]

    broken = task("save_graph", graph_name="greet", content=graph({"a": ("nope", {})}))
    assert 'node "a"' in await result_of(bot, broken)
    provider.script(task("save_graph", graph_name="greet", content=json.dumps(example)), "Saved.")
    receipt = await bot.chat.say("make me a workflow that greets")
    request = await bot.chat.gets('Save the new graph "greet"')
    assert Image.open(io.BytesIO((await bot.chat.gets("greet.png")).file)).format == "PNG"
    assert json.loads((await bot.chat.gets("greet.json")).file) == example
    assert len(request.commands) == 2 and not bot.read("graphs/greet.json")

    await bot.restart()
    await bot.chat.ask(request.commands[0])
    await bot.chat.answers_to(receipt)
    assert (await milestone(bot.chat, await start(bot, "greet Ann"), ": done")).text.endswith(
        "Hello Ann"
    )


async def test_a_graphs_env_is_kept_from_the_model_and_survives_its_edit(bot, provider):
    bot.write("graphs/ship.json", asking() | {"env": {"TOKEN": "hunter2-xyz"}})
    source = await result_of(bot, task("get_details", graph_name="ship"))
    assert "Ship it?" in source and "hunter2" not in source
    assert "Only the owner" in await result_of(
        bot, task("get_details", graph_name="ship"), "member"
    )

    provider.script(task("save_graph", graph_name="ship", content=source.replace("Ship", "Sink")))
    receipt = await bot.chat.say("change it")
    await bot.chat.ask((await bot.chat.gets("**Replace** the graph")).commands[0])
    await bot.chat.answers_to(receipt)
    saved = bot.read("graphs/ship.json")
    assert saved["env"] == {"TOKEN": "hunter2-xyz"} and "Sink" in str(saved)
    assert "hunter2" not in str(bot.chat.received)


async def test_vision_asks_the_vision_model_about_a_picture(bot, provider):
    models = provider.model_json()
    bot.write("model.json", models | {"vision": {"openai:eyes": models["main"]["openai:stand-in"]}})
    Image.new("RGB", (8, 8), "red").save(bot.home.root / "agent_vm/a.png")
    provider.script(task("vision", name="a.png", content="Which colour?"), "Red.", "It is red.")
    await bot.chat.ask("look")
    _, seeing, after = provider.requests
    assert seeing.body["model"] == "eyes" and b"data:image/png" in seeing.raw
    assert after.body["messages"][-1]["content"] == "Red." and b"data:image" not in after.raw
    bot.write("agent_vm/a.txt", "words")
    assert "not a picture" in await result_of(bot, task("vision", name="a.txt"))


async def test_a_graph_whose_agent_starts_a_successor_does_not_go_on_for_ever(bot, provider):
    def start_another(request):
        results = [each["content"] for each in request.body["messages"] if each["role"] == "tool"]
        return results[-1] if results else task("add", graph_name="work")

    provider.default = start_another
    bot.write("graphs/work.json", working())
    await bot.chat.ask("/bind")
    await start(bot, "work")
    await bot.chat.gets("5 runs in a row")
    assert len(bot.rows("SELECT 1 FROM runs")) == 6


def summarising(*wires, kind="agent_loop", **config):
    nodes = {"in": ("task_input", {"global_vars": ["url"]}), "step": (kind, config)}
    return graph(nodes, *wires)


async def test_the_guide_describes_every_port(bot):
    guide = await result_of(bot, task("save_graph"))
    for kind in (await bot.parts.node_types.current()).values():
        for port in (*kind.schema.inputs, *kind.schema.outputs):
            is_variable = port.dynamic_rules and port.dynamic_rules.method == "variables"
            assert is_variable or (port.description and port.description in guide), port


async def test_a_plausible_graph_that_cannot_work_is_refused_with_the_fix(bot):
    def python(code):
        return {"kind": "python_runner", "code": code, "input_vars": ["u"], "output_vars": ["n"]}

    for config, fix in [
        ({"messages": "Summarise {{url}}"}, 'Add an edge to this node\'s input "url"'),
        ({"agentloop": "You are a careful editor."}, "start of messages"),
        ({"agentloop": "Role: careful editor"}, "start of messages"),
        ({"agentloop": "资深编辑"}, "start of messages"),
        ({"task_done_info": "A summary of the page, in two sentences"}, "names the fields"),
        ({"task_done_info": "完成后返回三个要点"}, "names the fields"),
        ({"model": "gpt-4"}, 'no model "gpt-4"'),
        (python("print(len(u))"), 'outputs["n"] = '),
        (python("def main(u):\n    return {'n': len(u)}"), "nothing calls"),
        (python("return len(u)"), "cannot return"),
        (python("n = len('{{ u }}')"), 'inputs["u"]'),
    ]:
        content = summarising("in.url > step.trigger", **{"messages": "Work"} | config)
        assert fix in await result_of(bot, task("save_graph", graph_name="g", content=content))


async def test_an_agent_gets_its_instruction_its_wires_and_its_model(new_bot, provider):
    models = provider.model_json()["main"]
    new_bot.write("model.json", {"main": models | {"openai:big": models["openai:stand-in"]}})
    bot = await new_bot.start()
    for written, port, wanted in [
        ("Summarise {{url}} now", "url", "Summarise a {{ b }} now"),
        ("Translate this:", "messages", "Translate this:\n\na {{ b }}"),
        ("Put {{ messages }} into French", "messages", "Put a {{ b }} into French"),
        ('Give {{"a": 1}} for', "messages", 'Give {{"a": 1}} for\n\na {{ b }}'),
    ]:
        content = summarising(f"in.url > step.{port}", messages=written, model="big")
        bot.write("graphs/g.json", content)
        await milestone(bot.chat, await start(bot, "g a {{ b }}"), ": done")
        request = provider.requests[-1]
        assert wanted in request.new_texts[0] and request.body["model"] == "big"


async def test_other_nodes_warn_of_braces_and_of_a_text_that_a_wire_replaces(bot):
    async def warnings(*wires, **config):
        content = summarising(*wires, kind="file_writer", **config)
        return str(list(map(str, (await bot.parts.graphs.check("g", content)).warnings)))

    assert "no template" in await warnings(content="x", file_path="{{ url }}.txt")
    assert "is ignored" in await warnings("in.url > step.content", content="x", file_path="a")
    assert await warnings("in.url > step.content", file_path="a") == "[]"
