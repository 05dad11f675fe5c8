"""Starts Whisper on first use, and lets it go when it is idle."""

import asyncio
from collections.abc import Callable

from audio_sensor.child import Child, Json, SpeechError
from audio_sensor.settings import Settings
from sensorkit.catalogue import Catalogue

_PATIENCE_SECONDS = 480  # Without a word of progress.


class Transcriber:
    def __init__(
        self, settings: Settings, usual: str, words: Catalogue, report: Callable[[str], None]
    ) -> None:
        """`usual` is the language to assume in doubt. `report` gets progress, and then ""."""
        self._settings, self._words, self._report = settings, words, report
        self._job = {"model": settings.model, "language": settings.language, "usual": usual}
        self._whisper: Child | None = None
        self._one_at_a_time = asyncio.Lock()
        self._releasing: asyncio.Task[None] | None = None

    async def transcribe(self, audio: bytes) -> str:
        """Empty if nobody speaks in it. Raises `SpeechError`."""
        async with self._one_at_a_time:
            if self._releasing:
                self._releasing.cancel()
            if not (self._whisper and self._whisper.is_alive):
                self._whisper = await Child.start("whisper")
            result, _ = await self._whisper.do(self._job, audio, self._progress, _PATIENCE_SECONDS)
            self._releasing = asyncio.create_task(self._release(self._whisper))
            self._report("")
        if "error" in result:
            raise SpeechError(self._words(result["error"], **result))
        return str(result["text"])

    def _progress(self, word: Json) -> None:
        self._report(self._words(word["progress"], **word))

    async def _release(self, whisper: Child) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        self._whisper = None
        await whisper.end()
