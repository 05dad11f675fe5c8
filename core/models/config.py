"""`model.json`, and the environment variables that can take its place."""

import contextlib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from core.base.texts import Problem, Text
from core.config.budget import Currency
from core.config.schema import Invalid, Section
from core.config.secrets import Secrets
from core.models.presets import (
    ANTHROPIC,
    AZURE,
    DEEPSEEK,
    OPENAI,
    PRESETS,
    Preset,
    preset_at,
    preset_serving,
)
from core.models.prices import DOLLARS, Price, Prices
from core.models.quirks import Wire

_FIRST_CHOICES = (OPENAI, DEEPSEEK, ANTHROPIC)
WIRES: tuple[str, ...] = get_args(Wire)
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|embeddings|audio/transcriptions)$")


def split_wire(name: str) -> tuple[str, str]:
    """Split `wire:model`. The wire is "" if the name begins with none, as `qwen3:8b` does."""
    wire, _, model = (part.strip() for part in name.replace("：", ":").partition(":"))
    return (wire.lower(), model) if wire.lower() in WIRES and model else ("", name.strip())


def entry_name(name: str) -> str:
    """Spell `wire:model` properly. Raises `Invalid`."""
    wire, model = split_wire(name)
    if not wire:
        raise Invalid(Text("models.bad_name", name=name[:80]))
    return f"{wire}:{model}"


def endpoint(base_url: str, path: str) -> str:
    """Give the address of `path`, from a base with or without its version. Raises `Invalid`."""
    try:
        parts = urlsplit(base_url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or re.search(r"\s", base_url.strip()):
        raise Invalid(Text("models.bad_url"))
    root, was_whole = _ENDPOINT.subn("", parts.path.rstrip("/"))
    if preset_at(base_url) is AZURE and _is_under_v1(root, path):
        root, parts = "/openai/v1", parts._replace(query="")
    elif not was_whole and not re.search(r"/v\d", root):
        root += "/v1"
    return parts._replace(path=f"{root}/{path}", fragment="").geturl()


def _is_under_v1(root: str, path: str) -> bool:
    """Tell whether an Azure call belongs under `/openai/v1`. A deployment's own address serves only
    the older calls, and Claude has a path to itself."""
    return not root.startswith("/anthropic") and (
        path == "responses" or "/deployments/" not in root
    )


class Entry(Section):
    """A number that is 0 or left out sets no limit."""

    api_keys: list[str] = Field(default_factory=list, repr=False)
    base_url: str = ""
    rpm: NonNegativeInt = 0
    tpm: NonNegativeInt = 0
    concurrency: NonNegativeInt = 0
    max_token: NonNegativeInt = 0
    max_output: NonNegativeInt = 0
    timeout: PositiveFloat = 180
    vision: bool = True
    extra_body: dict[str, Any] = Field(default_factory=dict)
    price: Price | None = None
    currency: Currency = DOLLARS  # Of a `price` that names none.

    @property
    def prices(self) -> Prices | None:
        return self.price.as_prices(self.currency) if self.price else None

    def has_account_of(self, other: "Entry") -> bool:
        return (self.api_keys, self.base_url) == (other.api_keys, other.base_url)

    @field_validator("api_keys", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_which_maximum(self) -> Self:
        if "max_tokens" in map(str.lower, self.model_extra or ()):
            raise Invalid(Text("models.which_maximum"), "max_tokens")
        return self

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, value: str) -> str:
        if value.strip() and "${" not in value:
            endpoint(value, "")
        return value.strip()


Entries = dict[Annotated[str, AfterValidator(entry_name)], Entry]


class ModelsConfig(Section):
    main: Entries = Field(default_factory=dict)
    task: Entries = Field(default_factory=dict)
    vision: Entries = Field(default_factory=dict)
    image: Entries = Field(default_factory=dict)
    embedding: Entries = Field(default_factory=dict)
    transcription: Entries = Field(default_factory=dict)


def address_of(name: str, entry: Entry, secrets: Secrets) -> str:
    """Give an entry's base address. Raises `Problem` rather than guess where its keys may go."""
    base = secrets.expand(entry.base_url, "model.json")
    if not base and (base := paired_address(entry, secrets)) and len(set(entry.api_keys)) > 1:
        raise Problem(Text("models.no_address", model=name))  # The others may not belong there.
    if base:
        try:
            endpoint(base, "")
        except Invalid as invalid:
            raise Problem(Text("models.about", model=name, what=invalid.text)) from None
        return base
    is_misspelt = any(
        re.search("(?i)url|base|endpoint|host", key) for key in entry.model_extra or ()
    )
    if not is_misspelt and (preset := preset_for(name, entry)):
        return preset.base_url
    raise Problem(Text("models.no_address", model=name))


def paired_address(entry: Entry, secrets: Secrets) -> str:
    """Give the address that the environment holds beside the variable of one of an entry's keys."""
    for preset in PRESETS:
        if preset.key_reference in entry.api_keys:
            with contextlib.suppress(Problem):  # It is not set.
                return secrets.expand(f"${{{preset.url_variable}}}", "model.json")
    return ""


def preset_for(name: str, entry: Entry) -> Preset | None:
    """Find the preset whose host an entry uses."""
    if entry.base_url:
        return preset_at(entry.base_url)
    return preset_serving(*split_wire(name), entry.api_keys)


def from_environment(environ: Mapping[str, str]) -> dict[str, Entry]:
    """Make an entry from a provider's variables. It holds the key's name, not its value. There
    is one at most: a key that happens to be set must not become a fallback unasked."""
    if (preset := environment_preset(environ)) is None:
        return {}
    wire, model = split_wire(environ.get("PURRCAT_MODEL", ""))
    key, url = preset.variables_in(environ)
    url = url or preset.base_url
    # Unchecked here: a bad address is reported when the entry is used.
    keys = [preset.key_reference] if key else []
    entry = Entry.model_construct(api_keys=keys, base_url=url)
    return {f"{wire or preset.wire}:{model or (preset_at(url) or preset).model}": entry}


def environment_preset(environ: Mapping[str, str]) -> Preset | None:
    """Find the preset whose variables are set. Of several, the model's name says which is meant."""
    wire, model = split_wire(environ.get("PURRCAT_MODEL", ""))
    found = []
    for preset in sorted(PRESETS, key=_precedence):
        key, url = preset.variables_in(environ)
        fits = not wire or (wire == "anthropic") == (preset.wire == "anthropic")
        if fits and (key or (url and model)) and (url or preset.base_url):
            found.append(preset)
    return min(found, key=lambda each: each.model[:3].lower() != model[:3].lower(), default=None)


def _precedence(preset: Preset) -> int:
    return _FIRST_CHOICES.index(preset) if preset in _FIRST_CHOICES else len(_FIRST_CHOICES)
