"""Whether a group's talk slows its turns or grows the service: `python -m benchmarks.talk`.

Each line is a message of its own, through a real sensor. The exit status is 1 if either grows.
"""

import asyncio
import json
import statistics
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from benchmarks.instant_model import InstantModel, Json, completion
from benchmarks.ours import GROUP, Ours
from benchmarks.rig import QUESTION, BenchmarkError
from benchmarks.scenarios import MIB
from benchmarks.table import grid
from core.config.home import Home

SIZES = (10_000, 100_000)
_TURNS, _LINES_BETWEEN, _LOOKS = 40, 10, 5
_MOST_GROWTH = {"turn_ms": 1.5, "rss_mib": 1.15}  # Above the noise between two runs.
_CALLS: dict[str, Json] = {
    "search_ms": {"query": "what did we decide about the release?"},
    "page_ms": {"date": "today"},
}
_FIGURES = {
    "lines_per_s": "Lines taken in a second",
    "first_ms": "First turn after them, ms",
    "turn_ms": "Message to reply, ms",
    "search_ms": "A turn that searches, ms",
    "page_ms": "A turn that reads a page, ms",
    "rss_mib": "Memory (RSS), MiB",
    "disk_mib": "Database, MiB",
}


class SearchingModel(InstantModel):
    """Calls Search first, if the question names one of `_CALLS`."""

    async def _answer(self, http: web.Request) -> web.Response:
        self.request = await http.json()
        messages = self.request["messages"]
        # A person's message begins with its time. Talk and results hold older questions too.
        at = max(n for n, each in enumerate(messages) if (each["content"] or "").startswith("["))
        *_, name, ticket = messages[at]["content"].split()
        if name not in _CALLS or any(each["role"] == "tool" for each in messages[at:]):
            return completion({"content": f"Here it is. {ticket}"}, 1)
        function = {"name": "Search", "arguments": json.dumps({"route": "chat", **_CALLS[name]})}
        return completion({"tool_calls": [{"index": 0, "id": f"c{at}", "function": function}]}, 1)


async def measure(rig: Ours, lines: int) -> Json:
    """Add that many lines, and then time the group's turns, each kind in a new session."""
    figures = {"lines_per_s": lines / (await rig.chatter(lines)).took}
    await rig.rest()

    async def turn(text: str, proof: str) -> float:
        await rig.chatter(_LINES_BETWEEN)
        [wait] = (await rig.in_group(text)).waits
        if proof not in json.dumps(rig.model.request["messages"][-4:]):
            raise BenchmarkError(f"The model was not shown {proof!r}.")
        return wait * 1000

    await rig.in_group("/new")
    figures["first_ms"] = await turn(QUESTION, "are left out")
    waits = [await turn(QUESTION, "Group talk") for _ in range(_TURNS)]
    figures["turn_ms"] = statistics.median(waits)
    for name, proof in zip(_CALLS, ("best matches", "Page 1 of"), strict=True):
        await rig.in_group("/new")
        figures[name] = statistics.median([await turn(name, proof) for _ in range(_LOOKS)])
    await rig.rest()
    figures["rss_mib"] = rig.service.memory_info().rss / MIB
    return figures | {"disk_mib": Home(rig.home).database.stat().st_size / MIB}


async def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        rig = Ours(Path(folder, "home"), Path(folder))
        rig.model = SearchingModel()
        rig.write("chats.json", json.dumps({GROUP: {"listen": True}}))
        try:
            await rig.start()  # Once to compile the bytecode, which takes memory of its own.
            await rig.in_group(QUESTION)
            await rig.rest()
            await rig.stop()
            await rig.start_and_rest()
            few, many = await measure(rig, SIZES[0]), await measure(rig, SIZES[1] - SIZES[0])
        finally:
            await rig.stop()
    rows = [[title, f"{few[key]:,.1f}", f"{many[key]:,.1f}"] for key, title in _FIGURES.items()]
    print(grid(["", *(f"{size:,} lines" for size in SIZES)], rows))
    return int(any(many[key] > few[key] * most for key, most in _MOST_GROWTH.items()))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
