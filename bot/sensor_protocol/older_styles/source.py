"""Tells a sensor's style from its source, without running it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from core.base.messages import Json
from core.config.files import plain_text
from core.config.settings import sensor_name

_LARGEST_SCRIPT = 2**20
_CLASS = re.compile(r"^class\s", re.MULTILINE)
_KEY = re.compile(r"""^[ \t]+config_key\b[^=\n]{0,40}=\s*["']([^"'\n]+)["']""", re.MULTILINE)
_TYPE = re.compile(r"""(?:\bsensor_type\s*=|\.__init__\((?:self,)?)\s*["'](\w+)["']""")


@dataclass(frozen=True)
class SensorClass:
    """A `BaseSensor` subclass, and how it is run."""

    config_key: str
    is_chat: bool

    @property
    def capabilities(self) -> dict[str, bool]:
        return {"observe": True, "express": self.is_chat, "ack": True}

    def arguments(self, script: Path) -> tuple[str, ...]:
        """Give the arguments with which Python runs it."""
        return "-m", "sensorkit.base_sensor", str(script), self.config_key

    def variables(self, options: Json, env: dict[str, str]) -> dict[str, str]:
        """Give the variable from which its `config_dict` is read."""
        return {"PURRCAT_SENSOR_ENTRY": json.dumps({**options, "enabled": True, "env": env})}


def source_of(script: Path) -> str:
    """Read a script's text. Blocks. One that cannot be read is reported when it is started."""
    try:
        with script.open("rb") as file:
            raw = file.read(_LARGEST_SCRIPT)
    except OSError:
        return ""
    try:
        return plain_text(raw)
    except UnicodeError:
        return raw.decode(errors="replace")


def classes_in(source: str) -> dict[str, SensorClass]:
    """Find the `BaseSensor` subclasses, by their sensors' names.

    Nothing is imported, and a file with a syntax error is still found, to fail in its log."""
    found = {}
    for body in _CLASS.split(source)[1:] if "BaseSensor" in source else ():
        if key := _KEY.search(body):
            kind = _TYPE.search(body)
            is_chat = kind is not None and kind[1] in ("message", "audio")
            found[sensor_name(key[1])] = SensorClass(key[1], is_chat)
    return found


def has_no_handshake(source: str) -> bool:
    """Tell whether a script reads `express` and never opens a session."""
    reads_express = re.search(r"""["']express["']""", source)
    return bool(reads_express) and not re.search("session/new|sensorkit|BaseSensor", source)
