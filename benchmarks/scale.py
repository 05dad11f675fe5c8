"""Ten times the usual size: each load in full, against a tenth of it."""

import asyncio
import contextlib
import functools
import sqlite3
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.instant_model import Json
from benchmarks.ours import Ours
from benchmarks.rig import MEMBERS, OWNER
from benchmarks.scenarios import MIB, Sizes, first_reply
from benchmarks.table import grid
from core.config.home import Home

_MOST_GROWTH = 12  # Ten times the work, and a fifth for the noise between two runs.
_ENTRIES_TO_A_PREFIX = 500  # As if the session had been compacted that often.
_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?1)"
_FIGURES = {
    "start_s": ("Start to first reply", "{:.2f} s"),
    "turn_ms": ("Message to reply", "{:.1f} ms"),
    "status_ms": ("/status", "{:.1f} ms"),
    "sessions_ms": ("/sessions", "{:.1f} ms"),
    "rss_mib": ("Memory (RSS)", "{:.1f} MiB"),
}
_CPU = "start {start_cpu_s:.2f} s; turn {cpu_ms_per_turn:.1f} ms; idle {idle_cpu_ms_per_s:.0f} ms/s"


@dataclass(frozen=True)
class Load:
    what: str
    size: int
    # Fills a home in which the owner has had one turn. With none, that many chats talk at once.
    fill: Callable[[Ours, int], None] | None = None


def _store(rig: Ours, count: int, *statements: str) -> None:
    """Each may read `numbers`, which runs from 1 to `count`."""
    with contextlib.closing(sqlite3.connect(Home(rig.home).database)) as db, db:
        for statement in statements:
            db.execute(f"{_NUMBERS} {statement}", (count,))
        # The memory has read all of it, as it would have by now. Its search is measured apart.
        db.execute("REPLACE INTO marks SELECT 'memory.journal', max(id) FROM journal")


def _sessions(rig: Ours, count: int) -> None:
    """All are the owner's, which is the worst case for that chat."""
    _store(
        rig,
        count - 1,
        "INSERT INTO sessions (id, space, conversation, title, created, turn)"
        " SELECT 'old' || n, space, conversation, title, created - n, turn FROM numbers, sessions",
        "INSERT INTO journal (session_id, seq, kind, body, at)"
        " SELECT 'old' || n, seq, kind, body, at FROM numbers CROSS JOIN journal",
        "INSERT INTO usage"
        " SELECT space, day, 'old' || n, currency, calls, prompt, cached, output, cost, saved"
        " FROM numbers, usage",
    )


def _journal(rig: Ours, count: int) -> None:
    """All in the owner's active session, with the inbox's key of each message."""
    kind = f"iif(n % {_ENTRIES_TO_A_PREFIX} = 1, 'prefix', iif(n % 2, 'reply', 'input'))"
    _store(
        rig,
        count,
        ", first AS MATERIALIZED (SELECT *, max(seq) OVER () AS last FROM journal)"
        " INSERT INTO journal (session_id, seq, kind, body, at)"
        " SELECT session_id, last + n, kind, body, at FROM numbers CROSS JOIN first"
        f" WHERE kind = {kind}",
        "INSERT INTO inbox (key, session_id, at)"
        " SELECT key || n, session_id, at FROM numbers, inbox WHERE n % 2",
    )


def _skills(rig: Ours, count: int) -> None:
    for number in range(count):
        about = f"Files the reports of kind {number}. Use it when somebody asks for one of those."
        text = f"---\nname: kind-{number}\ndescription: {about}\n---\n" + "Check the total.\n" * 200
        rig.write(f"skills/kind-{number}/SKILL.md", text)


LOADS = {
    "many-chats": Load("chats at once", len(MEMBERS)),
    "many-sessions": Load("stored sessions", 10_000, _sessions),
    "many-entries": Load("journal entries", 1_000_000, _journal),
    "many-skills": Load("skills", 500, _skills),
}


def scenarios(name: str, sizes: Sizes) -> list[Callable[[Ours], Awaitable[Json]]]:
    """The tenth, and then the whole."""
    load = LOADS[name]
    whole = int(load.size * sizes.share_of_loads)
    return [functools.partial(_under, load, count, sizes) for count in (whole // 10, whole)]


async def _under(load: Load, count: int, sizes: Sizes, rig: Ours) -> Json:
    names, turns = ([OWNER], sizes.turns) if load.fill else (MEMBERS[:count], sizes.turns_per_chat)
    await rig.start()
    await rig.talk([OWNER], 1)
    await rig.stop()
    if load.fill:
        await asyncio.to_thread(load.fill, rig, count)

    await rig.start_and_rest()
    await rig.talk([OWNER], sizes.warm_up)
    talk = await rig.talk(names, turns)
    figures = {
        "count": count,
        "turn_ms": statistics.median(talk.waits) * 1000,
        "cpu_ms_per_turn": talk.cpu / len(talk.waits) * 1000,
    }
    for name in ("status", "sessions"):
        waits = (await rig.command(f"/{name}", sizes.turns_after_history)).waits
        figures[f"{name}_ms"] = statistics.median(waits) * 1000
    figures["rss_mib"], before = rig.service.memory_info().rss / MIB, rig.cpu()
    await asyncio.sleep(sizes.rest_seconds)
    figures["idle_cpu_ms_per_s"] = (rig.cpu() - before) / sizes.rest_seconds * 1000
    await rig.stop()

    starts = [await first_reply(rig, OWNER) for _ in range(sizes.restarts)]
    seconds, cpu = map(statistics.median, zip(*starts, strict=True))
    return figures | {"start_s": seconds, "start_cpu_s": cpu}


def is_met(tenth: Json, whole: Json) -> bool:
    return all(whole[figure] <= tenth[figure] * _MOST_GROWTH for figure in _FIGURES)


def render(loads: Json) -> str:
    lines = []
    for name, (tenth, whole) in loads.items():
        for each, met in ((tenth, ""), (whole, "yes" if is_met(tenth, whole) else "NO")):
            cells = [
                form.format(each[figure]) + f" ({each[figure] / tenth[figure]:.1f}x)" * bool(met)
                for figure, (_, form) in _FIGURES.items()
            ]
            lines.append(
                [f"{each['count']:,} {LOADS[name].what}", *cells, met, _CPU.format(**each)]
            )
    headings = (heading for heading, _ in _FIGURES.values())
    return grid(["Load", *headings, f"Within {_MOST_GROWTH}x", "CPU"], lines)
