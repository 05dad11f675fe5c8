"""What is known of each hosted model without asking its provider."""

import functools
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from core.base.serialization import convert
from core.models.prices import Prices

NOTICE = timedelta(days=60)  # How long before its retirement a model is no longer a good choice.


@dataclass(frozen=True)
class Facts:
    """A model's figures. What is 0, empty or None is not known."""

    chats: bool = False
    window: int = 0
    output: int = 0
    vision: bool | None = None
    prices: Prices | None = None
    retires: date | None = None
    successor: str = ""
    responses_only: bool = False

    def ends_by(self, day: date) -> bool:
        return self.retires is not None and self.retires <= day


def today() -> date:
    """Give the date. A clock that is behind the catalogue is wrong, and revives no model."""
    return max(datetime.now(UTC).date(), date.fromisoformat(_file()["made"]))


@functools.lru_cache(maxsize=256)
def look_up(provider: str, model: str) -> Facts | None:
    """Find a model under the catalogue's name for its provider."""
    row = _file()["models"].get(f"{provider}/{model.lower()}")
    return None if row is None else convert(Facts, row)


def successor_of(provider: str, model: str, day: date) -> str:
    """Follow a model's successors to the first that is not about to end too. "" if none is."""
    seen = {model}
    while (facts := look_up(provider, model)) and facts.successor not in ("", *seen):
        seen.add(model := facts.successor)
        if not (look_up(provider, model) or Facts()).ends_by(day + NOTICE):
            return model
    return ""


@functools.cache
def _file() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("catalogue.json").read_bytes()))
