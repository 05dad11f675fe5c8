"""Prepares a sensor's interpreter and variables, and ends its process tree."""

import asyncio
import codecs
import contextlib
import hashlib
import os
import re
import sys
from pathlib import Path

from bot import bundled
from bot.sensor_protocol.manifest import Sensor
from core.base import processes
from core.base.processes import for_downloads
from core.base.texts import Problem, Text
from core.config.home import Home, write_atomically
from core.net.proxies import with_proxies

# Every descendant inherits this variable, also one that leaves the process group, so a tree can be
# found again after the service was killed, and no reused process id can be taken for it.
_TREE = "PURRCAT_SENSOR_TREE"
METADATA = re.compile(
    rb"^(?:\xef\xbb\xbf)?# /// script\s*$(.*?)^# ///\s*$", re.MULTILINE | re.DOTALL
)
_BUILD_SECONDS = 1800


def folder_of(home: Home, name: str) -> Path:
    return home.root / "sensor" / name


def _inherited(home: Home, name: str) -> dict[str, str]:
    return for_downloads(os.environ) | {_TREE: str(folder_of(home, name))}


def is_given(variable: str) -> bool:
    """Say whether a sensor gets this variable, if it is set, without declaring it."""
    return variable == "PURRCAT_STATE_DIR" or bool(for_downloads({variable: ""}))


def has_metadata(script: Path) -> bool:
    """Say whether a script declares what it needs, in a PEP 723 block. Blocks."""
    return METADATA.search(script.read_bytes()) is not None


def variables(home: Home, sensor: Sensor) -> dict[str, str]:
    return {
        **with_proxies({**sensor.start_env, **_inherited(home, sensor.name), **sensor.env}),
        _TREE: str(folder_of(home, sensor.name)),
        "PURRCAT_STATE_DIR": str(folder_of(home, sensor.name)),
        "PYTHONPATH": str(bundled.SENSORS),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",  # The bundled sensors may be in a checkout.
    }


def prepared_environment(script: Path) -> Path | None:
    """Give the place where an installation may have a script's environment ready. Blocks.

    The image has them. One is named after the metadata, so a script that asks for anything else
    never gets it.
    """
    metadata = METADATA.search(script.read_bytes())
    return metadata and Path(sys.prefix, "sensors", hashlib.sha256(metadata[0]).hexdigest()[:16])


async def interpreter(home: Home, name: str, script: Path, *, recheck: bool) -> str:
    """Return the Python of a script's own environment, and build that if need be.

    Unless one was prepared, uv is asked when the script's metadata has changed, the environment is
    gone, or `recheck` is set.
    """
    record = home.state / "sensors" / f"{name}.python"

    def recall() -> tuple[str, str | None]:
        folder_of(home, name).mkdir(parents=True, exist_ok=True)
        metadata = METADATA.search(script.read_bytes())
        if metadata is None:
            return "", sys.executable
        if (prepared := prepared_environment(script)) and prepared.is_dir():
            return "", str(prepared / "bin" / "python")
        digest = hashlib.sha256(bytes(script) + metadata[0]).hexdigest()
        known, _, python = (record.read_text() if record.exists() else "").partition(" ")
        return digest, python if known == digest and Path(python).exists() and not recheck else None

    digest, python = await asyncio.to_thread(recall)
    if python is None:
        script = await asyncio.to_thread(_readable_by_uv, script, record.with_suffix(".py"))
        await _sync(home, name, script)
        python = await _uv(home, name, "python", "find", "--script", str(script))
        if halves := await asyncio.to_thread(_half_installed, python):
            await _sync(home, name, script, *(f"--reinstall-package={each}" for each in halves))
        await asyncio.to_thread(write_atomically, record, f"{digest} {python}".encode())
    return python


async def _sync(home: Home, name: str, script: Path, *options: str) -> None:
    sync = ("sync", "--script", str(script), "--compile-bytecode", *options)
    try:
        await _uv(home, name, *sync, "--offline")
    except Problem:
        await _uv(home, name, *sync)


def _half_installed(python: str) -> list[str]:
    """List the packages that uv was killed over. Blocks.

    One can pass for installed, with most of its files missing. It lacks INSTALLER, which is
    written after them.
    """
    records = Path(python).parent.parent.glob("lib/*/site-packages/*.dist-info")
    return [each.name.partition("-")[0] for each in records if not (each / "INSTALLER").exists()]


def _readable_by_uv(script: Path, copy: Path) -> Path:
    """Give the script, or a copy without Notepad's byte order mark, which uv trips on. Blocks."""
    if not (raw := script.read_bytes()).startswith(codecs.BOM_UTF8):
        return script
    write_atomically(copy, raw.removeprefix(codecs.BOM_UTF8))
    return copy


async def _uv(home: Home, name: str, *arguments: str) -> str:
    from uv import find_uv_bin

    env = with_proxies(_inherited(home, name))
    # The service's own Python serves, so that uv has no other to find or download.
    env["PATH"] = os.pathsep.join([str(Path(sys.base_prefix, "bin")), env.get("PATH", os.defpath)])
    argv, folder = [find_uv_bin(), "--color=never", *arguments], folder_of(home, name)
    try:
        done = await processes.run(argv, env=env, cwd=folder, seconds=_BUILD_SECONDS)
    except TimeoutError:
        raise Problem(Text("sensors.build_slow", minutes=_BUILD_SECONDS // 60)) from None
    if done.code:
        raise Problem(Text("sensors.build_failed", cause=done.stderr.text()[-1000:]))
    return done.stdout.text().strip()


def end_trees(home: Home, name: str | None = None) -> None:
    """Kill every process of one of this home's sensors, or of all of them. Blocks."""
    import psutil

    for _ in range(20):  # A process may fork between the search and the signal.
        found = False
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                tree = Path(process.environ().get(_TREE, ""))
                belongs = tree.parent == home.root / "sensor" and name in (None, tree.name)
                if belongs and process.pid != os.getpid():
                    found = True
                    process.kill()
        if not found:
            return
