"""What people and models are shown of a run holds no value of its `env`, and no other secret."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from core.base.messages import Json
from core.base.serialization import well_formed
from core.config.secrets import Secrets

HIDDEN = "[secret]"
VARIABLE = "${"  # Begins the keys of an `env` that hold the values of the service's variables.
_SHORTEST_SECRET = 4  # Masking "1" or "on" would maul a log.


def secrets_in(value: Any) -> list[str | float]:
    """List the texts and numbers in an `env`, however deep, that are long enough to be secret."""
    if isinstance(value, dict | list):
        inside = value.values() if isinstance(value, dict) else value
        return [secret for each in inside for secret in secrets_in(each)]
    is_secret = not isinstance(value, bool | None) and len(str(value)) >= _SHORTEST_SECRET
    return [value] if is_secret else []


def spellings(secrets: Iterable[object]) -> set[str]:
    """Give each secret as text, bare and as it looks between quotes or in an address."""
    bare = set(map(str, secrets))
    quoted = {write(each)[1:-1] for each in bare for write in (repr, json.dumps)}
    return bare | quoted | {quote(well_formed(each), safe="") for each in bare}


def variables_of(env: Json) -> Json:
    """Pick what an `env` has from the service's environment, which no model or file may get."""
    return {key: value for key, value in env.items() if key.startswith(VARIABLE)}


class Mask:
    """Hides the service's secrets, and the values of one graph's `env`, be they bare or quoted."""

    def __init__(self, env: Json, secrets: Secrets) -> None:
        wholes = [str(value) for value in env.values() if isinstance(value, dict | list)]
        values = spellings(secrets_in([env, wholes]))
        self._hidden, self._secrets = sorted(values, key=len, reverse=True), secrets

    def text(self, text: str) -> str:
        text = self._secrets.mask(well_formed(text))
        for value in self._hidden:
            text = text.replace(value, HIDDEN)
        return text

    def values(self, values: Json) -> Json:
        return {name: self._value(value) for name, value in values.items()}

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if self._hidden and self.text(str(value)) == HIDDEN:
            return HIDDEN
        if isinstance(value, dict):
            return {self.text(key): self._value(each) for key, each in value.items()}
        return [self._value(each) for each in value] if isinstance(value, list) else value
