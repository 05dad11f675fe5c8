"""Printing in the home's language."""

from typing import TextIO

from core.base.texts import Problem, Text
from core.config.document import Bounds
from core.config.files import read_json
from core.config.home import Home
from core.config.schema import validate
from core.config.settings import Settings


def settings_or_defaults(home: Home) -> Settings:
    name = "settings.json"
    try:
        return validate(read_json(home.root / name, name, Bounds()), Settings)[0]
    except Problem:
        return Settings()


def say(home: Home, text: Text, file: TextIO | None = None) -> None:
    print(text.render(settings_or_defaults(home).language), file=file, flush=True)
