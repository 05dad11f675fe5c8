"""Embeds texts with a model on this machine, in a process of its own."""

import asyncio
import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from core.base import processes
from core.base.tasks import Tasks
from core.base.texts import Text
from core.config.settings import Settings
from core.models.model import ModelError
from core.models.registry import ModelRegistry
from core.net.proxies import with_proxies

_SCRIPT = Path(__file__).with_name("embedder.py")
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_DOWNLOAD_SECONDS, _JOB_SECONDS = 1800, 120
_JOB_TEXTS = 8  # A search waits for the job before it.
_LONGEST_CAUSE = 300


class Embedding:
    """The local model that the settings name, or else the `embedding` entry of `model.json`."""

    def __init__(
        self, cache: Path, settings: Callable[[], Settings], models: ModelRegistry
    ) -> None:
        self.local, self._settings, self._models = LocalEmbedding(cache), settings, models

    async def embed(self, texts: list[str]) -> tuple[str, list[list[float]]] | None:
        """Give the model's name and a vector for each text, or None if no model is set."""
        if name := self._settings().local_embedding.strip():
            return f"local:{name}", await self.local.embed(name, texts)
        return await self._models.embed(texts)


class LocalEmbedding:
    def __init__(self, cache: Path) -> None:
        self._cache, self._server = cache, processes.ScriptServer(_SCRIPT, None)
        self._files: dict[str, bytes] = {}  # Where each model is, as the script said it.
        self._locating, self._tasks = asyncio.Lock(), Tasks()

    async def embed(self, name: str, texts: list[str]) -> list[list[float]]:
        """Give a vector for each text. Raises `ModelError`.

        A caller that gives up ends neither the download nor the process, so the next is quicker.
        """
        outcome = await asyncio.shield(self._tasks.start(self._try(name, texts)))
        if isinstance(outcome, ModelError):
            raise outcome
        return outcome

    async def close(self) -> None:
        await self._tasks.close()
        await self._server.stop()

    async def _try(self, name: str, texts: list[str]) -> list[list[float]] | ModelError:
        vectors = []
        try:
            files = await self._locate(name)
            for start in range(0, len(texts), _JOB_TEXTS):
                given = json.dumps(texts[start : start + _JOB_TEXTS]).encode()
                vectors += _read(name, await self._server.ask(files, given, seconds=_JOB_SECONDS))
        except ModelError as error:
            return error
        return vectors

    async def _locate(self, name: str) -> bytes:
        async with self._locating:
            if name not in self._files:
                if not await asyncio.to_thread(all, map(importlib.util.find_spec, _PACKAGES)):
                    raise ModelError(Text("models.no_vectors_extra"))
                argv = processes.python(_SCRIPT, name, str(self._cache))
                env = with_proxies(processes.for_downloads(os.environ))
                try:
                    done = await processes.run(argv, env=env, seconds=_DOWNLOAD_SECONDS)
                except TimeoutError:
                    raise _failure(name, Text("models.local_stopped")) from None
                _read(name, done.stdout.content())
                self._files[name] = done.stdout.content()
            return self._files[name]


def _read(name: str, output: bytes | None) -> list[Any]:
    said = json.loads(output) if output else Text("models.local_stopped")
    if isinstance(said, list):
        return said
    raise _failure(
        name, said if isinstance(said, Text) else " ".join(said.split())[:_LONGEST_CAUSE]
    )


def _failure(name: str, cause: Text | str) -> ModelError:
    return ModelError(Text("models.local_failed", name=name, cause=cause))
