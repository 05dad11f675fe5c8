import json

import pytest

from tests.core.harness.nodes.bench import named


async def test_input_and_output_pass_on_only_the_named_values(bench):
    given = {"a": None, "other": 2, "trigger": True}
    outputs = await bench.gives("task_input", {"global_vars": named("a", "b")}, given)
    assert outputs == {"a": None, "started_by": ""}
    assert await bench.gives("task_output", {"target_vars": ["a", "b"]}, given) == {"a": None}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("hello", {"text": "hello"}),
        (" 42 ", {"text": " 42 ", "number": 42, "json": 42}),
        (2.5, {"text": "2.5", "number": 2.5, "json": 2.5}),
        ("False", {"text": "False", "boolean": False}),
        ("NaN", {"text": "NaN"}),
        ({"猫": [1]}, {"text": '{"猫": [1]}', "json": {"猫": [1]}}),
        (None, {"text": ""}),
    ],
)
async def test_value_comes_in_each_form_that_it_has(bench, value, expected):
    assert await bench.gives("string", {"value": value}) == expected


async def test_env_is_the_graphs_and_never_the_services(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "of-the-service")
    config = {"exposed_keys": named("TOKEN")}
    assert await bench.gives("env_loader", config, env={"TOKEN": "t", "B": 1}) == {"TOKEN": "t"}
    assert "no value for TOKEN" in await bench.fails("env_loader", config)


async def test_message_has_a_role_that_a_model_knows(bench):
    outputs = await bench.gives("message_card_builder", {"role": "System"}, {"content": {"a": 1}})
    assert outputs == {"message_list": [{"role": "system", "content": '{"a": 1}'}]}
    outputs = await bench.gives("message_card_builder", {"content": "Hi"})
    assert outputs == {"message_list": [{"role": "user", "content": "Hi"}]}
    assert 'Did you mean "user"' in await bench.faults("message_card_builder", role="usr")


@pytest.mark.parametrize(
    ("base", "more", "merged"),
    [([1], [[2]], [1, [2]]), (None, "[1]", [1]), ("ab", {"a": 1}, ["ab", {"a": 1}]), ("", 0, [0])],
)
async def test_appender_takes_lists_their_text_and_single_items(bench, base, more, merged):
    outputs = await bench.gives("appender", {}, {"base_list": base, "append_list": more})
    assert outputs == {"merged_list": merged}


async def test_built_json_prefers_edges_and_keeps_text_as_text(bench):
    pairs = [{"name": "a", "value": "x"}, {"name": "name", "value": 2}, {"name": "c"}]
    config = {"kv_pairs": pairs, "name": "An editor's label"}
    outputs = await bench.gives("json_builder", config, {"a": '", "b": "猫'})
    assert json.loads(outputs["json_string"]) == {"a": '", "b": "猫', "name": 2, "c": ""}


@pytest.mark.parametrize(
    "wrapping",
    ["%s", "\ufeff%s", "```json\r\n%s\r\n```", "Here:\n```\n%s\n```\nDone.", "```JSON%s```"],
)
@pytest.mark.parametrize("note", ["plain", "```py\nx\n```"])
async def test_json_is_found_inside_a_code_fence(bench, wrapping, note):
    data = wrapping % json.dumps({"note": note, "a": {"b": [0]}, "x.y": False})
    config = {"extract_keys": named("note", "a.b.0", "x.y", "note.0")}
    result = await bench.run("json_extractor", config, {"data": data})
    assert result.outputs == {"note": note, "a.b.0": 0, "x.y": False, "note.0": None}
    assert result.log == ['The data has no "note.0", so that output is null.']


@pytest.mark.parametrize("data", ["Sorry, no.", "", '{"a": NaN}', "[" * 100_000, 5, "[1]", None])
async def test_data_that_is_no_json_object_is_an_error(bench, data):
    assert "JSON" in await bench.fails("json_extractor", {"extract_keys": ["a"]}, {"data": data})


@pytest.mark.parametrize(
    ("a", "operator", "b", "holds"),
    [
        ("10", ">", "9", True),
        (" 1.0\n", "==", 1, True),
        ("1e3", "<=", "999", False),
        ("12345678901234567891", "!=", "12345678901234567892", True),
        ("2026-01-02", "<", "2026-01-10", True),
        (0.1, ">=", "0.1", True),
        ("nan", "==", "nan", True),
        (True, "==", "True", True),
        (True, "==", 1, False),
        ("Yes", "==", "yes", False),
        ({"a": 1}, "==", '{"a":1}', True),
        ([10, "b"], "contains", "1", False),
        ([10, "b"], "contains", "10", True),
        ("通过了", "not_contains", "通过", False),
        (1234, "startswith", 12, True),
        ("a.pdf\n", "EndsWith", ".pdf", True),
        (0, "is_empty", None, False),
        (" \n", "is_empty", None, True),
        (None, "is_empty", None, True),
        ([], "not_empty", None, False),
        ("order 123", "regex_match", r"\d{3}$", True),
        ("order", "regex_match", r"\d", False),
    ],
)
async def test_if_sends_its_value_one_way(bench, a, operator, b, holds):
    outputs = await bench.gives("if_else_router", {"operator": operator, "var_b": b}, {"var_a": a})
    assert outputs == {str(holds): a}


async def test_bad_operator_and_pattern_are_found_before_a_run_and_during_one(bench):
    assert 'Did you mean "contains"' in await bench.faults("if_else_router", operator="contain")
    assert "not valid" in await bench.faults("if_else_router", operator="regex_match", var_b="(")
    assert not await bench.faults("if_else_router", var_b="(")
    wired = {"var_a": "a", "var_b": "("}
    assert "not valid" in await bench.fails("if_else_router", {"operator": "regex_match"}, wired)


@pytest.mark.parametrize(("value", "port"), [("1.0", "one"), ("go\n", "go"), ("one", "default")])
async def test_switch_takes_the_first_equal_case(bench, value, port):
    cases = [{"name": "one", "value": 1}, {"name": "uno", "value": "1"}, {"name": "go"}]
    outputs = await bench.gives("switch_router", {"cases": cases}, {"match_value": value})
    assert outputs == {port: value}
