"""Changing one key. The file is written only if all of it is still valid, and safe to run on."""

import ipaddress
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.access.lists import refused_organisations
from bot.operations.configuring import values
from bot.operations.configuring.keys import FILES, Key, loose
from bot.operations.configuring.masking import without
from bot.sensor_protocol.manifest import Sensor
from bot.service.home_lock import HomeLock
from core.base.texts import Problem, Text
from core.config.document import Document
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import validate
from core.config.secrets import Secrets
from core.config.settings import Admin, Settings
from core.models.config import (
    Entry,
    ModelsConfig,
    entry_name,
    paired_address,
    preset_for,
    split_wire,
)
from core.models.registry import ModelRegistry
from core.tools.mcp.variables import fill

_LONGEST_VALUE = 2**14
_SHORTEST_TOKEN = 16
# Below these, the command that would undo the change could not be received or carried out.
_FLOORS = {"limits.message_bytes": 2**10, "limits.line_bytes": 2**16, "limits.config_bytes": 2**16}


@dataclass(frozen=True)
class ConfigEditor:
    home: Home
    settings: JsonFile[Settings]
    files: Mapping[str, JsonFile[Any]]
    secrets: Secrets
    models: ModelRegistry
    sensors: Mapping[str, Sensor]

    async def change(self, key: Key, typed: str, identity: str) -> None:
        """Set a key. `identity` is of the owner who asks, if they have one. Raises `Problem`."""
        if len(typed) > _LONGEST_VALUE or not "".join(typed.split()).isprintable():
            raise Problem(Text("upkeep.odd_value", limit=_LONGEST_VALUE))
        file, before = await _unbroken(self.files[key.file]), self.settings.value

        def apply(data: dict[str, Any]) -> None:
            holder, name = _holder(data, key.path)
            if values.is_reset(typed):
                holder.pop(name, None)
            else:
                holder[name] = values.read(key, typed, holder.get(name))
            _check(key, holder.get(name), self.secrets)
            if key.is_new and key.file == FILES["model"]:
                _complete_model(key, holder, file.value, self.secrets)
            if key.file == FILES["settings"]:
                after = validate(Document(key.file, "", data), Settings)[0]
                _keep_owner(before, after, identity)
                for refusal in refused_organisations(
                    {*after.members} - {*before.members}, self.sensors
                ):
                    raise Problem(refusal)
                if key.name in ("admin.host", "admin.port"):
                    _try_listening(after.admin, self.home)

        try:
            await file.edit(apply)
        except Problem as problem:
            raise Problem(without(problem.text, typed)) from None

    async def remove_model(self, role: str, name: str) -> None:
        def apply(data: dict[str, Any]) -> None:
            holder, spelled = _holder(data, (role, name))
            holder.pop(spelled, None)

        await (await _unbroken(self.files[FILES["model"]])).edit(apply)

    async def replace_model(self, name: str, model: str) -> tuple[str, str]:
        """Give an entry another model in every role, and keep its place, keys and address.
        Returns its old and new names. Raises `Problem`."""
        file = await _unbroken(self.files[FILES["model"]])
        old, by_role = await self.models.entry_named(name)
        wire, model = split_wire(model)
        new = f"{wire or split_wire(old)[0]}:{model}"
        for role, entry in by_role.items():  # Two entries become one only if no key is lost by it.
            if not entry.has_account_of(getattr(file.value, role).get(new, entry)):
                raise Problem(Text("models.name_taken", model=new, old=old))

        def apply(data: dict[str, Any]) -> None:
            for role, entry in by_role.items():
                # An entry that variables gave is written out, as is an address from its name.
                entries = data.get(role) or {old: entry.model_dump(exclude_unset=True)}
                has_address = entry.base_url or paired_address(entry, self.secrets)
                preset = None if has_address else preset_for(old, entry)
                address = {"base_url": preset.base_url} if preset else {}
                data[role] = dict(
                    (new, _unpriced(fields or {}) | address)
                    if entry_name(each) == old
                    else (each, fields)
                    for each, fields in entries.items()
                )

        await file.edit(apply)
        return old, new


def _unpriced(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out an entry's price, which was another model's."""
    return {key: value for key, value in fields.items() if loose(key) != "price"}


async def _unbroken(file: JsonFile[Any]) -> JsonFile[Any]:
    await file.current()
    if file.problem:
        raise Problem(Text("upkeep.mend_first", fault=file.problem))
    return file


def _holder(data: dict[str, Any], path: tuple[str, ...]) -> tuple[dict[str, Any], str]:
    """Find the object that holds the path's last step, and that step as the file spells it."""
    first, *rest = path
    # To the loader `model-calls` is an unknown key, and not `model_calls`.
    spellings = (each for each in data if loose(each) == loose(first))
    alike = (each for each in spellings if each.count("-") == first.count("-"))
    name = first if first in data else next(alike, first)
    if not rest:
        return data, name
    if not isinstance(data.get(name), dict):
        data[name] = {}
    return _holder(data[name], tuple(rest))


def _check(key: Key, value: Any, secrets: Secrets) -> None:
    if isinstance(value, int) and value < _FLOORS.get(key.name, value):
        raise Problem(Text("config.want_at_least", field=key.name, bound=_FLOORS[key.name]))
    if key.path[0] == "markets" or key.name == "search.url":
        address = secrets.expand(str(value or ""), key.file)
        if address and not re.fullmatch(r"(?i)https?://[^\s/?#]+\S*", address):
            raise Problem(Text("upkeep.want_url", key=key.name))
    if not key.secret or value is None:
        return
    if key.name == "admin.token" and len(secrets.expand(value, key.file)) < _SHORTEST_TOKEN:
        raise Problem(Text("upkeep.short_token", limit=_SHORTEST_TOKEN))
    for each in map(str, value if isinstance(value, list) else [value]):
        if key.file == FILES["mcp"]:
            if key.path[-2] == "headers" and not re.fullmatch("[ -~]*", each):
                raise Problem(Text("upkeep.odd_secret"))
            secrets.add_named({key.path[-1]: fill(each, key.name, secrets.apart()).strip()})
        elif not re.fullmatch("(Bearer )?[!-~]*", each):
            raise Problem(Text("upkeep.odd_secret"))
        elif each not in (key.value if key.is_list else ()):
            secrets.resolve(each, key.file)


def _complete_model(
    key: Key, entry: dict[str, Any], config: ModelsConfig, secrets: Secrets
) -> None:
    """Give a new entry its address, or raise `Problem` if that would be a guess."""
    if not (entry.get("api_keys") or entry.get("base_url")):
        raise Problem(Text("upkeep.how_to_add_model"))
    if entry.get("base_url"):
        return
    keyed = Entry(api_keys=list(map(str, entry["api_keys"])))
    if paired_address(keyed, secrets):
        return  # The key is used at the address that is set beside it.
    if key.base_url:
        entry["base_url"] = key.base_url
        return
    usual = preset_for(key.path[1], keyed)
    in_use = (
        preset_for(*each)
        for role in ModelsConfig.model_fields
        for each in getattr(config, role).items()
    )
    if not usual or (usual.in_the_other_region and usual.in_the_other_region in in_use):
        raise Problem(Text("upkeep.address_first", model=key.name.rpartition(".")[0]))


def _keep_owner(before: Settings, after: Settings, identity: str) -> None:
    if before.owners and not after.owners:
        raise Problem(Text("upkeep.last_owner"))
    if identity in before.owners and identity not in after.owners:
        raise Problem(Text("upkeep.own_access"))


def _try_listening(admin: Admin, home: Home) -> None:
    """Check an address, since one that cannot be used would stop the next start. It blocks."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if admin.host == "localhost" else admin.host)
    except ValueError:
        raise Problem(Text("upkeep.want_address")) from None
    is_ours = (HomeLock(home).address() or "").endswith(f":{admin.port}")
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((str(address), 0 if is_ours else admin.port))
    except OSError as error:
        raise Problem(Text("upkeep.cannot_listen", cause=error.strerror)) from None
