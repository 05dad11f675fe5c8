import pytest

from core.tools.arguments import Arguments
from core.tools.tool import ToolError


class Query(Arguments):
    top_k: int = 0


class Call(Arguments):
    topk: int = 0
    query: Query | None = None


@pytest.mark.parametrize("name", ["topk", "top_k", "topK", "Top-K"])
def test_any_spelling_of_a_name_is_taken_at_any_depth(name):
    call = Call.parse({name: 1, "query": {name: 2}})
    assert (call.topk, call.query.top_k) == (1, 2)


@pytest.mark.parametrize("names", [("topk", "top_k"), ("topK", "top_k")])
def test_two_spellings_of_one_name_are_refused(names):
    with pytest.raises(ToolError, match="top_k: no such argument; use topk"):
        Call.parse(dict(zip(names, (1, 2), strict=True)))
