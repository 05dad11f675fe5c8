"""`/libraries` shows how a chat's libraries stand, and `/library` changes them."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.commands.framework import (
    Chat,
    Picker,
    WrongWords,
    admin_command,
    at_most,
    command,
    first_word,
    folded,
)
from bot.operations.libraries import LibraryEditor
from core.base.chat import Button, Inline, Post, inline, legible
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.libraries.libraries import Libraries
from core.libraries.library import Library, Status
from core.requests.previews import Inert, without_links
from core.workspace.paths import MOUNT

_ADD = ("add", "new", "create", "添加", "新建")
_REMOVE = ("remove", "delete", "rm", "删除", "移除")
_REFRESH = ("refresh", "reload", "sync", "刷新")
_LIST = ("list", "ls", "status", "列表")
_EVERYTHING = ("everything", "全部")
_MOST_FILES, _MOST_BUTTONS = 50, 8
_FAULTS_IN_LIST, _FAULTS_IN_PAGE = 3, 30
# A link as a messenger writes it, words in quotes, or a word that can only be a source.
_SOURCE = re.compile(
    r"\[[^\]]*\]\((\S+)\)|<(https?://\S+)>|[\"“'‘`]((?:[/~]|[a-z]:\\)[^\"”'’`]*)[\"”'’`]"
    r"|(files(?!\S)|https?://[!-~]*|(?:\.{0,2}/|~|[a-z]:[\\/]|\\\\)\S*)",
    re.IGNORECASE,
)
_LATE_SOURCE = re.compile(r"(?<!\S)(?:~?/[^\s/]+/|https?://\S+/wiki/)")
_KINDS = {
    "files": Text("libraries.of_files"),
    "folder": Text("libraries.of_folder"),
    "wiki": Text("libraries.of_wiki"),
}


@dataclass(frozen=True)
class LibraryCommands:
    libraries: Libraries
    editor: LibraryEditor

    @command("libraries", Text("libraries.about_list"), args="[NAME [PAGE]]")
    async def show(self, chat: Chat, words: str) -> Post:
        return await self._show(chat, *first_word(words))

    @admin_command(
        "library",
        Text("libraries.about_change"),
        args="add NAME [SOURCE] [description] | remove NAME [FILE] | refresh [NAME]",
    )
    async def change(self, chat: Chat, words: str) -> Post:
        action, rest = first_word(words)
        name, rest = first_word(rest)
        name = name.strip("`")
        if folded(action) in _ADD and name:
            return await self._add(chat, name, rest)
        if folded(action) in _LIST:
            return await self._show(chat, name, rest)
        if folded(action) in _REMOVE:
            return await self._remove(chat, name, rest)
        if folded(action) in _REFRESH and not rest:
            return await self._refresh(chat, name)
        raise WrongWords

    async def _show(self, chat: Chat, name: str, page: str = "") -> Post:
        if name:
            if page and not re.fullmatch("[1-9][0-9]{0,4}", folded(page)):
                raise WrongWords
            library = await chat.patiently(self.editor.find(chat.who, name.strip("`")))
            return await self._details(chat, library, int(page or 1))
        if not (visible := await chat.patiently(self.editor.visible(chat.who))):
            return Post(Text("libraries.none_yet" if chat.who.manages else "libraries.none"))
        lines = [
            line for each in visible for line in await self._lines(chat, each, _FAULTS_IN_LIST)
        ]
        return Post(Text.lines(lines), _buttons("/libraries", [each.name for each in visible]))

    async def _add(self, chat: Chat, name: str, words: str) -> Post:
        if words.startswith(f"{MOUNT}/"):
            source, description, paths = "", "", re.split(rf"\s+(?={MOUNT}/)", words)
        else:
            source, description = await chat.patiently(asyncio.to_thread(_source_in, words))
            paths = [] if source and folded(source) != "files" else await chat.files(_MOST_FILES)
            if not (source or paths) and _LATE_SOURCE.search(words):  # A name of several words.
                raise Problem(Text("libraries.late_source"))
        if len(paths) > _MOST_FILES:
            raise Problem(Text("libraries.many_at_once", limit=_MOST_FILES))
        before = {name: each.source for name, each in chat.settings.libraries.items()}
        await chat.step_aside()
        library = await self.editor.add(chat.who, name, source, description)
        lines, buttons = list[Text | str](), list[Button]()
        if before.get(library.name) != library.settings.source:
            chat.audit("added library", library.name, library.settings.kind)
        if paths:
            had = await self.editor.file_names(library)
            for file in await self.editor.add_files(library, chat.workspace, paths):
                chat.audit("added to library", library.name, file)
                key = "libraries.file_replaced" if file in had else "libraries.file_added"
                lines.append(Text(key, file=_shown(file)))
                had.append(file)
        elif library.settings.kind == "files":
            lines.append(Text("libraries.send_files", name=library.name))
            buttons += await self._recent_files(chat, library)
        await self.libraries.wait_briefly([library])
        lines = [*await self._lines(chat, library, _FAULTS_IN_LIST), *at_most(10, lines)]
        if not self.editor.holders(library.name):
            lines.append(Text("libraries.give_it", name=library.name))
        lines += self._holders(chat, library)
        if self.libraries.is_working(library):
            buttons.append(Button(Text("libraries.progress"), f"/libraries {library.name}"))
        return Post(Text.lines(lines), tuple(buttons[: _MOST_BUTTONS + 2]))

    async def _recent_files(self, chat: Chat, library: Library) -> list[Button]:
        """Offer what was lately sent to the chat. On some messengers a file can carry no words."""
        latest = await asyncio.to_thread(chat.workspace.latest_uploads, _MOST_BUTTONS)
        paths = await self.editor.not_yet_in(library, chat.workspace, latest)
        start = f"/library add {library.name}"
        buttons = [Button(legible(PurePosixPath(each).name), f"{start} {each}") for each in paths]
        if len(paths) > 1:
            buttons.append(Button(Text("libraries.all_these"), " ".join([start, *paths])))
        return buttons

    async def _remove(self, chat: Chat, name: str, file: str) -> Post:
        if not name:
            names = [each.name for each in await self.editor.visible(chat.who)]
            text = Text("libraries.which" if names else "libraries.none_yet")
            raise Picker(Post(text, _buttons("/library remove", names)))
        await chat.step_aside()
        library = await self.editor.find(chat.who, name)
        if file and folded(file) not in _EVERYTHING:
            removed = await self.editor.remove_file(library, file.strip('`"“”'))
            chat.audit("removed from library", library.name, removed)
            await self.libraries.wait_briefly([library])
            return Post(Text("libraries.file_removed", file=_shown(removed), name=inline(name)))
        is_of_files = library.settings.kind == "files"
        if is_of_files and not file and (files := await self.editor.file_names(library)):
            start = f"/library remove {library.name}"
            files = files if _may_see_files(chat, library) else []
            whole = Button(Text("libraries.remove_all"), f"{start} everything")
            lines = at_most(_FAULTS_IN_PAGE, [f"- {_shown(each)}" for each in files])
            text = Text("libraries.remove_what", name=library.name, lines=lines)
            return Post(text, (*_buttons(start, files), whole))
        await self.editor.remove(chat.who, library)
        chat.audit("removed library", library.name)
        key = "libraries.removed_with_files" if is_of_files else "libraries.removed"
        return Post(Text(key, name=inline(library.name)))

    async def _refresh(self, chat: Chat, name: str) -> Post:
        await chat.step_aside()
        who = chat.who
        chosen = [await self.editor.find(who, name)] if name else await self.editor.visible(who)
        for library in chosen:
            await self.libraries.refresh(library)
        await self.libraries.wait_briefly(chosen)
        return await self._show(chat, name)

    async def _details(self, chat: Chat, library: Library, page: int) -> Post:
        lines = await self._lines(chat, library, _FAULTS_IN_PAGE, (page - 1) * _FAULTS_IN_PAGE)
        lines += self._holders(chat, library)
        buttons = []
        if (await library.status()).counts.faults > page * _FAULTS_IN_PAGE:
            buttons.append(Button(Text("libraries.next"), f"/libraries {library.name} {page + 1}"))
        if chat.who.manages:
            buttons.append(Button(Text("libraries.refresh"), f"/library refresh {library.name}"))
        return Post(Text.lines(lines), tuple(buttons))

    async def _lines(
        self, chat: Chat, library: Library, most: int, skip: int = 0
    ) -> list[Text | str]:
        """Describe a library, with some of the files that cannot be searched."""
        status, settings = await library.status(), library.settings
        is_owners = chat.who.space == OWNER_SPACE  # Nobody else is shown a path of the host's.
        source = inline(settings.source, 200) if is_owners and settings.kind != "files" else ""
        lines: list[Text | str] = [
            Text(
                "libraries.title",
                name=inline(library.name),
                source=source or _KINDS[settings.kind],
                description=_shown(settings.description, 300),
            ),
            self._state(chat, library, status),
            *(Text("libraries.problem", cause=Inline(each, 800)) for each in status.problems),
        ]
        if status.blocked and is_owners:
            lines.append(Text("libraries.blocked", count=status.blocked))
        if status.counts.faults:
            lines.append(Text("libraries.faults", count=status.counts.faults))
            is_open = _may_see_files(chat, library)
            faults = await library.faults(most, skip) if is_open else []
            lines += (Inert(Text("libraries.fault", cause=Inline(each, 500))) for each in faults)
            if is_open and (left := status.counts.faults - skip - len(faults)) > 0:
                lines.append(Text("setup.more", count=left))
        return [*lines, ""]

    def _holders(self, chat: Chat, library: Library) -> list[Text]:
        holders = self.editor.holders(library.name) if chat.who.space == OWNER_SPACE else []
        return [Text("libraries.given_to", chats=inline(", ".join(holders), 1000))] * bool(holders)

    def _state(self, chat: Chat, library: Library, status: Status) -> Text:
        if status.done < status.total:
            key = "libraries.paused" if library.problem else "libraries.indexing"
            return Text(key, done=status.done, total=status.total)
        if library.problem:
            return Text("libraries.kept", count=status.total)
        if not status.listed_at or (library.is_new and library.is_behind):
            return Text("libraries.listing", count=status.total)
        return Text("libraries.ready", count=status.total, time=chat.short_time(status.listed_at))


def _may_see_files(chat: Chat, library: Library) -> bool:
    """Tell whether its files may be named here. An admin may ask in a group that lacks it."""
    return not chat.who.group or library.name in chat.settings.libraries_of(chat.who.space)


def _shown(text: str, longest: int = 200) -> str:
    return without_links(inline(legible(text), longest))


def _buttons(start: str, names: list[str]) -> tuple[Button, ...]:
    return tuple(Button(legible(name), f"{start} {name}") for name in names[:_MOST_BUTTONS])


def _source_in(words: str) -> tuple[str, str]:
    """Split words into a source, if they begin with one, and a description. Blocks.

    A folder's name may have spaces and no quotes, so the longest that exists is taken.
    """
    if not (found := _SOURCE.match(words)):
        return "", words
    if found[4] and found[4].startswith(("/", "~")):
        ends = [word.end() for word in re.finditer(r"\S+", words[:1000])]
        for end in reversed(ends[1:]):
            if os.path.isdir(os.path.expanduser(words[:end])):  # noqa: PTH111, PTH112
                return words[:end], words[end:]
    return next(filter(None, found.groups())), words[found.end() :].lstrip("，。：；、")
