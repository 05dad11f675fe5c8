"""One scenario for each budget. Each gets a new rig, of either bot, and returns its figures."""

import asyncio
import contextlib
import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.instant_model import Json
from benchmarks.rig import MEMBERS, OWNER, BenchmarkError, Rig, Talk
from core.store.schema import migrate

MIB = 2**20
# A place, a file in it, its new text, and words of it that the model must then be sent.
_EDITS = (
    ("persona", "", "You talk like a ship's cook.", "ship's cook"),
    ("memory", "", "- The owner swims on Tuesdays.", "swims on Tuesdays"),
    ("skills", "/knots/SKILL.md", "---\nname: knots\ndescription: Tie one.\n---\nLoop.", "knots"),
)


@dataclass(frozen=True)
class Sizes:
    warm_up: int = 3
    turns: int = 100
    history: int = 1000
    turns_after_history: int = 20
    chats: int = 50
    turns_per_chat: int = 10
    restarts: int = 5
    rest_seconds: float = 5
    turns_before_edits: int = 30
    share_of_loads: float = 1


async def turn(rig: Rig, sizes: Sizes) -> Json:
    await rig.start_and_rest()
    await rig.talk(MEMBERS[:1], sizes.warm_up)
    return _speed(await rig.talk([OWNER], sizes.turns))


async def history(rig: Rig, sizes: Sizes) -> Json:
    await rig.start_and_rest()
    await rig.talk([OWNER], sizes.history)
    figures = _speed(await rig.talk([OWNER], sizes.turns_after_history))
    return figures | {"messages_sent": len(rig.model.request["messages"])}


async def chats(rig: Rig, sizes: Sizes) -> Json:
    await rig.start_and_rest()
    await rig.talk([OWNER], sizes.warm_up)
    return _speed(await rig.talk(MEMBERS[: sizes.chats], sizes.turns_per_chat))


async def start(rig: Rig, sizes: Sizes) -> Json:
    """The first start also makes the home and the sensor's environment, and is given apart."""
    starts = [await first_reply(rig, name) for name in MEMBERS[: sizes.restarts + 1]]
    seconds, cpu = zip(*starts, strict=True)
    return {
        "median_s": statistics.median(seconds[1:]),
        "cpu_s": statistics.median(cpu[1:]),
        "first_ever_s": seconds[0],
    }


async def first_reply(rig: Rig, name: str) -> tuple[float, float]:
    """The seconds from the launch to the answer, by the clock and of the CPU."""
    await rig.start()
    ready = time.perf_counter() - rig.launched
    took = ready + (await rig.talk([name], 1)).waits[0], rig.cpu()
    await rig.stop()
    return took


async def memory(rig: Rig, sizes: Sizes) -> Json:
    await rig.start()
    await rig.talk([OWNER], 1)
    await asyncio.sleep(sizes.rest_seconds)  # Whatever loads in the background counts too.
    sensors = {name: each.memory_info().rss / MIB for name, each in rig.sensors().items()}
    return {"rss_mib": rig.service.memory_info().rss / MIB, "sensors_rss_mib": sensors}


async def request(rig: Rig, sizes: Sizes) -> Json:
    await rig.start()
    await rig.talk([OWNER], 1)
    body = rig.model.request
    tools = json.dumps(body["tools"], ensure_ascii=False, separators=(",", ":"))
    texts = body["messages"][0]["content"], tools
    size = sum(len(text.encode()) for text in texts)
    return {"bytes": size, "tools": len(body["tools"]), "texts": texts}


async def prefix(rig: Rig, sizes: Sizes) -> Json:
    await rig.start()
    await rig.talk([OWNER], sizes.turns_before_edits)
    broken_by = []
    for name, file, text, words in _EDITS:
        old = _prompt(rig.model.request)
        rig.write(rig.PLACES[name] + file, text)
        await rig.talk([OWNER], 1)
        new = _prompt(rig.model.request)
        if words not in new:
            raise BenchmarkError(f"The change of {name} did not reach the model.")
        if not new.startswith(old):
            broken_by.append(name)
    return {"kept": len(_EDITS) - len(broken_by), "broken_by": broken_by}


def commit_ms(folder: Path) -> float:
    """The median time to store one small row, with the service's own database settings."""
    times = []
    with contextlib.closing(migrate(folder / "commits.db")) as connection:
        for number in range(100):
            began = time.perf_counter()
            connection.execute("INSERT INTO marks VALUES (?, '')", (number,))
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def _speed(talk: Talk) -> Json:
    turns = len(talk.waits)
    return {
        "turns": turns,
        "median_ms": statistics.median(talk.waits) * 1000,
        "p95_ms": statistics.quantiles(talk.waits, n=20, method="inclusive")[-1] * 1000,
        "turns_per_s": turns / talk.took,
        "cpu_ms_per_turn": talk.cpu / turns * 1000,
    }


def _prompt(body: Json) -> str:
    """What a provider caches, in its order. It parses first, so the order of keys is nothing."""
    return "".join(json.dumps(each, sort_keys=True) for each in [body["tools"], *body["messages"]])
