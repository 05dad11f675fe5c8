from decimal import Decimal

import pytest

from core.base.texts import Problem
from core.harness.nodes.if_else_router.amounts import comparable

AMOUNTS = {
    "1200": ["1,200", "$1,200", "1 200", "1\u202f200", "1'200", "￥１，２００", "1.2k", "1200元"],
    "900": ["$900", " 900 USD ", "usd900", "€ 900", "900块钱", "人民币900元", "9百", "9e2", 900.0],
    "15000": ["1.5万", "¥1.5万元", "1.500万元"],
    "-1200.5": ["-$1,200.50", "$-1,200.5", "−1200.5"],
    "120000": ["₹1,20,000"],
    "0.5": ["$.50", "$0.500"],
    "1.2": ["1.200"],
}
UNCLEAR = [
    *("1,2", "1.200,5", "1,2000", "0,200", "12,00", "1,200 300", "€1.200", "1.200.000", "5²"),
    *(
        "1万2",
        "五百",
        "about 900",
        "900-1000",
        "50%",
        "(900)",
        "5m",
        "--5",
        "-$-5",
        "",
        None,
        True,
        [9],
    ),
]


@pytest.mark.parametrize(("number", "written"), [(n, w) for n in AMOUNTS for w in AMOUNTS[n]])
def test_an_amount_is_read_as_people_write_it(number, written):
    assert comparable(written, "500") == (Decimal(number), 500)
    assert comparable(500, written) == (500, Decimal(number))


@pytest.mark.parametrize("written", UNCLEAR)
def test_what_is_not_clearly_an_amount_is_not_ordered_against_one(written):
    for pair in ((written, 500), ("$500", written)):
        with pytest.raises(Problem, match="not clearly an amount"):
            comparable(*pair)


def test_two_amounts_need_one_currency_and_two_texts_stay_text():
    assert comparable("$900", "1,200 USD") == (900, 1200)
    assert comparable("2026.01.05", " 2026-02-01") == ("2026.01.05", "2026-02-01")
    with pytest.raises(Problem, match="different currencies"):
        comparable("$900", "500元")
    with pytest.raises(Problem, match="not clearly"):
        comparable("1,2", "1,15")
