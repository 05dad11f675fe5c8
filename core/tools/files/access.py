"""What one call may touch. Everything blocks."""

import collections
import contextlib
import functools
import itertools
import os
import stat
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from core.base import disk
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Text
from core.config.home import Home
from core.tools.tool import Caller
from core.workspace.libraries import FOLDER, Copies
from core.workspace.paths import MOUNT, Place, View, Zone, folded
from core.workspace.private import PrivatePaths, route
from core.workspace.rules import FileRules, Permission, RuleMatcher

Entry = tuple[Place, os.stat_result]
_MOST_ENTRIES = 50_000
_WALK_SECONDS = 20


class Access:
    def __init__(
        self, home: Home, rules: FileRules, copies: Copies, caller: Caller, stopped: threading.Event
    ) -> None:
        self.view = View(home, caller.space, copies)
        self._home, self._rules, self._stopped = home, rules, stopped
        self._may_use_host = caller.role is Role.OWNER

    @functools.cached_property
    def _matcher(self) -> RuleMatcher:
        return RuleMatcher(self._rules)

    @functools.cached_property
    def _private(self) -> PrivatePaths:
        return PrivatePaths(self._home)

    @functools.cached_property
    def _routes(self) -> set[str]:
        return {folded(stop) for base in self._matcher.bases for stop in route(base)}

    def locate(self, path: str, need: Permission, *, follow: bool = True) -> Place:
        """Find where `path` leads. For a member, whether this raises depends on nothing on the
        host, so a host place is judged only by its name here, and by `require` later."""
        if self._may_use_host and path.partition("/")[0] == "~":  # As in file.json.
            try:
                return self.locate(f"{Path.home()}{path[1:]}", need, follow=follow)
            except ToolError as error:
                inside = f"{MOUNT}{path[1:]}"
                text = Text("files.other_tilde", refusal=error.text, path=path, inside=inside)
                raise ToolError(text) from None
        place = self.view.resolve(path, follow=follow, host_links=self._may_use_host)
        if self._may_use_host or place.zone is not Zone.HOST:
            self.require(place, need)
            return place
        if refusal := self._refusal(place, need, private=self._private.names(place.real)):
            raise ToolError(refusal)
        with contextlib.suppress(ToolError):
            return self.view.resolve(path, follow=follow, host_links=True)
        return place

    def needs_approval(self, place: Place) -> bool:
        return place.zone is Zone.HOST and not self._may_use_host

    def allows(self, place: Place, need: Permission) -> bool:
        return not self._refusal(place, need, private=self._is_private(place))

    def require(self, place: Place, need: Permission, *, link: bool = False) -> None:
        """Raise unless the caller has this right. `link`: a link is put there or taken away."""
        if refusal := self._refusal(place, need, private=self._is_private(place)):
            raise ToolError(refusal)
        if link and place.zone is Zone.HOST and folded(place.real) in self._routes:
            raise ToolError(
                f"A link at {place.shown} decides what a rule of file.json covers, so it cannot "
                "be made or removed. Ask the owner to do it."
            )

    def check_stop(self) -> None:
        if self._stopped.is_set():
            raise ToolError("Stopped.")

    def _is_private(self, place: Place) -> bool:
        return self.view.is_elsewhere(place) and self._private.covers(place.real)

    def _refusal(self, place: Place, need: Permission, *, private: bool) -> Text | None:
        if private:
            return Text("files.private", path=place.shown)
        if place.zone is Zone.SKILLS and need is Permission.WRITABLE:
            return Text("files.skill", path=place.shown)
        if place.zone is Zone.LIBRARY and need is Permission.WRITABLE:
            return Text("libraries.read_only", path=place.shown)
        if place.zone is Zone.HOST and (given := self._matcher.permission(place.real)) < need:
            has, wants = given.name.lower(), need.name.lower()
            return Text("files.not_granted", path=place.shown, given=has, need=wants)
        return None


class Walk:
    """Walks below a folder, shallowest first, without following links. Afterwards it tells what it
    had to leave out. `looking` takes in the skills and the libraries' names, and passes over the
    sandbox's own folder; without it, the walk is of what is on the disk."""

    def __init__(
        self, access: Access, top: Place, depth: int | None = None, *, looking: bool = False
    ) -> None:
        self._access, self._top, self._depth, self._looking = access, top, depth, looking
        self.refused: list[Place] = []
        self.cut_short = False

    def __iter__(self) -> Iterator[Entry]:
        deadline, room = time.monotonic() + _WALK_SECONDS, _MOST_ENTRIES
        ahead = collections.deque([(self._top, 1)])
        while ahead and room >= 0:
            folder, level = ahead.popleft()
            names = self._names(folder, room + 1)
            room -= len(names)
            self.cut_short |= room < 0
            for name, found in sorted(names.items()):
                self._access.check_stop()
                if time.monotonic() > deadline:
                    self.cut_short = True
                    return
                place = self._access.view.child(folder, name)
                mounted = self._looking and folder.zone is Zone.WORKSPACE
                if place.zone is not folder.zone and not mounted:
                    if folder.zone is Zone.HOST:
                        self.refused.append(folder.below(name))
                    continue
                if not self._access.allows(place, Permission.READONLY):
                    self.refused.append(place)
                    continue
                if folder == self._access.view.skills:
                    found = disk.status(place.real) or found
                yield place, found
                if folder == self._access.view.libraries and self._top.zone is not Zone.LIBRARY:
                    continue  # A search of the workspace is not one of 10,000 documents.
                if stat.S_ISDIR(found.st_mode) and level != self._depth:
                    if level < disk.DEEPEST:
                        ahead.append((place, level + 1))
                    else:
                        self.cut_short = True

    def _names(self, folder: Place, most: int) -> dict[str, os.stat_result]:
        try:
            names = dict(itertools.islice(disk.entries(folder.real), most))
        except OSError:
            if folder == self._top:
                raise
            self.refused.append(folder)
            return {}
        view = self._access.view
        if self._looking and folder == view.workspace:
            names.pop(".sandbox", None)
            names.pop("skills", None)
            if any(view.skills.real.glob("*")):
                names["skills"] = disk.required_status(view.skills.real)
            if view.libraries:
                names[FOLDER] = disk.required_status(view.libraries.real)
        return names


def existing(place: Place) -> os.stat_result:
    with disk.explained(place.shown):
        return disk.required_status(place.real)
