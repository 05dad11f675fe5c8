"""`purrcat check`: reads files as the service would, and changes nothing."""

import argparse
import ast
import asyncio
import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bot import bundled
from bot.cli.printing import settings_or_defaults
from bot.sensor_protocol.manifest import Activation, Manifest, script_text
from core.alarms.feed_finder import FeedFinder
from core.alarms.file import CronFile
from core.alarms.heartbeat import HeartbeatConfig
from core.base.texts import Problem, Text
from core.config.chats import ChatEntries
from core.config.document import Bounds, Document, fault, parse_json
from core.config.files import read_text
from core.config.home import Home
from core.config.schema import validate
from core.config.secrets import SECRET_WORDS
from core.config.settings import Settings
from core.config.webhooks import WebhookEntries
from core.harness.definition.graph import Graph
from core.harness.definition.library import Graphs
from core.harness.definition.plan import Plan
from core.harness.node_types.loader import described
from core.harness.node_types.registry import NodeTypes, own_type
from core.models.config import ModelsConfig
from core.paradigm.parsing import read_paradigm
from core.tools.mcp.config import McpConfig
from core.tools.skills import parse_skill
from core.workspace.rules import FileRules

Reading = tuple[str, Any, list[Text]]  # The kind, what was read, and the warnings.

_MODELS: dict[str, type[BaseModel]] = {
    "settings": Settings,
    "chats": ChatEntries,
    "model": ModelsConfig,
    "file": FileRules,
    "mcp_config": McpConfig,
    "activate_sensor": Activation,
    "webhooks": WebhookEntries,
    "heartbeat": HeartbeatConfig,
}
_NOTES = ("soul.md", "solo.md", "goal.md", "memory.md")
_SECRET = rf"[\w-]*(?:{SECRET_WORDS})[\w-]*"
_IN_TEXT = re.compile(rf"(?<![\w-])({_SECRET}[=:] ?)[^&]+|(://)[^/@\s]+(?=@)", re.IGNORECASE)


def run(home: Home, arguments: argparse.Namespace) -> int:
    settings, printed, status = settings_or_defaults(home), {}, 0
    for name in arguments.files:
        try:
            kind, printed[name], warnings = _read(name, home, settings)
        except Problem as problem:
            print(problem.text.render(settings.language), file=sys.stderr)
            status = 1
            continue
        for warning in warnings:
            text = Text("paradigms.check_warning", warning=warning)
            print(text.render(settings.language), file=sys.stderr)
        if not arguments.json:
            print(Text("paradigms.check_valid", file=name, kind=kind).render(settings.language))
    if arguments.json and printed:
        shown = printed if len(arguments.files) > 1 else printed[arguments.files[0]]
        narrow = sys.stdout.encoding.lower() != "utf-8"
        dumped = json.dumps(shown, ensure_ascii=narrow, indent=2, default=str)
        print(dumped.encode(errors="backslashreplace").decode())
    return status


def _read(name: str, home: Home, settings: Settings) -> Reading:
    path, bounds = Path(name), settings.limits.bounds
    if path.is_dir():
        inside = (path / each for each in ("graph.json", "node.py", f"{path.resolve().name}.py"))
        path = next(filter(Path.exists, inside), path / "SKILL.md")
    if not path.exists():
        raise Problem(fault(str(path), None, Text("paradigms.check_no_file")))
    suffix, folder = path.suffix.lower(), path.resolve().parent
    if suffix in (".py", ".json") and (folder / "node.py").exists():
        return "node", _plain(own_type(folder, bounds).schema), []
    if suffix == ".py":
        return _script(path, name)
    if suffix in (".opml", ".xml"):
        return _feeds(path, name, settings)
    source = read_text(path, name, bounds)
    if path.name.lower() in _NOTES:
        return "text", source.strip(), []
    is_yaml = suffix in (".yaml", ".yml")
    if suffix == ".json" or (not is_yaml and source.lstrip().startswith(("{", "["))):
        document = parse_json(name, source, bounds)
        kind = path.stem.lower()
        if kind == "info":
            return kind, _masked(document.data), []
        if kind == "env" and isinstance(document.data, dict | None):
            return kind, dict.fromkeys(document.data or (), "[secret]"), []
        if kind == "config" and any(folder.glob("*.py")):
            manifest, warnings = validate(document, Manifest)
            # Of `setup`, the fields have the names of secrets but hold none.
            form = {"setup": _plain(manifest.setup)} if manifest.setup else {}
            return "sensor", _masked(_plain(manifest)) | form, warnings
        kind = kind if kind in (*_MODELS, "cron", "graph") else _kind_by_content(document)
        if kind == "graph":
            return _graph(path, source, home, settings)
        if kind != "paradigm":
            return _home_file(kind, document, bounds)
    elif suffix == ".md" or (not is_yaml and len(re.findall(r"(?m)^--- *$", source)) > 1):
        skill = parse_skill(str(path), source, folder, bounds)
        return "skill", {"name": skill.name, "description": skill.description}, list(skill.warnings)
    version = read_paradigm(name, source, bounds)
    return "paradigm", _plain(version.paradigm), version.warnings


def _kind_by_content(document: Document) -> str:
    data = document.data
    if isinstance(data, list):
        return "cron"
    keys = {key.strip().lower() for key in data} if isinstance(data, dict) else set()
    if "nodes" in keys:
        return "graph"
    if "hooks" in keys:
        return "paradigm"
    for kind, model in _MODELS.items():
        if keys & {(field.alias or key).lower() for key, field in model.model_fields.items()}:
            return kind
    if keys and all(isinstance(entry, dict) for entry in data.values()):
        inner = {key.lower() for entry in data.values() for key in entry}
        if inner & {"enabled", "env", "trusted", "capabilities"}:
            return "activate_sensor"
        if "secret" in inner:
            return "webhooks"
    raise Problem(fault(document.name, None, Text("paradigms.check_unknown_kind")))


def _home_file(kind: str, document: Document, bounds: Bounds) -> Reading:
    if kind != "cron":
        value, warnings = validate(document, _MODELS[kind])
        return kind, _masked(_plain(value)), warnings
    file = CronFile(Home(Path()), lambda text: None, lambda: bounds)
    file.name = document.name
    entries, remarks = file.parse(document.source)
    if len(entries.root) < len(document.data or ()):  # The service would skip an entry.
        raise Problem(Text("config.lines", lines=remarks))
    return kind, _masked(_plain(entries)), remarks


def _graph(path: Path, source: str, home: Home, settings: Settings) -> Reading:
    """Check a graph against the bundled node types and the home's own."""
    remarks: list[Text] = []
    node_types = NodeTypes(home, remarks.append, lambda: settings)
    name = path.resolve().parent.name if path.stem == "graph" else path.stem
    document = parse_json(str(path), source, settings.limits.bounds)
    graph = Graph(name, document, settings.limits.graph_nodes, {})
    plan = Plan(graph, asyncio.run(node_types.current())).check(node_types.why_not)
    read = {
        "description": graph.description(settings.language),
        "inputs": {key: _plain(each) for key, each in graph.inputs.items()},
        "nodes": [node.model_dump(exclude={"data"}) for node in graph.written],
        "edges": [_plain(edge) for edge in graph.edges],
    }
    others = Graphs(
        home, bundled.GRAPHS, node_types, lambda: settings, remarks.append, read_only=True
    )
    warnings = asyncio.run(others.warnings(plan))
    return "graph", read, [*remarks, *(fault(str(path), None, each) for each in warnings)]


def _script(path: Path, name: str) -> Reading:
    """Check only that Python can read a script. `purrcat sensor check` runs it."""
    source = script_text(path, name)
    try:
        return "script", ast.get_docstring(ast.parse(source, name)) or "", []
    except (SyntaxError, ValueError) as error:
        raise Problem(fault(name, getattr(error, "lineno", None), described(error))) from None


def _feeds(path: Path, name: str, settings: Settings) -> Reading:
    try:
        with path.open("rb") as file:
            content = file.read(settings.limits.file_bytes)
        found = asyncio.run(FeedFinder(lambda: settings).listed_in(content))
    except OSError as error:
        raise Problem(fault(name, None, Text("config.unreadable", cause=error.strerror))) from None
    except Problem as problem:
        raise Problem(fault(name, None, problem.text)) from None
    return "feeds", _masked([{"title": feed.title, "url": feed.url} for feed in found]), []


def _plain(value: BaseModel) -> Any:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def _masked(value: Any, secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secret or _hides(key)) for key, item in value.items()}
    if isinstance(value, list):  # As in ["--token", "..."].
        options = (isinstance(each, str) and each[:1] == "-" and _hides(each) for each in value)
        after = zip(value, [False, *options], strict=False)
        return [_masked(item, secret or follows) for item, follows in after]
    if not isinstance(value, str) or re.fullmatch(r"(\$\{\w+\})?", value):
        return value
    return "[secret]" if secret else _IN_TEXT.sub(r"\1\2[secret]", value)


def _hides(key: str) -> bool:
    return bool(re.fullmatch(_SECRET, key, re.IGNORECASE))
