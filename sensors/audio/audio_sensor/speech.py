"""Has workers turn sound into words and replies into sound."""

import asyncio
from collections.abc import Callable

from audio_sensor.settings import Settings
from audio_sensor.worker import Json, SpeechError, Worker
from sensorkit.catalogue import Catalogue

# How long a worker may go without a word of progress.
_WHISPER_SECONDS, _SYNTHESIS_SECONDS = 480, 120


class Speech:
    """Each method raises `SpeechError`. Whisper starts on first use, and ends when it is idle."""

    def __init__(
        self, settings: Settings, usual: str, words: Catalogue, report: Callable[[str], None]
    ) -> None:
        """Assume the language `usual` in doubt. `report` gets progress, and then an empty text."""
        self._settings, self._words, self._report = settings, words, report
        self._job = {"model": settings.model, "language": settings.language, "usual": usual}
        self._whisper: Worker | None = None
        self._transcribing, self._synthesising = asyncio.Lock(), asyncio.Lock()
        self._releasing: asyncio.Task[None] | None = None

    async def transcribe(self, audio: bytes) -> str:
        """Return what is said in a recording, if anything."""
        async with self._transcribing:
            if self._releasing:
                self._releasing.cancel()
            if not (self._whisper and self._whisper.is_alive):
                self._whisper = await Worker.start("whisper")
            result, _ = await self._whisper.run(self._job, audio, self._progress, _WHISPER_SECONDS)
            self._releasing = asyncio.create_task(self._release(self._whisper))
            self._report("")
        return str(self._checked(result)["text"])

    async def synthesise(self, markdown: str, form: str, sample_rate: int) -> tuple[bytes, int]:
        """Return one channel of sound as `ogg` (Opus) or `s16le`, and its length in milliseconds.

        It is empty if there is nothing to say."""
        settings = self._settings
        job: Json = {"text": markdown, "rest": self._words("rest_in_text")}
        job |= {"format": form, "sample_rate": sample_rate}
        job |= {"language": settings.language, "rate": settings.rate, "volume": settings.volume}
        async with self._synthesising:
            # A new worker each time: pyttsx3's engines do not all survive a second use.
            worker = await Worker.start("synthesis")
            try:
                result, sound = await worker.run(job, b"", self._progress, _SYNTHESIS_SECONDS)
            finally:
                await worker.stop()
        return sound, self._checked(result)["ms"]

    def _checked(self, result: Json) -> Json:
        if "error" in result:
            raise SpeechError(self._words(result["error"], **result))
        return result

    def _progress(self, message: Json) -> None:
        self._report(self._words(message["progress"], **message))

    async def _release(self, whisper: Worker) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        self._whisper = None
        await whisper.stop()
