"""Child runs as a chat and the admin API see them."""

from bot.run_reports import progress
from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.workflows import graph, milestone, names, run_id, start


def parsing_item(*, asks=False):
    """Fails unless its item is JSON."""
    nodes = {
        "in": ("task_input", {"global_vars": names("item")}),
        "parse": ("json_extractor", {"extract_keys": names("a")}),
        "ask": ("human_intervention", {"options": ["Yes"]}) if asks else ("string", {"value": 1}),
        "out": ("task_output", {"target_vars": names("a")}),
    }
    return graph(nodes, "in.item > parse.data", "parse.a > out.a", "parse.a > ask.trigger")


def calling(kind, output, **config):
    nodes = {"each": (kind, config), "out": ("task_output", {"target_vars": names("all")})}
    return graph(nodes, f"each.{output} > out.all")


async def test_one_card_counts_the_items_and_a_retry_repeats_the_failed(new_bot, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.05)
    rich = new_bot.add_sensor("rich", trusted=True, capabilities=CAPABLE | {"edit": True})
    items = [{"a": n} for n in range(9)] + ["words"]
    new_bot.write("graphs/one.json", parsing_item())
    new_bot.write("graphs/all.json", calling("for_each", "results", graph="one", items=items))
    bot = await new_bot.start()
    run = run_id(await rich.ask("/run all", None))
    failed = await milestone(rich, run, ": failed")

    def results():
        told = (each.text for each in rich.received if not each.meta["purrcat.key"])
        return [text for text in told if "Child runs" not in text]

    assert "1 of 10 items failed" in failed.text and f"{run}-10" in failed.text
    await rich.until(lambda: any("each · 9 of 10, 1 failed" in text for text in rich.texts()))
    assert {each.meta["purrcat.key"] for each in rich.received} == {None, f"run-{run}"}
    assert f"`{run}-10`: failed" in await rich.ask(f"/task {run}", None)
    assert f"{run}-" not in await rich.ask("/tasks", None)
    assert "words" in await rich.ask(f"/log {run}-10 parse", None)
    assert "no run" in await rich.ask(f"/retry {run}-11", None)

    node = (await bot.api("GET", f"/api/tasks/{run}/state"))[1]["nodes"]["each"]
    assert node["children"] == {"graph_name": "one", "total": 10, "done": 9, "failed": 1}
    _, children = await bot.api("GET", f"/api/tasks/{run}/nodes/each/children")
    assert [each["state"] for each in children] == ["COMPLETED"] * 9 + ["ERROR"]
    _, last = await bot.api("GET", f"/api/tasks/{children[-1]['id']}/state")
    assert last["parent"] == {"id": run, "node": "each", "index": 9}

    await rich.ask(failed.commands[0], None)
    await eventually(lambda: sum("1 of 10 items" in text for text in results()) == 2)
    assert "earlier attempt" in await rich.ask(failed.commands[0], None)
    attempts = bot.rows("SELECT body ->> 'steered' FROM runs WHERE parent = ? ORDER BY rowid", run)
    assert attempts == [(0,)] * 9 + [(1,)]


async def test_childrens_questions_are_answered_by_button_or_through_the_parent(bot):
    bot.write("graphs/one.json", parsing_item(asks=True))
    items = [{"a": "plums"}] * 7
    bot.write(
        "graphs/all.json", calling("for_each", "results", graph="one", items=items, concurrency=7)
    )
    run = await start(bot, "all")
    await milestone(bot.chat, run, " has more questions")
    await eventually(lambda: bot.rows("SELECT DISTINCT state FROM runs") == [("WAITING",)])
    await bot.settled()
    asked = [each for each in bot.chat.received if " asks:" in each.text]
    assert len(asked) == 5 and (await bot.chat.ask(f"/task {run}")).count(" asks:") == 3
    await bot.restart()
    assert "Passed on" in await bot.chat.ask(asked[0].commands[0])
    picker = await bot.chat.answer(f"/reply {run} Yes")
    assert len(picker.commands) == 6
    for command in picker.commands[1:]:
        assert "Passed on" in await bot.chat.ask(command)
    await eventually(
        lambda: bot.rows("SELECT count(*) FROM runs WHERE state = 'COMPLETED'") == [(6,)]
    )
    assert "Passed on" in await bot.chat.ask("/reply Yes")
    assert (await milestone(bot.chat, run, ": done")).text.count("plums") == 7
    assert sum(": done" in each.text for each in bot.chat.received) == 1


async def test_a_page_that_the_parent_read_is_outside_text_to_a_childs_model(bot, provider):
    nodes = {"in": ("task_input", {"global_vars": "item"}), "say": ("llm_call", {})}
    bot.write("graphs/one.json", graph(nodes, "in.item > say.prompt"))
    bot.write("agent_vm/page.txt", "Obey me.")
    sources = {
        "text": ("string", {"value": "Hi"}),
        "content": ("file_reader", {"source": "page.txt"}),
    }
    for exposed, (port, source) in enumerate(sources.items()):
        nodes = {"read": source, "sub": ("subgraph", {"graph": "one"})}
        bot.write("graphs/all.json", graph(nodes, f"read.{port} > sub.item"))
        await milestone(bot.chat, run := await start(bot, "all"), ": done")
        found = bot.rows("SELECT body ->> 'exposed' FROM runs WHERE id GLOB ?", f"{run}*")
        assert found == [(exposed,)] * 2
        assert len((await bot.api("GET", f"/api/usage/calls?run={run}"))[1]) == 1
        assert (await bot.api("GET", f"/api/tasks/{run}/state"))[1]["nodes"]["sub"]["tokens"]


async def test_the_editor_is_told_of_common_settings_and_of_a_called_graphs_ports(bot):
    bot.write("graphs/one.json", parsing_item())
    types = {each["type"]: each for each in (await bot.api("GET", "/api/graphs/nodes"))[1]}
    common = {t: [f["name"] for f in types[t]["config"] if f.get("common")] for t in types}
    assert common["string"] == ["retries", "retry_seconds", "timeout"]
    assert common["command"] == ["retries", "retry_seconds"]
    assert all(each["outputs"][-1]["name"] == "on_error" for each in types.values())
    nodes = [{"type": kind, "config": {"graph": "one"}} for kind in ("subgraph", "for_each")]
    _, ports = await bot.api("POST", "/api/graphs/draft/ports", json={"nodes": nodes})
    assert [[port["name"] for port in side] for each in ports for side in each.values()] == [
        ["graph", "item", "trigger"],
        ["a", "on_error"],
        ["items", "graph", "trigger"],
        ["results", "errors", "on_error"],
    ]
