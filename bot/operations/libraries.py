"""Adds and removes libraries, and decides who may see, change and hand out which.

Only the owner can make a library of a folder or a wiki, which the bot can read more of than an
admin may. An admin makes one of sent files, and hands out only the libraries that they have.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from bot.access.people import Principal
from bot.operations.chats.listing import ChatListing
from core.base.chat import Inline, inline
from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE, Role
from core.base.texts import Problem, Text
from core.config.chats import ChatConfig, ChatSettings
from core.config.files import JsonFile
from core.config.home import Home
from core.config.libraries import LibrarySettings, check_name, name_key
from core.config.schema import Invalid, fold_keys, suggestion
from core.config.settings import Settings
from core.libraries.folder import require_readable
from core.libraries.libraries import Libraries
from core.libraries.library import Library
from core.libraries.sent_files import SentFiles
from core.workspace.workspace import Workspace


@dataclass(frozen=True)
class LibraryEditor:
    home: Home
    settings: JsonFile[Settings]
    chats: ChatConfig
    listing: ChatListing
    libraries: Libraries

    async def visible(self, who: Principal) -> list[Library]:
        """Give the libraries that can be spoken of in a person's chat."""
        everything = await self.libraries.of(OWNER_SPACE)
        names = self.settings.value.libraries_of(who.space) if who.group else self._in_reach(who)
        return [library for library in everything if library.name in names]

    async def find(self, who: Principal, name: str) -> Library:
        """Find a library that this chat or this person has. Any other is as unknown as a typo."""
        for library in await self.libraries.of(OWNER_SPACE):
            if name_key(library.name) == name_key(name) and library.name in self._in_reach(who):
                return library
        choices = ", ".join(library.name for library in await self.visible(who))
        key = "libraries.unknown" if choices else "libraries.unknown_and_none"
        raise Problem(Text(key, name=inline(name), choices=inline(choices, 2500)))

    def holders(self, name: str) -> list[str]:
        """Name the chats that have a library, but for the owner's."""
        settings, chats = self.settings.value, self.listing.every()
        others = (chat for chat in chats if chat.kind != "owner")
        return [chat.label for chat in others if name in settings.libraries_of(chat.space)]

    async def add(self, who: Principal, name: str, source: str, description: str) -> Library:
        """Make a library, or describe one anew. With no source, a new one is of sent files.

        One of sent files goes to the chat where it is made. Raises `Problem`.
        """
        table = (await self.settings.current()).libraries
        old = next((each for each in table if name_key(each) == name_key(name)), None)
        is_owner = who.role is Role.OWNER
        source = source or (table[old].source if old else "files")
        with _explained():
            check_name(name)
            wanted = LibrarySettings.checked(source, description)
        if old and is_owner and wanted.source != table[old].source and await self._is_a_slip(old):
            await asyncio.to_thread(self._check_source, name, wanted, is_owner=True)
            await self.remove(who, await self.find(who, old))
            old = None
        if old and (old not in self._in_reach(who) or wanted.source != table[old].source):
            raise Problem(Text("libraries.name_taken", name=inline(name)))
        if wanted.kind != "files" and not is_owner:
            raise Problem(Text("libraries.owners_source"))
        if not old:
            await asyncio.to_thread(self._check_source, name, wanted, is_owner=is_owner)
        entry: dict[str, str] = {"source": wanted.source}
        if wanted.description:
            entry["description"] = wanted.description
        if not (old or is_owner):
            entry["added_by"] = self.settings.value.person(who.identity)

        def put(data: dict[str, Any]) -> None:
            written = data.setdefault("libraries", {})
            key = next((each for each in written if name_key(each) == name_key(name)), name)
            if key in written and not old:  # Someone else was quicker.
                raise Problem(Text("libraries.name_taken", name=inline(name)))
            before = written.get(key)
            known = LibrarySettings.known_keys()
            written[key] = (fold_keys(before, known) if isinstance(before, dict) else {}) | entry

        if not old or wanted.description:
            await self.settings.edit(put)
        if not old and wanted.kind == "files" and who.space != OWNER_SPACE:
            given = [*self.chats.of(who.space).libraries, name]
            await self.chats.edit(who.space, "libraries", given)
        return await self.find(who, name)

    async def add_files(
        self, library: Library, workspace: Workspace, paths: list[str]
    ) -> list[str]:
        """Copy files of a chat's workspace into a library, and give their names there."""
        sent, limits = self._sent(library), self.settings.value.limits

        def add(path: str) -> str:
            return sent.add(PurePosixPath(path).name, workspace.read(path), limits)

        try:
            with _explained():
                return [await asyncio.to_thread(add, path) for path in paths]
        finally:
            await self.libraries.refresh(library, retry=False)

    async def not_yet_in(
        self, library: Library, workspace: Workspace, paths: list[str]
    ) -> list[str]:
        """Pick the workspace's files that a library lacks, or has with other content."""
        sent = self._sent(library)

        def is_new(path: str) -> bool:
            try:
                return not sent.has(PurePosixPath(path).name, workspace.read(path))
            except ToolError:
                return False

        return await asyncio.to_thread(lambda: list(filter(is_new, paths)))

    async def file_names(self, library: Library) -> list[str]:
        return await asyncio.to_thread(self._sent(library).names)

    async def remove_file(self, library: Library, file: str) -> str:
        with _explained():
            removed = await asyncio.to_thread(self._sent(library).remove, file)
        if removed is None:
            hint = suggestion(file, await self.file_names(library))
            raise Problem(Inline(Text("libraries.no_such_file", file=file, hint=hint), 400))
        await self.libraries.refresh(library, retry=False)
        return removed

    async def remove(self, who: Principal, library: Library) -> None:
        """Remove a library, with its sent files. A folder or a wiki is left as it is."""

        def drop(data: dict[str, Any]) -> None:
            written = data.get("libraries", {}).items()
            data["libraries"] = {k: v for k, v in written if name_key(k) != name_key(library.name)}

        made = self.settings.value.libraries_made_by(who.identity)
        if who.role is not Role.OWNER and library.name not in made:
            raise Problem(Text("libraries.not_yours", name=inline(library.name)))
        await self._take_from_chats(library.name)
        await self.settings.edit(drop)
        await self.libraries.follow_edits()
        if library.settings.kind == "files":
            with _explained():
                await asyncio.to_thread(self._sent(library).remove_all)

    async def _is_a_slip(self, name: str) -> bool:
        """Tell whether a library of the owner's holds nothing and no other chat has it."""
        for library in await self.libraries.of(OWNER_SPACE):
            if library.name == name and not (library.settings.added_by or self.holders(name)):
                if library.settings.kind == "files":
                    return not await self.file_names(library)
                return not (await library.status()).total
        return False

    def _in_reach(self, who: Principal) -> list[str]:
        settings = self.settings.value
        held = settings.libraries_held_by(who.identity) if who.is_admin else []
        return [*settings.libraries_of(OWNER_SPACE if who.role is Role.OWNER else who.space), *held]

    def _sent(self, library: Library) -> SentFiles:
        if library.settings.kind != "files":
            raise Problem(Text("libraries.not_of_files", name=inline(library.name)))
        return SentFiles(self.home, library.name)

    def _check_source(self, name: str, wanted: LibrarySettings, *, is_owner: bool) -> None:
        if wanted.kind == "folder":
            require_readable(self.home, Path(wanted.source))
        elif wanted.kind == "files" and not is_owner and SentFiles(self.home, name).names():
            # They are left from a library that was taken out of the settings by hand.
            raise Problem(Text("libraries.name_taken", name=inline(name)))

    async def _take_from_chats(self, name: str) -> None:
        def take(data: dict[str, Any]) -> None:
            for key, written in data.items():
                entry = fold_keys(written, ["libraries"]) if isinstance(written, dict) else {}
                had = ChatSettings(libraries=entry.get("libraries")).libraries
                if (left := [each for each in had if name_key(each) != name_key(name)]) != had:
                    data[key] = entry | {"libraries": left}

        entries = (await self.chats.file.current()).root.values()
        if name_key(name) in (name_key(each) for entry in entries for each in entry.libraries):
            await self.chats.file.edit(take)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Invalid, ToolError) as error:
        raise Problem(Text("libraries.refused", cause=Inline(error.text, 400))) from None
    except OSError as error:
        raise Problem(Text("libraries.cannot_store", cause=error.strerror)) from None
