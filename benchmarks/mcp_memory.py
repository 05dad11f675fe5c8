"""What the first use of MCP adds to the service's memory: `python -m benchmarks.mcp_memory`."""

import asyncio
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.ours import Ours
from benchmarks.rig import OWNER, BenchmarkError
from tests.fakes.mcp_servers import shop

STARTS = 5
SERVERS = {"shop": {"command": sys.executable, "args": [shop.__file__]}}


async def measure(home: Path, caches: Path, servers: object) -> float:
    """Give the service's RSS in MiB, after a turn and with its servers connected."""
    rig = Ours(home, caches)
    rig.write("mcp_config.json", json.dumps({"mcpServers": servers}))
    try:
        await rig.start()
        await rig.talk([OWNER], 1)
        await rig.rest()
        if servers and Path(shop.__file__).stem not in rig.sensors():
            raise BenchmarkError("The MCP server is not running.")
        return rig.service.memory_info().rss / 2**20
    finally:
        await rig.stop()


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, caches = Path(folder, "home"), Path(folder)
        without = statistics.median([await measure(home, caches, {}) for _ in range(STARTS)])
        with_one = statistics.median([await measure(home, caches, SERVERS) for _ in range(STARTS)])
    print(
        f"Medians of {STARTS} starts: {without:.1f} MiB with no server, {with_one:.1f} with one;"
        f" MCP adds {with_one - without:.1f}"
    )


if __name__ == "__main__":
    asyncio.run(main())
