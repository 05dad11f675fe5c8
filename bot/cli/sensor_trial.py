"""Runs a sensor against the real gateway, in a throwaway home, and records what it does."""

import asyncio
import json
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bot.app import Service, running
from bot.gateway import launch, older
from bot.gateway.lines import TooLong
from bot.gateway.link import Link
from bot.gateway.manifests import Manifest, Sensor
from bot.gateway.protocol import Protocol
from bot.gateway.watchdog import Watchdog
from core.chat import Post, Target
from core.config.document import Bounds, parse_json
from core.config.files import read_text
from core.config.home import Home, write_atomically
from core.config.schema import validate
from core.config.settings import sensor_name
from core.models.messages import Json
from core.store.database import Change
from core.texts import Problem, Text

HANDSHAKE_SECONDS, ASKING_SECONDS, _WATCHED_SECONDS = 30, 10, 3
_MOST_KEPT = 1000
_CREDENTIAL = re.compile(
    r"(SECRET|TOKEN|KEY|PASS|PASSWORD|PASSWD|PWD|AUTH|COOKIES?|CREDENTIALS?|WEBHOOK(_URL)?|APP_ID)$"
)


@dataclass
class Trial:
    sensor: Sensor
    manifest: Manifest | None = None
    manifest_faults: list[Text] = field(default_factory=list)
    build_fault: Text | None = None
    # Unlike the usual one, this cannot have been written into the script.
    session_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    calls: list[Json] = field(default_factory=list)
    junk: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    exited: bool = False

    @property
    def credentials(self) -> list[str]:
        return [name for name in self.sensor.env if _CREDENTIAL.search(name.upper())]

    def made(self, *methods: str) -> list[Json]:
        return [call for call in self.calls if call["method"] in methods]

    @property
    def asked_for_credentials(self) -> bool:
        said = json.dumps(self.made("session/prompt", "observe")).upper()
        return any(name.upper() in said for name in self.credentials)


class _Recorder:
    """Stands between the watchdog and the protocol."""

    def __init__(self, protocol: Protocol, trial: Trial) -> None:
        self._protocol, self._trial = protocol, trial
        self.connect, self.disconnect = protocol.connect, protocol.disconnect

    async def receive(self, link: Link, line: bytes | TooLong) -> bool:
        trial = self._trial
        link.session_id = trial.session_id
        is_protocol = await self._protocol.receive(link, line)
        if isinstance(line, bytes) and len(trial.calls) + len(trial.junk) < _MOST_KEPT:
            if not is_protocol and line.strip():
                trial.junk.append(line[:120].decode(errors="replace").strip())
            elif is_protocol and "method" in (message := json.loads(line)):
                trial.calls.append(message)
        return is_protocol


async def try_out(script: Path, language: str) -> Trial:
    with tempfile.TemporaryDirectory(prefix="purrcat-check-") as folder:
        home = Home(await asyncio.to_thread(Path(folder).resolve))
        trial = await asyncio.to_thread(_install, home, script, language)
        async with running(home, sensors=False) as service:
            supervisor, name = service.parts.supervisor, trial.sensor.name
            trial.sensor = await supervisor.find(name)
            if not (real_script := trial.sensor.script):
                raise Problem(Text("sensors.cannot_start", name=name, cause=trial.sensor.fault))
            await supervisor.configure(name, env=dict.fromkeys(trial.credentials, ""))
            trial.sensor = await supervisor.find(name)
            try:
                await launch.interpreter(home, name, real_script, recheck=True)
            except Problem as problem:
                trial.build_fault = problem.text
            else:
                await _watch(service, trial)
    return trial


def _install(home: Home, script: Path, language: str) -> Trial:
    classes = older.classes_in(older.source_of(script))
    trial = Trial(Sensor(sensor_name(classes[0].config_key if classes else script.stem)))
    if not re.fullmatch(r"\w[\w.-]*", name := trial.sensor.name):
        raise Problem(Text("sensors.bad_name", name=name))
    folder, manifest = launch.folder_of(home, name), script.with_name("config.json")
    folder.mkdir(parents=True)
    (folder / f"{name}.py").symlink_to(script)
    write_atomically(home.root / "settings.json", json.dumps({"language": language}).encode())
    if manifest.exists():
        try:
            source = read_text(manifest, manifest.name, Bounds())
            document = parse_json(manifest.name, source, Bounds())
            trial.manifest, trial.manifest_faults = validate(document, Manifest)
            shutil.copy(manifest, folder)
        except Problem as problem:
            trial.manifest_faults = [problem.text]
    elif not classes:
        trial.manifest_faults = [Text("checkup.no_manifest")]
    return trial


async def _watch(service: Service, trial: Trial) -> None:
    parts, sensor = service.parts, trial.sensor
    recorder = _Recorder(service.protocol, trial)
    watchdog = Watchdog(
        sensor, parts.home, lambda: parts.settings.value, parts.secrets, parts.notices, recorder
    )

    async def until(condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (condition() or watchdog.deaths) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    try:
        await until(lambda: trial.calls or sensor.plain, HANDSHAKE_SECONDS)
        await until(lambda: sensor.name in parts.courier.links, ASKING_SECONDS)
        if link := parts.courier.links.get(sensor.name):
            link.offer("_purrcat/from_a_later_version", {})
        if "express" in sensor.can:
            post = Post(Text("checkup.test_message"))
            parts.replies.send(change := Change(), Target(sensor.name, ""), post, "end_turn")
            await parts.db.commit(change)
        await until(lambda: trial.asked_for_credentials or not trial.credentials, ASKING_SECONDS)
        await until(lambda: False, _WATCHED_SECONDS)
        trial.exited, trial.log = watchdog.deaths > 0, list(watchdog.log)
    finally:
        await watchdog.stop()
