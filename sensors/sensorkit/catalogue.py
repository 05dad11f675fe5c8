"""A sensor's own words, from one TOML file for each language."""

import tomllib
from pathlib import Path


class Catalogue:
    def __init__(self, folder: Path, language: str, defaults: Path | None = None) -> None:
        """Read the texts in `folder`, and from `defaults` those that it lacks."""
        self._texts: dict[str, str] = {}
        for each in filter(None, (defaults, folder)):
            path = each / f"{language}.toml"
            if not path.is_file():
                path = each / "en.toml"
            if path.is_file():
                self._texts |= tomllib.loads(path.read_text(encoding="utf-8-sig"))

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def __call__(self, key: str, /, **values: object) -> str:
        return self._texts[key].format(**values)
