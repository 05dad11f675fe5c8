"""Cuts a microphone's stream into utterances, with the Silero voice detector."""

import io
import wave
from collections import deque

import numpy as np
from faster_whisper.vad import get_vad_model
from numpy.typing import NDArray

_FRAME, _FRAMES = 512, 8  # The detector judges 32 ms at 16 kHz; a step is eight of those.
STEP_SECONDS = _FRAME * _FRAMES / 16_000
_LEAD_STEPS, _PAUSE_STEPS, _LONGEST_STEPS = 2, 4, 234  # Half a second, one, and sixty.
_LEAST_FRAMES = 7  # A click or a cough is shorter.
_VOICED = 0.5


class UtteranceSplitter:
    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._detect = get_vad_model()
        self._context: deque[NDArray[np.float32]] = deque(maxlen=3)
        self._steps: list[bytes] = []
        self._voiced = self._quiet = 0

    @property
    def in_speech(self) -> bool:
        return self._voiced > 0

    def feed(self, step: bytes) -> bytes | None:
        """Take `STEP_SECONDS` of 16-bit samples. Return a WAV file when an utterance has ended."""
        samples = np.frombuffer(step, np.int16) / 32768
        places = np.linspace(0, len(samples), _FRAME * _FRAMES, endpoint=False)
        self._context.append(np.interp(places, np.arange(len(samples)), samples).astype(np.float32))
        # The detector remembers nothing between calls, so it is shown the steps before as well.
        voiced = int((self._detect(np.concatenate(self._context))[-_FRAMES:] > _VOICED).sum())
        self._steps.append(step)
        self._voiced += voiced
        self._quiet = 0 if voiced else self._quiet + 1
        if not self._voiced:
            del self._steps[:-_LEAD_STEPS]
        elif self._quiet >= _PAUSE_STEPS or len(self._steps) >= _LONGEST_STEPS:
            return self.cut()
        return None

    def cut(self) -> bytes | None:
        """End the utterance here."""
        steps, voiced = self._steps, self._voiced
        self._steps, self._voiced = [], 0
        self._context.clear()
        if voiced < _LEAST_FRAMES:
            return None
        with wave.open(file := io.BytesIO(), "wb") as recording:
            recording.setparams((1, 2, self._sample_rate, 0, "NONE", ""))
            recording.writeframes(b"".join(steps))
        return file.getvalue()
