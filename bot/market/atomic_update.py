"""Changing several files of the home and the database as one.

The plan is committed first. Each new file is made under a hidden name beside its place and renamed
into it, and what it replaces waits under another. The commit that records the install marks the
plan as done. So after a crash an unmarked plan is undone, and a marked one is tidied up.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from core.base import disk
from core.base.chat import inline
from core.base.serialization import dump, load
from core.base.texts import Problem, Text
from core.config.home import Home
from core.store.database import Change, Database
from core.store.key_values import KeyValues

log = logging.getLogger(__name__)

T = TypeVar("T")
Content = bytes | Mapping[str, bytes] | None  # A file, a whole folder, or nothing any more.

PREVIOUS = "state/previous"
_MARK = "swap "
_PROGRAMS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")


@dataclass(frozen=True)
class _Plan:
    """The paths to change, relative to the home, which may be moved after a crash."""

    id: str
    places: list[tuple[str, bool]]  # And whether something was there.
    folders: list[str]  # Those that have to be made, outermost first.
    keep_in: str = PREVIOUS  # Where what is replaced goes.
    done: bool = False

    def steps(self, home: Home) -> Iterator[tuple[Path, Path, Path, bool]]:
        for number, (place, existed) in enumerate(self.places):
            path, hidden = home.root / place, f".{self.id}-{number}"
            yield path, path.with_name(f"{hidden}.new"), path.with_name(f"{hidden}.old"), existed


class AtomicUpdates:
    def __init__(self, home: Home, db: Database, key_values: KeyValues) -> None:
        self._home, self._db, self._key_values = home, db, key_values

    async def recover(self) -> None:
        """Undo or finish the updates that a crash cut short. Call it before the home is read."""
        for body in (await self._key_values.under(_MARK)).values():
            await self._end(load(_Plan, body))

    @contextlib.asynccontextmanager
    async def applying(
        self, contents: Mapping[Path, Content], edited: Sequence[Path], keep_in: str = PREVIOUS
    ) -> AsyncIterator[Change]:
        """Put the contents in place, and keep them if the block ends well. It may rewrite the
        `edited` files, and fills the change. What was replaced goes to `keep_in`. Must not be
        cancelled."""
        plan = await asyncio.to_thread(self._planned, list(contents), edited, keep_in)
        await self._db.commit(self._with_plan(Change(), plan))
        try:
            await on_disk(self._apply, plan, list(contents.values()))
            yield (change := Change())
            done = replace(plan, done=True)
            await self._db.commit(self._with_plan(change, done))
            plan = done
        finally:
            await self._end(plan)

    def _with_plan(self, change: Change, plan: _Plan) -> Change:
        self._key_values.set(change, _MARK + plan.id, dump(plan))
        return change

    async def _end(self, plan: _Plan) -> None:
        try:
            await asyncio.to_thread(self._tidy if plan.done else self._undo, plan)
            self._key_values.clear(change := Change(), _MARK + plan.id)
            await self._db.commit(change)
        except (OSError, Problem) as error:
            log.error("An install could not be cleared up; the next start tries again: %s", error)

    def _planned(self, paths: list[Path], edited: Sequence[Path], keep_in: str) -> _Plan:
        def relative(path: Path) -> str:
            return os.path.relpath(path, self._home.root)

        # An edit writes through a link, so it is the file behind the link that must be kept.
        paths = [*paths, *(path.resolve() if path.is_symlink() else path for path in edited)]
        folders = {each for path in paths for each in path.parents if not os.path.lexists(each)}
        places = [(relative(path), os.path.lexists(path)) for path in paths]
        return _Plan(uuid.uuid4().hex, places, sorted(map(relative, folders)), keep_in)

    def _apply(self, plan: _Plan, contents: list[Content]) -> None:
        steps, skills = list(plan.steps(self._home)), self._home.root / "skills"
        for folder in plan.folders:
            (self._home.root / folder).mkdir(exist_ok=True)
        for path, new, old, existed in steps:
            if existed and not _is_folder(path):  # Copied, so that a reader never finds it gone.
                shutil.copy2(path, new, follow_symlinks=False)
                _flush(new)
                new.rename(old)
        for (_, new, _, _), content in zip(steps, contents, strict=False):
            if content is not None:
                # The sandbox reads skills, maybe as another user. Anything else may hold a key.
                _write(new, content, 0o755 if new.is_relative_to(skills) else 0o700)
        for (path, new, old, _), content in zip(steps, contents, strict=False):
            if _is_folder(path):
                path.rename(old)
            elif not isinstance(content, bytes):
                path.unlink(missing_ok=True)
            if content is not None:
                new.replace(path)
        for parent in {path.parent for path, *_ in steps}:
            _flush(parent)

    def _undo(self, plan: _Plan) -> None:
        for path, new, old, existed in plan.steps(self._home):
            if os.path.lexists(old):
                if _is_folder(path) or _is_folder(old):
                    _remove(path)
                old.replace(path)
            elif not existed:
                _remove(path)
            _remove(new)
        for folder in reversed(plan.folders):
            with contextlib.suppress(OSError):
                (self._home.root / folder).rmdir()

    def _tidy(self, plan: _Plan) -> None:
        root, keep_in = self._home.root, self._home.root / plan.keep_in
        for path, _, old, _ in plan.steps(self._home):
            if os.path.lexists(old):
                inner = [step for step in path.relative_to(root).parts if step != ".."]
                kept = keep_in.joinpath(*inner)
                for parent in reversed(kept.parents[: len(inner)]):
                    if not _is_folder(parent):  # It may be a link that an earlier install replaced.
                        _remove(parent)
                _remove(kept)
                kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.move(old, kept)
            for emptied in path.relative_to(root).parents[:-2]:
                with contextlib.suppress(OSError):
                    (root / emptied).rmdir()


@contextlib.contextmanager
def disk_failures() -> Iterator[None]:
    """Turn an `OSError` into a `Problem`."""
    try:
        yield
    except OSError as error:
        raise Problem(
            Text("installs.unwritable", cause=inline(error.strerror or error, 200))
        ) from None


async def on_disk(work: Callable[..., T], *arguments: object) -> T:
    """Do work that blocks on the disk, in a thread. Raises `Problem`."""
    with disk_failures():
        return await asyncio.to_thread(work, *arguments)


def _write(path: Path, content: bytes | Mapping[str, bytes], mode: int) -> None:
    if isinstance(content, bytes):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode if content.startswith(_PROGRAMS) else mode & 0o666)
        _flush(path)
        return
    for name, raw in content.items():
        _write(path / name, raw, mode)
    for folder in {parent for name in content for parent in Path(name).parents}:
        _flush(path / folder)


def _flush(path: Path) -> None:
    if path.is_dir() or not path.is_symlink():
        disk.flush(path)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not path.is_symlink()  # noqa: PTH112 (it never raises)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
