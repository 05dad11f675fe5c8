import pytest
from pydantic import TypeAdapter, ValidationError

from core.config.budget import BudgetSetting

read = TypeAdapter(BudgetSetting).validate_python

SPELLINGS = {
    "500,000 tokens/day": [500000, 500000.0, "500000", "500k", "500,000 tokens", "50万", "５００K"],
    "2,000,000 tokens/day": ["2M tokens", "2 million tokens a day", "每天200万个token"],
    "$5/day": ["$5", "5$", "5 USD a day", "usd 5", "US$5.00 daily", "$5 USD/day", "每天5美元"],
    "$0.0001/day": ["$0.0001"],
    "¥100/month": ["¥100/month", "￥100 / 月", "每月100元", "100 RMB per month", "“100元每月”"],
    "€1,500.5/month": ["1,500.50 euros monthly"],
    "20 MXN/day": ["20mxn"],
    "unlimited": ["Unlimited", "off", "不限"],
    "": ["", " "],
}


@pytest.mark.parametrize("meant", SPELLINGS)
def test_a_budget_is_read_as_people_type_it(meant):
    assert {read(typed) for typed in [meant, *SPELLINGS[meant]]} == {meant}


def test_what_could_be_misread_is_refused_with_examples():
    for typed in (
        *(0, -5, "-$5", "$-5", 2.5, True, "lots", "$5/week", "5 day", "$5 tokens", "$5 CNY"),
        *("€1,50", "$5/day/month", "1e9", "9" * 100, [5], {"usd": 5}),
    ):
        with pytest.raises(ValidationError, match="¥100/month"):
            read(typed)
