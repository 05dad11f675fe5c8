"""Starts Whisper on first use, and lets it go when it is idle."""

import asyncio
from collections.abc import Callable

from audio_sensor.settings import Settings
from audio_sensor.worker import Json, SpeechError, Worker
from sensorkit.catalogue import Catalogue

_SILENCE_SECONDS = 480  # Without a word of progress.


class Transcriber:
    def __init__(
        self, settings: Settings, usual: str, words: Catalogue, report: Callable[[str], None]
    ) -> None:
        """Assume the language `usual` in doubt. `report` gets progress, and then an empty text."""
        self._settings, self._words, self._report = settings, words, report
        self._job = {"model": settings.model, "language": settings.language, "usual": usual}
        self._whisper: Worker | None = None
        self._one_at_a_time = asyncio.Lock()
        self._releasing: asyncio.Task[None] | None = None

    async def transcribe(self, audio: bytes) -> str:
        """Return what is said in a recording, if anything. Raises `SpeechError`."""
        async with self._one_at_a_time:
            if self._releasing:
                self._releasing.cancel()
            if not (self._whisper and self._whisper.is_alive):
                self._whisper = await Worker.start("whisper")
            result, _ = await self._whisper.run(self._job, audio, self._progress, _SILENCE_SECONDS)
            self._releasing = asyncio.create_task(self._release(self._whisper))
            self._report("")
        if "error" in result:
            raise SpeechError(self._words(result["error"], **result))
        return str(result["text"])

    def _progress(self, message: Json) -> None:
        self._report(self._words(message["progress"], **message))

    async def _release(self, whisper: Worker) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        self._whisper = None
        await whisper.stop()
