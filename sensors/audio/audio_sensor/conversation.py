"""A spoken conversation, through this machine's microphone and loudspeaker."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from audio_sensor.devices import Devices, NoDevice, NoPortAudio
from audio_sensor.settings import Settings
from audio_sensor.speech import Speech
from audio_sensor.text import after_wake_word
from audio_sensor.worker import SpeechError
from sensorkit import Delivery, Gateway, GatewayError, Undeliverable
from sensorkit.catalogue import Catalogue

_MOST_WAITING = 10  # Utterances; a television can talk faster than Whisper listens.
_AWAKE_SECONDS = 10  # After the wake word alone.
_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


class Conversation:
    def __init__(
        self, gateway: Gateway, settings: Settings, words: Catalogue, speech: Speech
    ) -> None:
        self._gateway, self._settings, self._words, self._speech = gateway, settings, words, speech
        self._devices = Devices(settings.microphone or "")
        self._utterances: asyncio.Queue[tuple[bytes, float, float]] = asyncio.Queue(_MOST_WAITING)
        self._awake_until = 0.0
        self._last_told = Path(os.environ["PURRCAT_STATE_DIR"], "microphone-fault")

    async def listen(self, listening: Callable[[bool], None]) -> None:
        """Pass on what is said. Return only if there is no microphone to listen to."""
        if self._settings.microphone is None:
            return
        ended: asyncio.Future[str] = asyncio.Future()
        # Not the loop's own pool, whose threads would keep a failed sensor from ending.
        arguments = asyncio.get_running_loop(), listening, ended
        threading.Thread(target=self._record, args=arguments, daemon=True).start()
        async with asyncio.TaskGroup() as tasks:
            passing_on = tasks.create_task(self._pass_on_speech())
            await self._tell_once(await ended)
            passing_on.cancel()

    async def say(self, delivery: Delivery) -> None:
        if not delivery.text or self._settings.microphone is None:
            return
        try:
            rate = await asyncio.to_thread(self._devices.output_rate)
            samples, _ = await self._speech.synthesise(delivery.text, "s16le", rate)
            if samples:
                await asyncio.to_thread(self._devices.play, samples, rate)
        except NoDevice as error:
            raise Undeliverable(self._words("no_loudspeaker", cause=error)) from None
        except SpeechError as error:
            raise Undeliverable(str(error)) from None

    async def _tell_once(self, why: str) -> None:
        """Tell the owner of a fault once; the gateway would repeat it when any variable changes."""
        fault = f"{self._settings.microphone}\n{why}".encode()
        with contextlib.suppress(OSError):
            if await asyncio.to_thread(self._last_told.read_bytes) == fault:
                log.warning("%s", why)
                return
        await self._gateway.notice(why)
        with contextlib.suppress(OSError):  # At worst it is told again.
            await asyncio.to_thread(self._last_told.write_bytes, fault)

    def _record(
        self,
        loop: asyncio.AbstractEventLoop,
        listening: Callable[[bool], None],
        ended: asyncio.Future[str],
    ) -> None:
        """Record, on a thread. A microphone that has worked once is waited for when unplugged."""
        worked, soon = threading.Event(), loop.call_soon_threadsafe

        def opened() -> None:
            worked.set()
            soon(listening, True)

        while True:
            try:
                self._devices.record(opened, lambda sound, began: soon(self._queue, sound, began))
            except NoPortAudio:
                why = self._words("no_portaudio")
            except NoDevice as error:
                log.warning("The microphone cannot be read: %s", error)
                why = self._words("no_microphone")
            except Exception as error:
                log.exception("Listening failed")
                why = self._words("failed", cause=repr(error))
            if not worked.is_set():
                soon(ended.set_result, why)
                return
            soon(listening, False)
            time.sleep(_RETRY_SECONDS)

    def _queue(self, utterance: bytes, began: float) -> None:
        if self._utterances.full():
            log.warning("Speech comes faster than it is transcribed; the oldest is dropped")
            self._utterances.get_nowait()
        self._utterances.put_nowait((utterance, began, time.monotonic()))

    async def _pass_on_speech(self) -> None:
        while True:
            utterance, began, ended = await self._utterances.get()
            try:
                heard = await self._speech.transcribe(utterance)
                if text := self._addressed_text(heard, began, ended):
                    await self._gateway.prompt(text, meta={"purrcat.spoken": True})
            except (SpeechError, GatewayError) as error:
                await self._gateway.notice(str(error))

    def _addressed_text(self, heard: str, began: float, ended: float) -> str:
        if not any(map(str.isalnum, heard)):
            return ""
        if not self._settings.wake_words:
            return heard
        request = after_wake_word(heard, self._settings.wake_words)
        was_awake = began < self._awake_until
        self._awake_until = ended + _AWAKE_SECONDS if request == "" else 0
        return (heard if was_awake else "") if request is None else request
