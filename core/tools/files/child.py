"""Work whose cost a file or a pattern decides, done in a process that can be ended."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

INHERITED = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")


async def run_script(name: str, *arguments: str, given: bytes, seconds: float) -> bytes | None:
    """What a script below core/tools prints, or None if it crashes. Raises TimeoutError."""
    script = Path(__file__).parents[1] / name
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-B", str(script), *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={key: os.environ[key] for key in INHERITED if key in os.environ},
    )
    try:
        async with asyncio.timeout(seconds):
            output, _ = await process.communicate(given)
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
        raise
    return output if process.returncode == 0 else None
