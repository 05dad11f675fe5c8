"""FileSystem's actions that change files: write, edit, move, copy, delete and undo.

A change judges every path before it touches any, and takes itself back if it fails half way.
Everything blocks.
"""

import contextlib
import errno
import functools
import itertools
import os
import stat
from collections.abc import Callable, Iterable

from core.base import disk
from core.base.errors import ToolError
from core.config.settings import Limits
from core.tools.files.access import Access, Entry, Walk, existing
from core.tools.files.text import TextContent, require_size
from core.workspace import history
from core.workspace.history import History, Record
from core.workspace.paths import MOUNT, Place, Zone
from core.workspace.rules import Permission
from core.workspace.steps import Item, Node, Step, content_of, put
from core.workspace.workspace import Workspace

_MOST_ENTRIES = 10_000
_NOT_TEXT = (".docx", ".xlsx", ".pptx", ".pdf")


class _OtherDisk(ToolError):
    """A rename cannot get there."""


class Changes:
    def __init__(
        self, access: Access, workspace: Workspace, past: History, limits: Limits, *, keep: bool
    ) -> None:
        """Prepare one call's changes. `keep` says whether they stay in the history."""
        self._access, self._workspace, self._history = access, workspace, past
        self._view, self._limits, self._keep = access.view, limits, keep

    def write(self, place: Place, content: str, codec: str | None) -> str:
        """Write a text. `codec` is that of what the file holds now, here and below."""
        if place.real.suffix.lower() in _NOT_TEXT:
            raise ToolError(f"write makes text files. Make {place.shown} with Python in Bash.")
        try:
            old = self._text(place, codec)
        except ToolError:
            old = _empty(place)
        return self._store("write", place, old.rewritten(content))

    def append(self, place: Place, content: str, codec: str | None) -> str:
        with disk.explained(place.shown):
            old = self._text(place, codec) if disk.status(place.real) else _empty(place)
        return self._store("write", place, old.extended(content))

    def edit(self, place: Place, old: str, new: str, codec: str | None, *, everywhere: bool) -> str:
        limit = self._limits.file_bytes
        data, count = self._text(place, codec).edited(old, new, everywhere=everywhere, limit=limit)
        self._store("edit", place, data)
        return f"Edited {place.shown} in {count} place{'s' * (count > 1)}."

    def delete(self, place: Place) -> str:
        self._require_movable(place)
        items = self._removal(self._tree(place))
        self._apply(Step("delete", [place.shown], items))
        inside = f" and the {len(items) - 1} entries in it" * (len(items) > 1)
        return f"Deleted {place.shown}{inside}."

    def copy(self, source: Place, destination: Place, *, into: bool) -> str:
        target = self._target(source, destination, into=into)
        self._duplicate("copy", self._tree(source), target)
        return f"Copied {source.shown} to {target.shown}."

    def move(self, source: Place, destination: Place, *, into: bool) -> str:
        self._require_movable(source)
        target, tree = self._target(source, destination, into=into), self._tree(source)
        done = f"Moved {source.shown} to {target.shown}."
        # A rename out of the workspace would take along what a command adds after the judging.
        if source.zone is target.zone:
            self._judge_rename(tree, target)
            items = self._parents(target)
            if replaced := self._replaced(target):
                items.append(Item(target.shown, replaced, None))
            with contextlib.suppress(_OtherDisk):
                self._apply(Step("move", [source.shown, target.shown], items, renames=True))
                return done
        self._duplicate("move", tree, target)
        return done

    def undo(self, record: Record) -> str:
        step, view = record.step, self._view
        source, target = view.exact(step.paths[0]), view.exact(step.paths[-1])
        moves_back = step.renames and self._may_move_back(source, target)
        due = []
        for item in reversed(step.items):
            place = view.exact(item.path)
            self._access.require(place, Permission.WRITABLE, link=item.is_link)
            now = None if moves_back and place == target else Node.at(place, max(item.sizes))
            if now not in (item.before, item.after):
                raise _changed_since(place)
            if now != item.before:  # Otherwise a crash cut the change, or its undo, short.
                due.append(item)
        self._workspace.require_room(-self._growth(due))
        with record.opened() as saved:
            if moves_back:
                self._rename(target, source)
            for item in due:
                self._access.check_stop()
                content = functools.partial(saved, item.before)
                put(view.exact(item.path), item.after, item.before, content)
        record.file.unlink()
        return f"Undid the {step.action} of {' to '.join(step.paths)}."

    def _may_move_back(self, source: Place, target: Place) -> bool:
        with disk.explained(source.shown):
            at_source, at_target = disk.status(source.real), disk.status(target.real)
        if bool(at_source) == bool(at_target):
            raise _changed_since(source if at_source else target)
        if at_target:
            self._judge_rename(self._tree(target), source)
        return bool(at_target)

    def _text(self, place: Place, codec: str | None) -> TextContent:
        raw = disk.read(place.real, place.shown, self._limits.file_bytes)
        return TextContent(raw, place.shown, codec)

    def _store(self, action: str, place: Place, data: bytes) -> str:
        require_size(len(data), self._limits.file_bytes)
        items = self._parents(place)
        items.append(Item(place.shown, self._replaced(place), Node.holding(data)))
        self._apply(Step(action, [place.shown], items), lambda item: [data])
        return f"Wrote {len(data):,} bytes to {place.shown}."

    def _duplicate(self, action: str, tree: list[Entry], target: Place) -> None:
        top, most = tree[0][0], self._limits.workspace_bytes
        if _size(tree) > most:
            raise ToolError(f"{top.shown} has over {most:,} bytes, too many to {action} at once.")
        removal = self._removal(tree) if action == "move" else []
        items, sources = self._parents(target), {}
        for place, found in tree:
            self._access.check_stop()
            shown = target.shown + place.shown.removeprefix(top.shown)
            if node := Node.at(place, found.st_size):
                items.append(Item(shown, self._replaced(target) if place == top else None, node))
                sources[shown] = place, node
        step = Step(action, [top.shown, target.shown], items + removal)
        self._apply(step, lambda item: content_of(*sources[item.path]))

    def _apply(
        self, step: Step, content: Callable[[Item], Iterable[bytes]] = lambda item: ()
    ) -> None:
        places = [self._view.exact(item.path) for item in step.items]
        for item, place in zip(step.items, places, strict=True):
            self._access.require(place, Permission.WRITABLE, link=item.is_link)
        self._workspace.require_room(self._growth(step.items))
        record = self._history.save(step, self._view)
        begun: list[tuple[Item, Place]] = []
        try:
            for item, place in zip(step.items, places, strict=True):
                self._access.check_stop()
                begun.append((item, place))
                put(place, item.before, item.after, functools.partial(content, item))
            if step.renames:
                self._rename(*map(self._view.exact, step.paths))
        except ToolError:
            _take_back(record, begun)
            raise
        if not self._keep:
            record.file.unlink()
        self._history.trim()

    def _rename(self, source: Place, target: Place) -> None:
        with disk.explained(source.shown):
            try:
                disk.rename(source.real, target.real)
            except OSError as error:
                if error.errno == errno.EXDEV:
                    raise _OtherDisk(f"{target.shown} is on another disk. Use move.") from None
                raise

    def _judge_rename(self, tree: list[Entry], target: Place) -> None:
        top = tree[0][0]
        for place, found in tree:
            for each in (place, self._view.exact(target.shown + place.shown[len(top.shown) :])):
                self._access.require(each, Permission.WRITABLE, link=stat.S_ISLNK(found.st_mode))

    def _tree(self, top: Place) -> list[Entry]:
        """List a place and all that is below it. Raises unless every bit of it is readable."""
        tree = [(top, existing(top))]
        if not stat.S_ISDIR(tree[0][1].st_mode):
            return tree
        walk = Walk(self._access, top)
        with disk.explained(top.shown):
            tree += itertools.islice(walk, _MOST_ENTRIES + 1)
        if walk.refused:
            raise ToolError(
                f"{top.shown} holds something that is out of reach, so nothing was changed. "
                "Name the files that you need one by one."
            )
        if walk.cut_short or len(tree) > _MOST_ENTRIES + 1:
            raise ToolError(
                f"{top.shown} is too large for one call, which takes {_MOST_ENTRIES:,} entries. "
                "Do it in parts, or with Bash in the workspace."
            )
        return tree

    def _removal(self, tree: list[Entry]) -> list[Item]:
        _require_undoable(tree)
        return [Item(at.shown, Node.at(at, found.st_size), None) for at, found in reversed(tree)]

    def _replaced(self, place: Place) -> Node | None:
        with disk.explained(place.shown):
            if not (found := disk.status(place.real)):
                return None
            if stat.S_ISDIR(found.st_mode):
                raise IsADirectoryError(errno.EISDIR, "a folder")
        _require_undoable([(place, found)])
        return Node.at(place, found.st_size)

    def _parents(self, place: Place) -> list[Item]:
        """List the folders that have to be made for a place."""
        items: list[Item] = []
        with disk.explained(place.shown):
            while not disk.status((place := self._view.exact(place.shown.rpartition("/")[0])).real):
                items.insert(0, Item(place.shown, None, Node("folder")))
        return items

    def _target(self, source: Place, destination: Place, *, into: bool) -> Place:
        """Find where a source goes. As with `cp` and `mv`, a folder means "into it"."""
        origin = existing(source)
        with disk.explained(destination.shown):
            found = disk.status(destination.real)
            if into or (found and stat.S_ISDIR(found.st_mode)):
                destination = self._view.child(destination, source.shown.rpartition("/")[2])
                self._access.require(destination, Permission.WRITABLE)
                found = disk.status(destination.real)
        if destination.real.is_relative_to(source.real) or (
            found and os.path.samestat(origin, found)
        ):
            raise ToolError(f"The destination is {source.shown} itself, or inside it. Change it.")
        if found and (stat.S_ISDIR(found.st_mode) or stat.S_ISDIR(origin.st_mode)):
            raise ToolError(f"{destination.shown} exists. Delete it, or choose another name.")
        return destination

    def _require_movable(self, place: Place) -> None:
        if place == self._view.workspace:
            raise ToolError(f"{MOUNT} itself has to stay. Name something inside it.")

    def _growth(self, items: list[Item]) -> int:
        inside = (item for item in items if self._view.exact(item.path).zone is Zone.WORKSPACE)
        return sum(item.sizes[1] - item.sizes[0] for item in inside)


def _take_back(record: Record, begun: list[tuple[Item, Place]]) -> None:
    """Undo a half-done change. If this fails too, the record stays, and undo can finish the job."""
    with record.opened() as saved:
        for item, place in reversed(begun):
            try:
                now = Node.at(place, max(item.sizes))
            except ToolError:
                continue  # What cannot be looked at was not written either.
            if now != item.before and now in (item.after, None):
                put(place, now, item.before, functools.partial(saved, item.before))
    record.file.unlink()


def _size(tree: list[Entry]) -> int:
    return sum(found.st_size for _, found in tree if stat.S_ISREG(found.st_mode))


def _require_undoable(tree: list[Entry]) -> None:
    if _size(tree) > history.MOST_BYTES:
        raise ToolError(
            f"{tree[0][0].shown} has over {history.MOST_BYTES:,} bytes, too many to keep for "
            "undo, so nothing was changed. Do it in parts, or with Bash in the workspace."
        )


def _changed_since(place: Place) -> ToolError:
    return ToolError(
        f"{place.shown} has changed since, and undo would lose that, so nothing was undone. "
        "Mend it with edit, or give another path to undo the last change to that one."
    )


def _empty(place: Place) -> TextContent:
    return TextContent(b"", place.shown, "utf_8")
