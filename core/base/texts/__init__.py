"""What the bot says to people, in two catalogues: `en/` and `zh/`, one TOML file for each topic."""

import functools
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh"]
LANGUAGE_NAMES: dict[Language, str] = {"en": "English", "zh": "Chinese"}  # For the model.


@functools.cache
def catalogue(language: Language, topic: str) -> dict[str, str]:
    return tomllib.loads((Path(__file__).parent / language / f"{topic}.toml").read_text("utf-8"))


class Text:
    """A message that has no language yet.

    `Text("config.missing", field=name)` is the entry `missing` of `config.toml`. A value may be
    another `Text`, or a list, which becomes lines.
    """

    def __init__(self, key: str, /, **values: object) -> None:
        self.key, self.values = key, values

    @staticmethod
    def lines(lines: Iterable[object]) -> "Text":
        """Join texts and strings, each on a line of its own."""
        return Text("config.lines", lines=list(lines))

    def render(self, language: Language) -> str:
        topic, _, name = self.key.partition(".")
        values = {
            key: value if isinstance(value, int | float) else render(value, language)
            for key, value in self.values.items()
        }
        return catalogue(language, topic)[name].format_map(values)

    def __str__(self) -> str:
        return self.render("en")

    def __repr__(self) -> str:
        return f"Text({self.key!r})"


def render(value: object, language: Language) -> str:
    if isinstance(value, Text):
        return value.render(language)
    if isinstance(value, list):
        return "\n".join(render(line, language) for line in value)
    return str(value)


class Problem(Exception):
    """A failure that a person can mend. It is shown as its text, never as a traceback."""

    def __init__(self, text: Text) -> None:
        super().__init__(text)
        self.text = text
