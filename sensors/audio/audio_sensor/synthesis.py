"""The worker that turns a reply into sound, with the system's own voices."""

import io
import re
import tempfile
import threading
from pathlib import Path
from typing import Any

import av
import pyttsx3

from audio_sensor.text import speakable
from audio_sensor.worker import JobFailed, Json, Send, serve

# Of espeak's voices for these, the plain `cmn` reads tones out as numbers.
_PREFERRED = {"zh": ("cmn-latn-pinyin", "zh-cn", "cmn"), "en": ("en-us",)}
_FINISHING_SECONDS = 100


def synthesise(job: Json, content: bytes, send: Send) -> tuple[Json, bytes]:
    if not (text := speakable(job["text"], job["rest"])):
        return {"ms": 0}, b""
    try:
        engine = pyttsx3.init()
    except (OSError, RuntimeError, ImportError) as error:
        raise JobFailed("no_voice", cause=str(error)[:200]) from None
    if voice := _voice(engine, _language(text, job["language"])):
        engine.setProperty("voice", voice)
    engine.setProperty("rate", int(job["rate"]))
    engine.setProperty("volume", job["volume"])
    finished = threading.Event()
    engine.connect("finished-utterance", lambda **_: finished.set())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "speech.wav")
        engine.save_to_file(text, str(path))
        engine.runAndWait()
        finished.wait(_FINISHING_SECONDS)  # espeak is still at work when that returns.
        return _encoded(path, job["format"], job["sample_rate"])


def _language(text: str, chosen: str) -> str:
    """Pick the voice's language from the text's writing system, else from the setting."""
    if re.search("[\u3041-\u30fa]", text):
        return "ja"
    if len(re.findall("[\u4e00-\u9fff]", text)) * 4 > len(re.findall("[A-Za-z]", text)):
        return "zh"
    return "en" if chosen in ("", "zh") else chosen


def _voice(engine: Any, language: str) -> str | None:
    spoken: dict[str, str] = {}
    for voice in engine.getProperty("voices"):
        for tag in voice.languages:
            spoken.setdefault(str(tag).lower().replace("_", "-"), voice.id)
    near = (tag for tag in spoken if tag.startswith(f"{language}-"))
    wanted = (*_PREFERRED.get(language, ()), language, *near)
    return next((spoken[tag] for tag in wanted if tag in spoken), None)


def _encoded(path: Path, kind: str, sample_rate: int) -> tuple[Json, bytes]:
    sound, seconds = io.BytesIO(), 0.0
    with av.open(str(path)) as source, av.open(sound, "w", format=kind) as target:
        codec = "libopus" if kind == "ogg" else "pcm_s16le"
        stream: Any = target.add_stream(codec, rate=sample_rate, layout="mono", bit_rate=32_000)
        for frame in source.decode(audio=0):
            seconds += frame.samples / frame.sample_rate
            frame.pts = None
            target.mux(stream.encode(frame))
        target.mux(stream.encode(None))
    return {"ms": round(seconds * 1000)}, sound.getvalue()


if __name__ == "__main__":
    serve(synthesise)
