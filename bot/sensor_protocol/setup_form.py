"""The `setup` section of a messenger's manifest: what `purrcat setup` asks for, as data."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from core.base.texts import Language, Text
from core.config.schema import Invalid, Section

Step = Literal["check", "greet", "register", "add_scopes"]


class _TranslatedText(Text):
    def render(self, language: Language) -> str:
        return str(self.values[language])


class Translated(Section):
    """A text in English and Chinese. A plain string serves for both."""

    en: str
    zh: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, data: Any) -> Any:
        return {"en": data} if isinstance(data, str) else data

    @property
    def text(self) -> Text:
        return _TranslatedText("", en=self.en, zh=self.zh or self.en)


def _field_name(name: str) -> str:
    if not re.fullmatch(r"(?!PURRCAT_)[A-Z][A-Z0-9_]*", name):
        raise Invalid(Text("sensors.bad_field"))
    return name


class SetupField(Section):
    """One of the sensor's variables."""

    prompt: Translated | None = None  # Without one, only a flag or the environment gives it.
    help: str = ""  # Of its flag.
    secret: bool = False
    verbatim: bool = False  # Quotes around it are part of it, as in a password.
    exclusive: Translated | None = None  # What it names, if two sensors must not share that.


class OwnerField(Section):
    """A person's id on the platform."""

    prompt: Translated
    pattern: re.Pattern[str]
    example: Translated


class SetupForm(Section):
    label: Translated
    title: Translated | None = None  # In the menu, if that says more than `label`.
    order: int = 100
    help: Translated | None = None  # Where to get the credentials.
    fields: dict[Annotated[str, AfterValidator(_field_name)], SetupField] = Field(max_length=50)
    requires: list[list[str]] = Field(default_factory=list)
    owner: OwnerField | None = None
    module: str = ""  # Beside the script. It has a function for each of `steps`.
    steps: list[Step] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if unknown := {name for names in self.requires for name in names} - self.fields.keys():
            raise Invalid(Text("sensors.no_such_field", name=min(unknown)), "requires")
        if self.steps and not self.module:
            raise Invalid(Text("config.missing", field="setup.module"))
        return self

    @property
    def logins(self) -> list[list[str]]:
        """List the sets of fields of which any one is enough."""
        return self.requires or [list(self.fields)]

    @property
    def credentials(self) -> set[str]:
        """Name the fields that some way to log in needs. The others are optional."""
        return {name for names in self.logins for name in names}

    def missing_from(self, values: Mapping[str, str]) -> list[str]:
        """Name what the first way to log in lacks, unless the values are enough for any."""
        missing = [[name for name in names if not values.get(name)] for names in self.logins]
        return missing[0] if all(missing) else []

    def secrets_in(self, values: Mapping[str, str]) -> list[str]:
        return [values.get(name, "") for name, each in self.fields.items() if each.secret]

    def is_person(self, person: str) -> bool:
        """Tell whether an id has the form of this platform's."""
        return bool(self.owner and self.owner.pattern.fullmatch(person))
