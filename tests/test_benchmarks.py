from benchmarks.budgets import ROWS, measure
from benchmarks.scenarios import Sizes
from benchmarks.table import compare, render

TINY = Sizes(
    warm_up=1,
    turns=2,
    history=3,
    turns_after_history=2,
    chats=3,
    turns_per_chat=2,
    restarts=1,
    rest_seconds=0,
    turns_before_edits=1,
)


async def test_a_tiny_run_fills_every_row_and_judges_those_that_the_peer_has():
    report = await measure(list(ROWS), TINY)

    rows = report["rows"]
    assert [rows[name]["turns"] for name in ("turn", "history", "chats")] == [2, 2, 6]
    assert rows["history"]["messages_sent"] == 10
    assert "traffic" in rows["memory"]["sensors_rss_mib"]
    assert rows["prefix"] == {"kept": 3, "broken_by": []}

    size = {"bytes": rows["request"]["bytes"]}
    peer = {
        "first_request": {"system_prompt": size, "tool_schemas": size},
        "edits": {"SOUL.md": {"exact_extensions": 1}, "load_average": 0.5},
    }
    report["verdicts"] = compare(rows, peer)
    assert report["verdicts"] == {
        "request.bytes": {"peer": 2 * size["bytes"], "ratio": 0.5, "met": False},
        "prefix.kept": {"peer": 1, "ratio": None, "met": True},
    }
    assert "| 0.50x | 0.40x " in render(report)
