import functools

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from core.base.rights import OWNER_SPACE
from core.requests.previews import without_links, without_made_up_links
from core.store import links
from core.store.database import Change

GIVEN = "See https://news.test/a_(b)?x=1&y=2, [page](https://news.test/茶) or www.shop.test."


@pytest.fixture
async def guard(db):
    links.supply(change := Change(), OWNER_SPACE, links.digests_in(GIVEN))
    await db.commit(change)
    return functools.partial(without_made_up_links, db, OWNER_SPACE)


@pytest.mark.parametrize(
    "text",
    [
        GIVEN,
        "(https://news.test/a_(b)?x=1&y=2#part) and **https://news.test/%E8%8C%B6**",
        "It is in notes.md, e.g. at 3.5.1; mail a@b.co.uk. ![chart](/agent_vm/a.b.png)",
        "Run `curl https://x.test/a`:\n\n```sh\npip install -i https://x.test/simple y\n```",
    ],
)
async def test_given_addresses_files_and_code_stay_as_they_are(guard, text):
    assert await guard(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("At https://x.test/?q=1.", "At `https://x.test/?q=1`."),
        ("见 https://x.test/秘密。好", "见 `https://x.test/秘密`。好"),
        ("[Look](https://x.test/1) ![](//x.test/2)", "Look (`https://x.test/1`) `//x.test/2`"),
        ("<https://x.test/1>", "`https://x.test/1`"),
        ("x.test/secret and secret.x.test", "`x.test/secret` and `secret.x.test`"),
        ("https://news.test/a_(b)?x=1&y=2&z=3", "`https://news.test/a_(b)?x=1&y=2&z=3`"),
        ("https://nEwS.test/%e8%8C%b6", "`https://nEwS.test/%e8%8C%b6`"),
        ("[a](https&#58;//x&#46;test/1 't')", "```\n[a](https&#58;//x&#46;test/1 't')\n```"),
    ],
)
async def test_a_made_up_address_is_put_into_code(guard, text, shown):
    assert await guard(text) == shown


PIECES = ["https://x.test/s", "`", "``", "```", "\n", "\n\n", " ", "[a]", "(", ")", "<", ">"]
PIECES += ["\\", "*", ": ", "!", "|", "~~~", '"']


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_markup_leaves_an_address_outside_code(text):
    for block in MarkdownIt("js-default").parse(without_links(text)):
        for token in block.children or ():
            assert token.type == "code_inline" or "https://x" not in f"{token.content}{token.attrs}"
