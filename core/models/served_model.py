"""What is known of one entry's model: from the catalogue, its provider's list, and its errors."""

import asyncio
import dataclasses
import time
from dataclasses import dataclass
from datetime import date

from core.base.texts import Text
from core.models import catalogue
from core.models.catalogue import NOTICE, Facts
from core.models.error_answers import window_in
from core.models.failures import Cause, Failure
from core.models.listing import OLLAMA_WINDOW, Listing, as_listed, listed_window
from core.models.presets import OLLAMA, OPENROUTER, PRESETS, facts_at, preset_at
from core.models.prices import Prices

_USUAL_WINDOW = 128_000
_SMALLEST_WINDOW = 2048
_ROOMY_WINDOW = 8000  # The system prompt and the tools alone take about 2,500 tokens.
_LIST_LASTS = 3600  # seconds
_OLLAMA_LIST_LASTS = 10  # It may be restarted with a smaller window, and would not say so.
_PAUSE_PER_SECOND_WASTED = 60  # On a host that could not be reached.


@dataclass(frozen=True)
class Retirement:
    entry: str
    day: date
    is_past: bool
    successor: str  # A model's name, or "" if none is known.

    @property
    def command(self) -> str:
        return f"/model replace {self.entry} {self.successor or 'NEW'}"

    @property
    def text(self) -> Text:
        told = "models.retired" if self.is_past else "models.retiring"
        advised = "models.use_successor" if self.successor else "models.use_another"
        advice = Text(advised, successor=self.successor, command=self.command)
        return Text(told, model=self.entry, day=self.day.isoformat(), advice=advice)


class ServedModel:
    def __init__(
        self,
        entry: str,
        provider: str,
        base_url: str,
        stated_window: int,
        listing: Listing,
        stated_prices: Prices | None = None,
    ) -> None:
        """Start from the catalogue's facts. `stated_window` is the entry's `max_token`."""
        self._entry, self.name, self.provider = entry, entry.partition(":")[2], provider
        self.facts = self._catalogued = facts_at(self.provider, self.name)
        self.is_ollama = self.provider == OLLAMA.provider
        self._may_be_ollama = preset_at(base_url) in (None, OLLAMA)
        self._stated, self._listed, self._learnt = stated_window, 0, 0
        self.stated_prices = stated_prices
        self._listing, self._lock = listing, asyncio.Lock()
        self._fresh_until = 0.0
        self.served: dict[str, Facts] = {}  # Those that the provider lists of its alternatives.
        self._has_list = False

    @property
    def window(self) -> int:
        """Give the smallest figure that the owner or the provider has named, else a likely one."""
        usual = OLLAMA_WINDOW if self.is_ollama else self.facts.window or _USUAL_WINDOW
        return min(filter(None, (self._stated, self._listed, self._learnt)), default=usual)

    @property
    def prices(self) -> Prices | None:
        """Give the entry's own prices, else its provider's or the catalogue's."""
        return self.stated_prices or self.facts.prices

    @property
    def is_unlisted(self) -> bool:
        """Tell whether the provider has a list of models, and this one is not in it."""
        return not self._serves(self.name)

    async def refresh(self) -> None:
        """Ask the provider about the model, unless that was done lately."""
        if time.monotonic() < self._fresh_until:  # Before the lock, where chats would queue.
            return
        async with self._lock:
            if (start := time.monotonic()) < self._fresh_until:
                return
            try:
                await self._read_list()
                lasts: float = _OLLAMA_LIST_LASTS if self.is_ollama else _LIST_LASTS
            except Failure as failure:
                wasted = (time.monotonic() - start) * _PAUSE_PER_SECOND_WASTED
                least = 0 if failure.cause is Cause.UNREACHABLE else _OLLAMA_LIST_LASTS
                lasts = min(max(wasted, least), _LIST_LASTS)
            self._fresh_until = time.monotonic() + lasts

    async def _read_list(self) -> None:
        rows, day = await self._listing.rows(), catalogue.today()
        if self.name in rows:
            self.facts = as_listed(self._catalogued, rows[self.name], day)
        self.served = {
            name: as_listed(facts_at(self.provider, name), rows[name], day)
            for name in self._alternatives(day) & rows.keys()
        }
        self._has_list = bool(rows)
        listed = listed_window(rows.get(self.name, {}))
        if not listed and self._may_be_ollama:
            listed = await self._listing.ollama_window(self.name)
            self.is_ollama = self.is_ollama or bool(listed)
        self._listed = listed or self._listed

    def note_overflow(self, failure: Failure, tokens: int) -> None:
        """Learn the window from a request of that many tokens, which was too large."""
        smaller = min(self.window, max(tokens * 3 // 4, _SMALLEST_WINDOW))
        self._learnt = window_in(failure.detail) or smaller

    def note_answer(self) -> None:
        """Take a model that answers after its last day for one that lives on."""
        if self.facts.retires and self.facts.ends_by(catalogue.today()):
            self.facts = self._catalogued = dataclasses.replace(self.facts, retires=None)

    def retirement(self, day: date) -> Retirement | None:
        """Tell of the model's end, if that is past or less than 60 days away."""
        if not (self.facts.retires and self.facts.ends_by(day + NOTICE)):
            return None
        successor = catalogue.successor_of(self.provider, self.name, day)
        # OpenRouter's default is some other maker's model, at any price.
        makers = (each for each in PRESETS if each is not OPENROUTER and self.facts.chats)
        preset = next((each for each in makers if each.provider == self.provider), None)
        if preset and not self._serves(successor):
            successor = preset.default_model(day, self.served, besides=self.name)
        successor = successor if self._serves(successor) else ""
        return Retirement(self._entry, self.facts.retires, self.facts.ends_by(day), successor)

    def _serves(self, model: str) -> bool:
        return bool(model) and (model in self.served or not self._has_list)

    def _alternatives(self, day: date) -> set[str]:
        """Name the models that could take this one's place."""
        names = {self.name, *(name for each in PRESETS for name in each.candidates)}
        return names | {catalogue.successor_of(self.provider, name, day) for name in names}

    def warnings(self) -> list[Text]:
        """List what is wrong with a model that answers, for set-up and the doctor."""
        found = [each.text for each in [self.retirement(catalogue.today())] if each]
        if self.window < _ROOMY_WINDOW:
            advice = Text("models.raise_ollama" if self.is_ollama else "models.raise_window")
            found.append(
                Text("models.cramped", model=self._entry, window=self.window, advice=advice)
            )
        return found
