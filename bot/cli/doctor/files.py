"""The files that people write: the home's own, paradigms, graphs and skills."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from bot import bundled
from bot.cli.doctor.snapshot import Finding, Level, Snapshot
from core.base.texts import Problem, Text
from core.config.document import fault
from core.config.files import read_json, read_text
from core.harness.definition.library import Graphs
from core.harness.node_types.registry import NodeTypes
from core.paradigm.library import paradigm_files
from core.paradigm.parsing import read_paradigm
from core.tools.skills import Skills

_MOST_NAMED = 20
_FOLDERS = ("state", "core", "agent_vm", "workspaces", "paradigms", "graphs", "sensor", "skills")


async def home_files(snapshot: Snapshot) -> list[Finding]:
    valid, findings = [], await asyncio.to_thread(_blocked_folders, snapshot.home.root)
    for file in snapshot.files:
        remarks = snapshot.remarks[file.name]
        if file.problem:
            findings.append(Finding(Level.FAULT, file.problem))
        elif file is snapshot.alarms and await asyncio.to_thread(_skips_alarms, snapshot):
            findings += [Finding(Level.FAULT, each) for each in remarks]
        elif os.path.lexists(file.path):  # noqa: ASYNC240
            valid.append(file.name)
            findings += [Finding(Level.WARNING, each) for each in remarks]
    for secret in (snapshot.settings.admin.token, snapshot.settings.search.api_key):
        try:
            snapshot.secrets.expand(secret, snapshot.settings_file.name)
        except Problem as problem:
            findings.append(Finding(Level.FAULT, problem.text))
    return _summed_up(valid, findings)


def _blocked_folders(root: Path) -> list[Finding]:
    """Find the folders that the service cannot make, as something else has their name."""
    return [
        Finding(
            Level.FAULT,
            Text("doctor.dead_link", path=path, target=path.readlink())
            if path.is_symlink()
            else Text("doctor.not_a_folder", path=path),
        )
        for path in (root / name for name in _FOLDERS)
        if os.path.lexists(path) and not os.path.isdir(path)  # noqa: PTH112 (it never raises)
    ]


def _skips_alarms(snapshot: Snapshot) -> bool:
    file = snapshot.alarms
    written = read_json(file.path, file.name, snapshot.bounds()).data
    return len(written or ()) > len(file.value.root)


async def paradigms(snapshot: Snapshot) -> list[Finding]:
    def read_all() -> list[Finding]:
        valid, findings, bounds = [], [], snapshot.bounds()
        for _, path in paradigm_files(snapshot.home.root / "paradigms"):
            name = f"paradigms/{path.name}"
            try:
                version = read_paradigm(name, read_text(path, name, bounds), bounds)
            except Problem as problem:
                findings.append(Finding(Level.FAULT, problem.text))
            else:
                valid.append(path.stem)
                findings += [Finding(Level.WARNING, each) for each in version.warnings]
        return _summed_up(valid, findings)

    return await asyncio.to_thread(read_all)


async def graphs(snapshot: Snapshot) -> list[Finding]:
    valid, findings = [], []

    def report(text: Text) -> None:
        findings.append(Finding(Level.FAULT, text))

    types = NodeTypes(snapshot.home, report, lambda: snapshot.settings)
    library = Graphs(
        snapshot.home, bundled.GRAPHS, types, lambda: snapshot.settings, report, read_only=True
    )
    for entry in await library.entries():
        if entry.problem:
            report(entry.problem.text)
        elif entry.plan and not entry.bundled:
            valid.append(entry.name)
            warnings = await library.warnings(entry.plan)
            doubts = (fault(f"graphs/{entry.name}", None, each) for each in warnings)
            findings += [Finding(Level.WARNING, each) for each in doubts]
    return _summed_up(valid, findings)


async def skills(snapshot: Snapshot) -> list[Finding]:
    remarks: list[Text] = []
    library = Skills(snapshot.home, remarks.append, lambda: snapshot.settings)
    valid = list(await library.current())
    findings = [Finding(Level.FAULT, each) for each in library.faults.values()]
    if not findings:  # The remarks would repeat them.
        findings = [Finding(Level.WARNING, each) for each in remarks]
    return _summed_up(valid, findings)


def _summed_up(valid: Sequence[str], findings: list[Finding]) -> list[Finding]:
    if not valid:
        return findings or [Finding(Level.OK, Text("doctor.none"))]
    more = f" … ({len(valid)})" if len(valid) > _MOST_NAMED else ""
    names = ", ".join(valid[:_MOST_NAMED]) + more
    return [Finding(Level.OK, Text("doctor.valid", names=names)), *findings]
