"""A library of 1,000 and of 10,000 documents in the real service: `python -m benchmarks.libraries`.

The documents are made-up English and Chinese whose words follow Zipf's law, so the commonest are in
every passage. One in ten is a Word file, and the others are Markdown. A search is timed from the
model's call to the request that brings it the result, so it includes the turn's own work.
"""

import asyncio
import io
import itertools
import json
import sqlite3
import statistics
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import docx
from aiohttp import web

from benchmarks.instant_model import InstantModel, Json, completion
from benchmarks.memory import ENGLISH, sentences
from benchmarks.ours import Ours
from benchmarks.rig import OWNER, BenchmarkError
from benchmarks.scenarios import MIB
from benchmarks.table import grid
from core.libraries.index import Index

SIZES, SECTIONS, SENTENCES, RUNS = (1_000, 10_000), 6, 6, 9
SEARCH_MS, GROWTH_MIB, CHANGE_SECONDS = 100, 15, 60
QUERIES = {
    "a rare word": "zeppelin",
    "the commonest word": "the",
    "three common words": "project meeting report",
    "a long question": f"when did we {ENGLISH}",
    "one character": "周",
    "two characters": "周报",
    "a Chinese question": "我们今天需要提交的项目周报和客户预算方案是什么",
}


class SearchingModel(InstantModel):
    """Searches for `query`, if there is one, before it answers."""

    query = result = ""
    took = _asked = 0.0

    async def _answer(self, http: web.Request) -> web.Response:
        arrived, last = time.perf_counter(), (await http.json())["messages"][-1]
        if last["role"] == "tool":
            self.took, self.result = arrived - self._asked, last["content"]
        elif self.query:
            arguments = json.dumps({"route": "library", "query": self.query})
            function = {"name": "Search", "arguments": arguments}
            call = {"index": 0, "id": f"call_{time.time_ns()}", "function": function}
            self._asked = time.perf_counter()
            return completion({"tool_calls": [call]}, 1000)
        return await super()._answer(http)


def write_documents(folder: Path, count: int) -> int:
    """Fill a folder, and return the bytes of its text."""
    docx.Document().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as archive:
        wanted = ("[Content_Types].xml", "_rels/.rels", "word/document.xml")
        parts = {name: archive.read(name) for name in wanted}
    both, size = sentences(), 0
    for number in range(count):
        lines = list(itertools.islice(both, number % 2, 2 * SECTIONS * SENTENCES, 2))
        sections = [". ".join(lines[start::SECTIONS]) for start in range(SECTIONS)]
        sections[0] += " A zeppelin flew by." * (number == 10)
        size += len("".join(sections).encode())
        path = folder / f"team-{number % 40}" / f"{sections[0][:12].strip()} {number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number % 20 > 1:
            text = "".join(f"## {each[:14]}\n\n{each}\n\n" for each in sections)
            Path(f"{path}.md").write_text(text, "utf-8")
            continue
        body = "".join(f"<w:p><w:r><w:t>{each}</w:t></w:r></w:p>" for each in sections)
        with zipfile.ZipFile(f"{path}.docx", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, content.replace(b"<w:body>", f"<w:body>{body}".encode()))
    return size


async def search(rig: Ours, query: str) -> float:
    rig.model.query = query
    await rig.command("/new", 1)
    await rig.talk([OWNER], 1)
    rig.model.query = ""
    return rig.model.took * 1000


async def measure(root: Path, count: int) -> Json:
    folder, rig = root / f"documents-{count}", Ours(root / f"home-{count}", root)
    text_bytes, rig.model = write_documents(folder, count), SearchingModel()
    await rig.start()
    try:
        await rig.talk([OWNER], 20)
        await rig.command("/libraries", 1)
        before = rig.service.memory_info().rss / MIB
        began, waits, peak = time.perf_counter(), [], 0
        await rig.command(f"/library add big {folder}", 1)
        index = Index(next(rig.home.glob("state/libraries/*/index.db")))
        while (counts := index.counts()) != (count, 0, 0):
            if counts.faults:
                raise BenchmarkError(str(index.faults(1)[0]))
            await rig.command("/new", 1)
            waits += (await rig.talk([OWNER], 1)).waits
            peak = max(peak, rig.service.memory_info().rss)
            await asyncio.sleep(1)
        figures = {
            "index_s": time.perf_counter() - began,
            "text_mb": text_bytes / MIB,
            "before": before,
        }
        figures["turn_ms"] = statistics.median(waits or [0]) * 1000
        figures["worst_turn_ms"] = max(waits or [0]) * 1000
        for name, query in QUERIES.items():
            cpu = rig.cpu()
            figures[name] = statistics.median([await search(rig, query) for _ in range(RUNS)])
            figures["cpu_ms"] = max(figures.get("cpu_ms", 0), (rig.cpu() - cpu) * 1000 / RUNS)
            if "\n\n1. /agent_vm/library/big/" not in rig.model.result:
                raise BenchmarkError(f"Nothing was found for {name}: {rig.model.result}")

        began, cpu = time.perf_counter(), rig.cpu()
        await asyncio.sleep(30)  # Two listings, and then a change just after the second.
        figures["idle_ms"] = (rig.cpu() - cpu) * 1000 / (time.perf_counter() - began)
        next(folder.glob("*/*.md")).write_text("An airship landed.")
        began = time.perf_counter()
        while await search(rig, "airship") and "An airship landed" not in rig.model.result:
            if time.perf_counter() - began > 3 * CHANGE_SECONDS:
                raise BenchmarkError("A changed file was never found.")
            await asyncio.sleep(0.5)
        figures["change_s"] = time.perf_counter() - began
        figures["rss"] = max(peak, rig.service.memory_info().rss) / MIB
        figures["passages"] = index.rows("SELECT passages FROM library")[0][0]
        return figures | {"index_mb": index.path.stat().st_size / MIB}
    finally:
        await rig.stop()


ROWS = {
    "text_mb": ("Text", "{:.0f} MB"),
    "passages": ("Passages", "{:,}"),
    "index_mb": ("Index", "{:.0f} MB"),
    "index_s": ("First indexing", "{:.0f} s"),
    "turn_ms": ("Message to reply meanwhile, median", "{:.0f} ms"),
    "worst_turn_ms": ("The same, worst", "{:.0f} ms"),
    **{name: (f"Search: {name}", "{:.0f} ms") for name in QUERIES},
    "cpu_ms": ("CPU for /new and a turn with the slowest", "{:.0f} ms"),
    "change_s": ("A changed file is found after", "{:.0f} s"),
    "idle_ms": ("The idle service's CPU", "{:.0f} ms/s"),
    "before": ("The service's memory before", "{:.0f} MiB"),
    "rss": ("The highest seen after that", "{:.0f} MiB"),
}


async def main() -> bool:
    with tempfile.TemporaryDirectory() as root:
        small, large = both = [await measure(Path(root), count) for count in SIZES]
    rows = [
        [title, *(form.format(each[key]) for each in both)] for key, (title, form) in ROWS.items()
    ]
    print(grid([f"SQLite {sqlite3.sqlite_version}", *(f"{n:,} documents" for n in SIZES)], rows))
    slowest, growth = max(large[name] for name in QUERIES), large["rss"] - small["rss"]
    print(f"The slowest median is {slowest:.0f} ms; the budget is {SEARCH_MS} ms.")
    print(f"Memory grew by {growth:.1f} MiB; the budget is {GROWTH_MIB} MiB.")
    return slowest < SEARCH_MS and growth < GROWTH_MIB and large["change_s"] < CHANGE_SECONDS


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
