"""The microphone and the loudspeaker, through PortAudio. All of this blocks."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_ECHO_SECONDS = 0.6  # For a room to fall silent, and the sound card's buffers to empty.
_FINISHING_SECONDS = 15


class NoDevice(Exception):
    pass


class NoPortAudio(NoDevice):
    pass


@contextlib.contextmanager
def _portaudio() -> Iterator[Any]:
    try:
        import sounddevice
    except OSError as error:
        raise NoPortAudio(error) from None
    try:
        yield sounddevice
    except (sounddevice.PortAudioError, ValueError) as error:
        raise NoDevice(error) from None


class Devices:
    def __init__(self, microphone: str) -> None:
        self._microphone = microphone or None
        self._deaf_until = 0.0
        self._nobody_speaks = threading.Event()
        self._nobody_speaks.set()

    def record(self, opened: Callable[[], object], heard: Callable[[bytes, float], object]) -> None:
        """Give each utterance, and when it began, to `heard`, until this raises `NoDevice`."""
        with _portaudio() as portaudio:
            rate = int(portaudio.query_devices(self._microphone, "input")["default_samplerate"])
            # It takes 100 MB, so only if there is a device.
            from audio_sensor.utterances import STEP_SECONDS, UtteranceSplitter

            splitter, began = UtteranceSplitter(rate), 0.0
            with portaudio.RawInputStream(
                device=self._microphone, samplerate=rate, channels=1, dtype="int16"
            ) as stream:
                opened()
                while True:
                    began = began if splitter.in_speech else time.monotonic()
                    # Counted from the oldest sample, however far behind the reading is.
                    recorded = time.monotonic() - stream.read_available / rate
                    step = bytes(stream.read(round(rate * STEP_SECONDS))[0])
                    is_echo = recorded < self._deaf_until
                    if utterance := splitter.cut() if is_echo else splitter.feed(step):
                        heard(utterance, began)
                    (self._nobody_speaks.clear if splitter.in_speech else self._nobody_speaks.set)()

    def output_rate(self) -> int:
        with _portaudio() as portaudio:
            return int(portaudio.query_devices(None, "output")["default_samplerate"])

    def play(self, samples: bytes, rate: int) -> None:
        """Play sound once nobody is speaking, and ignore the microphone while it hears that."""
        self._nobody_speaks.wait(_FINISHING_SECONDS)
        self._deaf_until = math.inf
        try:
            with (
                _portaudio() as portaudio,
                portaudio.RawOutputStream(samplerate=rate, channels=1, dtype="int16") as stream,
            ):
                stream.write(samples)
        finally:
            self._deaf_until = time.monotonic() + _ECHO_SECONDS
