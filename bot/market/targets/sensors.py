"""Installs a sensor into `sensor/<name>/`, which is also where it keeps its state."""

import ast
import asyncio
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from bot.market.kinds import Kind, checked_name
from bot.market.package import Download, Files, Package, stem_of
from bot.market.records import WRITTEN, Shipped, written_in
from bot.market.targets.target import (
    Advice,
    InstallTarget,
    Placement,
    into_folder,
    listing,
    shipped_files,
    with_own_env,
)
from bot.sensor_host.environment import METADATA, folder_of
from bot.sensor_protocol.manifest import (
    ACTIVATION_FILE,
    Entry,
    Manifest,
    check_name,
    is_taken,
    proper_name,
    scripts_in,
)
from bot.sensor_protocol.older_styles.source import classes_in
from core.base.chat import Button, inline
from core.base.json_fields import object_in
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import fault
from core.config.schema import fold_keys, validate
from core.config.settings import sensor_name

_MANIFEST = "config.json"
_GENERIC = ("main", "sensor", "app", "download", "raw")


class SensorTarget(InstallTarget):
    kind = Kind.SENSOR

    async def examine(self, download: Download) -> Package:
        return await asyncio.to_thread(self._examine, download)

    def replaces(self, package: Package) -> bool:
        return is_taken(package.name, self.services.home)

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        name, files = package.name, dict(package.files)
        folder, script = folder_of(self.services.home, name), self._script(name)
        defaults = Shipped()
        if raw := files.get(_MANIFEST):
            old = self.read_object(self._manifest_of(script))
            new = object_in(self.document(_MANIFEST, raw).data)
            files[_MANIFEST], defaults = with_own_env(raw, new, old, shipped)
        placement = into_folder(folder, files, shipped, _is_program)
        placement.shipped |= defaults
        is_replaced = script and folder in placement.contents and script.is_relative_to(folder)
        if script and script != folder / f"{name}.py" and not is_replaced:
            placement.contents[script] = None
        if placement.contents:
            placement.sensors = self._sharing(name) | _class_keys(files)
        self._add_entry(placement, package, written_in(shipped))
        return placement

    def _add_entry(self, placement: Placement, package: Package, written: dict[str, str]) -> None:
        """Have the placement merge the sensor's entry, under whichever names the file has it."""
        name, raw, home = package.name, package.files.get(_MANIFEST), self.services.home
        defaults = validate(self.document(_MANIFEST, raw), Manifest)[0].env if raw else {}
        now = self.read_object(self.root / ACTIVATION_FILE)
        keys = [key for key in now if name in (sensor_name(key), proper_name(key, home))] or [name]

        def entries(data: dict[str, Any]) -> dict[str, Any]:
            own = {key: _own_part(data.get(key), written) for key in keys}
            return {key: _merged(entry, defaults) for key, entry in own.items()}

        for key in keys:
            defaults_written = _lacking(_own_part(now.get(key), written), defaults)
            placement.shipped |= {WRITTEN + k: value for k, value in defaults_written.items()}
        if now | entries(now) != now:
            placement.edits[ACTIVATION_FILE] = lambda data: data.update(entries(data))

    def removal(self, name: str, shipped: Shipped) -> Placement:
        """Remove the program but not its state. Switch it off, or the market would restore it."""
        if not (script := self._script(name := sensor_name(name))):
            return Placement()
        paths = [script, *filter(None, [self._manifest_of(script)])]
        paths += shipped_files(folder_of(self.services.home, name), shipped)
        if script.parent.is_symlink() and script.parent != self.root / "sensor":
            paths = [script.parent]
        names = self._sharing(name)

        def switch_off(data: dict[str, Any]) -> None:
            for key in [key for key in data if sensor_name(key) in names]:
                entry = _own_part(data[key], written_in(shipped))
                # Whatever takes the name next has not earned the trust.
                data[key] = {k: v for k, v in entry.items() if k != "trusted"} | {"enabled": False}

        present = [path for path in paths if path.is_symlink() or path.exists()]
        return Placement(dict.fromkeys(present), {ACTIVATION_FILE: switch_off}, sensors=names)

    async def advice(self, package: Package) -> Advice:
        name = package.name
        sensor = (await self.services.supervisor.survey())[name]
        lines, buttons = [], []
        if empty := [key for key, value in sensor.env.items() if not value]:
            commands = [f"- `/sensor set {name} {key} VALUE`" for key in empty[:20]]
            lines.append(Text("installs.set_variables", commands=commands))
        if not sensor.enabled:
            lines.append(Text("installs.then_enable", name=name))
            buttons.append(Button(Text("sensors.enable", name=name), f"/sensor enable {name}"))
        elif sensor.fault:
            lines.append(Text("sensors.cannot_start", name=name, cause=sensor.fault))
        else:
            lines.append(Text("installs.sensor_starts"))
            if sensor.type == "message" and not sensor.trusted:
                lines.append(Text("installs.may_trust", name=name))
        return Advice(tuple(lines), tuple(buttons))

    def _examine(self, download: Download) -> Package:
        script = _entry_script(download)
        files = download.around(script)
        raw, manifest, warnings = files.pop(script.name), Manifest(), list[Text]()
        if _MANIFEST in files:
            manifest, warnings = validate(self.document(_MANIFEST, files[_MANIFEST]), Manifest)
        name = download.name
        if not download.is_named and (stem := stem_of(script.name)).lower() not in _GENERIC:
            name = stem
        elif not download.is_named:
            name = manifest.name or script.parent.name or name
        source = raw.decode(errors="replace")
        keys = list(classes_in(source))
        name = sensor_name(name) if not keys or sensor_name(name) in keys else keys[0]
        check_name(checked_name(name))
        if f"{name}.py" in files:
            raise Problem(Text("installs.entry_twice", name=f"{name}.py"))
        files = {f"{name}.py": raw} | files
        packages = _packages(script.name, raw)
        facts = [Text("installs.sensor_runs")]
        if packages:
            facts.append(Text("installs.packages", names=inline(", ".join(packages), 1000)))
        if manifest.env:
            facts.append(Text("installs.variables", names=inline(", ".join(manifest.env), 1000)))
        if others := _class_keys(files) - {name}:
            names = inline(", ".join(sorted(others)), 400)
            facts.append(Text("installs.other_sensors", names=names))
        return Package(self.kind, name, files, listing(files, files), tuple(facts), tuple(warnings))

    def _script(self, name: str) -> Path | None:
        home = self.services.home
        script = scripts_in(home).get(proper_name(name, home))
        is_own = script and proper_name(name, home) == name
        return script if script and is_own and script.is_relative_to(self.root / "sensor") else None

    def _manifest_of(self, script: Path | None) -> Path | None:
        is_in_folder = script and script.parent != self.root / "sensor"
        return script.with_name(_MANIFEST) if script and is_in_folder else None

    def _sharing(self, name: str) -> frozenset[str]:
        """Name the sensors that share this one's script."""
        scripts, own = scripts_in(self.services.home), self._script(name)
        return frozenset({name, *(each for each, script in scripts.items() if script == own)})


def _entry_script(download: Download) -> PurePosixPath:
    def is_named_so(path: PurePosixPath) -> bool:
        return sensor_name(path.stem) in map(sensor_name, (path.parent.name, download.name))

    def looks_like_one(path: PurePosixPath) -> bool:
        return re.search(rb"# /// script|BaseSensor", download.files[str(path)]) is not None

    scripts = [PurePosixPath(name) for name in download.files if name.lower().endswith(".py")]
    fits = next((test for test in (is_named_so, looks_like_one) if any(map(test, scripts))), bool)
    return download.pick(Kind.SENSOR, fits)


def _packages(file: str, raw: bytes) -> list[str]:
    """List what a script's metadata asks for. Raises `Problem` if it could never start."""
    found = METADATA.search(raw)
    block = found[1].decode(errors="replace") if found else ""
    try:
        metadata = tomllib.loads(re.sub(r"(?m)^# ?", "", block))
    except (ValueError, RecursionError) as error:
        what = Text("installs.bad_metadata", cause=inline(error, 200))
        raise Problem(fault(file, None, what)) from None
    newer = re.search(r">=?\s*3\.(\d{1,3})", str(metadata.get("requires-python", "")))
    try:
        # Syntax that this Python does not know is no fault in a script that asks for a later one.
        if not (newer and int(newer[1]) > sys.version_info.minor) and not ast.parse(raw).body:
            raise Problem(fault(file, None, Text("installs.empty_script")))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        what = Text("installs.not_python", cause=inline(getattr(error, "msg", error), 200))
        raise Problem(fault(file, getattr(error, "lineno", None) or None, what)) from None
    packages = metadata.get("dependencies")
    return [str(each) for each in packages] if isinstance(packages, list) else []


def _class_keys(files: Files) -> frozenset[str]:
    sources = (raw for name, raw in files.items() if name.endswith(".py") and "/" not in name)
    return frozenset(name for raw in sources for name in classes_in(raw.decode(errors="replace")))


def _is_program(path: Path) -> bool:
    return path.suffix == ".py" or path.name == _MANIFEST


def _own_part(entry: object, written: Mapping[str, str]) -> Json:
    """Return an entry without the variables that are still as an install wrote them."""
    entry = fold_keys(object_in(entry), Entry.known_keys())
    if env := object_in(entry.get("env")):
        entry["env"] = {key: value for key, value in env.items() if written.get(key) != value}
    return entry


def _lacking(own: Json, defaults: Mapping[str, str]) -> dict[str, str]:
    """Pick the defaults to write. One with `${NAME}` is left to the manifest, where it is plain
    text: in the entry it would read the service's environment, as only the owner may."""
    given = {key.strip().upper() for key in object_in(own.get("env"))}
    return {
        key: value
        for key, value in defaults.items()
        if key.upper() not in given and "${" not in value
    }


def _merged(own: Json, defaults: Mapping[str, str]) -> Json:
    """Return the owner's entry, off unless they said otherwise, with the variables it lacks."""
    return {"enabled": False} | own | {"env": _lacking(own, defaults) | object_in(own.get("env"))}
