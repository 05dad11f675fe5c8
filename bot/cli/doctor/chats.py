"""The groups and the chats that have settings of their own, by name."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from bot import bundled
from bot.access.chats import KnownChat
from bot.cli.doctor.snapshot import Finding, Level, Snapshot
from bot.delivery.directory import named
from bot.operations.chats.names import unknown_names
from core.base.serialization import load
from core.base.texts import Text
from core.config.chats import CHATS_FILE, OWNER_KEY, unset
from core.config.settings import Settings, organisation_of
from core.harness.definition.library import Graphs
from core.harness.node_types.registry import NodeTypes
from core.models.registry import ModelRegistry
from core.paradigm.library import BUNDLED, paradigm_files

_MOST_LISTED = 20


async def chats(snapshot: Snapshot) -> list[Finding]:
    settings, entries = snapshot.settings, snapshot.chats.value
    names = await asyncio.to_thread(_platform_names, snapshot.home.database)

    def label(key: str) -> str:
        return named(entries.root.get(key, unset()).name or names.get(key, ""), key)

    lines: list[Text | str] = []
    for key in dict.fromkeys([*settings.groups, *entries.root]):
        keys = ", ".join(entries.root.get(key, unset()).given) or Text("chats.nothing_set")
        lines.append(Text("chats.doctor_chat", chat=label(key), keys=keys))
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [Text("setup.more", count=len(lines) - _MOST_LISTED)]
    doubts = [
        Text("chats.doctor_not_let_in", file=CHATS_FILE, chat=label(key))
        for key in entries.root
        if not _may_be_let_in(settings, key)
    ][:_MOST_LISTED]
    doubts += [
        Text("chats.doctor_linked", file=CHATS_FILE, chat=label(key), main=settings.linked[key])
        for key in entries.root
        if key in settings.linked
    ][:_MOST_LISTED]
    if entries.root:
        doubts += unknown_names(entries, await _choices(snapshot), label)
    listed = Finding(Level.OK, Text.lines(lines) if lines else Text("doctor.none"))
    return [listed, *(Finding(Level.WARNING, each) for each in doubts)]


def _may_be_let_in(settings: Settings, key: str) -> bool:
    """Go by the lists alone. Only a message shows who is of an organisation."""
    listed = {OWNER_KEY, *settings.groups, *settings.members}
    return settings.manages(key) or not listed.isdisjoint(
        [*settings.accounts(key), organisation_of(key)]
    )


async def _choices(snapshot: Snapshot) -> dict[str, list[str]]:
    home, settings = snapshot.home, lambda: snapshot.settings
    types = NodeTypes(home, lambda _: None, settings)  # Other checks report these files' faults.
    graphs = Graphs(home, bundled.GRAPHS, types, settings, lambda _: None, read_only=True)
    models = ModelRegistry(snapshot.models, snapshot.secrets)
    model_names = await models.chat_names()
    await models.close()
    folders = BUNDLED, home.root / "paradigms"
    return {
        "model": model_names,
        "paradigm": sorted({name for folder in folders for name, _ in paradigm_files(folder)}),
        "graphs": [each.name for each in await graphs.entries()],
        "mcp": list(snapshot.servers.value.servers),
        "libraries": list(snapshot.settings.libraries),
    }


def _platform_names(database: Path) -> dict[str, str]:
    """Read the names that the messengers gave, by identity. The database has its own check."""
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as db,
    ):
        known = [load(KnownChat, body) for (body,) in db.execute("SELECT body FROM chats")]
        return {each.peer or f"{each.sensor}:{each.chat_id}": each.name for each in known}
    return {}
