"""What twenty hooks with no I/O add to a turn: `python -m benchmarks.hooks`.

It counts the process's CPU time, which other work on the machine disturbs less than the clock.
"""

import asyncio
import json
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.instant_model import InstantModel
from bot.app import running
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from core.config.home import Home

ROUNDS, TURNS, BUDGET_MS = 25, 10, 1.0
INJECT = {"injection": {"content": "Keep notes in @TASKSPACE."}}
KEYWORD = {"keyword_check": {"keyword": "claim", "successed_prompt": "Ask for the receipt."}}
NO_BASH = {"tool_use_check": {"name": "Bash", "expect": "fail", "failed_prompt": "No Bash."}}
PARADIGMS = {
    "no-hooks": {},
    "twenty-mixed": {
        "on_input_received": [KEYWORD] * 8,
        "on_loop_start": [INJECT] * 2,
        "on_loop_epoch": [INJECT] * 2,
        "on_loop_end": [NO_BASH] * 8,
    },
    "twenty-injections": {"on_loop_start": [INJECT] * 20},
}


async def measure(home: Home) -> dict[str, list[float]]:
    """The paradigms take turns, each in fresh sessions, so that load and history are alike."""
    ended = asyncio.Queue[float]()

    async def hear(line: bytes) -> None:
        if b"_purrcat/turn_end" in line:
            ended.put_nowait(time.process_time())

    sensor = Sensor("bench", enabled=True, trusted=True, can=frozenset({"observe", "express"}))
    link, times = Link(sensor, hear), {name: list[float]() for name in PARADIGMS}
    async with running(home, sensors=False) as service:

        async def call(method: str, **params: object) -> None:
            line = json.dumps({"id": 1, "method": method, "params": params})
            await service.interface.protocol.receive(link, line.encode())

        async def say(text: str) -> float:
            start = time.process_time()
            await call("session/prompt", prompt=[{"type": "text", "text": text}])
            return (await asyncio.wait_for(ended.get(), 30) - start) * 1000

        await call("session/new")
        for name, hooks in PARADIGMS.items():
            await service.abilities.paradigms.save(name, json.dumps({"name": name, "hooks": hooks}))
        for _ in range(ROUNDS):
            for name in PARADIGMS:
                await say("/new")
                await say(f"/paradigm {name}")
                times[name] += [await say(f"Hello #{turn:012x}") for turn in range(TURNS)]
        service.interface.protocol.disconnect(link)
    return times


async def main() -> int:
    with tempfile.TemporaryDirectory() as root:
        async with InstantModel().listening(socket.create_server(("127.0.0.1", 0))) as model:
            entry = {"api_keys": ["none"], "base_url": model.url}
            Path(root, "model.json").write_text(json.dumps({"main": {"openai:instant": entry}}))
            times = await measure(Home(Path(root)))
            assert model.request, "the turns never reached the model"
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name:18} {median:6.2f} ms of CPU a turn ({median - medians['no-hooks']:+.2f})")
    return int(max(medians.values()) - medians["no-hooks"] >= BUDGET_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
