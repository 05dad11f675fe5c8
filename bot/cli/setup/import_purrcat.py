"""Takes over a home that PurrCat, the desktop app, has made, losing nothing. All of it blocks."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from core.base.json_fields import object_in, text_in
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds
from core.config.files import read_json
from core.config.home import Home, write_atomically
from core.config.schema import STAMPS
from core.models.presets import preset_at
from core.workspace.rules import FileRules

SECRET_FILES = ("settings.json", "model.json", "mcp_config.json", "activate_sensor.json")

_FILES = (*SECRET_FILES, "file.json")
_GRANTS = ["readonly", "writable"]
_ORIGINALS = "before-takeover"
_DEFAULT_JUDGED = "file-default-judged"  # In `state`. From then on the default is the owner's.
_SIGNS = ("acp_token", "data/checkpoints", "graph", "memory.json", "core/loop.json", _ORIGINALS)
_READ_IN_CORE = (
    *("SOUL.md", "SOLO.md", "MEMORY.md", "GOAL.md"),
    *("info.json", "cron.json", "heartbeat.json"),
)
_IGNORED = {
    "doctor.left_data": ("data",),
    "doctor.left_memory": ("memory.json", ".memory.json", "embedding"),
    "doctor.left_desktop": (
        *("acp_token", "bin", "app_config.json", "note.json", "webmin-plugins", "plugin-deps"),
        *("logs", "backups", "mcp_schema.json", "settings.json.lock"),
    ),
    "doctor.left_mounts": ("mounts.json",),
    "doctor.left_loops": ("core/loop.json",),
    "doctor.left_older": ("sensor.json", ".model.yaml"),
    "doctor.left_copied": ("graph", "core/PARADIGM.yaml"),
}


def take_over(home: Home) -> list[Text]:
    """Adapt a home of PurrCat's, and list the changes; none for any other. Raises `Problem`."""
    if not _is_purrcats(home):
        return []
    try:
        home.state.mkdir(mode=0o700, exist_ok=True)
        done = [*_rewrite_files(home), *_close_files(home)]
        if _read(home, "file.json") or not (home.root / "file.json").exists():
            (home.state / _DEFAULT_JUDGED).touch()
        # Only once, or a graph that was deleted here would come back.
        if not (mark := home.state / "taken-over").exists():
            done += [*_copy_work(home), *_link_workspace(home)]
            mark.touch()
    except OSError as error:
        raise Problem(Text("doctor.takeover_failed", cause=error)) from None
    return done


def ignored(home: Home) -> list[Text]:
    """List what PurrCat keeps in the home and this bot does not read, and why."""
    if not _is_purrcats(home):
        return []
    found = {
        key: [name for name in names if os.path.lexists(home.root / name)]
        for key, names in _IGNORED.items()
    }
    named = {f"core/{name}" for name in _READ_IN_CORE}.union(*found.values())
    others = (f"core/{path.name}" for path in sorted(home.root.glob("core/[!.]*")))
    found["doctor.left_unread"] = [name for name in others if name not in named]
    return [Text(key, names=", ".join(names)) for key, names in found.items() if names]


def _is_purrcats(home: Home) -> bool:
    return (
        any(os.path.lexists(home.root / name) for name in _SIGNS)
        or any("_version" in _read(home, name) for name in _FILES)
        or isinstance(_read(home, "model.json").get("embedding"), str)
        or "data_root" in _read(home, "settings.json")
    )


def _read(home: Home, name: str) -> Json:
    """Read a JSON file. One that is broken counts as empty, and is left for the checks."""
    with contextlib.suppress(Problem):
        return object_in(read_json(home.root / name, name, Bounds()).data)
    return {}


def _rewrite_files(home: Home) -> Iterator[Text]:
    menders: dict[str, Callable[[Home, Json], Iterator[Text]]] = {
        "model.json": _mend_models,
        "mcp_config.json": _mend_servers,
        "file.json": _mend_rules,
    }
    for name in _FILES:
        data, path = _read(home, name), home.root / name
        changes = [*_drop(data, STAMPS), *(menders[name](home, data) if name in menders else ())]
        if changes:
            original = path.read_bytes()
            # PurrCat stamps its files again when it runs, and each version is kept.
            copy = f"{_ORIGINALS}/{path.stem}-{hashlib.sha256(original).hexdigest()[:8]}.json"
            write_atomically(home.root / copy, original)
            text = json.dumps(data, ensure_ascii=False, indent=2) + "\n"
            write_atomically(path, text.encode(errors="backslashreplace"))
            yield Text("doctor.rewritten", file=name, copy=copy, changes=changes)


def _drop(data: Json, keys: tuple[str, ...]) -> Iterator[Text]:
    if found := [key for key in keys if data.pop(key, None) is not None]:
        yield Text("doctor.dropped_keys", keys=", ".join(found))


def _mend_models(home: Home, data: Json) -> Iterator[Text]:
    if isinstance(data.get("embedding"), str):
        del data["embedding"]
        yield Text("doctor.dropped_embedding")
    described = data.pop("description", None) is not None
    for role, entries in data.items():
        for name, entry in list(object_in(entries).items()):
            if _is_unfilled(object_in(entry)):
                del entries[name]
                yield Text("doctor.dropped_model", role=role, name=name)
            described |= object_in(entry).pop("description", None) is not None
    if described:
        yield Text("doctor.dropped_keys", keys="description")


def _is_unfilled(entry: Json) -> bool:
    """Tell whether an entry is a template's with no real key, which would hide the main model."""
    keys: Any = entry.get("api_keys")
    preset = preset_at(text_in(entry.get("base_url")))
    if not (preset and preset.key_variable and isinstance(keys, list)):
        return False
    return all(re.fullmatch(r"(sk-your-[\w-]*)?", str(key)) for key in keys)


def _mend_servers(home: Home, data: Json) -> Iterator[Text]:
    for name, entry in object_in(data.get("mcpServers")).items():
        arguments = json.dumps(object_in(entry).get("args"))
        if re.search(r'"(\./)?mcps/', arguments) and not entry.get("cwd"):
            entry["cwd"] = "."
            yield Text("doctor.set_cwd", name=name)


def _mend_rules(home: Home, data: Json) -> Iterator[Text]:
    """Close PurrCat's open default, and drop the unusable rules that grant access.

    One such rule voids the file. One that forbids must be mended by the owner: dropping it would
    open what it closed."""
    lists = object_in(data.get("permissions"))
    default = text_in(data.get("default_permission")).strip().lower()
    grants = ["writable"] if default == "writable" else _GRANTS
    if default in _GRANTS and not (home.state / _DEFAULT_JUDGED).exists():
        data["default_permission"] = "blocked"
        yield Text("doctor.closed_default", was=default)
    for kind in grants:
        for rule in list(lists[kind]) if isinstance(lists.get(kind), list) else ():
            try:
                FileRules.model_validate({"permissions": {kind: [rule]}})
            except ValueError:
                lists[kind].remove(rule)
                yield Text("doctor.dropped_rule", rule=rule, kind=kind)


def _close_files(home: Home) -> Iterator[Text]:
    paths = [home.root / name for name in SECRET_FILES]
    if opened := [path for path in paths if path.is_file() and path.stat().st_mode & 0o077]:
        for path in opened:
            path.chmod(0o600)
        yield Text("doctor.closed", names=", ".join(path.name for path in opened))


def _copy_work(home: Home) -> Iterator[Text]:
    moves = [(path, f"graphs/{path.name}") for path in sorted(home.root.glob("graph/[!.]*"))]
    for source, name in [*moves, (home.root / "core/PARADIGM.yaml", "paradigms/PARADIGM.yaml")]:
        target, shown = home.root / name, source.relative_to(home.root)
        if not source.exists():
            continue
        if os.path.lexists(target):
            yield Text("doctor.not_copied", source=shown, target=name)
            continue
        if source.is_dir():
            draft = target.with_name(f".{target.name}.copying")
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(source, draft, symlinks=True).rename(target)
        else:
            write_atomically(target, source.read_bytes())
        yield Text("doctor.copied", source=shown, target=name)


def _link_workspace(home: Home) -> Iterator[Text]:
    """Link `agent_vm` to PurrCat's workspace, if that is somewhere else."""
    if not (root := text_in(_read(home, "settings.json").get("data_root")).strip()):
        return
    theirs, ours = Path(root, "agent_vm"), home.root / "agent_vm"
    if "\0" in root or os.path.realpath(theirs) == os.path.realpath(ours):
        return
    try:
        if not (theirs.is_absolute() and theirs.is_dir()):
            raise NotADirectoryError
        with contextlib.suppress(FileNotFoundError):
            ours.rmdir()  # Which fails unless it is empty.
    except OSError:
        yield Text("doctor.not_linked", path=theirs)
    else:
        ours.symlink_to(theirs)
        yield Text("doctor.linked", path=theirs)
