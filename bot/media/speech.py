"""Turns speech into text and back, through the `transcription` role or a `speech` sensor."""

import asyncio
import base64
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydantic import Field, ValidationError

from bot.sensor_host.supervisor import Supervisor
from bot.sensor_protocol.connection import Declined, Link
from bot.sensor_protocol.messages import Params, Words
from core.base.chat import inline
from core.base.messages import Json
from core.base.shares import Shares, Size, current_claimant
from core.base.tasks import background
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.settings import Settings
from core.models.registry import ModelRegistry
from core.models.transcription import simplified

Progress = Callable[[str], None]

_CLIPS = Size.of(4)
_TRIES = 3
_STARTING_SECONDS = 60
_SILENT_SECONDS = 600


class NoSpeech(Problem):
    """Nothing is set up that could do it."""


class _Heard(Params):
    text: Words


class _Spoken(Params):
    content_b64: str
    duration_ms: int = Field(gt=0)


@dataclass
class Speech:
    _settings: JsonFile[Settings]
    _models: ModelRegistry
    _supervisor: Supervisor
    _links: Mapping[str, Link]

    def __post_init__(self) -> None:
        self.slots = Shares(_CLIPS)  # Whoever holds a clip in memory takes one.

    def has_sensor(self) -> bool:
        return bool(self._supervisor.enabled_with("speech"))

    async def transcribe(self, audio: bytes, progress: Progress) -> str:
        """Return a recording's words, or raise `Problem`. `progress` hears of a slow sensor."""
        if await self._models.names("transcription"):
            try:
                text = await self._models.transcribe(audio)
                return await asyncio.to_thread(simplified, text)
            except Problem:
                if not self.has_sensor():
                    raise
        params = {"content_b64": base64.b64encode(audio).decode()}
        try:
            return _Heard.model_validate(await self._ask("transcribe", params, progress)).text
        except ValidationError:
            raise Problem(Text("voice.garbled")) from None

    async def speak(self, markdown: str) -> tuple[bytes, int] | None:
        """Return Ogg/Opus and its milliseconds, or None for nothing to say. Raises `Problem`."""
        try:
            async with self.slots.claim():
                result = await self._ask("speak", {"text": markdown}, lambda detail: None)
        except NoSpeech:
            raise Problem(Text("voice.nothing_speaks")) from None
        if not result:
            return None
        try:
            spoken = _Spoken.model_validate(result)
            return base64.b64decode(spoken.content_b64), spoken.duration_ms
        except ValueError:
            raise Problem(Text("voice.garbled")) from None

    async def _ask(self, method: str, params: Json, progress: Progress) -> Json:
        for _ in range(_TRIES):
            link = await self._await_link(progress)
            try:
                async with background(link.request(f"_purrcat/{method}", params)) as call:
                    return await _await_result(call, link, progress)
            except ConnectionError:
                await asyncio.sleep(0.5)  # The sensor is restarted.
            except Declined as error:
                cause = inline(error, 600)
                raise Problem(Text("sensors.says", name=link.sensor.name, text=cause)) from None
        raise Problem(Text("voice.sensor_down", name=link.sensor.name))

    async def _await_link(self, progress: Progress) -> Link:
        deadline = time.monotonic() + _STARTING_SECONDS
        await self._supervisor.refresh()  # It may just have been enabled, or changed.
        while not (link := self._link()):
            if (enabled := self._enabled_sensor()) and enabled[1] == "idle":
                await self._supervisor.reconcile()  # It looks so in mid-restart, too.
                enabled = self._enabled_sensor()
            if not enabled:
                raise NoSpeech(Text("voice.how_to_enable"))
            name, state = enabled
            if state == "installing":  # That has a time limit of its own.
                deadline = time.monotonic() + _STARTING_SECONDS
                language = self._settings.value.language_in(current_claimant().space)
                progress(Text("voice.installing", name=name).render(language))
            elif state == "idle":
                raise Problem(Text("voice.needs_service", name=name))
            elif state == "failed" or time.monotonic() > deadline:
                raise Problem(Text("voice.sensor_down", name=name))
            await asyncio.sleep(0.25)
        return link

    def _link(self) -> Link | None:
        return next((link for link in self._links.values() if "speech" in link.sensor.can), None)

    def _enabled_sensor(self) -> tuple[str, str] | None:
        """Return the name and state of an enabled speech sensor."""
        supervisor = self._supervisor
        able = supervisor.enabled_with("speech")
        return next(((s.name, s.state) for s in supervisor.states() if s.name in able), None)


async def _await_result(call: asyncio.Task[Json], link: Link, progress: Progress) -> Json:
    """Wait for a sensor's answer while its status keeps changing, as it does in a download."""
    detail, changed = link.detail, time.monotonic()
    while not (await asyncio.wait([call], timeout=1))[0]:
        if link.detail != detail:
            detail, changed = link.detail, time.monotonic()
        elif time.monotonic() - changed > _SILENT_SECONDS:
            raise Problem(Text("voice.sensor_down", name=link.sensor.name))
        if link.state == "connecting" and detail:
            progress(detail)
    return call.result()
