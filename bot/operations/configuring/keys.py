"""Which keys there are, and which of them a person means."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from bot.operations.configuring.masking import looks_secret
from core.base.chat import command_word
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.schema import Section, suggestion
from core.models.config import Entry, ModelsConfig, preset_for, split_wire
from core.models.presets import PRESETS, Preset
from core.models.prices import Price

FILES = {
    "settings": "settings.json",
    "model": "model.json",
    "file": "file.json",
    "mcp": "mcp_config.json",
    "heartbeat": "core/heartbeat.json",
}
_SECRETS = ("token", "api_key", "api_keys")
_OTHER_NAMES = {"api_keys": ("key", "keys", "api_key", "apikey"), "base_url": ("url",)}
_CHINESE = {
    "设置": "settings",
    "语言": "language",
    "时区": "timezone",
    "沙箱": "sandbox",
    "主人": "owners",
    "管理员": "admins",
    "成员": "members",
    "群": "groups",
    "群组": "groups",
    "市场": "markets",
    "搜索": "search",
    "限制": "limits",
    "模型": "model",
    "密钥": "key",
    "地址": "url",
    "价格": "price",
    "额度": "budget",
    "预算": "budget",
    "文件": "file",
    "心跳": "heartbeat",
    "间隔": "interval",
}
_ROLES = "|".join(ModelsConfig.model_fields)
_MODEL_KEY = re.compile(rf"models?\.(?:({_ROLES})\.)?(?:(.+)\.)?([\w-]+)", re.IGNORECASE)
_VARIABLE = re.compile(r"mcp\.(.+?)\.(env|headers|oauth)\.([A-Za-z_][\w-]*)", re.I | re.ASCII)
_OAUTH = {"issuer": "issuer", "clientid": "clientId", "clientsecret": "clientSecret"}


@dataclass(frozen=True)
class Key:
    name: str
    file: str
    path: tuple[str, ...]  # In the file. A step may itself hold dots.
    kind: Any  # The type of its value.
    value: Any
    default: Any
    secret: bool = False
    others: tuple[str, ...] = ()  # Shorter ways to name it.
    is_new: bool = False  # Its model, or the variable itself, is not in the file yet.
    base_url: str = ""  # For a new model of a known provider.

    @property
    def is_list(self) -> bool:
        return get_origin(self.kind) is list

    @property
    def choices(self) -> tuple[str, ...]:
        if self.kind is bool:
            return "on", "off"
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


@dataclass(frozen=True)
class Group:
    name: str
    keys: list[Key]

    @property
    def is_a_model(self) -> bool:
        paths = {key.path[:2] for key in self.keys if key.file == FILES["model"]}
        return len(paths) == 1 and self.name.count(".") >= 2


def loose(name: str) -> str:
    """Letter case, width, and `-` or a space for `_` make no difference."""
    name = unicodedata.normalize("NFKC", name).strip().lower()
    return re.sub(r"[\s-]", "_", re.sub(r"\s*:\s*", ":", name))


class Keys:
    def __init__(self, files: Mapping[str, JsonFile[Any]]) -> None:
        self._models: ModelsConfig = files[FILES["model"]].value
        self._servers = files[FILES["mcp"]].value.servers
        self._keys = [
            *_fields(files[FILES["settings"]].value, "settings", ""),
            *_fields(files[FILES["file"]].value, "file", "file."),
            *_fields(files[FILES["heartbeat"]].value, "heartbeat", "heartbeat."),
            *self._of_models(),
            *self._of_servers(),
        ]

    def find(self, typed: str) -> Key | Group:
        """Find a key or a group. Its `Problem` never repeats the name, which may be a secret."""
        typed = unicodedata.normalize("NFKC", typed[:300]).replace("。", ".").strip(".`\"'“”")
        typed = re.sub(r"(?i)^(settings(\.json)?\.|(?:core/)?(\w+)\.json\b)", r"\3", typed)
        typed = ".".join(_CHINESE.get(step, step) for step in typed.split("."))
        wanted = {"models": "model", "files": "file"}.get(loose(typed), loose(typed))
        for key in self._keys:
            if wanted in map(loose, (key.name, *key.others)):
                return key
        if found := self._group(wanted) or self._variable(typed) or self._of_model(typed):
            return found
        ending = [key for key in self._keys if loose(key.name).endswith(f".{wanted}")]
        if len(ending) == 1:
            return ending[0]
        names = {name: key.name for key in self._keys for name in (key.name, *key.others)}
        groups = [name.rpartition(".")[0] for name in names if "." in name]
        known = [key.name for key in ending] or [*FILES, *groups, *names]
        last = {key.path[-1]: key.name for key in self._keys}
        hint = suggestion(typed, known)
        if not hint and isinstance(near := suggestion(typed, last), Text):
            hint = Text("config.did_you_mean", word=last[str(near.values["word"])])
        raise Problem(Text("upkeep.unknown_key", hint=hint))

    def _group(self, wanted: str) -> Group | None:
        if wanted in FILES:
            return Group(wanted, [key for key in self._keys if key.file == FILES[wanted]])
        for key in self._keys:
            for name in (key.name, *key.others):
                if loose(name).rpartition(".")[0] == wanted:
                    whole = key.name.rpartition(".")[0]
                    return Group(whole, [k for k in self._keys if k.name.startswith(f"{whole}.")])
        for server in map(command_word, self._servers):
            for name in (f"mcp.{server}.env", f"mcp.{server}.headers"):
                if loose(name) == wanted:
                    return Group(name, [])
        if wanted in (f"model.{role}" for role in ModelsConfig.model_fields):
            return Group(wanted, [key for key in self._keys if key.name.startswith(f"{wanted}.")])
        return None

    def _of_models(self) -> Iterator[Key]:
        for role in ModelsConfig.model_fields:
            for place, (name, entry) in enumerate(getattr(self._models, role).items()):
                yield from _of_entry(role, name, entry, first=not place)

    def _of_servers(self) -> Iterator[Key]:
        """List the MCP servers' keys, but not their commands: only an install changes those."""
        for server, entry in self._servers.items():
            name, path = f"mcp.{command_word(server)}.disabled", ("mcpServers", server, "disabled")
            yield Key(name, FILES["mcp"], path, bool, entry.disabled, False)
            for table in ("env", "headers"):
                for variable, value in getattr(entry, table).items():
                    yield _of_variable(server, table, variable, value)
            oauth = entry.oauth.model_dump(by_alias=True) if entry.oauth else {}
            for field, value in oauth.items():
                if value and field in _OAUTH.values():
                    yield _of_variable(server, "oauth", field, value)

    def _variable(self, typed: str) -> Key | None:
        if (match := _VARIABLE.fullmatch(typed)) and not looks_secret(match[3]):
            table = match[2].lower()
            name = _OAUTH.get(loose(match[3]).replace("_", "")) if table == "oauth" else match[3]
            for server in self._servers:
                if name and loose(server) == loose(match[1]):
                    return _of_variable(server, table, name, None)
        return None

    def _of_model(self, typed: str) -> Key | Group | None:
        """Find a model that is named by its provider, or that is not there yet."""
        if not (match := _MODEL_KEY.fullmatch(typed)) or looks_secret(typed):
            return None
        role, name, field = (match[1] or "main").lower(), match[2] or "", loose(match[3])
        field = next((proper for proper, others in _OTHER_NAMES.items() if field in others), field)
        entries: dict[str, Entry] = getattr(self._models, role)
        if field not in Entry.model_fields:
            whole = f"{name}.{match[3]}".lstrip(".")
            if served := _served(whole, entries):
                return self._group(loose(f"model.{role}.{served}"))
            is_model = _preset(whole) or (_has_wire(whole) and not suggestion(field, _FIELDS))
            return Group(f"model.{role}.{whole}", []) if is_model else None
        if not name and entries:
            name = next(iter(entries))
        base_url = ""
        if preset := _preset(name):
            served = _served(name, entries)
            if served or role in ("main", "task", "vision"):  # A preset's model is for chat.
                name, base_url = served or _new_entry(preset, entries, field), preset.base_url
        if not _has_wire(name):
            if hint := suggestion(name, [each.partition(":")[2] for each in entries]):
                raise Problem(Text("upkeep.unknown_model", hint=hint))
            raise Problem(Text("upkeep.how_to_add_model"))
        wire, _, model = name.partition(":")
        name = f"{wire.lower()}:{model}"
        keys = _of_entry(role, name, entries.get(name), base_url=base_url)
        return next(key for key in keys if key.path[-1] == field)


_FIELDS = (*Entry.model_fields, *(name for names in _OTHER_NAMES.values() for name in names))


def _fields(section: Section, part: str, prefix: str, *path: str) -> Iterator[Key]:
    for name, field in type(section).model_fields.items():
        value, steps, kind = getattr(section, name), (*path, name), field.annotation
        if Price in get_args(kind):  # Its figures belong together, so it is set as one value.
            value, kind = value and value.model_dump(exclude_unset=True), dict[str, Any]
        if get_origin(kind) is dict:  # A table, such as the libraries, is shown and set as JSON.
            value = section.model_dump(include={name}, exclude_unset=True).get(name, value)
        if isinstance(value, Section):
            yield from _fields(value, part, prefix, *steps)
            continue
        default = field.get_default(call_default_factory=True)
        others = (f"file.{name}",) if part == "file" and path else ()
        whole, secret = prefix + ".".join(steps), name in _SECRETS
        yield Key(whole, FILES[part], steps, kind, value, default, secret, others)


def _of_entry(
    role: str, name: str, entry: Entry | None, *, first: bool = False, base_url: str = ""
) -> Iterator[Key]:
    roles = (f"model.{role}.", "model.") if role == "main" else (f"model.{role}.",)
    models = (f"{name}.", f"{name.partition(':')[2]}.", *[""] * first)
    for key in _fields(entry or Entry(), "model", ""):
        fields = (key.name, *_OTHER_NAMES.get(key.name, ()))
        whole, *others = (command_word(r + m + f) for r in roles for m in models for f in fields)
        known = key.kind, key.value, key.default, key.secret, tuple(others)
        yield Key(whole, key.file, (role, name, key.name), *known, entry is None, base_url)


def _of_variable(server: str, table: str, variable: str, value: str | None) -> Key:
    name, path = f"mcp.{command_word(server)}.{table}.{variable}", ("mcpServers", server, table)
    return Key(name, FILES["mcp"], (*path, variable), str, value, None, True, (), value is None)


def _has_wire(name: str) -> bool:
    return bool(split_wire(name)[0] and re.fullmatch(r"[\w.:/@+-]+", name))


def _preset(name: str) -> Preset | None:
    named = (each for each in PRESETS if loose(name) in (loose(each.id), loose(each.model)))
    return next(named, None)


def _served(provider: str, entries: Mapping[str, Entry]) -> str | None:
    """Find the first entry at the provider of that name."""
    for name, entry in entries.items():
        preset = preset_for(name, entry)
        if preset and loose(provider) in (loose(preset.id), loose(split_wire(name)[1])):
            return name
    return None


def _new_entry(preset: Preset, entries: Mapping[str, Entry], field: str) -> str:
    """Name a preset's entry. Another host may have the usual name, and must not get this key."""
    if not preset.base_url and field != "base_url":
        raise Problem(Text("upkeep.address_first", model=f"model.{preset.id}"))
    names = (f"{preset.wire}:{model}" for model in (preset.model, *preset.candidates))
    if (free := next((name for name in names if name not in entries), None)) is None:
        raise Problem(Text("upkeep.how_to_add_model"))
    return free
