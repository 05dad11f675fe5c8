"""`purrcat doctor`. The checks run side by side, and none is waited for without end."""

import argparse
import asyncio
import json
import os
import sys
from collections import Counter

from rich.cells import set_cell_size

from bot.cli.client.printer import print_fitted, wrapped
from bot.cli.doctor import chats, files, libraries, live_checks, service, storage
from bot.cli.doctor.snapshot import Check, Finding, Level, Snapshot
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
    "chats": chats.chats,
    "libraries": libraries.libraries,
}
_LABELS = {
    Level.OK: Text("doctor.ok"),
    Level.NOTE: Text("doctor.note"),
    Level.WARNING: Text("doctor.warning"),
    Level.FAULT: Text("doctor.fault"),
}


async def run(home: Home, arguments: argparse.Namespace) -> int:
    snapshot, rows = Snapshot(home), list[dict[str, str]]()
    deadline = asyncio.get_running_loop().time() + _SECONDS

    def report(check: str, findings: list[Finding]) -> None:
        """Print findings as they come, and keep them for the summary or the JSON."""
        language = snapshot.settings.language
        for level, text in map(snapshot.downgrade_unset, findings):
            words = snapshot.secrets.mask(text.render(language)).strip()
            rows.append({"check": check, "status": level, "message": words})
            if not arguments.json:
                head = f"{set_cell_size(_LABELS[level].render(language), 8)}{check:10}"
                lines = wrapped(words, _MARGIN) if sys.stdout.isatty() else words
                print_fitted(head + lines.replace("\n", "\n" + " " * _MARGIN))

    async def run_all(checks: dict[str, Check]) -> list[asyncio.Task[list[Finding]]]:
        """Run and report the checks. Cancel and return those that outlast the deadline."""
        tasks = {name: asyncio.create_task(_guarded(checks[name], snapshot)) for name in checks}
        late = Finding(Level.FAULT, Text("doctor.late", seconds=_SECONDS))
        for name, task in tasks.items():
            await asyncio.wait([task], timeout=max(0, deadline - asyncio.get_running_loop().time()))
            report(name, task.result() if task.done() else [late])
        return [task for task in tasks.values() if task.cancel()]

    stuck = []
    if os.path.isdir(home.root):  # noqa: ASYNC240, PTH112 (it never raises)
        stuck = await run_all({"takeover": _take_over_and_read}) or await run_all(_CHECKS)
    else:
        report("files", [Finding(Level.FAULT, Text("doctor.no_home", home=home.root))])
    counts = Counter(row["status"] for row in rows)
    faults, warnings = counts[Level.FAULT], counts[Level.WARNING]
    if arguments.json:
        print(json.dumps({"ok": not faults, "findings": rows}, indent=2), flush=True)
    else:
        summary = Text(
            "doctor.ailing" if faults else "doctor.healthy", faults=faults, warnings=warnings
        )
        print_fitted(f"\n{summary.render(snapshot.settings.language)}")
    if stuck:
        await asyncio.wait(stuck, timeout=_CLOSING_SECONDS)
        os._exit(int(faults > 0))  # A thread that hangs cannot be cancelled, and would be awaited.
    return int(faults > 0)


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
