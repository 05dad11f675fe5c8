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
import time
import uuid
from collections import defaultdict

from sensorkit import Delivery, Gateway, Origin, run


class People:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._heard: defaultdict[str, asyncio.Queue[tuple[float, str]]] = defaultdict(asyncio.Queue)
        gateway.on_delivery(self._hear)

    async def talk(self, names: list[str], turns: int, text: str) -> dict[str, object]:
        """All at once; each asks again as soon as an answer is in."""

        async def converse(name: str) -> list[float]:
            return [await self._ask(name, text) for _ in range(turns)]

        began = time.perf_counter()
        try:
            waits = await asyncio.gather(*map(converse, names))
        except ValueError as error:
            return {"fault": str(error)}
        return {"waits": [w for each in waits for w in each], "took": time.perf_counter() - began}

    async def _ask(self, name: str, text: str) -> float:
        """A question carries a ticket, which the model must repeat. A command does not."""
        ticket = f"#{uuid.uuid4().hex[:12]}"
        origin = Origin(ticket, name, name, sender_name=name)
        ending = "" if text.startswith("/") else f" {ticket}"
        sent = time.perf_counter()
        receipt = await self._gateway.prompt(text + ending, origin)
        if not receipt.accepted:
            raise ValueError(f"A message was refused: {receipt.reason}")
        at, answer = await self._heard[name].get()
        if not answer.endswith(ending):
            raise ValueError(f"This is not the model's answer: {answer}")
        return at - sent

    async def _hear(self, delivery: Delivery) -> None:
        self._heard[delivery.target.chat_id].put_nowait((time.perf_counter(), delivery.text))


async def main(gateway: Gateway) -> None:
    people = People(gateway)
    orders, results = await asyncio.open_connection("127.0.0.1", int(os.environ["TRAFFIC_PORT"]))
    async for order in orders:
        results.write(json.dumps(await people.talk(**json.loads(order))).encode() + b"\n")


if __name__ == "__main__":
    run("traffic", main)
