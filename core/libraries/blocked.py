"""Applies the blocked rules of `file.json` to a library's files."""

from pathlib import Path

from core.workspace.paths import LIBRARIES, real_path
from core.workspace.rules import FileRules, Permission, RuleMatcher


class Blocked:
    """Judges a file by its path on the host, if it has one, and by its path in a workspace.

    Making a library opens its files, so `default_permission` has no say. Making this blocks.
    """

    def __init__(self, rules: FileRules, library: str, folder: Path | None) -> None:
        self._roots: set[Path] = set()
        if rules.permissions.blocked:
            self._matcher = RuleMatcher(rules.model_copy(update={"default_permission": "readonly"}))
            self._roots = {Path(LIBRARIES, library), *([real_path(folder)] if folder else [])}

    def covers(self, names: tuple[str, ...]) -> bool:
        paths = (Path("/".join((str(root), *names))) for root in self._roots)
        return any(self._matcher.permission(path) is Permission.BLOCKED for path in paths)
