"""What a node, an item and a waiting run cost, with commits on: `python -m benchmarks.graphs`."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from core.config.home import Home
from core.store.database import Change
from tests.fakes.runs import OWNER, Rig, graph, node

ROUNDS = 3
WAITING = 1000


def shaped(shape: str, size: int) -> dict[str, object]:
    nodes = [node(f"n{i}", "appender", append_list=[]) for i in range(size)]
    last = size - 1
    if shape == "chain":
        pairs = [(i, i + 1) for i in range(last)]
    else:
        pairs = [pair for i in range(1, last) for pair in ((0, i), (i, last))]
    return graph(nodes, *(f"n{a}.merged_list n{b}.base_list" for a, b in pairs))


async def told(rig: Rig, what: str, count: int) -> None:
    while len(rig.told[what]) < count:
        await asyncio.sleep(0.002)


async def seconds_of_run(rig: Rig, name: str) -> float:
    rig.told.clear()
    start = time.perf_counter()
    await rig.runs.start(change := Change(), OWNER, name, {})
    await rig.db.commit(change)
    await told(rig, "ended", 1)
    if (state := rig.told["ended"][0][0].state) != "COMPLETED":
        raise SystemExit(f"{name} ended as {state}")
    return time.perf_counter() - start


async def median_seconds(rig: Rig, names: list[str]) -> list[float]:
    """Time each graph, in turns, so that a slow moment falls on all of them alike."""
    rounds = [[await seconds_of_run(rig, name) for name in names] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


async def measure_shape(rig: Rig, shape: str) -> None:
    sizes = (1000, 10_000)
    for size in sizes:
        rig.write(f"graphs/{shape}{size}.json", shaped(shape, size))
        start = time.perf_counter()
        await rig.graphs.plan(f"{shape}{size}")
        print(f"{shape} of {size}: read and checked in {time.perf_counter() - start:.2f} s")
    small, large = await median_seconds(rig, [f"{shape}{size}" for size in sizes])
    print(
        f"{shape}: {small:.2f} ms a node of 1,000 and {large / 10:.2f} of 10,000 (target: under 2);"
        f" {large / small:.1f} times the time (target: at most 12)"
    )


async def measure_items(rig: Rig) -> None:
    nodes = [
        node("in", "task_input", global_vars=["item"]),
        node("work", "appender", append_list=[]),
        node("out", "task_output", target_vars=["list"]),
    ]
    rig.write(
        "graphs/one.json", graph(nodes, "in.item work.base_list", "work.merged_list out.list")
    )
    sizes = (100, 1000)
    for size in sizes:
        each = node("each", "for_each", graph="one", items=list(range(size)))
        rig.write(f"graphs/each{size}.json", graph([each]))
    small, large = await median_seconds(rig, [f"each{size}" for size in sizes])
    print(
        f"for_each: {small * 10:.2f} ms an item of 100 and {large:.2f} of 1,000 (target: under 10);"
        f" {large / small:.1f} times the time (target: at most 12)"
    )


async def measure_waiting(rig: Rig, kind: str, **config: object) -> None:
    rig.write(f"graphs/{kind}.json", graph([node("wait", kind, **config)]))
    change = Change()
    for _ in range(WAITING):
        await rig.runs.start(change, OWNER, kind, {})
    await rig.db.commit(change)
    while await rig.store.with_work():
        await asyncio.sleep(0.1)
    await asyncio.sleep(0.5)
    start = time.process_time()
    await asyncio.sleep(2)
    idle, start = time.process_time() - start, time.perf_counter()
    await rig.executors.resume()
    print(
        f"{WAITING} more runs that wait in a {kind}: {idle * 1000:.1f} ms of CPU in 2 s;"
        f" they add {(time.perf_counter() - start) * 1000:.1f} ms to a start"
    )


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = await Rig(Home(Path(folder) / "home")).open()
        try:
            start = time.perf_counter()
            for number in range(50):
                await rig.db.commit(Change().sql("REPLACE INTO marks VALUES ('n', ?)", number))
            print(f"one commit: {(time.perf_counter() - start) * 20:.2f} ms")
            for shape in ("chain", "fan"):
                await measure_shape(rig, shape)
            await measure_items(rig)
            await measure_waiting(rig, "human_intervention")
            await measure_waiting(rig, "delay", seconds=3600)
        finally:
            await rig.close()


if __name__ == "__main__":
    asyncio.run(main())
