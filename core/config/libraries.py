"""The format of `libraries` in `settings.json`."""

import os
import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, model_validator

from core.base.chat import legible
from core.base.disk import LONGEST_PATH
from core.base.texts import Text
from core.config.schema import Invalid, Section

SENT_FILES = "files"  # As a source: the files that are sent to the bot for it.
MOST_LIBRARIES = 50
_LONGEST_DESCRIPTION = 300
_NAME = re.compile(r"\w[\w-]{0,39}")


def name_key(name: str) -> str:
    """Give a key that is equal for all the ways to type one library's name."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _source(written: str) -> str:
    source = written.strip().strip("\"'“”`")
    if name_key(source) == SENT_FILES:
        return SENT_FILES
    if len(source) > LONGEST_PATH or re.search("[\0-\x1f\ud800-\udfff]", source):
        raise Invalid(Text("libraries.bad_source"))
    if re.match(r"https?://\S+$", source, re.IGNORECASE):
        return source
    if re.match(r"[A-Za-z]:[\\/]|\\\\", source):
        raise Invalid(Text("libraries.windows_source"))
    if not (path := os.path.expanduser(source)).startswith("/"):  # noqa: PTH111
        raise Invalid(Text("libraries.bad_source"))
    return os.path.normpath(path)


def _description(written: str) -> str:
    if len(line := " ".join(written.split())) > _LONGEST_DESCRIPTION:
        raise Invalid(Text("libraries.long_description", limit=_LONGEST_DESCRIPTION))
    return legible(line)


class LibrarySettings(Section):
    source: Annotated[str, AfterValidator(_source)]
    description: Annotated[str, AfterValidator(_description)] = ""
    added_by: str = ""  # The admin who made it of sent files.

    @model_validator(mode="before")
    @classmethod
    def _source_alone(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data

    @classmethod
    def checked(cls, source: str, description: str) -> "LibrarySettings":
        """Make one from typed words. Raises `Invalid`."""
        return cls(source=_source(source), description=_description(description))

    @property
    def kind(self) -> Literal["files", "folder", "wiki"]:
        if self.source == SENT_FILES:
            return "files"
        return "folder" if self.source.startswith("/") else "wiki"


def check_name(name: str) -> None:
    """Raise `Invalid` unless a name can be a folder's, and one word of a command."""
    if not _NAME.fullmatch(name):
        raise Invalid(Text("libraries.bad_name"), name)


def _well_named(libraries: dict[str, LibrarySettings]) -> dict[str, LibrarySettings]:
    if len(libraries) > MOST_LIBRARIES:
        raise Invalid(Text("libraries.too_many", limit=MOST_LIBRARIES))
    named: dict[str, LibrarySettings] = {}
    for written, library in libraries.items():
        check_name(name := unicodedata.normalize("NFKC", written).strip())
        if name_key(name) in map(name_key, named):
            raise Invalid(Text("libraries.repeated_name", name=name), written)
        named[name] = library
    return named


LibraryTable = Annotated[dict[str, LibrarySettings], AfterValidator(_well_named)]
