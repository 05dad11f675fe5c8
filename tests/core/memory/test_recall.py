"""What a search shows the model: answers beside their questions, by speaker and month."""

import random
from datetime import UTC, datetime

import pytest

from core.base.rights import OWNER_SPACE as OWNER
from core.memory.dates import month_in
from core.memory.memory import Memory, Note

MARCH, JUNE = (datetime(2025, month, 10, tzinfo=UTC).timestamp() for month in (3, 6))


async def shown(memory, query, top_k=10):
    text, _ = await memory.recall(OWNER, query, top_k)
    return [line.partition(": ")[2] for line in text.splitlines()]


@pytest.mark.parametrize(
    ("query", "question", "answer"),
    [
        ("where is the offsite", "Where shall we hold the offsite?", "Lisbon, I think."),
        ("团建去哪里", "这次团建安排在哪？", "莫干山。"),
    ],
)
async def test_an_answer_is_shown_after_its_question(memory, talk, query, question, answer):
    await talk("The printer is broken.", at=MARCH - 7200)
    await talk(question, "> Noted.", answer, at=MARCH)
    await talk("Lunch, anyone?", at=MARCH + 7200)
    assert await shown(memory, query) == [question, "Noted.", answer]
    assert [hit.text for hit in await memory.search(OWNER, query)] == [question]


@pytest.mark.parametrize(
    ("query", "name"), [("Ann's flight", "Ann Lee"), ("王芳的flight", "王芳"), ("Ann", "Ann")]
)
async def test_the_speaker_that_a_query_names_comes_first(memory, talk, query, name):
    await talk("My flight is at nine, from the old terminal", name=name, at=MARCH)
    await talk("My flight is late", name="王强", at=JUNE)
    assert await shown(memory, query, 1) == ["My flight is at nine, from the old terminal"]


@pytest.mark.parametrize(
    "query", ["budget in March", "3月的budget", "budget 2025-03", "三月 budget"]
)
async def test_a_named_month_comes_first_and_hides_no_other(memory, talk, query):
    await talk("The budget is 40, said the board at last", at=MARCH)
    await talk("The budget is 90", at=JUNE)
    assert ["40" in hit.text for hit in await memory.search(OWNER, query)] == [True, False]


@pytest.mark.parametrize(
    ("text", "month"),
    [
        ("May I see it?", None),
        ("what may happen", None),
        ("on 7 May, 2023", (5, 2023)),
        ("in may", (5, None)),
        ("２０２５年１２月", (12, 2025)),
        ("十一月的计划", (11, None)),
        ("13月", None),
        ("每个月", None),
        ("order 2025-1234", None),
    ],
)
def test_months_as_questions_name_them(text, month):
    found = month_in(text, UTC)
    assert (found and (found.number, found.year)) == month


async def test_a_result_is_at_most_6000_characters(memory, talk, embedder):
    embedder.model = "small"
    await memory.add(OWNER, [Note("cognition", f"dog {n} " + "x" * 1900) for n in range(9)])
    await talk(*(f"dog {n} " + "y " * 250 for n in range(40)))
    await memory.catch_up()
    assert 4800 < len((await memory.recall(OWNER, "dog", 30))[0]) <= 6000


async def test_even_meaningless_vectors_hide_nothing_that_words_find(db, home, memory, talk):
    chance = random.Random(1)
    words = [f"word{chr(97 + n)}" for n in range(26)]
    await talk(*(" ".join(chance.choices(words, k=chance.randint(3, 40))) for _ in range(200)))

    async def noise(texts):
        return "noise", [[1 + chance.random() for _ in range(8)] for _ in texts]

    noisy = Memory(db, home, memory._settings, print, noise)
    await noisy.catch_up()
    for query in (" ".join(chance.sample(words, 2)) for _ in range(10)):
        assert set(await shown(memory, query)) < set(await shown(noisy, query))
