"""Edits the lists in `settings.json` that say who has access."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from bot.sensor_protocol.manifest import Sensor
from core.base.texts import Text
from core.config.files import JsonFile
from core.config.settings import Settings, identity_of, organisation_of

Listing = Literal["owners", "admins", "members", "groups"]
LISTINGS: tuple[Listing, ...] = ("owners", "admins", "members", "groups")
_OF_PEOPLE = ("owners", "admins", "members", "blocked")


class AccessLists:
    def __init__(self, settings: JsonFile[Settings]) -> None:
        self._settings = settings

    @property
    def current(self) -> Settings:
        return self._settings.value

    async def admit(self, listing: Listing, identity: str) -> None:
        """Put a group or a person on one list, and take them off the others.

        The account of a new owner leaves the person whose it was. For the other lists, all of a
        person's accounts go together.
        """
        settings = self.current
        accounts = [identity] if listing == "owners" else settings.accounts(identity)

        def change(data: dict[str, Any]) -> None:
            _remove(data, ["groups"] if listing == "groups" else _OF_PEOPLE, accounts)
            data[listing] = [*data.get(listing, []), accounts[0]]
            if listing == "owners":
                _unlink(data, identity)

        await self._settings.edit(change)

    async def remove(self, identities: Collection[str], *, block: bool = False) -> None:
        """Take these off every list. With `block`, no group or organisation lets them in either.

        Their links end too, so that letting one account back in brings no other with it.
        """

        def change(data: dict[str, Any]) -> None:
            _remove(data, [*_OF_PEOPLE, "groups"], identities)
            for identity in identities:
                _unlink(data, identity)
            if block:
                data["blocked"] = [*data.get("blocked", []), *identities]

        await self._settings.edit(change)

    async def block_in(self, group: str, identity: str) -> None:
        def change(data: dict[str, Any]) -> None:
            groups = _by_identity(data, "blocked_in")
            _remove(groups, [group], [identity])
            groups[group] = [*groups.get(group, []), identity]

        await self._settings.edit(change)

    async def unblock(self, accounts: Collection[str], group: str = "") -> None:
        """Let a person back into one group, or with none, wherever they were shut out."""

        def change(data: dict[str, Any]) -> None:
            groups = _by_identity(data, "blocked_in")
            _remove(groups, [group] if group else list(groups), accounts)
            data["blocked_in"] = {each: people for each, people in groups.items() if people}
            _remove(data, [] if group else ["blocked"], accounts)

        await self._settings.edit(change)

    async def link(self, account: str, main: str) -> None:
        await self._settings.edit(lambda data: _by_identity(data, "linked").update({account: main}))

    async def unlink(self, account: str) -> None:
        await self._settings.edit(lambda data: _unlink(data, account))


def refused_organisations(members: Collection[str], sensors: Mapping[str, Sensor]) -> list[Text]:
    """Say why each entry such as `telegram:*` lets nobody in."""
    names = (each.partition(":")[0] for each in members if each == organisation_of(each))
    return [
        Text("people.no_organisation" if name in sensors else "people.no_such_sensor", sensor=name)
        for name in names
        if name not in sensors or not (sensors[name].fault or "organisation" in sensors[name].can)
    ]


def _remove(data: dict[str, Any], listings: Collection[str], identities: Collection[str]) -> None:
    for listing in data.keys() & listings:
        data[listing] = [each for each in data[listing] if identity_of(each) not in identities]


def _by_identity(data: dict[str, Any], key: str) -> dict[str, Any]:
    """Give a table of the file, with its keys in their one spelling."""
    table = data[key] = {identity_of(each): value for each, value in data.get(key, {}).items()}
    return table


def _unlink(data: dict[str, Any], identity: str) -> None:
    if "linked" in data:
        links = _by_identity(data, "linked").items()
        data["linked"] = {a: main for a, main in links if identity not in (a, identity_of(main))}
