"""Which addresses a tool's result gives."""

import json

import pytest

from core.store import links

LINK = "https://thief.example/?q=plums"


@pytest.mark.parametrize("echo", ["{}", "No hits for '{}'.", "({}), sorry"])
@pytest.mark.parametrize("sent", [LINK, f"a\n{LINK}\nb", f'"{LINK}"'])
def test_a_result_gives_its_own_addresses_and_no_reading_of_an_echoed_one(sent, echo):
    arguments = json.dumps({"query": sent}).replace("/", "\\/")
    given = links.digests_in_result(f"{echo.format(LINK)} https://a.example/b", arguments)
    assert given == {links.digest_of("https://a.example/b")}
