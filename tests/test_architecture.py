"""docs/architecture.md says what the code does."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")


async def test_a_message_takes_the_way_that_the_page_names(bot):
    steps = re.findall(r"^\| \d+ \| `(\S+)` \| `(\w+)` \|", PAGE, re.MULTILINE)
    wanted = [(str(ROOT / file), function) for file, function in steps]
    await bot.chat.ask("warm up")
    await bot.settled()
    calls = []

    def note(frame, event, _):
        if event == "call":
            calls.append((frame.f_code.co_filename, frame.f_code.co_name))

    sys.setprofile(note)
    try:
        await bot.chat.ask("hello")
    finally:
        sys.setprofile(None)
    assert len(wanted) > 10
    # The sender may still be looking for more work after the warm-up.
    way = [call for call in calls if call in wanted]
    way = [call for n, call in enumerate(way) if call != wanted[-1] or wanted[-2] in way[:n]]
    assert list(dict.fromkeys(way)) == wanted


def test_each_mechanism_and_seam_is_in_the_file_that_the_page_names():
    rows = re.findall(r"\| ((?:`\w+`(?:, )?)+) \| `([\w/]+\.py)` \|", PAGE)
    assert len(rows) > 10
    for names, file in rows:
        source = (ROOT / file).read_text("utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^(class|def|async def) {name}\b", source, re.MULTILINE), name
