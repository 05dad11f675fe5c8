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
from bot.gateway.rpc import Protocol
from bot.sensor_host import environment
from bot.sensor_host.process import SensorProcess
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Manifest, Sensor
from bot.sensor_protocol.older_styles.source import classes_in, source_of
from core.base.chat import Post, Target
from core.base.lines import TooLong
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds
from core.config.files import read_json
from core.config.home import Home, write_atomically
from core.config.schema import validate
from core.config.settings import sensor_name
from core.store.database import Change

HANDSHAKE_SECONDS, ASKING_SECONDS, _WATCHED_SECONDS = 30, 10, 3
ANSWER_SECONDS = 10
_MOST_KEPT = 1000
_UNKNOWN, _TEST_KEY = "_purrcat/from_a_later_version", "check"
_CREDENTIAL = re.compile(
    r"(SECRET|TOKEN|KEY|PASS|PASSWORD|PASSWD|PWD|AUTH|COOKIES?|CREDENTIALS?|WEBHOOK(_URL)?|APP_ID)$"
)


@dataclass
class Recording:
    sensor: Sensor
    is_class: bool  # A `BaseSensor` subclass, whose source shows nothing of the protocol.
    manifest: Manifest | None = None
    manifest_faults: list[Text] = field(default_factory=list)
    build_fault: Text | None = None
    # Unlike the usual one, this cannot have been written into the script.
    session_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    calls: list[Json] = field(default_factory=list)
    accepted: list[object] = field(default_factory=list)  # The params of such prompts.
    errors: dict[str, str] = field(default_factory=dict)  # The gateway's, by the call's id.
    junk: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    exited: bool = False
    is_deaf: bool = False
    owes_ack: bool = False

    @property
    def credentials(self) -> list[str]:
        return [name for name in self.sensor.env if _CREDENTIAL.search(name.upper())]

    def calls_to(self, *methods: str) -> list[Json]:
        return [call for call in self.calls if call["method"] in methods]

    @property
    def asked_for_credentials(self) -> bool:
        said = json.dumps(self.accepted).upper()
        return any(name.upper() in said for name in self.credentials)


class _Recorder:
    """Records the lines that pass between a sensor's process and the gateway."""

    def __init__(self, protocol: Protocol, recording: Recording) -> None:
        self._protocol, self._recording = protocol, recording
        self.disconnect = protocol.disconnect
        self._take_prompt = protocol.methods["session/prompt"]
        protocol.methods["session/prompt"] = self._prompt

    async def _prompt(self, link: Link, params: object) -> Json:
        result = await self._take_prompt(link, params)
        if result.get("accepted") and len(self._recording.accepted) < _MOST_KEPT:
            self._recording.accepted.append(params)
        return result

    async def receive(self, link: Link, line: bytes | TooLong) -> bool:
        recording = self._recording
        link.session_id = recording.session_id

        async def respond(answer: Json) -> None:
            if "error" in answer and len(recording.errors) < _MOST_KEPT:
                recording.errors[str(answer["id"])] = answer["error"]["message"]
            await link.send(answer)

        is_protocol = await self._protocol.receive(link, line, respond)
        if isinstance(line, bytes) and len(recording.calls) + len(recording.junk) < _MOST_KEPT:
            if not is_protocol and line.strip():
                recording.junk.append(line[:120].decode(errors="replace").strip())
            elif is_protocol and "method" in (message := json.loads(line)):
                recording.calls.append(message)
        return is_protocol


async def record_run(script: Path, wanted: str, language: str) -> Recording:
    """Install and run a script. `wanted` chooses among its `BaseSensor` classes, if any."""
    with tempfile.TemporaryDirectory(prefix="purrcat-check-") as folder:
        home = Home(await asyncio.to_thread(Path(folder).resolve))
        recording = await asyncio.to_thread(_install, home, script, wanted, language)
        async with running(home, sensors=False) as service:
            supervisor, name = service.messaging.supervisor, recording.sensor.name
            recording.sensor = await supervisor.find(name)
            if not (real_script := recording.sensor.script):
                raise Problem(Text("sensors.cannot_start", name=name, cause=recording.sensor.fault))
            await supervisor.configure(name, env=dict.fromkeys(recording.credentials, ""))
            recording.sensor = await supervisor.find(name)
            try:
                await environment.interpreter(home, name, real_script, recheck=True)
            except Problem as problem:
                recording.build_fault = problem.text
            else:
                await _watch(service, recording)
    return recording


def _install(home: Home, script: Path, wanted: str, language: str) -> Recording:
    classes = classes_in(source_of(script))
    names = list(classes) or [sensor_name(script.stem)]
    recording = Recording(Sensor(wanted if wanted in names else names[0]), is_class=bool(classes))
    if not re.fullmatch(r"\w[\w.-]*", name := recording.sensor.name):
        raise Problem(Text("sensors.bad_name", name=name))
    folder, manifest = environment.folder_of(home, name), script.with_name("config.json")
    folder.mkdir(parents=True)
    (folder / f"{name}.py").symlink_to(script)
    write_atomically(home.root / "settings.json", json.dumps({"language": language}).encode())
    if manifest.exists():
        try:
            document = read_json(manifest, manifest.name, Bounds())
            recording.manifest, recording.manifest_faults = validate(document, Manifest)
            shutil.copy(manifest, folder)
        except Problem as problem:
            recording.manifest_faults = [problem.text]
    elif not classes:
        recording.manifest_faults = [Text("checkup.no_manifest")]
    return recording


async def _watch(service: Service, recording: Recording) -> None:
    messaging, sensor = service.messaging, recording.sensor
    recorder = _Recorder(service.interface.protocol, recording)
    process = SensorProcess(
        sensor,
        service.storage.home,
        lambda: service.storage.settings.value,
        service.storage.secrets,
        messaging.notices,
        recorder,
    )

    chat = Target(sensor.name, "")

    def is_waiting() -> bool:
        return messaging.sender.holds(chat, _TEST_KEY)

    async def until(condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (condition() or process.exits) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    try:
        await until(lambda: recording.calls, HANDSHAKE_SECONDS)
        await until(lambda: sensor.name in messaging.sender.links, ASKING_SECONDS)
        if link := messaging.sender.links.get(sensor.name):
            link.offer(_UNKNOWN, {})
        if "express" in sensor.can:
            post = Post(Text("checkup.test_message"), key=_TEST_KEY)
            messaging.replies.send(change := Change(), chat, post, "end_turn")
            await service.storage.db.commit(change)
        await until(
            lambda: recording.asked_for_credentials or not recording.credentials, ASKING_SECONDS
        )
        await until(lambda: False, _WATCHED_SECONDS)
        if link and not process.exits:
            recording.is_deaf = await _is_deaf(link)
            # One that lacks a credential, or says that it waits, is right to keep the reply back.
            is_ready = not (recording.is_deaf or recording.credentials or link.state == "waiting")
            if is_ready and {"express", "ack"} <= sensor.can:
                await until(lambda: not is_waiting(), ANSWER_SECONDS)
                recording.owes_ack = is_waiting() and not process.exits
        recording.exited, recording.log = process.exits > 0, list(process.log)
    finally:
        await process.stop()


async def _is_deaf(link: Link) -> bool:
    """Tell whether a sensor leaves its input unread, by sending more than a pipe holds."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            for _ in range(16):
                await link.notify(_UNKNOWN, {"padding": " " * 2**15})
    except (TimeoutError, ConnectionError):
        return True
    return False
