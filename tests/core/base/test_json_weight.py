import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.base.json_weight import Scale, outweighs
from core.base.texts import Problem
from core.config.document import Bounds, parse_json, parse_yaml
from core.harness.values import as_list, parse

MB = 2**20
TEXTS = st.text('a",[{\\\n', max_size=6)
DATA = st.recursive(
    TEXTS | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
)


def members(data):
    """An empty container counts as having one."""
    if not isinstance(data, list | dict):
        return 0
    inner = data.values() if isinstance(data, dict) else data
    return max(len(data), 1) + sum(map(members, inner))


@given(DATA, st.integers(1, 7))
def test_only_structure_counts_wherever_the_text_is_cut(data, step):
    raw, scale = json.dumps(data).encode(), Scale()
    for start in range(0, len(raw), step):
        scale.add(raw[start : start + step])
    assert scale.weight == 128 * members(data)


@pytest.mark.parametrize("escaped", [True, False])
def test_an_emoji_weighs_on_its_own_string_alone(escaped):
    def line(*texts):
        return json.dumps(texts, ensure_ascii=escaped).encode()

    assert not outweighs(line("A" * MB, "a caption 🐈", "中文" * 100_000), MB)
    assert outweighs(line("A" * MB + "🐈"), MB)
    assert outweighs(line(*["A" * 1000 + "🐈"] * 1000), MB)


def test_a_file_or_a_request_of_too_many_values_is_refused_unparsed():
    broken_at_its_end = "[" + "[]," * 300_000
    with pytest.raises(Problem, match=r"too many values.*config_bytes"):
        parse_json("a.json", broken_at_its_end, Bounds())
    with pytest.raises(Problem, match="line 1"):
        parse_json("a.json", broken_at_its_end, Bounds(size=20 * MB))


def test_yaml_is_bounded_by_its_nodes(monkeypatch):
    monkeypatch.setattr(Bounds, "yaml_nodes", 100)
    assert len(parse_yaml("a.yaml", "- a\n" * 99, Bounds()).data) == 99
    with pytest.raises(Problem, match=r"line 101.*too many values"):
        parse_yaml("a.yaml", "- a\n" * 200, Bounds())


def test_a_node_refuses_json_of_too_many_values_but_not_text_with_many_commas():
    for read in (parse, as_list):
        with pytest.raises(Problem, match="too many values"):
            read("[" + "[]," * 300_000 + "[]]")
    for text in ("1," * 600_000, "[INFO] " + "a," * 600_000):
        assert as_list(text) == [text]
