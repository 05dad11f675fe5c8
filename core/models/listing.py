"""What a provider itself says of its models, which counts before the catalogue."""

import contextlib
import dataclasses
import math
import re
from datetime import date, timedelta
from typing import Any

from core.base.json_fields import count_in, object_in, objects_in, text_in
from core.base.messages import Json
from core.models.catalogue import Facts
from core.models.config import endpoint
from core.models.failures import Cause, Failure
from core.models.prices import Prices
from core.models.transport import Transport

_PASSING = (Cause.UNREACHABLE, Cause.STALLED, Cause.DOWN, Cause.BUSY)
_LIST_SECONDS = 5
_LOADING_SECONDS = 120
OLLAMA_WINDOW = 4096  # Its default with less than 24 GiB of video memory.
_EVERY_STAGE = "limit=1000&lifecycle[]=active&lifecycle[]=deprecated&lifecycle[]=retired"
# Where each provider keeps a figure, as a path of fields.
_WINDOWS = (
    *("max_input_tokens", "context_length", "context_window", "max_context_length"),
    *("max_model_len", "meta.n_ctx"),
)
_OUTPUTS = ("max_tokens", "max_completion_tokens", "top_provider.max_completion_tokens")
_VISIONS = ("capabilities.image_input.supported", "capabilities.vision", "supports_image_in")
_ENDS = ("retires_at", "shutdown_date", "expiration_date")


class Listing:
    """One host's list of models. Its methods raise `Failure` if the host cannot answer now."""

    def __init__(self, transport: Transport, base_url: str, headers: dict[str, str]) -> None:
        """Set up the asking of a host. `base_url` is "" if its list is of no use."""
        self._transport, self._base_url, self._headers = transport, base_url, headers

    async def rows(self) -> dict[str, Json]:
        """Fetch the list, by every name that a request may use. Empty if the host has none."""
        if not self._base_url:
            return {}
        url = endpoint(self._base_url, "models")
        if "anthropic-version" in self._headers:  # It hides retired models unless asked.
            url += ("&" if "?" in url else "?") + _EVERY_STAGE
        rows = {
            text_in(row.get("id")): row for row in objects_in((await self._ask(url)).get("data"))
        }
        short = {re.sub(r"^models/|(:latest|-\d{8})$", "", name): row for name, row in rows.items()}
        return short | rows

    async def ollama_window(self, model: str) -> int:
        """Find the window with which Ollama runs a model; 0 if the host is no Ollama.

        Ollama drops what does not fit with no error, and tells the figure only for a loaded model.
        """
        api = re.sub(r"/v1/?$", "", endpoint(self._base_url, "").partition("?")[0]) + "/api"
        loaded = (await self._ask(f"{api}/ps")).get("models")
        if not isinstance(loaded, list):
            return 0
        if not _loaded_window(loaded, model):
            await self._ask(f"{api}/generate", {"model": model}, _LOADING_SECONDS)
            loaded = (await self._ask(f"{api}/ps")).get("models")
        return _loaded_window(loaded, model) or OLLAMA_WINDOW

    async def _ask(self, url: str, body: Json | None = None, seconds: int = _LIST_SECONDS) -> Json:
        try:
            return await self._transport.fetch(url, self._headers, body, seconds)
        except Failure as failure:
            if failure.cause in _PASSING:
                raise
            return {}


def as_listed(known: Facts, row: Json, day: date) -> Facts:
    """Correct the catalogue's facts by a model's row in its provider's list."""
    visions = (each for path in _VISIONS if isinstance(each := _at(row, path), bool))
    modalities = _at(row, "architecture.input_modalities")
    sees = "image" in modalities if isinstance(modalities, list) else known.vision
    return dataclasses.replace(
        known,
        window=listed_window(row) or known.window,
        output=_count(row, _OUTPUTS) or known.output,
        vision=next(visions, sees),
        prices=_prices(object_in(row.get("pricing"))) or known.prices,
        retires=_retirement(known, row, day),
    )


def listed_window(row: Json) -> int:
    return _count(row, _WINDOWS)


def _retirement(known: Facts, row: Json, day: date) -> date | None:
    stated = None
    for name in _ENDS:
        with contextlib.suppress(ValueError):
            stated = date.fromisoformat(text_in(row.get(name))[:10])
    if (stage := row.get("lifecycle")) == "retired":
        return min(stated or day, day)
    if stage:  # A past date then means that the retirement is overdue.
        return stated and max(stated, day + timedelta(days=1))
    return stated or (None if known.ends_by(day) else known.retires)  # It is listed, so it lives.


def _prices(pricing: Json) -> Prices | None:
    """Read OpenRouter's prices, which are text, and for one token."""
    try:
        fresh, output = (round(float(pricing[name]) * 1e6, 6) for name in ("prompt", "completion"))
        cached, written = (
            round(float(price) * 1e6, 6) if (price := pricing.get(name)) else None
            for name in ("input_cache_read", "input_cache_write")
        )
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    are_prices = all(0 <= (each or 0) < math.inf for each in (fresh, output, cached, written))
    return Prices(fresh, output, cached, written) if are_prices else None


def _loaded_window(loaded: object, model: str) -> int:
    names = (model.lower(), f"{model.lower()}:latest")
    rows = (row for row in objects_in(loaded) if text_in(row.get("name")).lower() in names)
    return count_in(next(rows, {}).get("context_length"))


def _count(row: Json, paths: tuple[str, ...]) -> int:
    return next(filter(None, (count_in(_at(row, path)) for path in paths)), 0)


def _at(row: Json, path: str) -> Any:
    value: Any = row
    for name in path.split("."):
        value = object_in(value).get(name)
    return value
