"""A sensor's own words, from one TOML file for each language."""

import tomllib
from collections.abc import Mapping
from pathlib import Path


class Catalogue:
    def __init__(
        self,
        folder: Path,
        language: str,
        defaults: Path | None = None,
        chats: Mapping[str, str] | None = None,
    ) -> None:
        """Read the texts in `folder`, and from `defaults` those that it lacks.

        `chats` has the language of each chat, as `Gateway.chat_languages` does.
        """
        self._folder, self._defaults, self._chats = folder, defaults, chats
        self._translations = {language: self}
        self._texts: dict[str, str] = {}
        for each in filter(None, (defaults, folder)):
            path = each / f"{language}.toml"
            if not path.is_file():
                path = each / "en.toml"
            if path.is_file():
                self._texts |= tomllib.loads(path.read_text(encoding="utf-8-sig"))

    def to(self, chat_id: str) -> "Catalogue":
        """Give the words for one chat, which may have a language of its own."""
        return self.translated(self._chats.get(chat_id) if self._chats else None)

    def translated(self, language: str | None) -> "Catalogue":
        """Give the same words in a language. With none, they stay as they are."""
        if not language:
            return self
        if language not in self._translations:
            self._translations[language] = Catalogue(self._folder, language, self._defaults)
        return self._translations[language]

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def __call__(self, key: str, /, **values: object) -> str:
        return self._texts[key].format(**values)
