"""Pictures, in the form that a model takes."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from core.base.errors import ToolError
from core.base.file_kinds import is_picture
from core.base.messages import Picture
from core.base.processes import run_script

_FITTER = Path(__file__).with_name("fit_picture.py")
_SECONDS, _MEMORY_BYTES = 60, 2**30


@dataclass(frozen=True)
class Fitted:
    pictures: tuple[Picture, ...]  # Several for a long screenshot, or the pages of a fax.
    note: str  # What the model should know of how they were made, if anything.

    def after(self, line: str) -> str:
        return f"{line} {self.note}".strip()


async def fit_picture(raw: bytes) -> Fitted | None:
    """Fit a picture for a model. Gives None if it is none; raises `ToolError` if it is unusable.

    A small file can unpack to gigabytes, so a child process decodes it.
    """
    if not is_picture(raw):
        return None
    output = await run_script(_FITTER, given=raw, seconds=_SECONDS, memory_bytes=_MEMORY_BYTES)
    if output is None:
        raise ToolError("The picture takes too much time or memory to read. Use a smaller copy.")
    answer = await asyncio.to_thread(json.loads, output)
    if "fault" in answer:
        raise ToolError(answer["fault"])
    return Fitted(tuple(Picture(*each) for each in answer["pictures"]), answer["note"])
