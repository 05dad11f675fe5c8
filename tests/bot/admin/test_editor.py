import re

import aiohttp

from bot.admin.editor_passes import CODE_SECONDS, PASS_SECONDS, Passes
from tests.fakes.bot import TOKEN, eventually

UNFED = {"nodes": [{"id": "a_", "type": "text_file_reader"}]}


async def signed_in(bot):
    code = (await bot.api("POST", "/api/editor/code"))[1]["code"]
    return (await bot.api("POST", "/editor/pass", code))[1]["pass"]


def test_a_code_works_once_and_codes_and_passes_end():
    now = [1000.0]
    passes = Passes(lambda: TOKEN, lambda: now[0])
    first, second, given = passes.new_code(), passes.new_code(), passes.new_pass()
    assert [passes.spend(first), passes.spend(first), passes.admits(second)] == [True, False, False]
    now[0] += CODE_SECONDS
    assert passes.admits(given) and not passes.spend(second)
    assert not any(map(passes.admits, ("", ".", f"9{given}", given[:-1], "猫.猫")))
    now[0] += PASS_SECONDS
    assert not passes.admits(given)


async def test_the_pages_pass_reaches_only_graphs_and_runs_and_outlives_a_restart(bot):
    given = await signed_in(bot)
    await bot.restart()
    for route in bot.service.interface.admin.app.router.routes():
        path = re.sub(r"\{.*?\}", "x", route.resource.canonical)
        if route.method != "HEAD" and path.startswith("/api/"):
            status = (await bot.api(route.method, path, given))[0]
            theirs = path.startswith(("/api/graphs", "/api/tasks"))
            assert status in ((200, 400, 404) if theirs else (403,)), path
    assert given.encode() not in bot.everything_stored()


async def test_the_page_comes_under_a_strict_policy_and_no_other_file_does(bot):
    async with aiohttp.request("GET", f"{bot.url}/editor") as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "trusted-types" in policy and "unsafe" not in policy
    for name in ("editor.py", "nothing.js", "base", "base/main.js"):
        assert (await bot.api("GET", f"/editor/{name}", None))[0] == 404


async def test_faults_name_their_nodes_whether_a_graph_is_checked_or_saved(bot):
    checked = (await bot.api("POST", "/api/graphs/draft/check", json=UNFED))[1]
    status, refused = await bot.api("POST", "/api/graphs/mine", json=UNFED)
    assert (status, refused["error"]["faults"]) == (400, checked["faults"])
    assert [fault["node"] for fault in checked["faults"]] == ["a_"]


async def test_a_draft_is_read_as_the_service_reads_it(bot):
    written = {"Nodes": [{"ID": 1, "Type": " string", "Mine": 2}]}
    written["Edges"] = [{"Source": 1, "target": "gone", "SourceHandle": "text"}]
    edge = {"source": "1", "target": "gone", "sourceHandle": "text", "targetHandle": "default"}
    read = {"nodes": [{"id": "1", "type": "string", "Mine": 2}], "edges": [edge]}
    assert await bot.api("POST", "/api/graphs/draft/read", json=written) == (200, read)


async def test_ports_follow_the_configuration(bot):
    template = {"template": "{% for x in xs %}{{ x ~ sep }}{% endfor %}"}
    nodes = [{"type": "template_renderer", "config": template}, {"type": "nope"}]
    known, unknown = (await bot.api("POST", "/api/graphs/draft/ports", json={"nodes": nodes}))[1]
    assert [port["name"] for port in known["inputs"]] == ["template", "xs", "sep", "trigger"]
    assert unknown is None


async def test_deleting_a_graph_keeps_a_copy_and_brings_a_bundled_one_back(bot, home):
    mine = {"nodes": [{"id": "mine", "type": "string"}]}
    await bot.api("POST", "/api/graphs/hello", json=mine)
    assert (await bot.api("DELETE", "/api/graphs/HELLO", await signed_in(bot)))[0] == 200
    assert (await bot.api("GET", "/api/graphs/hello"))[1]["name"] == "hello"
    assert [bot.read(path) for path in home.root.glob("state/edited/**/hello.json")] == [mine]
    status, refused = await bot.api("DELETE", "/api/graphs/hello")
    assert status == 404 and "bundled" in refused["error"]["message"]


async def test_a_run_goes_on_from_a_mended_node_once_and_knows_when_its_wires_have_changed(bot):
    def graph(divisor, port="number"):
        nodes = [{"id": "by", "type": "string", "config": {"value": divisor}}]
        nodes += [
            {"id": "div", "type": "template_renderer", "config": {"template": "{{ 6 // n }}"}}
        ]
        edge = {"source": "by", "sourceHandle": port, "target": "div", "targetHandle": "n"}
        return {"nodes": nodes, "edges": [edge]}

    async def ends_as(state):
        return (await bot.api("GET", f"{run}/state"))[1]["state"] == state

    await bot.api("POST", "/api/graphs/mine", json=graph("0"))
    started = await bot.api("POST", "/api/tasks/run", json={"graph_name": "mine"})
    run = f"/api/tasks/{started[1]['task_id']}"
    await eventually(lambda: ends_as("ERROR"))
    for port, rewired in (("json", True), ("number", False)):
        await bot.api("POST", "/api/graphs/mine", json=graph("2", port))
        mends = {"before": ["by"], "after": [], "again": ["by", "div"], "rewired": rewired}
        assert await bot.api("GET", f"{run}/nodes/div/mends") == (200, mends)
    body = {"mended": True, "attempt": 1}
    clicks = [await bot.api("POST", f"{run}/nodes/div/reset", json=body) for _ in range(2)]
    assert [status for status, _ in clicks] == [200, 400]
    await eventually(lambda: ends_as("COMPLETED"))
    assert (await bot.api("GET", f"{run}/nodes/div"))[1]["outputs"] == {"rendered_text": "3"}
    assert not (await bot.api("GET", f"{run}/state"))[1]["outdated"]
