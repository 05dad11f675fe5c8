"""The five kinds of thing that can be installed, and their names."""

from collections.abc import Iterable
from enum import StrEnum

from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.config.named_files import is_name, loose_key
from core.config.schema import suggestion


class Kind(StrEnum):
    SENSOR = "sensor"
    GRAPH = "graph"
    PARADIGM = "paradigm"
    SKILL = "skill"
    MCP = "mcp"

    @property
    def market(self) -> str:
        """Give its key in the setting `markets`, and in a `registry.json`."""
        return "agentloops" if self is Kind.PARADIGM else f"{self}s"

    @property
    def label(self) -> Text:
        """Name it for the middle of a sentence, where Chinese sets Latin letters off by a space."""
        return _LABELS[self]

    @property
    def suffixes(self) -> tuple[str, ...]:
        """List the suffixes of the one file that it may come as."""
        return _SUFFIXES[self]

    @property
    def route(self) -> str:
        """Give the admin API's path for installing it."""
        steps = {Kind.SKILL: "skills", Kind.MCP: "mcp"}.get(self, f"market/{self.market}")
        return f"/api/tools/{steps}/install"


COMMAND_LINE_HEADER = "X-PurrCat-Command-Line"  # For the audit record.
ARCHIVES = (".zip", ".skill", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_LABELS = {
    Kind.SENSOR: Text("installs.sensor"),
    Kind.GRAPH: Text("installs.graph"),
    Kind.PARADIGM: Text("installs.paradigm"),
    Kind.SKILL: Text("installs.skill"),
    Kind.MCP: Text("installs.mcp"),
}
_SUFFIXES = {
    Kind.SENSOR: (".py",),
    Kind.GRAPH: (".json",),
    Kind.PARADIGM: (".yaml", ".yml"),
    Kind.SKILL: (".md",),
    Kind.MCP: (".json",),
}
_WORDS = {kind.value: kind for kind in Kind} | {
    "agentloop": Kind.PARADIGM,
    "workflow": Kind.GRAPH,
    "传感器": Kind.SENSOR,
    "图": Kind.GRAPH,
    "工作流": Kind.GRAPH,
    "范式": Kind.PARADIGM,
    "技能": Kind.SKILL,
}


class NotFound(Problem):
    """No market offers it, or the home does not have it."""


class Unreachable(Problem):
    """The other side failed."""


def checked_name(word: str) -> str:
    if not is_name(word):
        raise Problem(Text("installs.bad_name", name=inline(word)))
    return word


def kind_named(word: str) -> Kind | None:
    return _WORDS.get(loose_key(word).removesuffix("s"))


def checked_kind(word: str) -> Kind:
    if kind := kind_named(word):
        return kind
    raise Problem(Text("installs.bad_kind", hint=suggestion(word, _WORDS)))


def which_kind(source: str, kinds: Iterable[Kind] = Kind) -> Post:
    buttons = (
        Button("MCP" if kind is Kind.MCP else kind.label, f"/install {kind} {source}".strip())
        for kind in kinds
    )
    return Post(Text("installs.which_kind"), tuple(buttons))
