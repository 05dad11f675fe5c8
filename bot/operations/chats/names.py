"""The things that a chat's keys name, and the check that an entry's names exist."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from core.base.chat import inline
from core.base.texts import Problem, Text
from core.config.chats import CHATS_FILE, ChatEntries
from core.config.named_files import name_key
from core.config.schema import suggestion
from core.config.settings import Settings
from core.harness.definition.library import Graphs
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.tools.mcp.servers import McpServers

NAMING_KEYS = {
    "model": Text("chats.a_model"),
    "paradigm": Text("chats.a_paradigm"),
    "graphs": Text("chats.a_graphs"),
    "mcp": Text("chats.a_mcp"),
    "libraries": Text("chats.a_libraries"),
}
_MOST_CHOICES = 30
_MOST_FAULTS = 10


@dataclass(frozen=True)
class Choices:
    settings: Callable[[], Settings]
    models: ModelRegistry
    paradigms: Paradigms
    graphs: Graphs
    servers: McpServers

    async def of(self, key: str) -> list[str]:
        """List the names that one of `NAMING_KEYS` can take."""
        match key:
            case "model":
                return await self.models.chat_names()
            case "paradigm":
                return [each.name for each in await self.paradigms.entries() if each.version]
            case "graphs":
                return [each.name for each in await self.graphs.entries()]
            case "mcp":
                await self.servers.refresh()
                return [each.name for each in self.servers.states()]
        return list(self.settings().libraries)

    async def for_entries(self, entries: ChatEntries) -> dict[str, list[str]]:
        """Give the choices of each key that some entry uses."""
        used = [key for key in NAMING_KEYS if any(getattr(e, key) for e in entries.root.values())]
        return {key: await self.of(key) for key in used}


def meant(key: str, typed: str, names: Sequence[str], *, lists_them: bool = True) -> str:
    """Find the name that was typed. Raises `Problem`, with the choices if it `lists_them`."""
    wanted = name_key(typed)
    fitting = [each for each in names if each == typed] or [
        each
        for each in names
        if wanted == name_key(each)
        or (key == "model" and wanted == name_key(each.partition(":")[2]))
    ]
    if len(fitting) == 1:
        return fitting[0]
    values = {"kind": NAMING_KEYS[key], "name": inline(typed, 60)}
    if fitting:
        raise Problem(Text("chats.ambiguous", choices=_listed(fitting), **values))
    if not lists_them:
        raise Problem(Text("chats.unknown_here", **values))
    hint = suggestion(typed, names)
    raise Problem(Text("chats.unknown", hint=hint, choices=_listed(names), **values))


def unknown_names(
    entries: ChatEntries, choices: Mapping[str, Sequence[str]], label: Callable[[str], str]
) -> list[Text]:
    """Say which names in the entries stand for nothing. `label` names an entry's chat."""

    def faults() -> Iterator[Text]:
        for identity, entry in entries.root.items():
            for key, names in choices.items():
                value = getattr(entry, key)
                for name in filter(None, value if isinstance(value, list) else [value]):
                    try:
                        meant(key, name, names)
                    except Problem as problem:
                        chat = inline(label(identity), 120)
                        yield Text("chats.in_entry", file=CHATS_FILE, chat=chat, what=problem.text)

    return [fault for _, fault in zip(range(_MOST_FAULTS), faults(), strict=False)]


def _listed(names: Sequence[str]) -> Text | str:
    more = " …" if len(names) > _MOST_CHOICES else ""
    return ", ".join(map(inline, names[:_MOST_CHOICES])) + more or Text("chats.none")
