"""Mixed traffic for a long while: `python -m benchmarks.soak`, in the tests' environment.

The real service gets chats, commands, tools, approvals, alarms and graphs, from a model and a
messenger that fail now and then. Its memory, threads and descriptors must stay flat.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.scenarios import MIB
from benchmarks.table import grid
from core.config.home import Home
from tests.fakes.bot import ProcessBot
from tests.fakes.messenger import Messenger
from tests.fakes.models.provider import Provider
from tests.fakes.storm import Storm

_SAMPLES = 400
_SECONDS_BETWEEN_BREAKS = 70


class Sample(NamedTuple):
    memory: float  # RSS, in MiB
    threads: float
    descriptors: float
    children: float


# By how much the last stretch may exceed the first. A command under way holds a few of each.
SLACK = Sample(memory=3, threads=2, descriptors=6, children=4)


def sample(service: psutil.Process) -> Sample:
    memory, children = service.memory_info().rss / MIB, len(service.children())
    return Sample(memory, service.num_threads(), service.num_fds(), children)


def stretches(samples: Sequence[Sample]) -> list[Sample]:
    """The medians of each quarter. The first is the warm-up, in which caches and pools fill."""
    size = len(samples) // 4
    quarters = (samples[start : start + size] for start in range(0, 4 * size, size))
    return [Sample(*map(statistics.median, zip(*each, strict=True))) for each in quarters]


def growing(samples: Sequence[Sample]) -> list[str]:
    _, first, _, last = stretches(samples)
    figures = zip(Sample._fields, first, last, SLACK, strict=True)
    return [name for name, before, after, slack in figures if after > before + slack]


def break_seldom(chat: Messenger) -> None:
    """A sensor that dies more often than once a minute is started again ever later, and most of
    the soak would pass in silence."""
    stumble, broken = chat.before_taking, time.monotonic()

    async def before_taking() -> None:
        nonlocal broken
        try:
            await stumble()
        except ConnectionError:
            if time.monotonic() - broken > _SECONDS_BETWEEN_BREAKS:
                broken, chat.online = time.monotonic(), False
                raise

    chat.before_taking = before_taking


async def soak(root: Path, seconds: float, seed: int) -> list[Sample]:
    home, samples = Home(root / "home"), []
    home.state.mkdir(parents=True)
    async with Provider() as provider:
        bot = ProcessBot(home, provider)
        storm = Storm(bot, seed)
        break_seldom(bot.chat)
        try:
            await bot.start()
            service = psutil.Process(bot.process.pid)
            async with storm.traffic():
                # Without the model's stalls, each of which would silence a chat for minutes.
                storm.faults = storm.model.faults = True
                for _ in range(_SAMPLES):
                    await asyncio.sleep(seconds / _SAMPLES)
                    samples.append(sample(service))
                storm.misbehave(False)
            messages, runs = sum(map(len, storm.sent.values())), len(storm.runs())
            print(f"{messages:,} messages, {storm.model.requests:,} model calls, {runs:,} runs.\n")
        finally:
            await bot.close()
    return samples


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="how long (default: 20)")
    parser.add_argument("--seed", type=int, default=1, help="of the traffic (default: 1)")
    arguments = parser.parse_args()
    if not arguments.minutes > 0:
        parser.error("--minutes must be above 0")
    with tempfile.TemporaryDirectory(prefix="purrcat-soak-") as root:
        samples = asyncio.run(soak(Path(root).resolve(), arguments.minutes * 60, arguments.seed))
    names = "Warm-up", "First", "Middle", "Last", "Last may exceed first by"
    rows = zip(names, [*stretches(samples), SLACK], strict=True)
    lines = [[name, *(f"{round(value, 1):g}" for value in figures)] for name, figures in rows]
    print(grid(["Quarter (median)", "RSS in MiB", "Threads", "Descriptors", "Children"], lines))
    grown = growing(samples)
    print(f"\nNot flat: {', '.join(grown)}." if grown else "\nFlat.")
    return int(bool(grown))


if __name__ == "__main__":
    sys.exit(main())
