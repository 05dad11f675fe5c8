"""The budgets, which are ratios to a peer's figures, and the table that shows them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from benchmarks.instant_model import Json

_SPEED = "p95 {p95_ms:.1f} ms; CPU {cpu_ms_per_turn:.1f} ms a turn"


@dataclass(frozen=True)
class Budget:
    row: str
    figure: str
    work: str
    form: str
    kind: Literal["faster", "more", "share", "count"]
    target: float
    of_peer: Callable[[Json], float]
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


def _first_request(unit: str) -> Callable[[Json], float]:
    parts = "system_prompt", "tool_schemas"
    return lambda peer: sum(peer["first_request"][part][unit] for part in parts)


def _prefixes_kept(peer: Json) -> float:
    return sum(each["exact_extensions"] for each in peer["edits"].values() if type(each) is dict)


BUDGETS = (
    Budget(
        *("turn", "median_ms", "Message to reply, median", "{:.1f} ms", "faster", 10),
        lambda peer: peer["overhead"]["one_chat_100_turns"]["reply_ms"]["p50"],
        _SPEED,
    ),
    Budget(
        *("history", "median_ms", "The same after 1,000 turns", "{:.1f} ms", "faster", 10),
        lambda peer: peer["history"]["after_1000_turns"]["reply_ms"]["p50"],
        _SPEED + "; {messages_sent} messages sent",
    ),
    Budget(
        *("chats", "turns_per_s", "50 chats at once", "{:.1f} turns/s", "more", 20),
        lambda peer: peer["overhead"]["fifty_chats_10_turns"]["turns_per_s"],
        _SPEED,
    ),
    Budget(
        *("start", "median_s", "Start to first reply", "{:.2f} s", "share", 0.5),
        lambda peer: peer["startup"]["restarts"]["first_reply_s"]["p50"],
        "CPU {cpu_s:.2f} s; in a new home {first_ever_s:.2f} s",
    ),
    Budget(
        *("memory", "rss_mib", "Memory after a turn (RSS)", "{:.1f} MiB", "share", 0.5),
        lambda peer: peer["idle"]["after_one_turn"]["rss_mib"],
    ),
    Budget(
        *("request", "bytes", "System prompt and tools", "{:,} bytes", "share", 0.4),
        _first_request("bytes"),
        "{tools} tools",
    ),
    Budget(
        *("request", "tokens", "The same in cl100k_base", "{:,} tokens", "share", 0.4),
        _first_request("cl100k_tokens"),
    ),
    Budget("prefix", "kept", "Prefix kept after edits", "{} of 3", "count", 3, _prefixes_kept),
)


def compare(rows: Json, peer: Json) -> Json:
    """A verdict for each figure that both sides have, under `ROW.FIGURE`."""
    verdicts = {}
    for budget, ours in _measured(rows):
        try:
            verdicts[f"{budget.row}.{budget.figure}"] = budget.judge(ours, budget.of_peer(peer))
        except (KeyError, TypeError, AttributeError, ZeroDivisionError):
            continue  # The peer's document lacks this scenario.
    return verdicts


def render(report: Json) -> str:
    verdicts = report.get("verdicts")
    versus = [] if verdicts is None else ["Peer", "Ratio", "Budget", "Met"]
    lines = [["Work", "Ours", *versus, "Beside it"]]
    for budget, ours in _measured(report["rows"]):
        figures = report["rows"][budget.row]
        sensors = figures.get("sensors_rss_mib", {}).items()
        beside = "; ".join(f"sensor {name} {size:.1f} MiB" for name, size in sensors)
        cells = [budget.work, budget.form.format(ours)]
        if verdicts is not None:
            cells += _versus(budget, verdicts.get(f"{budget.row}.{budget.figure}"))
        lines.append([*cells, beside or budget.beside.format(**figures)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    table = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
    machine = (
        "One commit on this disk: {commit_ms:.2f} ms. CPUs: {cpus}."
        " Load average: {load_before:.2f} before, {load_after:.2f} after."
    )
    return "\n".join([*table, "", machine.format(**report)])


def _measured(rows: Json) -> list[tuple[Budget, float]]:
    figures = ((budget, rows.get(budget.row, {}).get(budget.figure)) for budget in BUDGETS)
    return [(budget, ours) for budget, ours in figures if ours is not None]


def _versus(budget: Budget, verdict: Json | None) -> list[str]:
    target = budget.spell(budget.target)
    if verdict is None:
        return ["", "", target, ""]
    ratio = "" if verdict["ratio"] is None else budget.spell(verdict["ratio"])
    return [budget.form.format(verdict["peer"]), ratio, target, "yes" if verdict["met"] else "NO"]
