"""What the Bash tool adds to a command under bubblewrap: `python -m benchmarks.sandbox`."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from core.base.conversation import main_conversation
from core.base.rights import OWNER_SPACE, Role, Space
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.tool import Caller

ROUNDS = 200


async def milliseconds(work: Callable[[], Awaitable[None]]) -> float:
    start = time.perf_counter()
    await work()
    return (time.perf_counter() - start) * 1000


async def measure(bash: Bash, caller: Caller) -> None:
    async def bare() -> None:
        process = await asyncio.create_subprocess_exec(
            "bash", "-c", "echo hi", stdout=asyncio.subprocess.PIPE
        )
        await process.communicate()

    async def sandboxed() -> None:
        output = await (await bash.prepare({"command": "echo hi"}, caller)).run()
        if output.text != "hi":
            raise SystemExit(output.text)

    first = await milliseconds(sandboxed)
    pairs = [(await milliseconds(bare), await milliseconds(sandboxed)) for _ in range(ROUNDS)]
    outside, inside = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{caller.role.name.lower()}: adds {inside - outside:.1f} ms (target: under 20);"
        f" medians of {ROUNDS}: bare {outside:.1f}, sandboxed {inside:.1f}; first call {first:.0f}"
    )


async def main() -> None:
    settings = Settings(sandbox="bubblewrap")
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        sandboxes = Sandboxes(home, lambda: settings, Secrets())
        for role, space in ((Role.OWNER, OWNER_SPACE), (Role.MEMBER, Space("chat:group"))):
            await measure(
                Bash(sandboxes, home),
                Caller(role, main_conversation(space), "session"),
            )
        await sandboxes.close()


if __name__ == "__main__":
    asyncio.run(main())
