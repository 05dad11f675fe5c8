import asyncio

from hypothesis import given
from hypothesis import strategies as st

from core.base.lines import TooLong, lines


class Chunks:
    def __init__(self, chunks):
        self._chunks = iter(chunks)

    async def read(self, size):
        return next(self._chunks, b"")


@given(st.lists(st.text("ab\n", min_size=1, max_size=12).map(str.encode), max_size=8))
def test_lines_do_not_depend_on_how_the_stream_is_cut(chunks):
    async def read():
        return [None if isinstance(x, TooLong) else x async for x in lines(Chunks(chunks), 5)]

    *whole, last = b"".join(chunks).split(b"\n")
    expected = [*whole, last] if last else whole
    assert asyncio.run(read()) == [line if len(line) <= 5 else None for line in expected]


async def test_a_line_of_too_many_values_is_dropped_and_one_of_many_commas_is_not():
    stream, text = asyncio.StreamReader(), b'["' + b"[]," * 300_000 + b'"]'
    stream.feed_data(b'{"id": 7, "a": [' + b"[]," * 300_000 + b"[]]}\n" + text + b"\nnext")
    stream.feed_eof()
    heavy, *others = [line async for line in lines(stream, 32 * 2**20)]
    assert heavy.is_heavy and heavy.head.startswith(b'{"id": 7') and others == [text, b"next"]
