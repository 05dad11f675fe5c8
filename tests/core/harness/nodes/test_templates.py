import asyncio
import contextlib

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Environment

from core.harness import evaluator
from core.harness.node_types import templates


async def render(bench, template, **values):
    return (await bench.gives("template_renderer", {"template": template}, values))["rendered_text"]


def evaluators():
    children = psutil.Process().children()
    found = []
    for each in children:
        with contextlib.suppress(psutil.NoSuchProcess):  # It may leave at any moment.
            found += [each] if "evaluate.py" in str(each.cmdline()) else []
    return found


@pytest.mark.parametrize("prefix", ["", "{# Not plain. #}"])
async def test_values_read_the_same_in_plain_and_full_templates(bench, prefix):
    template = prefix + "{{a}}|{{ 名字 }}|{{b}}|{{c}}|{{d}}|{{absent}}\n"
    text = await render(bench, template, a="{{ b }} <i>", 名字={"猫": [1]}, b=None, c=True, d=2.5)
    assert text == '{{ b }} <i>|{"猫": [1]}||true|2.5|'
    assert len(evaluators()) == bool(prefix)


@given(st.lists(st.sampled_from([*"{}%#-a \n\r", "{{", "}}", "{{a}}", "{{ none }}"])).map("".join))
def test_plain_templates_give_what_jinja_gives(source):
    if (parts := templates.plain_parts(source)) is not None:
        values = {name: f"<{name}>" for name in parts[1::2]}
        parts[1::2] = map(values.get, parts[1::2])
        assert "".join(parts) == Environment().from_string(source).render(values)


async def test_loops_and_filters_share_one_process(bench):
    loop = "{% for item in order.items %}{{ loop.index }}. {{ item | upper }} {% endfor %}"
    assert await render(bench, loop, order={"items": ["a", "b"]}) == "1. A 2. B "
    before = evaluators()
    assert await render(bench, "{{ a.b.c | default('none') }}") == "none"
    assert evaluators() == before


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("{{ b }} {{a}} {{ b }}", ["b", "a"]),
        ("{% for x in items %}{{ x.y }}{{ loop.index }}{% endfor %}", ["items"]),
        ("{% if not done %}{{ 名字 | upper }}{% endif %}", ["done", "名字"]),
        ("{% set n = 2 %}{{ n }}{{ range(n) }}{{ who }}", ["who"]),
    ],
)
async def test_editors_pattern_finds_the_same_ports_as_the_parser(bench, template, names):
    kind, config = await bench.types.find("template_renderer"), {"template": template}
    assert list(kind.schema.ports(config).inputs) == ["template", *names, "trigger"]
    rule = kind.schema.inputs[1].dynamic_rules.model_copy(update={"method": "regex"})
    assert list(dict.fromkeys(rule.names(config))) == names


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("{% set n = n | int %}{{ a | join(sep) }}", ("n", "a", "sep")),
        ("{% for x in x %}{% endfor %}{% with y = y %}{{ y }}{% endwith %}", ("x", "y")),
        ("{% macro m(a) %}{{ a }}{% endmacro %}{{ m(b) }}{% raw %}{{ c }}{% endraw %}", ("b",)),
        ("{{ 9 ** 9 ** 9 }}{{ a }}", ("a",)),
    ],
)
def test_variables_are_found_without_running_anything(template, names):
    assert templates.variables(template) == names


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("a\n{{ b", "line 2"),
        ("{{ a | shout }}", "no filter named 'shout'"),
        ("{{" + "(" * 5000, "nested too deeply"),
        ("x" * 200_001, "200000 characters"),
    ],
    ids=["unclosed", "filter", "deep", "long"],
)
async def test_bad_template_is_a_fault(bench, template, words):
    assert words in await bench.faults("template_renderer", template=template)


@pytest.mark.parametrize(
    "template",
    ["{{ a.__class__ }}", "{{ range.__globals__ }}", "{{ '{0.__class__}'.format(a) }}"],
)
async def test_template_cannot_reach_pythons_internals(bench, template):
    error = await bench.fails("template_renderer", {"template": template}, {"a": "x"})
    assert "not available to templates" in error


async def test_runaways_are_stopped_while_other_nodes_go_on(bench, monkeypatch):
    monkeypatch.setattr(evaluator, "SECONDS", 0.7)
    pattern = {"operator": "regex_match", "var_a": "a" * 50 + "!", "var_b": "(a+)+$"}
    power = asyncio.create_task(bench.fails("template_renderer", {"template": "{{ 9**(9**9) }}"}))
    assert "regular expression was stopped" in await bench.fails("if_else_router", pattern)
    assert "template was stopped" in await power
    hoard = {"template": "{{ ('x' * n) | length }}", "n": 2**60}
    assert "too much memory" in await bench.fails("template_renderer", hoard)
    assert await render(bench, "{{ 1 + 1 }}") == "2"


@pytest.mark.parametrize("template", ["{{a}}{{a}}", "{% for c in a %}{{a}}{% endfor %}"])
async def test_text_past_the_limit_is_refused(bench, template):
    bench.set(limits={"file_bytes": 1000})
    error = await bench.fails("template_renderer", {"template": template, "a": "x" * 600})
    assert "more than 1000 characters" in error


async def test_process_leaves_when_idle_and_is_replaced(bench, monkeypatch):
    monkeypatch.setattr(evaluator, "_IDLE_SECONDS", 0.2)
    assert await render(bench, "{{ 1 + 1 }}") == "2"
    while evaluators():
        await asyncio.sleep(0.02)
    assert await render(bench, "{{ 1 + 2 }}") == "3"


async def test_cancelling_ends_the_process(bench, monkeypatch):
    monkeypatch.setattr(evaluator, "SECONDS", 100)
    task = asyncio.create_task(render(bench, "{{ 9**(9**9) }}"))
    while not evaluators():
        await asyncio.sleep(0.02)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and not evaluators()
