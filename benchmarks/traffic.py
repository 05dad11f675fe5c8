# /// script
# requires-python = ">=3.11"
# dependencies = []
# ///
"""The benchmark's sensor. It plays the people and holds the stopwatch, so no extra hop is timed.

An order is a line on the socket at TRAFFIC_PORT: who says what, how often. So is its result.
"""

import asyncio
import json
import os
import random
import time
import uuid
from collections import defaultdict

from sensorkit import Delivery, Gateway, Origin, run

_AT_ONCE = 32
_COMMON = [
    "the",
    "we",
    "to",
    "is",
    "it",
    "a",
    "about",
    "what",
    "did",
    "this",
    "that",
    "我们",
    "今天",
    "发布",
    "测试",
    "plan",
    "decide",
    "release",
]


class People:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._heard: defaultdict[str, asyncio.Queue[tuple[float, str]]] = defaultdict(asyncio.Queue)
        self._random = random.Random(1)
        gateway.on_delivery(self._hear)

    async def talk(
        self, names: list[str], turns: int, text: str, group: str = ""
    ) -> dict[str, object]:
        """All at once; each asks again as soon as an answer is in."""

        async def converse(name: str) -> list[float]:
            return [await self._ask(name, text, group) for _ in range(turns)]

        began = time.perf_counter()
        try:
            waits = await asyncio.gather(*map(converse, names))
        except ValueError as error:
            return {"fault": str(error)}
        return {"waits": [w for each in waits for w in each], "took": time.perf_counter() - began}

    async def chatter(self, names: list[str], lines: int, group: str) -> dict[str, object]:
        """They take turns to say a line that is not for the bot: common words, and rare ones."""
        began, pick = time.perf_counter(), self._random

        async def say(name: str) -> None:
            words = [*pick.sample(_COMMON, 7), *(f"w{pick.randrange(20_000)}" for _ in range(4))]
            origin = Origin(uuid.uuid4().hex, group, name, "group", name)
            await self._gateway.prompt(" ".join(words), origin)

        for batch in (range(n, min(n + _AT_ONCE, lines)) for n in range(0, lines, _AT_ONCE)):
            await asyncio.gather(*(say(names[number % len(names)]) for number in batch))
        return {"waits": [], "took": time.perf_counter() - began}

    async def _ask(self, name: str, text: str, group: str) -> float:
        """A question carries a ticket, which the model must repeat. A command does not."""
        ticket = f"#{uuid.uuid4().hex[:12]}"
        origin = Origin(ticket, name, name, sender_name=name)
        if group:
            origin = Origin(ticket, group, name, "group", name, mentioned=True)
        ending = "" if text.startswith("/") else f" {ticket}"
        sent = time.perf_counter()
        receipt = await self._gateway.prompt(text + ending, origin)
        if not receipt.accepted:
            raise ValueError(f"A message was refused: {receipt.reason}")
        at, answer = await self._heard[origin.chat_id].get()
        if not answer.endswith(ending):
            raise ValueError(f"This is not the model's answer: {answer}")
        return at - sent

    async def _hear(self, delivery: Delivery) -> None:
        if delivery.answers:  # Not an announcement.
            self._heard[delivery.target.chat_id].put_nowait((time.perf_counter(), delivery.text))


async def main(gateway: Gateway) -> None:
    people = People(gateway)
    orders, results = await asyncio.open_connection("127.0.0.1", int(os.environ["TRAFFIC_PORT"]))
    async for order in orders:
        given = json.loads(order)
        result = await (people.chatter if "lines" in given else people.talk)(**given)
        results.write(json.dumps(result).encode() + b"\n")


if __name__ == "__main__":
    run("traffic", main)
