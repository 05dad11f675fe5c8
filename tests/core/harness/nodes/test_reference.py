import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[4] / "docs/nodes.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", PAGE, re.MULTILINE | re.DOTALL))


def names_of(schema):
    """What each item of a section's lists begins with."""

    def label(port):
        if rule := port.dynamic_rules:
            return f"one for each in `{rule.watch_config}`"
        return f"`{port.name}`"

    wired = {port.name for port in schema.inputs}
    return {
        "In": [label(port) + " (required)" * port.required for port in schema.inputs],
        "Config": [f"`{field.name}`" for field in schema.config if field.name not in wired],
        "Out": [label(port) for port in schema.outputs],
    }


async def test_reference_has_every_type_with_its_ports_and_defaults(bench):
    types = await bench.types.current()
    assert set(SECTIONS) == set(types)
    for name, kind in types.items():
        section = SECTIONS[name]
        lists = dict(re.findall(r"^- (\w+): (.*)", section, re.M))
        for title, names in names_of(kind.schema).items():
            items = filter(None, lists.get(title, "").split("; "))
            assert [item.partition(",")[0] for item in items] == names, name
        assert ("Has side effects." in section) == kind.schema.side_effects, name
        for field in kind.schema.config:
            assert not field.default or f"`{field.default}` (default)" in section, name
            assert all(f"`{option}`" in section for option in field.options), name


@pytest.mark.parametrize(("text", "count"), [("A cat is a cat", 3), ("", 0)])
async def test_worked_node_runs_as_printed(bench, home, text, count):
    for path, content in re.findall(r"^`(nodes/\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.M | re.S):
        (home.root / path).parent.mkdir(parents=True, exist_ok=True)
        (home.root / path).write_text(content, "utf-8")
    result = await bench.run("word_count", {}, {"text": text})
    assert (result.outputs, result.log) == ({"count": count}, [f"INFO: {count} words"])
