"""Searches of 100,000 entries in one chat: `python -m benchmarks.memory`.

The entries are made-up English and Chinese whose words follow Zipf's law, so the commonest are in
most of them. The vectors are random and arrive at once: a real model's delay comes on top.
"""

import asyncio
import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from core.base.rights import OWNER_SPACE
from core.config.home import Home
from core.config.settings import Settings
from core.memory.memory import Memory, Note
from core.store.database import Change, Database

MESSAGES, MEMOS, DIMENSIONS, BUDGET_MS, RUNS = 95_000, 5_000, 1024, 50, 15
YEAR_2025 = 1_735_689_600
ENGLISH = "the to report meeting project team plan week budget review send client update draft"
CHINESE = "的 我们 周报 项目 会议 计划 客户 预算 今天 需要 提交 修改 方案 讨论"
QUERIES = [
    ("a rare word", "zeppelin", ""),
    ("the commonest word", "the", ""),
    ("three common words", "project meeting report", ""),
    ("a long question", f"when did we {ENGLISH}", ""),
    ("one character", "周", ""),
    ("two characters", "周报", ""),
    ("a Chinese question", "我们今天需要提交的项目周报和客户预算方案是什么", ""),
    ("common words in a month", "project meeting report", "2025-03"),
    ("a day alone", "", "2025-03-14"),
]


def sentences():
    chance = random.Random(1)
    english = ENGLISH.split() + [
        "".join(chance.choices("abcdefghiklmnoprt", k=7)) for _ in range(20_000)
    ]
    characters = [chr(0x4E00 + 5 * number) for number in range(3000)]
    chinese = CHINESE.split() + ["".join(chance.choices(characters, k=2)) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(english) + 1)))
    for words, space in itertools.cycle([(english, " "), (chinese, "")]):
        yield space.join(chance.choices(words, cum_weights=weights, k=chance.randint(8, 40)))


class RandomVectors:
    def __init__(self):
        self.on, self._chance = False, np.random.default_rng(1)

    async def __call__(self, texts):
        size = len(texts), DIMENSIONS
        return ("random", self._chance.normal(size=size).tolist()) if self.on else None


async def fill(db, memory):
    texts = sentences()
    rows = []
    for seq in range(MESSAGES):
        text = "a zeppelin flew by" if seq == 10 else next(texts)
        body = json.dumps({"text": text, "said": text})
        rows.append((seq, ("input", "reply")[seq % 2], body, YEAR_2025 + seq * 300))
    insert = "INSERT INTO journal (session_id, seq, kind, body, at) VALUES ('s', ?, ?, ?, ?)"
    change = Change().call(lambda connection: connection.executemany(insert, rows))
    change.sql("INSERT INTO sessions (id, space, conversation, created) VALUES ('s','owner','',0)")
    await db.commit(change)
    await memory.add(OWNER_SPACE, [Note("cognition", next(texts)) for _ in range(MEMOS)])


async def timed(work):
    start = time.perf_counter()
    result = await work
    return (time.perf_counter() - start) * 1000, result


async def measure(memory):
    first, _ = await timed(memory.search(OWNER_SPACE, "budget"))
    print(f"  {'the first search':26}{first:8.1f} ms")
    medians = []
    for name, query, date in QUERIES:
        runs = [await timed(memory.search(OWNER_SPACE, query, date=date)) for _ in range(RUNS)]
        if not all(hits for _, hits in runs):
            raise SystemExit(f"Nothing was found for {name}.")
        times = [ms for ms, _ in runs]
        medians.append(statistics.median(times))
        print(f"  {name:26}{medians[-1]:8.1f} ms median {max(times):8.1f} worst")
    return max(medians)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        db = await Database.open(Path(folder) / "purrcat.db")
        settings, vectors = Settings(timezone="UTC"), RandomVectors()
        memory = Memory(db, Home(Path(folder)), lambda: settings, print, vectors)
        await fill(db, memory)
        spent, _ = await timed(memory.catch_up())
        ((count,),) = await db.rows("SELECT count(*) FROM memories")
        print(f"{count:,} entries, indexed in {spent / 1000:.0f} s. By words:")
        slowest = await measure(memory)
        vectors.on = True
        await memory.catch_up()
        print(f"By words and vectors of {DIMENSIONS} dimensions:")
        slowest = max(slowest, await measure(memory))
        (hit,) = await memory.search(OWNER_SPACE, "project meeting report", 1)
        spent, _ = await timed(memory.forget(OWNER_SPACE, hit.id, Change()))
        print(f"Finding every trace of an entry to forget takes {spent:.0f} ms.")
        await db.close()
    print(f"The slowest median is {slowest:.1f} ms; the budget is {BUDGET_MS} ms.")
    return slowest < BUDGET_MS


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
