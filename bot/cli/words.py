"""Printing in the home's language."""

from typing import TextIO

from core.config.document import Bounds, parse_json
from core.config.files import read_text
from core.config.home import Home
from core.config.schema import validate
from core.config.settings import Settings, machine_language
from core.texts import Language, Problem, Text


def read_settings(home: Home) -> Settings:
    name = "settings.json"
    source = read_text(home.root / name, name, Bounds())
    return validate(parse_json(name, source, Bounds()), Settings)[0]


def language_of(home: Home) -> Language:
    try:
        return read_settings(home).language
    except Problem:
        return machine_language()


def say(home: Home, text: Text, file: TextIO | None = None) -> None:
    print(text.render(language_of(home)), file=file, flush=True)
