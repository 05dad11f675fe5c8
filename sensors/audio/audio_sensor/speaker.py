"""A reply, as sound."""

import asyncio

from audio_sensor.child import Child, Json, SpeechError
from audio_sensor.settings import Settings
from sensorkit.catalogue import Catalogue

_PATIENCE_SECONDS = 120


class Speaker:
    """Each method raises `SpeechError`."""

    def __init__(self, settings: Settings, words: Catalogue) -> None:
        self._settings, self._words = settings, words
        self._one_at_a_time = asyncio.Lock()

    async def voice_note(self, markdown: str) -> tuple[bytes, int] | None:
        """Ogg/Opus and its length in milliseconds, unless there is nothing to say."""
        result, sound = await self._synthesise(markdown, {"format": "ogg", "samples": 48_000})
        return (sound, result["ms"]) if sound else None

    async def samples(self, markdown: str, a_second: int) -> bytes:
        """16 bits each, one channel."""
        return (await self._synthesise(markdown, {"format": "s16le", "samples": a_second}))[1]

    async def _synthesise(self, markdown: str, form: Json) -> tuple[Json, bytes]:
        settings = self._settings
        job = form | {"text": markdown, "rest": self._words("rest_in_text")}
        job |= {"language": settings.language, "rate": settings.rate, "volume": settings.volume}
        async with self._one_at_a_time:
            # A new child each time: pyttsx3's engines do not all survive a second use.
            child = await Child.start("synthesis")
            try:
                result, sound = await child.do(job, b"", lambda word: None, _PATIENCE_SECONDS)
            finally:
                await child.end()
        if "error" in result:
            raise SpeechError(self._words(result["error"], **result))
        return result, sound
