import json
import shutil
import sys
import time

import pytest

from core.harness.node_types import loader
from tests.core.harness.nodes.bench import Bench, named


@pytest.fixture
async def bench(home):
    async with Bench(home) as bench:
        yield bench


async def test_built_in_types_are_described_in_both_languages_and_valid_as_they_come(bench):
    for name, kind in (await bench.types.current()).items():
        schema = kind.schema
        for part in (schema, *schema.inputs, *schema.outputs, *schema.config):
            assert part.description and part.description_zh, (name, part.name)
        assert schema.name_zh and not kind.faults({}), name


async def test_ports_follow_the_configuration(bench):
    ports = (await bench.types.find("switch_router")).schema.ports({"cases": named("a", "b")})
    assert list(ports.outputs) == ["a", "b", "default", "on_error"]
    required = {name: port.required for name, port in ports.inputs.items()}
    assert required == {"match_value": True, "trigger": False}


@pytest.mark.parametrize("cases", [5, {"a": 1}, [{"value": 1}], [[]]])
async def test_list_without_names_is_a_fault(bench, cases):
    assert "cases must be a list" in await bench.faults("switch_router", cases=cases)


async def test_editors_keys_are_not_the_values_of_inputs(bench):
    config = {"template": "{{name}} {{who}}", "name": "Label", "who": "", "other": 1}
    presets = (await bench.types.find("template_renderer")).schema.presets(config)
    assert presets == {"template": config["template"], "who": ""}


@pytest.mark.parametrize(
    "inputs",
    [{"a": {"type": "string", "required": True}}, [{"name": "a", "Required": "true"}]],
)
async def test_own_schema_is_read_in_either_form(bench, inputs):
    rule = {"watch_config": "text", "method": "regex", "pattern": r"<(\w+)>"}
    bench.add_node(
        "mine", "pass", {"inputs": inputs, "outputs": [{"name": "x", "dynamic_rules": rule}]}
    )
    kind = await bench.types.find("mine")
    ports = kind.schema.ports({"text": "<p> <q>"})
    assert ports.inputs["a"].required and list(ports.outputs) == ["p", "q", "on_error"]
    assert kind.schema.side_effects and kind.schema.type == "mine"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "gbk"])
async def test_own_node_is_read_as_people_save_it(bench, codec):
    folder = bench.add_node("mine", "return {'a': '你好'}\n")
    (folder / "mine.json").write_text(json.dumps({"name": "问候"}, ensure_ascii=False), "utf-8")
    for file in folder.iterdir():
        file.write_bytes(file.read_text("utf-8").replace("\n", "\r\n").encode(codec))
    assert await bench.gives("mine") == {"a": "你好"}
    assert (await bench.types.find("mine")).schema.name == "问候"


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("node.py", "\nimport absent_package", "node.py, line 2: ModuleNotFoundError"),
        ("node.py", "def (", "line 1: SyntaxError"),
        ("node.py", "raise SystemExit(1)", "SystemExit"),
        ("node.py", "Node = 1", "class Node(BaseNode)"),
        ("node.py", None, "node.py is missing"),
        ("broken.json", '{"inputs": [],}', "broken.json, line 1"),
        ("broken.json", '{"inputs": 5}', "inputs must be a list"),
        ("broken.json", '{"config": [{"name": "n", "default": NaN}]}', "must be a number"),
        ("broken.json", None, "broken.json is missing"),
    ],
)
async def test_node_that_does_not_load_is_reported_once_and_harms_no_other(
    bench, file, content, words
):
    path = bench.add_node("broken", "pass") / file
    path.write_text(content) if content else path.unlink()
    bench.add_node("sound", "return {'a': 1}")
    assert await bench.gives("sound") == {"a": 1}
    assert words in await bench.fails("broken")
    assert [words in str(report) for report in bench.reports] == [True]


async def test_numbers_and_booleans_saved_as_text_arrive_as_meant(bench):
    fields = {"n": {"type": "number", "default": "2"}, "on": "boolean", "id": "string"}
    bench.add_node("mine", "return self.config", {"config": fields})
    assert await bench.gives("mine", {"on": "False", "id": "7"}) == {"n": 2, "on": False, "id": "7"}


async def test_import_that_hangs_is_given_up(bench, monkeypatch):
    monkeypatch.setattr(loader, "IMPORT_SECONDS", 0.1)
    (bench.add_node("slow", "pass") / "node.py").write_text("import time; time.sleep(600)")
    assert "importing it took" in await bench.fails("slow")


async def test_edits_are_picked_up_and_a_bad_one_keeps_the_last_version(bench):
    folder = bench.add_node("mine", "return {'a': 1}")
    assert await bench.gives("mine") == {"a": 1}
    time.sleep(0.02)  # Past the file system's tick.
    bench.add_node("mine", "return {'a': 2}")
    assert await bench.gives("mine") == {"a": 2}
    bench.add_node("mine", "return (")
    assert await bench.gives("mine") == {"a": 2}
    assert "previous version of mine" in str(bench.reports[0])
    assert sorted(file.name for file in folder.iterdir()) == ["mine.json", "node.py"]
    assert "src" not in sys.modules
    shutil.rmtree(folder)
    assert 'no node type "mine"' in await bench.fails("mine")


async def test_own_node_can_import_a_file_beside_it(bench):
    folder = bench.add_node("mine", "from . import rates\nreturn {'a': rates.VAT}")
    (folder / "rates.py").write_text("VAT = 13")
    assert await bench.gives("mine") == {"a": 13}


async def test_built_in_type_cannot_be_replaced(bench):
    bench.add_node("string", "return {}")
    assert await bench.gives("string", {"value": "a"}) == {"text": "a"}
    assert "Rename the folder" in str(bench.reports[0])
    assert 'Did you mean "string"' in await bench.fails("strng")
