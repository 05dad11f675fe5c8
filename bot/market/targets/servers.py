"""Installs MCP servers as entries of `mcp_config.json`."""

import asyncio
import itertools
import json
import re
from collections.abc import Set
from pathlib import Path, PurePosixPath
from typing import Any

from bot.market.atomic_update import Content
from bot.market.kinds import Kind, checked_name
from bot.market.package import Download, Package, as_file
from bot.market.records import Shipped
from bot.market.sources import addresses
from bot.market.targets.target import Advice, InstallTarget, Placement, fingerprints, own_values
from core.base.chat import inline
from core.base.json_fields import object_in
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Document, fault
from core.config.named_files import loose_key
from core.config.schema import fold_keys, validate
from core.config.secrets import SECRET_WORDS
from core.tools.mcp.config import McpConfig, McpEntry, own_folder

_CONFIG, _FILE, _KEY = "mcp_config.json", "mcp.json", "mcpServers"
_SERVER = "server "
_TABLES = ("env", "headers")
_BLANK = re.compile(r"<[A-Za-z][\w -]{0,60}>|\b(?i:your)[_-][\w-]+")
_SECRET_NAME = f"(?i:{SECRET_WORDS})"
# A value is hidden only if it is one plain word, so that no command can hide as a secret.
_SECRET = re.compile(
    rf"""("[\w-]*{_SECRET_NAME}[\w-]*": "(?:Bearer )?|"--[\w-]*{_SECRET_NAME}[\w-]*(?:=|",\s+")"""
    r""")[\w+=.-]{8,}(?=")"""
)


class ServerTarget(InstallTarget):
    kind = Kind.MCP

    async def examine(self, download: Download) -> Package:
        return await asyncio.to_thread(self._examine, download)

    async def refresh(self) -> None:
        await self.services.mcp.refresh()

    def has(self, name: str, shipped: Shipped) -> bool:
        return bool(self._present(name, shipped))

    def replaces(self, package: Package) -> bool:
        return any(self.has(name, {}) for name in _servers_of(package))

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        new, hashes = _servers_of(package), Shipped()
        for name, entry in new.items():
            hashes |= {_SERVER + name: ""} | fingerprints(f"field {name}", entry)
            for table in _TABLES:
                hashes |= fingerprints(f"{table} {name}", object_in(entry.get(table)))

        def updated(servers: Json) -> Json:
            kept = {k: v for k, v in servers.items() if k in new or _SERVER + k not in shipped}
            return kept | {
                name: _merged(name, entry, _folded(servers.get(name)), shipped, hashes)
                for name, entry in new.items()
            }

        def edit(data: dict[str, Any]) -> None:
            data[_KEY] = updated(data.get(_KEY, {}))

        now = self._configured()
        if (then := updated(now)) == now:
            return Placement(shipped=hashes)
        moved = (name for name in now | then if _url(now.get(name)) != _url(then.get(name)))
        folders = self._without_folders(now.keys() ^ then.keys(), now.keys() & then.keys())
        return Placement(folders, {_CONFIG: edit}, hashes, logins=frozenset(moved))

    def removal(self, name: str, shipped: Shipped) -> Placement:
        names = self._present(name, shipped)

        def edit(data: dict[str, Any]) -> None:
            data[_KEY] = {k: v for k, v in data.get(_KEY, {}).items() if k not in names}

        folders = self._without_folders(set(names), self._configured().keys() - names)
        return Placement(folders, {_CONFIG: edit}, logins=frozenset(names))

    async def advice(self, package: Package) -> Advice:
        now, blanks = await asyncio.to_thread(self._configured), []
        for name in _servers_of(package):
            entry = _folded(now.get(name))
            blanks += _BLANK.findall(json.dumps(entry))
            blanks += [k for t in _TABLES for k, v in object_in(entry.get(t)).items() if v == ""]
        if blanks:
            return Advice((Text("installs.fill_in", names=inline(", ".join(blanks), 400)),))
        return Advice((Text("installs.server_starts"),))

    def _examine(self, download: Download) -> Package:
        def names_servers(path: PurePosixPath) -> bool:
            return _KEY.encode() in download.files[str(path)]

        path = download.pick(self.kind, names_servers)
        document = self.document(path.name, download.files[str(path)])
        data = fold_keys(object_in(document.data), (_KEY, "servers", "command", "url"))
        given = data.get(_KEY, data.get("servers", data))
        if given is data and any(isinstance(data.get(key), str) for key in ("command", "url")):
            given = {str(data.pop("name", download.name)): data}
        config, warnings = validate(Document(path.name, document.source, {_KEY: given}), McpConfig)
        if not config.servers:
            raise Problem(fault(path.name, None, Text("installs.no_servers")))
        for name, entry in config.servers.items():
            checked_name("-".join(name.split()))
            if bool(entry.command.strip()) == bool(entry.url.strip()):
                raise Problem(fault(inline(name), None, Text("mcp.one_way")))
        servers = {name: _folded(entry) for name, entry in given.items()}
        first = "-".join(next(iter(servers)).split())
        name = checked_name(download.name if download.is_named else first)
        raw = as_file({_KEY: servers})
        runs = raw.decode()
        if not download.is_named:  # A market's entry has no secret of the owner's, so all is shown.
            runs = _SECRET.sub(r"\1[secret]", re.sub(r"""https?://[^\s"]+""", _address, runs))
        facts = (Text("installs.server_runs"),)
        return Package(self.kind, name, {_FILE: raw}, runs, facts, tuple(warnings))

    def _configured(self) -> Json:
        return object_in(fold_keys(self.read_object(self.root / _CONFIG), [_KEY]).get(_KEY))

    def _without_folders(self, names: Set[str], staying: Set[str]) -> dict[Path, Content]:
        """Take away the working folders of servers that come or go, so that none inherits one."""
        home = self.services.home
        in_use = {own_folder(name, home) for name in staying}
        folders = {own_folder(name, home) for name in names} - in_use
        return dict.fromkeys(filter(Path.exists, sorted(folders)))

    def _present(self, name: str, shipped: Shipped) -> list[str]:
        return [
            each
            for each in self._configured()
            if _SERVER + each in shipped or loose_key(each) == loose_key(name)
        ]


def _servers_of(package: Package) -> dict[str, Json]:
    servers: dict[str, Json] = json.loads(package.files[_FILE])[_KEY]
    return servers


def _folded(entry: object) -> Json:
    return fold_keys(object_in(entry), McpEntry.known_keys())


def _url(entry: object) -> object:
    return _folded(entry).get("url")


def _address(found: re.Match[str]) -> str:
    url = found[0]
    for secret in filter(None, addresses.secrets_in(url)):
        is_plain = re.fullmatch(r"[\w+=.%-]+", secret) and not _BLANK.search(secret)
        url = url.replace(secret, "[secret]") if is_plain else url
    return url


def _merged(name: str, new: Json, old: Json, shipped: Shipped, hashes: Shipped) -> Json:
    """Give the new entry, with what the user has changed where the new one has not."""
    merged = dict(new)
    for key, value in own_values(f"field {name}", old, shipped).items():
        was, now = (each.get(f"field {name} {key}") for each in (shipped, hashes))
        if key in _TABLES:
            own = own_values(f"{key} {name}", object_in(value), shipped)
            merged[key] = object_in(new.get(key)) | own
        elif key == "disabled" or (
            was == now and (shipped or key not in ("command", "args", "url"))
        ):
            merged[key] = value
        elif key == "url" and isinstance(new.get(key), str):
            merged[key] = _filled(new[key], [value])
        elif key == "args" and isinstance(new.get(key), list) and isinstance(value, list):
            merged[key] = _with_own_arguments(new[key], value)
    return merged


def _with_own_arguments(new: list[object], old: list[object]) -> list[object]:
    """Fill in the blanks among new arguments. One that is all blank is known by its option."""
    following = {str(before): word for before, word in itertools.pairwise(old)}
    return [
        following.get(str(before), word) if _BLANK.fullmatch(str(word)) else _filled(word, old)
        for before, word in itertools.pairwise([None, *new])
    ]


def _filled(word: object, earlier: list[object]) -> object:
    """Fill in a word's blank as the user did before."""
    if not isinstance(word, str) or len(around := _BLANK.split(word)) != 2:
        return word
    words = [each for each in earlier if isinstance(each, str) and each != word]
    fitting = [each for each in words if each.startswith(around[0]) and each.endswith(around[1])]
    return fitting[0] if any(around) and len(fitting) == 1 else word
