"""Has a worker turn replies into sound."""

import asyncio

from audio_sensor.settings import Settings
from audio_sensor.worker import Json, SpeechError, Worker
from sensorkit.catalogue import Catalogue

_SILENCE_SECONDS = 120


class Speaker:
    """Turns Markdown into sound. Each method raises `SpeechError`."""

    def __init__(self, settings: Settings, words: Catalogue) -> None:
        self._settings, self._words = settings, words
        self._one_at_a_time = asyncio.Lock()

    async def voice_note(self, markdown: str) -> tuple[bytes, int] | None:
        """Return Ogg/Opus and its length in milliseconds, or None if there is nothing to say."""
        result, sound = await self._synthesise(markdown, {"format": "ogg", "sample_rate": 48_000})
        return (sound, result["ms"]) if sound else None

    async def samples(self, markdown: str, sample_rate: int) -> bytes:
        """Return raw sound: 16-bit samples of one channel."""
        return (await self._synthesise(markdown, {"format": "s16le", "sample_rate": sample_rate}))[
            1
        ]

    async def _synthesise(self, markdown: str, form: Json) -> tuple[Json, bytes]:
        settings = self._settings
        job = form | {"text": markdown, "rest": self._words("rest_in_text")}
        job |= {"language": settings.language, "rate": settings.rate, "volume": settings.volume}
        async with self._one_at_a_time:
            # A new worker each time: pyttsx3's engines do not all survive a second use.
            worker = await Worker.start("synthesis")
            try:
                result, sound = await worker.run(job, b"", lambda message: None, _SILENCE_SECONDS)
            finally:
                await worker.stop()
        if "error" in result:
            raise SpeechError(self._words(result["error"], **result))
        return result, sound
