"""The worker that holds the Whisper model."""

import contextlib
import io
import os
import re
import threading
from pathlib import Path
from typing import Any

import av
import numpy as np
from faster_whisper import WhisperModel, available_models, download_model
from numpy.typing import NDArray
from opencc import OpenCC

from audio_sensor.worker import JobFailed, Json, Send, serve

RATE = 16_000
LONGEST_MINUTES = 30
_SURE = 0.7  # Whisper often mistakes the language of a few words.
# Playlists and their like would have the decoder open other files and addresses.
_FORMATS = "ogg,wav,mp3,aac,mov,flac,amr,amrnb,amrwb,matroska,aiff,caf,asf"


def decode(content: bytes) -> NDArray[np.float32]:
    """Decode a recording into samples. One that is cut short gives what there is of it."""
    resampler = av.AudioResampler("flt", "mono", RATE)
    pieces, length, options = [], 0, {"format_whitelist": _FORMATS}
    with (
        contextlib.suppress(av.FFmpegError, IndexError, ValueError, EOFError),
        av.open(io.BytesIO(content), "r", options=options, metadata_errors="ignore") as container,
    ):
        for frame in container.decode(audio=0):
            frame.pts = None
            for piece in resampler.resample(frame):
                pieces.append(piece.to_ndarray()[0])
                length += piece.samples
            if length > LONGEST_MINUTES * 60 * RATE:
                raise JobFailed("too_long", minutes=LONGEST_MINUTES)
    if not pieces:
        raise JobFailed("not_audio")
    return np.concatenate(pieces, dtype=np.float32)


def locate(model: str, send: Send) -> Path:
    """Find the model's folder, downloading it the first time."""
    folder = Path(model).expanduser()
    if (folder / "model.bin").is_file():
        return folder
    name = model.lower() if model.lower() in available_models() else model
    if name not in available_models() and (
        folder.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)
    ):
        raise JobFailed("no_model", model=model, names=", ".join(available_models()))
    cache = Path(os.environ["PURRCAT_STATE_DIR"], "models", name.replace("/", "--"))
    record = cache / "complete"
    if not (record.is_file() and (cache / record.read_text() / "model.bin").is_file()):
        record.write_text(str(_download(name, cache, send).relative_to(cache)))
    return cache / record.read_text()


def _download(name: str, cache: Path, send: Send) -> Path:
    done = threading.Event()

    def watch() -> None:
        told = -1
        while True:
            with contextlib.suppress(FileNotFoundError):  # A finished file is renamed.
                size = sum(path.lstat().st_size for path in cache.rglob("*")) // 10**6
                if size != told:
                    send({"progress": "downloading", "model": name, "megabytes": (told := size)})
            if done.wait(1):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        return Path(download_model(name, cache_dir=str(cache)))
    except Exception as error:  # The hub's client has a kind for every way to fail.
        raise JobFailed("no_download", model=name, cause=str(error)[:200]) from None
    finally:
        done.set()
        watcher.join()


class Whisper:
    def __init__(self) -> None:
        self._model: Any = None
        self._to_simplified = OpenCC("t2s")

    def transcribe(self, job: Json, content: bytes, send: Send) -> tuple[Json, bytes]:
        samples = decode(content)
        if self._model is None:
            folder = locate(job["model"], send)
            name = folder.name if "/" in job["model"] else job["model"]
            send({"progress": "loading", "model": name})
            # Its threads wait for each other, so one on a busy core would slow them all.
            threads = max(1, min(8, (os.cpu_count() or 1) - 1))
            self._model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=threads)
        known = self._model.supported_languages
        if job["language"] and job["language"] not in known:
            raise JobFailed("unknown_language", language=job["language"])
        send({"progress": "begun"})  # There is no percentage before the first 30 seconds are done.
        segments, info = self._begin(samples, job["language"] or None)
        if info.language_probability < _SURE and info.language != job["usual"]:
            segments, info = self._begin(samples, job["usual"])
        text = ""
        for segment in segments:
            text += segment.text
            percent = min(99, int(segment.end / info.duration * 100))
            send({"progress": "transcribing", "percent": percent})
        if info.language in ("zh", "yue"):
            text = self._to_simplified.convert(text)
        return {"text": text.strip()}, b""

    def _begin(self, samples: NDArray[np.float32], language: str | None) -> Any:
        """Start to transcribe the stretches with a voice; for silence Whisper makes words up."""
        return self._model.transcribe(
            samples,
            language=language,
            vad_filter=True,
            condition_on_previous_text=False,
            temperature=(0.0, 0.4),
            log_prob_threshold=None,  # Only a repeating loop is worth a second, random, try.
            no_speech_threshold=None,
        )


if __name__ == "__main__":
    serve(Whisper().transcribe)
