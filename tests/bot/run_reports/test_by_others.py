import pytest

from tests.fakes.bot import eventually
from tests.fakes.workflows import asking, graph, milestone, parsing


async def in_state(bot, run, wanted):
    async def reached():
        state = (await bot.api("GET", f"/api/tasks/{run}/state"))[1]
        return state["state"] == wanted and state

    return await eventually(reached)


async def launched(bot, name, **more):
    return (await bot.api("POST", "/api/tasks/run", json={"graph_name": name, **more}))[1][
        "task_id"
    ]


async def test_a_graph_is_saved_whole_read_back_and_listed(bot):
    written = asking() | {"editor": {"zoom": 2}}
    assert (await bot.api("POST", "/api/graphs/ship", json=written))[0] == 200
    assert await bot.api("GET", "/api/graphs/ship") == (200, written)
    listed = {each["name"]: each["bundled"] for each in (await bot.api("GET", "/api/graphs"))[1]}
    assert (listed["ship"], listed["hello"]) == (False, True)
    types = {each["type"] for each in (await bot.api("GET", "/api/graphs/nodes"))[1]}
    assert types == set(await bot.parts.node_types.current()) > {"agent_loop", "for_each"}

    status, body = await bot.api("POST", "/api/graphs/ship", json=graph({"a": ("nope", {})}))
    assert status == 400 and 'node "a"' in body["error"]["message"]
    assert bot.read("graphs/ship.json") == written


async def test_a_run_from_the_api_reports_to_the_owner_and_is_steered(bot):
    bot.write("graphs/ship.json", asking())
    run = await launched(bot, "ship", task_name="Release")
    waiting = await in_state(bot, run, "WAITING")
    assert waiting["nodes"]["ask"]["question"]["options"] == ["Yes"]
    await bot.chat.ask("/bind")
    assert "**Release**" in (await milestone(bot.chat, run, " asks")).text

    await bot.api("POST", f"/api/tasks/{run}/submit", json={"node_id": "ask", "content": "Aye"})
    assert (await in_state(bot, run, "COMPLETED"))["outputs"] == {"reply": "Aye"}
    await milestone(bot.chat, run, ": done")
    assert "> Aye" in [line["text"] for line in (await bot.api("GET", f"/api/tasks/{run}/log"))[1]]

    await bot.api("POST", f"/api/tasks/{run}/nodes/ask/reset")
    await in_state(bot, run, "WAITING")
    assert (await bot.api("POST", f"/api/tasks/{run}/stop"))[1]["state"] == "CANCELLED"
    assert [each["id"] for each in (await bot.api("GET", "/api/tasks"))[1]] == [run]


async def test_reset_retries_a_failed_node(bot):
    bot.write("graphs/parse.json", parsing("not json"))
    run = await launched(bot, "parse")
    assert "JSON" in (await in_state(bot, run, "ERROR"))["nodes"]["parse"]["error"]
    bot.write("graphs/parse.json", parsing('{"a": 1}'))
    await bot.api("POST", f"/api/tasks/{run}/nodes/parse/reset")
    assert (await in_state(bot, run, "COMPLETED"))["outputs"] == {"a": 1}


async def test_a_malformed_request_is_never_a_500(bot):
    run = await launched(bot, "hello", inputs={"who": "Ann"})
    for method, path, body, status in [
        ("GET", "/api/graphs/..%2Fsettings", None, 404),
        ("POST", "/api/graphs/..%2Fevil", asking(), 400),
        ("POST", "/api/graphs/nodes", asking(), 400),
        ("POST", "/api/graphs/x", [1], 400),
        ("POST", "/api/tasks/run", {}, 400),
        ("POST", "/api/tasks/run", {"graph_name": "nope"}, 404),
        ("POST", "/api/tasks/run", {"graph_name": "hello", "inputs": {"who": 3}}, 400),
        ("GET", "/api/tasks/zzz9/state", None, 404),
        ("GET", f"/api/tasks/{run}/log?node=nope", None, 404),
        ("POST", f"/api/tasks/{run}/submit", {"node_id": "ask"}, 400),
        ("POST", f"/api/tasks/{run}/nodes/nope/reset", None, 404),
    ]:
        assert (await bot.api(method, path, json=body))[0] == status, path
    assert list(bot.home.root.rglob("evil*")) == []


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_sensor_launches_only_open_graphs_unless_it_is_trusted(new_bot, trusted):
    feed = new_bot.add_sensor("feed", capabilities={"observe": True}, trusted=trusted)
    new_bot.write("graphs/ship.json", asking())
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    assert ("result" in await feed.call("_purrcat/launch_task", {"graph_name": "ship"})) == trusted
    await bot.chat.gets("Ship it?" if trusted else "feed could not start a graph")

    launch = {"graph_name": "hello", "inputs": {"who": "Ann"}, "_meta": feed.origin(None)}
    run = (await feed.request("_purrcat/launch_task", launch))["task_id"]
    assert await feed.request("_purrcat/launch_task", launch) == {"launched": True}
    await bot.chat.ask((await milestone(bot.chat, run, " asks")).commands[0])
    await milestone(bot.chat, run, ": done")
    assert len(bot.rows("SELECT 1 FROM runs")) == 1 + trusted
    assert (bot.home.root / "agent_vm/order.txt").exists() == trusted


async def test_a_stranger_launches_nothing(bot):
    launch = {"graph_name": "hello", "inputs": {"who": "Eve"}, "_meta": bot.chat.origin("eve")}
    assert "error" in await bot.chat.call("_purrcat/launch_task", launch)
    assert bot.rows("SELECT 1 FROM runs") == []
