from hypothesis import given
from hypothesis import strategies as st

from core.sandbox.capture import Capture


@given(st.lists(st.binary(max_size=30)), st.integers(1, 60))
def test_head_and_tail_are_kept_however_the_stream_is_cut(chunks, limit):
    capture, whole = Capture(limit), b"".join(chunks)
    for chunk in chunks:
        capture.write(chunk)
    if (dropped := len(whole) - limit) > 0:
        gap = b"\n[... %d bytes left out ...]\n" % dropped
        whole = whole[: limit // 2] + gap + whole[limit // 2 + dropped :]
    assert capture.content() == whole
