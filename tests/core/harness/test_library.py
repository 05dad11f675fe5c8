import json

import pytest

from core.base.texts import Problem
from core.harness.definition.inputs import BadInputs, checked_inputs
from core.harness.definition.library import Conflict, UnknownGraph
from core.harness.definition.plan import InvalidGraph
from tests.fakes.runs import graph, node


async def test_the_home_wins_in_either_layout_and_env_json_is_read(rig):
    rig.write("../bundled/one.json", graph("a"))
    rig.write("../bundled/two/graph.json", graph("a"))
    rig.write("graphs/One/graph.json", graph("b", env={"A": 1, "B": 1}))
    rig.write("graphs/One/env.json", {"B": 2})
    entries = await rig.graphs.entries()
    assert [(each.name, each.bundled) for each in entries] == [("One", False), ("two", True)]
    assert (await rig.graphs.plan("ｏｎｅ")).graph.env == {"A": 1, "B": 2}


async def test_a_broken_edit_keeps_the_last_good_version_and_is_reported_once(rig):
    rig.write("graphs/g.json", graph("a"))
    good = await rig.graphs.plan("g")
    rig.write("graphs/g.json", '{"nodes": [],}')
    assert await rig.graphs.plan("g") is good
    assert "comma" in str((await rig.graphs.find("g")).problem)
    assert len(rig.reports) == 1


async def test_every_fault_is_given_with_its_node(rig):
    nodes = [*"abcd", "twice", "twice", node("odd", "strng"), node("unfed", need=None), "mid"]
    edges = ["a.x b.a", "b.x a.a", "b.x mid.a", "mid.x c.a", "c.x c.b"]
    edges += ["d.z twice.a", "d.x unfed.q", "d.x gone.a"]
    with pytest.raises(InvalidGraph) as raised:
        await rig.graphs.save("g", graph(nodes, *edges))
    blamed = [fault.node for fault in raised.value.faults]
    assert blamed == ["twice", "odd", "unfed", "d", "unfed", "d", "a", "b", "c"]
    assert '"string"' in str(raised.value)
    assert not (rig.home.root / "graphs").exists()


async def test_a_long_chain_needs_no_recursion_and_a_longer_one_is_refused(rig):
    names = [f"n{i}" for i in range(1500)]
    written = graph(names, *(f"n{i}.y n{i + 1}.a" for i in range(1499)))
    await rig.until(await rig.start(written), "COMPLETED", n1499="SKIPPED")
    await rig.limit(graph_nodes=1000)
    with pytest.raises(InvalidGraph, match=r"limits\.graph_nodes"):
        await rig.graphs.check("long", written)


async def test_saving_keeps_unknown_keys_and_notices_a_change_meanwhile(rig):
    written = {
        "zoom": 2,
        "nodes": [{"id": 1, "type": "string", "data": {"value": "v", "color": 3}}],
    }
    first = await rig.graphs.save("我的", written, "")
    assert json.loads((rig.home.root / "graphs/我的.json").read_text()) == first.data == written
    assert first.plan.graph.nodes["1"].config["value"] == "v"
    await rig.graphs.save("我的", graph("a"), first.stamp)
    for stale in (first.stamp, ""):
        with pytest.raises(Conflict):
            await rig.graphs.save("我的", graph("b"), stale)


@pytest.mark.parametrize("name", ["../settings", "a/b", "/tmp/x", "..", "", "env", "a\0"])
async def test_a_name_cannot_leave_the_folder(rig, name):
    with pytest.raises(UnknownGraph):
        await rig.graphs.find(name)
    with pytest.raises(Problem, match="A graph's name"):
        await rig.graphs.save(name, graph("a"))


async def test_inputs_are_checked_and_typed_ones_coerced(rig):
    kinds = {"n": "number", "i": "integer", "b": "boolean", "l": "list", "s": "string"}
    schema = {name: {"type": kind} for name, kind in kinds.items()} | {"d": {"default": 7}}
    checked = (await rig.graphs.check("g", graph("a", global_schema=schema))).graph
    typed = {"N": "2.5", "i": "３", "b": "是", "l": '["A"]', "s": "007"}
    meant = {"n": 2.5, "i": 3, "b": True, "l": ["A"], "s": "007", "d": 7}
    assert checked_inputs(checked, typed, as_text=True) == meant
    with pytest.raises(BadInputs) as raised:
        checked_inputs(checked, {"n": True, "i": "3", "b": False, "l": [], "extra": 1})
    assert (len(raised.value.faults), raised.value.missing) == (3, ["s"])
    with pytest.raises(BadInputs, match="n must be a number"):
        checked_inputs(checked, typed | {"N": "nan"}, as_text=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
async def test_a_graph_reads_the_same_however_it_was_saved(rig, encoding):
    text = json.dumps(graph("a", description="问候"), ensure_ascii=False, indent=1)
    rig.write("graphs/g.json", "")
    (rig.home.root / "graphs/g.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert (await rig.graphs.plan("g")).graph.description("en") == "问候"


@pytest.mark.parametrize("broken", ["graph.json", "env.json"])
async def test_the_last_good_version_survives_a_restart_until_the_graph_is_deleted(rig, broken):
    rig.write("graphs/one/graph.json", graph("a"))
    rig.write("graphs/one/env.json", {"KEY": "planted"})
    good = await rig.graphs.plan("one")
    rig.write(f"graphs/one/{broken}", "{oops")
    await rig.crash()
    entry = await rig.graphs.find("one")
    assert entry.plan.version == good.version and entry.problem
    assert "still in use" in str(rig.reports[-1])
    (rig.home.root / "graphs/one/graph.json").unlink()
    await rig.crash()
    await rig.graphs.entries()
    assert list((rig.home.state / "graphs").iterdir()) == []
