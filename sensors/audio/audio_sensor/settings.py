"""The sensor's variables. A bad one is reported, and its default serves meanwhile."""

import os
import re
import unicodedata
from dataclasses import dataclass

from sensorkit.catalogue import Catalogue

_NAMED = {"auto": "", "chinese": "zh", "中文": "zh", "cn": "zh", "english": "en", "英文": "en"}


@dataclass(frozen=True)
class Settings:
    model: str
    idle_seconds: float
    language: str
    rate: float
    volume: float
    wake_words: tuple[str, ...]
    microphone: str | None  # Part of a device's name, "" for the default one, or None for none.


def read_settings(words: Catalogue) -> tuple[Settings, list[str]]:
    faults = []

    def number(name: str, given: str | None, default: float, least: float, most: float) -> float:
        try:
            value = float(_folded(given) or default)
        except ValueError:
            value = -1
        if least <= value <= most:
            return value
        faults.append(words("bad_number", name=name, least=least, most=most, default=default))
        return default

    language = re.split(r"[-_.:]", _folded(os.environ.get("LANGUAGE")))[0]
    language = _NAMED.get(language, language)
    if not re.fullmatch("([a-z]{2,3})?", language):
        faults.append(words("bad_language"))
        language = ""
    microphone = _folded(os.environ.get("MICROPHONE"))
    wake_words = re.split("[,、]", _folded(os.environ.get("WAKE_WORD")))
    idle = os.environ.get("WHISPER_IDLE_SECONDS")
    settings = Settings(
        model=os.environ.get("WHISPER_MODEL", "").strip() or "small",
        idle_seconds=number("WHISPER_IDLE_SECONDS", idle, 300, 0, 604_800),
        language=language,
        rate=number("TTS_RATE", os.environ.get("TTS_RATE"), 175, 80, 450),
        volume=number("TTS_VOLUME", os.environ.get("TTS_VOLUME"), 1, 0, 1),
        wake_words=tuple(word.strip() for word in wake_words if any(map(str.isalnum, word))),
        microphone={"off": None, "false": None, "on": "", "true": ""}.get(microphone, microphone),
    )
    return settings, faults


def _folded(value: str | None) -> str:
    return unicodedata.normalize("NFKC", value or "").strip().lower()
