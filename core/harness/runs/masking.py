"""What people and models are shown of a run holds no value of its `env`, and no other secret."""

import json
from typing import Any

from core.base.messages import Json
from core.base.serialization import well_formed
from core.config.secrets import Secrets

HIDDEN = "[secret]"
_SHORTEST_SECRET = 4  # Masking "1" or "on" would maul a log.


class Mask:
    """Hides the service's secrets, and the values of one graph's `env`, be they bare or quoted."""

    def __init__(self, env: Json, secrets: Secrets) -> None:
        values = {str(value) for value in env.values() if not isinstance(value, bool | None)}
        values = {value for value in values if len(value) >= _SHORTEST_SECRET}
        values |= {quote(value)[1:-1] for value in values for quote in (repr, json.dumps)}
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
