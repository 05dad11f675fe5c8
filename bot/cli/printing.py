"""Printing in the home's language."""

from typing import TextIO

from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.config.files import read_text
from core.config.home import Home
from core.config.schema import validate
from core.config.settings import Settings


def settings_or_defaults(home: Home) -> Settings:
    name = "settings.json"
    try:
        document = parse_json(name, read_text(home.root / name, name, Bounds()), Bounds())
        return validate(document, Settings)[0]
    except Problem:
        return Settings()


def say(home: Home, text: Text, file: TextIO | None = None) -> None:
    print(text.render(settings_or_defaults(home).language), file=file, flush=True)
