"""A sensor's own words, from one TOML file for each language."""

import tomllib
from pathlib import Path


class Catalogue:
    def __init__(self, folder: Path, language: str) -> None:
        path = folder / f"{language}.toml"
        if not path.is_file():
            path = folder / "en.toml"
        self._texts: dict[str, str] = tomllib.loads(path.read_text(encoding="utf-8"))

    def __call__(self, key: str, /, **values: object) -> str:
        return self._texts[key].format(**values)
