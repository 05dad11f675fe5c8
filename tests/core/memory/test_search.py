import asyncio
from datetime import UTC, datetime

import pytest

from core.base.rights import OWNER_SPACE, Space
from core.base.rights import OWNER_SPACE as OWNER
from core.base.texts import Problem, Text
from core.memory.memory import Note
from core.models.model import ModelError
from core.store.database import Change
from core.store.schema import MIGRATIONS


async def save(memory, *texts, space=OWNER):
    return await memory.add(space, [Note("cognition", text) for text in texts])


async def found(memory, query, space=OWNER, **options):
    return [hit.text for hit in await memory.search(space, query, **options)]


async def test_a_fact_from_a_direct_chat_is_not_found_in_a_group(memory, talk, embedder):
    group = Space("feishu:oc_1")
    embedder.model = "small"
    await memory.add(OWNER, [Note("user_profile", "Has a dog called Mochi")])
    await talk("my dog is called Mochi")
    await save(memory, "The car park closes at nine", space=group)
    await memory.catch_up()
    assert len(await found(memory, "dog Mochi")) == 2
    assert await found(memory, "dog Mochi", group) == []
    assert await memory.profile(group) == ""
    assert [hit.text for hit in await memory.latest(group)] == ["The car park closes at nine"]


@pytest.mark.parametrize("query", ["周报", "写", "我什么时候写周报？", "ＰＤＦ"])
async def test_chinese_is_found_by_one_character_or_more(memory, query):
    await save(memory, "每周五下午写周报并导出PDF", "喜欢喝绿茶")
    assert await found(memory, query) == ["每周五下午写周报并导出PDF"]


async def test_two_characters_do_not_find_other_words_that_share_one(memory):
    await save(memory, "周五交报告")
    assert await found(memory, "周报") == []


async def test_the_rarer_word_and_the_fuller_match_rank_first(memory):
    await save(memory, "Invoices, garden project", "Invoices are paid monthly")
    await save(memory, *(f"Project number {number}" for number in range(3)))
    assert (await found(memory, "the invoice of my project"))[:2] == [
        "Invoices, garden project",
        "Invoices are paid monthly",
    ]


async def test_an_old_entry_is_found_under_thousands_with_one_of_its_words(memory, talk):
    await talk("budget meeting", at=1e9)
    await talk(*(f"{word} {number}" for number in range(1100) for word in ("budget", "meeting")))
    assert (await found(memory, "budget meeting"))[0] == "budget meeting"


@pytest.mark.parametrize(
    "query",
    ['"tea', "tea AND", "NEAR(tea", "terms:tea", "tea*", "-tea", "tea\0\ud800", "tea " * 10**5],
    ids=range(8),
)
async def test_a_query_is_never_syntax(memory, query):
    await save(memory, "tea at four", "coffee")
    assert await found(memory, query) == ["tea at four"]


async def test_conversation_is_indexed_once_across_restarts(start, talk, db):
    await talk("the boiler is leaking", "> ", "> Call a plumber about the boiler.")
    await asyncio.gather(start().catch_up(), start().catch_up())
    await talk("thanks\0")
    hits = await start().search(OWNER, "boiler")
    assert {(hit.kind, hit.speaker) for hit in hits} == {("input", "Lin"), ("reply", "")}
    assert (await db.rows("SELECT count(*) FROM memories"))[0][0] == 3
    assert await found(start(), "stamp") == []


async def test_a_long_message_is_found_by_the_piece_that_matches(memory, talk):
    await talk("> " + "Some filler here. " * 300 + "The valve is blue.\n" + "More filler. " * 300)
    (piece,) = await found(memory, "valve")
    assert "The valve is blue." in piece
    assert len(piece) < 700


async def test_a_question_does_not_find_itself(memory, talk):
    await talk("the gate code is 9912", "> Noted.", "what is the gate code?", "> ")
    assert await found(memory, "gate code", session_id="s1") == ["the gate code is 9912"]


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("2026-03-31", {"march"}),
        ("2026/4/1", {"april"}),
        ("20260401", {"april"}),
        ("2026年4月", {"april"}),
        ("2026-03", {"march"}),
        ("2026", {"march", "april"}),
        ("2026-03-31..2026-04-01", {"march", "april"}),
        ("2026-03-01 to 2026-03-31", {"march"}),
        ("2026-03-01～2026-03-30", set()),
        ("2026-04..", {"april"}),
        ("..2026-03", {"march", "wedding"}),
        ("1965-06-12", {"wedding"}),
    ],
)
@pytest.mark.parametrize("query", ["trip", ""])
async def test_dates_filter_in_the_users_zone(memory, talk, query, date, expected):
    midnight = datetime(2026, 3, 31, 16, tzinfo=UTC).timestamp()
    await talk("trip march", at=midnight - 1)
    await talk("trip april", at=midnight)
    await memory.add(OWNER, [Note("events", "trip wedding", "1965-06-12 9:30")])
    assert {text[5:] for text in await found(memory, query, date=date)} == expected


@pytest.mark.parametrize(
    "date", ["soon", "2026-13", "01/02/2026", "2026-05..2026-04", "..", "0001"]
)
async def test_a_bad_date_is_refused_with_the_right_form(memory, date):
    with pytest.raises(Problem, match="Write 2026-03-14"):
        await memory.search(OWNER, "trip", date=date)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The user likes tea.", "likes  TEA"),
        ("用户喜欢喝茶。", "喜欢喝茶"),
        ("Has a cat", "has cat!"),
        ("Works part-time - mornings", "works part time (mornings)"),
        ("Blood type A-.", "blood type: A−"),
    ],
)
async def test_a_repeat_is_merged_and_becomes_the_latest(memory, first, second):
    old, _ = await save(memory, first, "something else")
    (new,) = await save(memory, second)
    assert (new.repeat, new.hit.id) == (True, old.hit.id)
    assert [hit.text for hit in await memory.latest(OWNER)] == [first, "something else"]


@pytest.mark.parametrize(
    "pair",
    [
        ("likes tea", "does not like tea"),
        ("喜欢茶", "不喜欢茶"),
        ("has 2 cats", "has 3 cats"),
        ("dose is 1.5", "dose is 15"),
        ("set it to -5", "set it to 5"),
        ("costs $5", "costs €5"),
        ("writes C++", "writes C#"),
        ("lives in Paris", "lived in Paris"),
        ("prefers tea to coffee", "prefers coffee to tea"),
        ("takes vitamin A daily", "takes vitamin daily"),
        ("👍", "👎"),
        ("Blood type A", "Blood type A-"),
        ("Blood type A+", "Blood type A−"),
        ("Rh +", "Rh -"),
        ("血型是A型", "血型是A-型"),
        ("温度-5度", "温度5度"),
        ("writes C", "writes C#"),
        ("got an A", "got an A*"),
        ("needs 5 years", "needs 5+ years"),
        ("fee is 5", "fee is 5%"),
        ("fee is 5‰", "fee is 5"),
        ("dose is .5", "dose is 5"),
        ("is 6' long", 'is 6" long'),
    ],
)
async def test_facts_that_differ_are_both_kept(memory, pair):
    assert [saved.repeat for saved in await save(memory, *pair)] == [False, False]


async def test_the_same_event_on_another_day_is_not_a_repeat(memory):
    days = ["2026-03-01", "2026-03-02", "2026/3/2"]
    saved = await memory.add(OWNER, [Note("events", "Went swimming", day) for day in days])
    assert [each.repeat for each in saved] == [False, False, True]


async def test_latest_keeps_to_its_kinds_and_count(memory):
    await memory.add(OWNER, [Note("work_exp", "one"), Note("work_exp", "two"), Note("events", "x")])
    assert [hit.text for hit in await memory.latest(OWNER, ["work_exp"], 1)] == ["two"]


async def test_vectors_find_what_shares_no_word(memory, talk, embedder):
    await save(memory, "Owns a dog", "Sold the car")
    assert await found(memory, "puppy") == []
    embedder.model = "small"
    assert await found(memory, "puppy") == ["Owns a dog"]
    await talk("walked the dog", at=1e9)
    await memory.catch_up()
    assert set(await found(memory, "puppy")) == {"Owns a dog", "walked the dog"}
    assert await found(memory, "puppy", date="2001") == ["walked the dog"]


async def test_entries_are_embedded_once_for_each_model(start, talk, embedder):
    await talk("walked the dog")
    embedder.model = "small"
    await start().catch_up()
    memory = start()
    await memory.catch_up()
    assert embedder.seen == ["Lin: walked the dog"]
    embedder.model = "large"
    assert await found(memory, "puppy") == []
    await memory.catch_up()
    assert await found(memory, "puppy") == ["walked the dog"]


async def test_a_failing_model_is_reported_once_and_words_still_work(memory, embedder, reports):
    await save(memory, "Owns a dog")
    embedder.error = ModelError(Text("config.lines", lines="It is down."))
    await memory.catch_up()
    await memory.catch_up()
    assert await found(memory, "dog") == ["Owns a dog"]
    assert [text.key for text in reports] == ["memory.no_vectors"]


async def test_entries_with_an_earlier_stemmers_terms_are_found_and_forgotten(
    db, memory, start, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setattr("core.memory.terms._stem", str.casefold)
        notes = [Note("cognition", f"Generously fed ponies {number}") for number in range(120)]
        await memory.add(OWNER_SPACE, [*notes, Note("cognition", "Allergies to peanuts")])
    assert await memory.search(OWNER_SPACE, "allergy") == []
    await db.commit(Change().sql(next(MIGRATIONS.glob("*_snowball_stems.sql")).read_text()))
    [hit] = await start().search(OWNER_SPACE, "allergy")
    await memory.forget(OWNER_SPACE, hit.id, change := Change())
    await db.commit(
        change.sql("INSERT INTO memory_index (memory_index, rank) VALUES ('integrity-check', 1)")
    )
    assert await memory.search(OWNER_SPACE, "peanut") == []
    [(counted, real)] = await db.rows(
        "SELECT (SELECT sum(length) FROM memory_shelves), sum(length(terms)) FROM memories"
    )
    assert counted == real
