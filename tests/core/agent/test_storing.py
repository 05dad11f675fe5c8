import gc
import weakref

from core.base.conversation import OWNER_CHAT
from core.base.messages import UserMessage
from core.store.database import Change
from core.store.journal import Journal
from core.store.sessions import Sessions
from tests.fakes.author import inject, use
from tests.fakes.models.prefixes import breaks


async def test_any_number_of_entries_in_one_change_are_stored_in_order(db):
    journal, change = Journal("s"), Change()
    for number in range(50):
        journal.append(change, "input", UserMessage(str(number)))
        if number == 20:
            change.sql("INSERT INTO marks SELECT 'so far', count(*) FROM journal")
    await db.commit(change)
    loaded = await db.read(lambda reader: Journal.load(reader, "s"))
    assert [entry.message.text for entry in loaded.entries] == [str(n) for n in range(50)]
    assert (await db.rows("SELECT value FROM marks"))[0][0] == "21"


async def test_a_session_is_one_object_while_held_and_leaves_memory_afterwards(db):
    sessions = Sessions(db)
    old = await sessions.enter(OWNER_CHAT)
    await sessions.begin(change := Change(), OWNER_CHAT)
    sessions.rename(change, old, "plums")
    await db.commit(change)
    assert await sessions.get(old.id) is old

    its_id, gone = old.id, weakref.ref(old)
    del old, change
    await db.commit(Change())  # The writer keeps its latest batch.
    gc.collect()
    assert gone() is None
    assert (await sessions.get(its_id)).title == "plums"


async def test_a_session_that_was_left_is_not_kept_in_memory_and_goes_on_where_it_was(bot):
    await bot.chat.ask("plums")
    left = weakref.ref(await bot.parts.sessions.active(OWNER_CHAT))
    await bot.chat.ask("/new")
    await bot.chat.ask("pears")
    await bot.settled()
    gc.collect()
    assert left() is None

    await bot.chat.ask("/switch plums")
    await bot.chat.ask("more")
    assert not breaks(bot.provider.requests[::2])


async def test_the_list_of_sessions_shows_the_newest_and_counts_the_rest(bot):
    for number in range(13):
        await bot.chat.ask(f"/new topic-{number:02}")
    for command in ("/sessions", "/switch"):
        listed = await bot.chat.ask(command)
        assert "topic-03" in listed and "topic-02" not in listed and "and 3 older" in listed


async def test_a_paradigms_text_is_stored_once_and_dropped_when_no_turn_needs_it(bot):
    await use(bot, on_loop_start=inject("x" * 50_000))
    for _ in range(2):
        await bot.chat.ask("hi")
    assert bot.rows("SELECT count(*) FROM paradigm_versions WHERE length(body) > 50000") == [(1,)]
    assert bot.rows("SELECT max(length(turn)) < 5000 FROM sessions") == [(1,)]
    await bot.restart()
    assert bot.rows("SELECT * FROM paradigm_versions") == []
