"""Switching a session's paradigm: one operation, behind the command, the protocol and the API."""

from dataclasses import dataclass

from bot import bundled
from bot.gateway.access import EVENTS
from bot.parts import Parts
from core.agent.sessions import Session
from core.chat import inline
from core.paradigm.format import Dependency
from core.paradigm.library import DEFAULT
from core.store.database import Change
from core.texts import Problem, Text

_PLACES = {
    "skill": "skills/{}/SKILL.md",
    "agentloop": "paradigms/{}.yaml",
    "sensor": "sensor/{}.py",
    "graph": "graphs/{}.json",
}


@dataclass(frozen=True)
class Switched:
    name: str
    missing: list[Dependency]
    notes: list[Text]  # What the person should know before they go on.


async def switch_paradigm(parts: Parts, change: Change, session: Session, name: str) -> Switched:
    """It counts from the first turn after `change` is committed. Raises `Problem`."""
    if session.space.key.startswith(EVENTS):
        raise Problem(Text("paradigms.not_for_events"))
    entry = await parts.paradigms.find(name)
    if entry.version is None:
        raise Problem(Text("config.not_in_use", fault=entry.problem, file=inline(entry.name)))
    needed = entry.version.paradigm.dependency
    missing = [each for each in needed if not await _is_installed(parts, each)]
    notes = [
        Text("paradigms.missing", kind=each.type, id=inline(each.id), remedy=_remedy(each))
        for each in missing
    ]
    if entry.problem:
        notes.append(Text("config.previous_kept", fault=entry.problem, file=inline(entry.name)))
    parts.sessions.set_paradigm(change, session, None if entry.name == DEFAULT else entry.name)
    return Switched(entry.name, missing, notes)


def install_command(dependency: Dependency) -> str | None:
    """None if the service has no such command. A plugin comes as a skill or as an MCP server."""
    from bot.commands.families import FAMILIES  # Which import this module.

    name, *words = ("market",) if dependency.type == "plugin" else ("install", dependency.type)
    if not any(each.name == name for family in FAMILIES for each in family.commands):
        return None
    return " ".join([f"/{name}", *words, _in_code(dependency)])


def _remedy(dependency: Dependency) -> Text:
    if command := install_command(dependency):
        return Text("paradigms.send_command", command=command)
    if dependency.type == "mcp":
        return Text("paradigms.add_server")
    if dependency.type == "plugin":
        return Text("paradigms.add_plugin")
    return Text("paradigms.put_file", path=_PLACES[dependency.type].format(_in_code(dependency)))


def _in_code(dependency: Dependency) -> str:
    return " ".join(dependency.id.replace("`", " ").split())[:200]


async def _is_installed(parts: Parts, dependency: Dependency) -> bool:
    kind, name = dependency.type, dependency.id.strip()
    names: list[str] = []
    if kind in ("skill", "plugin"):
        names += await parts.skills.current()
    if kind in ("mcp", "plugin"):
        await parts.mcp.refresh()
        names += (server.name for server in parts.mcp.states())
    if kind == "agentloop":
        names += parts.paradigms.names()
    if kind == "graph":
        folders = parts.home.root / "graphs", bundled.SENSORS.with_name("graphs")
        names += (path.stem for folder in folders for path in folder.glob("*.json"))
    if kind == "sensor":
        try:
            return (await parts.supervisor.find(name)).script is not None
        except Problem:
            return False
    return name.casefold() in map(str.casefold, names)
