"""One chat's latest changes, kept for undo: an archive for each, with the content that it
replaced. Everything blocks."""

import contextlib
import dataclasses
import json
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from core.base import disk
from core.base.errors import ToolError
from core.base.rights import Space
from core.base.serialization import load
from core.config.home import Home
from core.workspace.paths import View
from core.workspace.steps import CHUNK, Node, Step, content_of

MOST_STEPS = 50
MOST_BYTES = 200 * 2**20
_NAME = "The undo history"


@dataclass(frozen=True)
class Record:
    file: Path
    step: Step

    @contextlib.contextmanager
    def opened(self) -> Iterator[Callable[[Node | None], Iterator[bytes]]]:
        """Open the record, to read the content that a file had before the change."""

        def content(node: Node | None) -> Iterator[bytes]:
            with archive.open(node.value if node else "") as saved:
                while chunk := saved.read(CHUNK):
                    yield chunk

        try:
            with disk.explained(_NAME), zipfile.ZipFile(self.file) as archive:
                yield content
        except zipfile.BadZipFile:
            raise ToolError(f"{_NAME} is damaged, so this change cannot be undone.") from None


class History:
    def __init__(self, home: Home, space: Space) -> None:
        self._folder = home.state / "undo" / space.slug

    def save(self, step: Step, view: View) -> Record:
        """Store a change before it begins, so that one cut short can be undone too."""
        with disk.explained(_NAME):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            number = max((int(file.stem) for file in self._files()), default=0) + 1
            draft, file = self._folder / "draft", self._folder / f"{number:012}.zip"
            replaced = {
                item.before: item.path
                for item in step.items
                if item.before and item.before.kind == "file"
            }
            try:
                with zipfile.ZipFile(draft, "w") as archive:
                    archive.writestr("step.json", json.dumps(dataclasses.asdict(step)))
                    for node, path in replaced.items():
                        with archive.open(node.value, "w") as saved:
                            saved.writelines(content_of(view.exact(path), node))
                disk.flush(draft)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
            disk.flush(self._folder)
        return Record(file, step)

    def trim(self) -> None:
        total = 0
        for count, file in enumerate(self._files(), 1):
            total += file.stat().st_size
            if count > MOST_STEPS or (total > MOST_BYTES and count > 1):
                file.unlink()

    def latest(self, path: str | None) -> Record | None:
        """Find the last change, or the last one to `path`."""
        for file in self._files():
            try:
                step = _step_in(file)
            except FileNotFoundError:
                continue
            except (OSError, zipfile.BadZipFile, LookupError, ValueError, TypeError):
                if path is not None:
                    continue
                raise ToolError(
                    "The record of the last change is damaged. Give a path to undo an earlier one."
                ) from None
            if path is None or path in step.paths or any(each.path == path for each in step.items):
                return Record(file, step)
        return None

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"{'[0-9]' * 12}.zip"), reverse=True)


def _step_in(file: Path) -> Step:
    with zipfile.ZipFile(file) as archive:
        return load(Step, archive.read("step.json").decode())
