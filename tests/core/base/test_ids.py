import re

from core.base.ids import short_id


def test_an_id_is_neither_a_number_nor_a_word():
    assert all(re.fullmatch(r"[a-z]\w\w\d", short_id(4)) for _ in range(500))
