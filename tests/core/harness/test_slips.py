"""Settings and answers, as people and models write them."""

import pytest

from core.base.texts import Problem
from core.harness.definition.inputs import as_typed
from core.harness.fields import fields_of
from core.harness.runs.answers import read_reply
from core.harness.runs.records import Question
from core.harness.values import duration_in
from tests.fakes.runs import graph, node


def test_a_duration_may_have_a_unit():
    for written, seconds in {"90": 90, "10m": 600, "1.5 Hours": 5400, "２天": 172_800}.items():
        assert duration_in({"deadline": written}, "deadline") == seconds
    for written in ("1 month", "5ms", "-1h", "1..2h", "367d"):
        with pytest.raises(Problem, match="such as 10m"):
            duration_in({"deadline": written}, "deadline")


def test_a_typed_number_may_have_commas_between_thousands():
    typed = ["1,200", "１２，０００.５", "1,20", "0,200"]
    assert [as_typed(each, "number") for each in typed] == [1200, 12_000.5, "1,20", "0,200"]


@pytest.mark.parametrize("setting", ["prompt_message", "prompt"])
async def test_a_question_takes_variables(rig, setting):
    ask = node("ask", "human_intervention", **{setting: "Pay {{ amount }}?"})
    nodes = [node("sum", "string", value="{{ 7 * 6 }}"), ask]
    records = await rig.until(await rig.start(graph(nodes, "sum.text ask.amount")), "WAITING")
    assert records["ask"].question.text == "Pay {{ 7 * 6 }}?"
    with pytest.raises(Problem, match="another name"):
        ask = node("ask", "human_intervention", **{setting: "{{ answered_by }} agrees. And you?"})
        await rig.graphs.check("claim", graph([nodes[0], ask], "sum.text ask.answered_by"))


def test_a_line_for_each_field_may_leave_out_the_optional_ones_at_the_end():
    fields = fields_of({"fields": ["done", "next", {"name": "blockers", "required": False}]})
    form = Question("?", fields=tuple(fields))
    assert read_reply(form, "cart\ntax").fields == {"done": "cart", "next": "tax", "blockers": None}
    for typed in ("cart", "a\nb\nc\nd"):
        with pytest.raises(Problem, match="cannot tell which field"):
            read_reply(form, typed)
