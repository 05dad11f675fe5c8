"""Runs one step of a messenger's set-up: `python -m sensorkit.setup FOLDER MODULE`.

A step is a coroutine function of the module that the manifest's `setup` names. It takes a `Setup`,
and finds the values under test in the environment, as the running sensor does.
"""

import asyncio
import importlib
import sys
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from sensorkit.catalogue import Catalogue
from sensorkit.wire import Json, Wire


class SetupError(Exception):
    """Tells the person, in their language, what is wrong and how to mend it."""


class Unreachable(Exception):
    """The platform gave no proper answer. Only the address's host is shown."""

    def __init__(self, address: str, cause: object) -> None:
        super().__init__(cause)
        self.host = urlsplit(address).hostname or ""


class Setup:
    def __init__(self, wire: Wire, folder: Path, language: str) -> None:
        self.language = language
        self.advice: list[str] = []  # Add what works but is worth mending, and how.
        self._wire, self._folder = wire, folder

    @cached_property
    def words(self) -> Catalogue:
        """Load the sensor's `texts` folder."""
        return Catalogue(self._folder / "texts", self.language)

    def show_link(self, link: str, seconds: int) -> None:
        """Show the person a link, and its QR code, that works for so many seconds."""
        self._wire.notify("_purrcat/show_link", {"link": link, "seconds": seconds})


async def _serve(folder: Path, module: str) -> None:
    async def run_step(params: Json) -> Json:
        step = getattr(importlib.import_module(module), params["step"])
        setup = Setup(wire, folder, params["language"])
        try:
            return {"value": await step(setup, *params["arguments"]), "advice": setup.advice}
        except SetupError as error:
            return {"problem": str(error)}
        except Unreachable as error:
            return {"problem": str(error), "unreachable": error.host}

    sys.path.insert(0, str(folder))
    wire = Wire()
    wire.on("_purrcat/setup", run_step)
    await asyncio.Event().wait()


if __name__ == "__main__":
    # A step raises the errors of `sensorkit.setup`, which are not those of `__main__`.
    from sensorkit import setup

    asyncio.run(setup._serve(Path(sys.argv[1]), sys.argv[2]))
