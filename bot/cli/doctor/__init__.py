"""`purrcat doctor`. The checks run side by side, and none is waited for without end."""

import argparse
import asyncio
import json
import os
import sys
from collections import Counter

from rich.cells import set_cell_size

from bot.cli.client.printer import wrapped
from bot.cli.doctor import files, live_checks, service, storage
from bot.cli.doctor.snapshot import Check, Finding, Level, Snapshot
from bot.cli.questions import Questions
from bot.cli.setup.import_purrcat import ignored, take_over
from core.base.texts import Problem, Text
from core.config.home import Home

_SECONDS = 60
_CLOSING_SECONDS = 5
_MARGIN = 18
_CHECKS: dict[str, Check] = {
    "files": files.home_files,
    "paradigms": files.paradigms,
    "graphs": files.graphs,
    "skills": files.skills,
    "modes": storage.modes,
    "database": storage.database,
    "disk": storage.disk,
    "timezone": service.timezone,
    "model": live_checks.models,
    "sandbox": live_checks.sandbox,
    "mcp": live_checks.mcp_servers,
    "admin": service.admin,
    "sensors": service.sensors,
    "owner": service.owner,
}
_LABELS = {
    Level.OK: Text("doctor.ok"),
    Level.NOTE: Text("doctor.note"),
    Level.WARNING: Text("doctor.warning"),
    Level.FAULT: Text("doctor.fault"),
}


class _Report:
    """Prints findings as they come, or as JSON at the end."""

    def __init__(self, snapshot: Snapshot, as_json: bool) -> None:
        self._snapshot, self._as_json = snapshot, as_json
        self._rows: list[dict[str, str]] = []

    def add(self, check: str, findings: list[Finding]) -> None:
        language = self._snapshot.settings.language
        for level, text in map(self._snapshot.downgrade_unset, findings):
            words = self._snapshot.secrets.mask(text.render(language)).strip()
            self._rows.append({"check": check, "status": level.value, "message": words})
            if not self._as_json:
                head = f"{set_cell_size(_LABELS[level].render(language), 8)}{check:10}"
                Questions(language).tell(head + _indented(words))

    def end(self) -> int:
        counts = Counter(row["status"] for row in self._rows)
        faults, warnings = counts[Level.FAULT.value], counts[Level.WARNING.value]
        if self._as_json:
            print(json.dumps({"ok": not faults, "findings": self._rows}, indent=2), flush=True)
        else:
            key = "doctor.ailing" if faults else "doctor.healthy"
            summary = Text("config.lines", lines=["", Text(key, faults=faults, warnings=warnings)])
            Questions(self._snapshot.settings.language).tell(summary)
        return int(faults > 0)


def _indented(words: str) -> str:
    """Align a message's further lines under its first."""
    lines = wrapped(words, _MARGIN) if sys.stdout.isatty() else words
    return lines.replace("\n", "\n" + " " * _MARGIN)


def run(home: Home, arguments: argparse.Namespace) -> int:
    return asyncio.run(_run_checks(home, arguments.json))


async def _run_checks(home: Home, as_json: bool) -> int:
    snapshot = Snapshot(home)
    report = _Report(snapshot, as_json)
    if not os.path.isdir(home.root):  # noqa: ASYNC240, PTH112 (it never raises)
        report.add("files", [Finding(Level.FAULT, Text("doctor.no_home", home=home.root))])
        return report.end()
    deadline = asyncio.get_running_loop().time() + _SECONDS
    stuck = await _run_all({"takeover": _take_over_and_read}, snapshot, report, deadline)
    stuck = stuck or await _run_all(_CHECKS, snapshot, report, deadline)
    status = report.end()
    if stuck:
        await asyncio.wait(stuck, timeout=_CLOSING_SECONDS)
        os._exit(status)  # A thread that hangs cannot be cancelled, and would be waited for.
    return status


async def _run_all(
    checks: dict[str, Check], snapshot: Snapshot, report: _Report, deadline: float
) -> list[asyncio.Task[list[Finding]]]:
    """Run and report the checks. Cancel and return those that outlast the deadline."""
    tasks = {name: asyncio.create_task(_guarded(each, snapshot)) for name, each in checks.items()}
    late = Finding(Level.FAULT, Text("doctor.late", seconds=_SECONDS))
    for name, task in tasks.items():
        await asyncio.wait([task], timeout=max(0, deadline - asyncio.get_running_loop().time()))
        report.add(name, task.result() if task.done() else [late])
    return [task for task in tasks.values() if task.cancel()]


async def _take_over_and_read(snapshot: Snapshot) -> list[Finding]:
    home = snapshot.home
    try:
        lines = await asyncio.to_thread(lambda: [*take_over(home), *ignored(home)])
    finally:
        await snapshot.read()
    return [Finding(Level.NOTE, line) for line in lines]


async def _guarded(check: Check, snapshot: Snapshot) -> list[Finding]:
    try:
        return await check(snapshot)
    except Problem as problem:
        return [Finding(Level.FAULT, problem.text)]
    except Exception as error:  # A broken home must not cost the other checks.
        return [Finding(Level.FAULT, Text("doctor.crashed", cause=repr(error)[:300]))]
