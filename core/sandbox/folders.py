"""Prepares the folders that a sandbox mounts, so that they are safe to mount. All of it blocks."""

import contextlib
import os
from pathlib import Path

from core.base.rights import Space
from core.config.home import Home
from core.sandbox.sandbox import PACKAGES, SKILLS
from core.workspace.libraries import FOLDER, Copies, frame
from core.workspace.mount_points import make_mount_point
from core.workspace.paths import LIBRARIES


def packages_folder(home: Home) -> Path:
    return home.state / "sandbox" / "python"


def own_folders(root: Path) -> list[Path]:
    """List the folders of a home below which the bot makes what it mounts."""
    names = ("agent_vm", "workspaces", "skills", "state/sandbox", "state/libraries")
    return [root / name for name in names]


def workspace_folder(home: Home, space: Space) -> Path:
    """Prepare the workspace, with a folder to mount the skills on."""
    workspace = home.workspace(space)
    workspace.mkdir(parents=True, exist_ok=True)
    if (mode := workspace.stat().st_mode) & 0o700 != 0o700:  # A command locked itself out.
        workspace.chmod(mode | 0o700)
    make_mount_point(workspace / "skills")
    return workspace.resolve()


def read_only_folders(home: Home) -> tuple[tuple[str, Path], ...]:
    packages, skills = packages_folder(home), home.root / "skills"
    for folder in (packages, skills):
        folder.mkdir(parents=True, exist_ok=True)
    return (PACKAGES, packages.resolve()), *_skills(home, skills.resolve())


def library_folders(home: Home, workspace: Path, copies: Copies) -> list[tuple[str, Path]]:
    if not copies:
        return []
    make_mount_point(workspace / FOLDER, empty=True)
    mounts = ((f"{LIBRARIES}/{name}", copy) for name, copy in copies.items())
    return [(LIBRARIES, frame(home, copies)), *mounts]


def _skills(home: Home, folder: Path) -> list[tuple[str, Path]]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    if not any(entry.is_symlink() for entry in entries):
        return [(SKILLS, folder)]
    # A link would lead nowhere inside, so each skill is mounted by itself, on an empty frame.
    paths = (Path(entry.path) for entry in entries)
    skills = {path.name: path.resolve() for path in paths if _is_skill(path, home)}
    points = home.state / "sandbox" / "skills"
    points.mkdir(parents=True, exist_ok=True)
    for name in skills:
        (points / name).mkdir(exist_ok=True)
    for stale in (point for point in points.iterdir() if point.name not in skills):
        with contextlib.suppress(OSError):
            stale.rmdir()
    return [(SKILLS, points), *((f"{SKILLS}/{name}", path) for name, path in skills.items())]


def _is_skill(path: Path, home: Home) -> bool:
    if not os.path.isfile(path / "SKILL.md"):  # noqa: PTH113
        return False
    if not path.is_symlink():
        return True
    # A link that passes through a workspace leads wherever a command likes.
    workspaces = [(home.root / name).resolve() for name in ("agent_vm", "workspaces")]
    target = path.parent / path.readlink()
    steps = [step.resolve() for step in (target, *target.parents)]
    if any(step.is_relative_to(workspace) for step in steps for workspace in workspaces):
        return False
    return not home.root.resolve().is_relative_to(steps[0])
