"""The Feishu sensor's CPU time to connect, and its memory: `python -m benchmarks.feishu`.

The real service runs it in the sensor's own environment, against the tests' stand-in for Feishu.
"""

import asyncio
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.ours import Ours
from benchmarks.rig import QUESTION
from tests.fakes.feishu.server import Feishu

STARTS, TURNS = 5, 20
PERSON = "ou_owner"


class WithFeishu(Ours):
    def __init__(self, home: Path, caches: Path, feishu: Feishu) -> None:
        super().__init__(home, caches)
        self._feishu = feishu

    def _furnish(self, port: int) -> None:
        super()._furnish(port)
        self._amend("activate_sensor.json", feishu={"enabled": True, "env": self._feishu.env})
        self._amend("settings.json", owners=[f"feishu:{PERSON}"])

    def _amend(self, name: str, **values: object) -> None:
        self.write(name, json.dumps(json.loads((self.home / name).read_bytes()) | values))


async def measure(home: Path, caches: Path) -> tuple[float, float]:
    """Seconds of CPU until it is connected, and MiB after a short chat."""
    async with Feishu() as feishu:
        rig = WithFeishu(home, caches, feishu)
        try:
            await rig.start()
            await feishu.connected(timeout=600)  # The first start builds the environment.
            sensor = rig.sensors()["feishu"]
            cpu = sum(sensor.cpu_times()[:2])
            for turn in range(1, TURNS + 1):
                await feishu.say(f"{QUESTION} #{turn:012x}", PERSON)
                await feishu.wait_for(turn)
                await feishu.until(lambda: not feishu.reacted)
            await rig.rest()
            return cpu, sensor.memory_info().rss / 2**20
        finally:
            await rig.stop()


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [await measure(Path(folder, "home"), Path(folder)) for _ in range(STARTS)]
    cpu, memory = map(statistics.median, zip(*runs, strict=True))
    print(
        f"Medians of {STARTS} starts: connected after {cpu:.2f} s of CPU (budget: 1);"
        f" {memory:.0f} MiB after {TURNS} turns (budget: 60)"
    )


if __name__ == "__main__":
    asyncio.run(main())
