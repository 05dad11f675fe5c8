"""A model's prices, as the catalogue or an entry gives them, and what a call costs at them."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.base.charges import Cost
from core.base.messages import Usage
from core.base.texts import Text
from core.config.budget import Currency
from core.config.schema import NOT_BOOLEAN, Invalid, Section

DOLLARS = "USD"
_MILLION = 1_000_000
_Amount = Annotated[Annotated[float, Field(ge=0, le=10**9)] | None, NOT_BOOLEAN]


@dataclass(frozen=True)
class Prices:
    """What a million tokens cost. None is not known, and for a kind of input means `input`."""

    input: float | None = None
    output: float | None = None
    cached: float | None = None
    cache_write: float | None = None
    media: float | None = None  # Input tokens of a picture to edit, or of speech.
    minute: float | None = None  # Of speech, in place of its tokens.
    picture: float | None = None  # One that is drawn, in place of its tokens.
    currency: str = DOLLARS
    # Other prices for some calls. Each says when it applies, and the last that does so counts.
    variants: tuple["Prices", ...] = ()
    above: int = 0  # For a request of more tokens than this.
    hours: tuple[tuple[str, float, float], ...] = ()  # In UTC: ISO weekdays, from and until.

    def cost_of(self, usage: Usage, at: datetime | None = None) -> Cost | None:
        """Price a call that was made now, or `at`. None if a price that it needs is not known."""
        for variant in reversed(self.variants):
            if usage.prompt > variant.above and variant._holds_at(at or datetime.now(UTC)):
                return variant.cost_of(usage)
        if usage.pictures and self.picture is not None:
            return Cost(usage.pictures * self.picture, self.currency)
        if usage.seconds and self.minute is not None:
            return Cost(usage.seconds / 60 * self.minute, self.currency)
        if self.input is None or (usage.output and self.output is None):
            return None
        if not (usage.prompt or usage.output):  # The provider did not say, so only free is known.
            return None if self.input or self.output else Cost(0, self.currency)
        saved = self._less(self.cached, usage.cached) + self._less(self.cache_write, usage.written)
        full = usage.prompt * self.input + usage.output * (self.output or 0)
        amount = full - saved - self._less(self.media, usage.media)
        return Cost(amount / _MILLION, self.currency, saved / _MILLION)

    def _less(self, price: float | None, tokens: int) -> float:
        """Say how much less some tokens cost at `price` than as plain input."""
        return 0 if price is None else tokens * ((self.input or 0) - price)

    def _holds_at(self, at: datetime) -> bool:
        day, hour = str(at.isoweekday()), at.hour + at.minute / 60
        return not self.hours or any(
            day in days and start <= hour < end for days, start, end in self.hours
        )


class Price(Section):
    """An entry's `price`, which replaces the catalogue's as a whole."""

    input: _Amount = None
    cached: _Amount = None
    cache_write: _Amount = None
    output: _Amount = None
    minute: _Amount = None
    picture: _Amount = None
    currency: Currency | None = None

    @model_validator(mode="after")
    def _prices_something(self) -> Self:
        if (self.input, self.minute, self.picture) == (None, None, None):
            raise Invalid(Text("usage.empty_price"))
        return self

    def as_prices(self, currency: str) -> Prices:
        """Give these prices in their own currency, or else in that one."""
        stated = {name: getattr(self, name) for name in self.known_keys()}
        return replace(Prices(**stated), currency=self.currency or currency)
