"""Whether each library's folder may be used, and can be read."""

import asyncio
from pathlib import Path

from bot.cli.doctor.snapshot import Finding, Level, Snapshot
from core.base.texts import Problem, Text
from core.libraries.folder import require_readable


async def libraries(snapshot: Snapshot) -> list[Finding]:
    findings = []
    for name, library in snapshot.settings.libraries.items():
        level, state = Level.OK, Text.lines([library.source])
        try:
            if library.kind == "folder":
                await asyncio.to_thread(require_readable, snapshot.home, Path(library.source))
        except Problem as problem:
            level, state = Level.WARNING, problem.text
        findings.append(Finding(level, Text("libraries.at", path=name, cause=state)))
    return findings
