"""The budgets, which are ratios to the peer's figures, and the table that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.instant_model import Json

_SPEED = "p95 {p95_ms:.1f} ms; CPU {cpu_ms_per_turn:.1f} ms a turn"
_HISTORY = _SPEED + "; {messages_sent} messages sent"
_START = "CPU {cpu_s:.2f} s; in a new home {first_ever_s:.2f} s"


@dataclass(frozen=True)
class Budget:
    row: str
    figure: str
    work: str
    form: str
    kind: Literal["faster", "more", "share", "count"]
    target: float
    beside: str = ""

    def judge(self, ours: float, peer: float) -> Json:
        if self.kind == "count":
            return {"peer": peer, "ratio": None, "met": ours >= self.target}
        ratio = peer / ours if self.kind == "faster" else ours / peer
        met = ratio <= self.target if self.kind == "share" else ratio >= self.target
        return {"peer": peer, "ratio": ratio, "met": met}

    def spell(self, ratio: float) -> str:
        if self.kind == "count":
            return self.form.format(ratio)
        return f"{ratio:.2f}x" if self.kind == "share" else f"{ratio:.1f}x {self.kind}"


BUDGETS = (
    Budget("turn", "median_ms", "Message to reply, median", "{:.1f} ms", "faster", 10, _SPEED),
    Budget("history", "median_ms", "After 1,000 turns", "{:.1f} ms", "faster", 10, _HISTORY),
    Budget("chats", "turns_per_s", "50 chats at once", "{:.1f} turns/s", "more", 20, _SPEED),
    Budget("start", "median_s", "Start to first reply", "{:.2f} s", "share", 0.5, _START),
    Budget("memory", "rss_mib", "Memory after a turn (RSS)", "{:.1f} MiB", "share", 0.5),
    Budget("request", "bytes", "System prompt and tools", "{:,} B", "share", 0.4, "{tools} tools"),
    Budget("request", "tokens", "The same in cl100k_base", "{:,} tokens", "share", 0.4),
    Budget("prefix", "kept", "Prefix kept after edits", "{} of 3", "count", 3),
)


def compare(rows: Json, peer: Json) -> Json:
    """A verdict for each figure that both sides have, under `ROW.FIGURE`."""
    theirs = dict(_measured(peer))
    return {
        f"{budget.row}.{budget.figure}": budget.judge(ours, theirs[budget])
        for budget, ours in _measured(rows)
        if budget in theirs
    }


def render(rows: Json, verdicts: Json) -> str:
    versus = ["nanobot", "Ratio", "Budget", "Met"] if verdicts else []
    lines = []
    for budget, ours in _measured(rows):
        figures = rows[budget.row]
        sensors = figures.get("sensors_rss_mib", {}).items()
        beside = "; ".join(f"sensor {name} {size:.1f} MiB" for name, size in sensors)
        cells = [budget.work, budget.form.format(ours)]
        if verdicts:
            cells += _versus(budget, verdicts[f"{budget.row}.{budget.figure}"])
        lines.append([*cells, beside or budget.beside.format(**figures)])
    return grid(["Work", "Ours", *versus, "Beside ours"], lines)


def grid(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    every = [headings, ["-" * width for width in widths], *lines]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in every)


def _measured(rows: Json) -> list[tuple[Budget, float]]:
    figures = ((budget, rows.get(budget.row, {}).get(budget.figure)) for budget in BUDGETS)
    return [(budget, value) for budget, value in figures if value is not None]


def _versus(budget: Budget, verdict: Json) -> list[str]:
    ratio = "" if verdict["ratio"] is None else budget.spell(verdict["ratio"])
    met = "yes" if verdict["met"] else "NO"
    return [budget.form.format(verdict["peer"]), ratio, budget.spell(budget.target), met]
