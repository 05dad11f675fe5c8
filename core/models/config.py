"""`model.json`, and the environment variables that can take its place."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from core.config.schema import Invalid, Section
from core.models.presets import ANTHROPIC, DEEPSEEK, KIMI, OPENAI, QWEN, preset_at
from core.texts import Text

_ENDPOINT = re.compile(r"/(chat/completions|messages|embeddings|audio/transcriptions)$")


def entry_name(name: str) -> str:
    """`wire:model`, properly spelled. Raises `Invalid`."""
    wire, _, model = (part.strip() for part in name.replace("：", ":").partition(":"))
    if wire.lower() not in ("openai", "anthropic") or not model:
        raise Invalid(Text("models.bad_name", name=name[:80]))
    return f"{wire.lower()}:{model}"


def endpoint(base_url: str, path: str) -> str:
    """The address of `path`, from a base with or without its version. Raises `Invalid`."""
    try:
        parts = urlsplit(base_url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or re.search(r"\s", base_url.strip()):
        raise Invalid(Text("models.bad_url"))
    root, was_whole = _ENDPOINT.subn("", parts.path.rstrip("/"))
    if not was_whole and not re.search(r"/v\d", root):
        root += "/v1"
    return parts._replace(path=f"{root}/{path}", fragment="").geturl()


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


def from_environment(environ: Mapping[str, str]) -> dict[str, Entry]:
    """One entry at most: a key that happens to be set must not become a fallback unasked."""
    model = environ.get("PURRCAT_MODEL", "").strip()
    wire = ""
    if model.lower().startswith(("openai:", "anthropic:")):
        wire, _, model = model.partition(":")
    found = []
    for preset in (OPENAI, DEEPSEEK, ANTHROPIC, QWEN, KIMI):
        key = environ.get(preset.key_variable, "").strip()
        url = environ.get(preset.key_variable.replace("API_KEY", "BASE_URL"), "").strip()
        if (key or (url and model)) and wire.lower() in ("", preset.wire):
            found.append((preset, key, url or preset.base_url))
    if not found:
        return {}
    # With several keys set, the model's name says whose it is.
    preset, key, url = min(found, key=lambda each: each[0].model[:3] != model[:3].lower())
    default = (preset_at(url) or preset).model
    # Unchecked here: a bad address is reported when the entry is used.
    entry = Entry.model_construct(api_keys=[key], base_url=url)
    return {f"{preset.wire}:{model or default}": entry}
