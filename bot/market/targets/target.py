"""The base of the five install targets, and the file handling that they share."""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from bot.market.atomic_update import Content
from bot.market.kinds import Kind
from bot.market.package import CLUTTER, Download, Files, Package, as_file, hash_of
from bot.market.records import Shipped
from bot.market.services import InstallServices
from core.base.chat import Button
from core.base.json_fields import object_in
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds, Document, parse_json
from core.config.files import read_json, text_of
from core.paradigm.format import Dependency

FILE = "file "  # Begins the keys of `Shipped` that stand for files.
_MOST_NAMED = 10


@dataclass
class Placement:
    """A change to the home."""

    contents: dict[Path, Content] = field(default_factory=dict)
    edits: dict[str, Callable[[Any], object]] = field(default_factory=dict)  # By JSON file.
    shipped: Shipped = field(default_factory=dict)
    sensors: frozenset[str] = frozenset()  # Those that must not run meanwhile.
    logins: frozenset[str] = frozenset()  # The MCP servers whose logins end with it.


@dataclass(frozen=True)
class Advice:
    """What the owner should do after an install."""

    lines: tuple[Text, ...] = ()
    buttons: tuple[Button, ...] = ()
    missing: tuple[Dependency, ...] = ()


class InstallTarget:
    """Installs one kind of thing. Methods that are not async block; any may raise `Problem`."""

    kind: ClassVar[Kind]

    def __init__(self, services: InstallServices) -> None:
        self.services, self.root = services, services.home.root

    @property
    def bounds(self) -> Bounds:
        return self.services.settings.value.limits.bounds

    async def examine(self, download: Download) -> Package:
        """Check a download and make it a package. A package's own files give that package again."""
        raise NotImplementedError

    async def refresh(self) -> None:
        """Take up what has changed in the home."""

    def has(self, name: str, shipped: Shipped) -> bool:
        return bool(self.removal(name, shipped).contents)

    def replaces(self, package: Package) -> bool:
        """Tell whether something that is there, or is bundled, would give way to it."""
        return self.has(package.name, {})

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        """Plan an install. `shipped` is that of the version which is installed, if any."""
        raise NotImplementedError

    def removal(self, name: str, shipped: Shipped) -> Placement:
        raise NotImplementedError

    def edited_files(self, placement: Placement, shipped: Shipped) -> list[str]:
        """List the displaced files that are not as they came, and so exist nowhere else."""
        known = set(shipped.values())

        def is_as_it_came(path: Path) -> bool:
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() in known:
                    return True
            return path.suffix == ".json" and _body_hash(self.read_object(path)) in known

        files = (
            file
            for path in placement.contents
            for file in (path, *(() if path.is_symlink() else path.rglob("*")))
            if file.is_file() and not CLUTTER.intersection(file.relative_to(path).parts)
        )
        changed = (os.path.relpath(file, self.root) for file in files if not is_as_it_came(file))
        return list(itertools.islice(changed, _MOST_NAMED))

    async def advice(self, package: Package) -> Advice:
        raise NotImplementedError

    def document(self, name: str, raw: bytes) -> Document:
        return parse_json(name, text_of(name, raw, self.bounds), self.bounds)

    def read_object(self, path: Path | None) -> Json:
        """Read a JSON file. Empty if it is not there, or is broken."""
        with contextlib.suppress(Problem):
            return object_in(path and read_json(path, path.name, self.bounds).data)
        return {}


def fingerprints(prefix: str, values: Mapping[str, Any]) -> Shipped:
    return {f"{prefix} {key}": hash_of(json.dumps(v).encode()) for key, v in values.items()}


def own_values(prefix: str, values: Mapping[str, Any], shipped: Shipped) -> Json:
    """Pick the values that the user has filled in or changed."""
    now = fingerprints(prefix, values)
    return {
        key: value
        for key, value in values.items()
        if value not in ("", None) and now[f"{prefix} {key}"] != shipped.get(f"{prefix} {key}")
    }


def with_own_env(raw: bytes, new: Json, old: Json, shipped: Shipped) -> tuple[bytes, Shipped]:
    """Carry the user's values of `env` over into a JSON file, and hash its defaults."""
    env, own = object_in(new.get("env")), own_values("env", object_in(old.get("env")), shipped)
    merged = raw if env | own == env else as_file(new | {"env": env | own})
    return merged, fingerprints("env", env) | {"body": _body_hash(new)}


def _body_hash(data: Json) -> str:
    """Hash all but `env`, which is the user's to fill in."""
    return hash_of(json.dumps(data | {"env": None}, sort_keys=True).encode())


def shipped_files(folder: Path, shipped: Shipped) -> Iterable[Path]:
    return (folder / key.removeprefix(FILE) for key in shipped if key.startswith(FILE))


def into_folder(
    folder: Path, files: Files, shipped: Shipped, is_program: Callable[[Path], bool]
) -> Placement:
    """Plan an install file by file, so that whatever else is in the folder stays. So does a file of
    an earlier version that has been changed since, unless it is part of the program."""
    hashes = {FILE + name: hash_of(raw) for name, raw in files.items()}
    if folder.is_symlink() or not folder.is_dir():
        return Placement({folder: files}, shipped=hashes)
    contents: dict[Path, Content] = dict.fromkeys(shipped_files(folder, shipped))
    contents |= {folder / name: raw for name, raw in files.items()}
    for path, new in list(contents.items()):
        now = path.read_bytes() if path.is_file() else None
        was = shipped.get(FILE + path.relative_to(folder).as_posix())
        if now == new or (now is not None and hash_of(now) != was and not is_program(path)):
            del contents[path]
    return Placement(contents, shipped=hashes)


def as_one_file(path: Path, raw: bytes, shipped: Shipped) -> Placement:
    is_there = path.is_file() and path.read_bytes() == raw
    return Placement({} if is_there else {path: raw}, shipped=shipped)


def listing(files: Files, names: Iterable[str]) -> str:
    """Show the text of these files, each under its name."""

    def shown(raw: bytes) -> str:
        return f"({len(raw):,} bytes)" if b"\0" in raw[:1000] else raw.decode(errors="replace")

    return "\n\n".join(f"==> {name} <==\n{shown(files[name]).rstrip()}" for name in names)
