from datetime import UTC, datetime

import pytest

from core.base.messages import Usage
from core.config.budget import money
from core.models.catalogue import look_up
from core.models.prices import Prices

MILLION = 1_000_000
PEAK = datetime(2026, 12, 31, 2, tzinfo=UTC)  # A Thursday.
PLAIN = Prices(2, 10, cached=0.1, cache_write=2.5)
TIERED = Prices(1, 5, variants=(Prices(2, 8, above=MILLION), Prices(4, 9, above=2 * MILLION)))


@pytest.mark.parametrize(
    ("prices", "usage", "amount", "saved"),
    [
        (PLAIN, Usage(4 * MILLION, 2 * MILLION, MILLION, written=MILLION), 14.7, 3.3),
        (PLAIN, Usage(MILLION, written=MILLION), 2.5, -0.5),
        (Prices(2, 10), Usage(MILLION, MILLION), 2, 0),
        (TIERED, Usage(MILLION), 1, 0),
        (TIERED, Usage(2 * MILLION), 4, 0),
        (TIERED, Usage(3 * MILLION), 12, 0),
        (Prices(5, 30, media=8), Usage(2 * MILLION, 0, MILLION, media=MILLION, pictures=1), 43, 0),
        (Prices(picture=0.04), Usage(9, 0, 99, pictures=3), 0.12, 0),
        (Prices(minute=0.006), Usage(seconds=90), 0.009, 0),
        (Prices(0, 0), Usage(), 0, 0),
    ],
)
def test_each_kind_of_token_has_its_price(prices, usage, amount, saved):
    cost = prices.cost_of(usage)
    assert (cost.amount, cost.saved) == pytest.approx((amount, saved))


def test_a_call_that_lacks_a_price_or_a_count_has_no_cost():
    assert Prices(2).cost_of(Usage(9, 0, 1)) is None
    assert Prices(minute=1).cost_of(Usage(9, 0, 1)) is None
    assert PLAIN.cost_of(Usage(pictures=1)) is None


def test_the_catalogue_s_price_follows_the_hour_and_the_weekday():
    prices = look_up("deepseek", "deepseek-flash").prices
    times = PEAK, PEAK.replace(hour=4), PEAK.replace(hour=6), PEAK.replace(day=27)
    amounts = [prices.cost_of(Usage(MILLION), at).amount / prices.input for at in times]
    assert amounts == pytest.approx([1, 0.5, 1, 0.5])


def test_no_amount_is_written_as_zero():
    written = [money(each, "USD") for each in (0, 0.00000123456, 0.05, 0.5, 0.99999, 5, 1234.567)]
    assert written == ["$0", "$0.00000123", "$0.05", "$0.50", "$1.00", "$5", "$1,234.57"]
