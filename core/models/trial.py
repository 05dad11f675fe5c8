"""Trying an entry that need not be in model.json, for set-up and the doctor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from core.base.messages import ToolSpec, Transcript, UserMessage
from core.base.texts import Problem
from core.config.secrets import Secrets
from core.models import catalogue
from core.models.config import Entry, split_wire
from core.models.model import ModelError, Request
from core.models.presets import Preset
from core.models.retries import Attempts, RetryPolicy
from core.models.route import Route
from core.models.served_model import ServedModel
from core.models.transport import Transport

_RETRIES = RetryPolicy(tries=2, longest_wait=5)
_LONGEST_SILENCE = 60
_LONGEST_REPLY = 64


class Trial:
    def __init__(self, secrets: Secrets, environ: Mapping[str, str] = os.environ) -> None:
        self._secrets, self._transport = secrets, Transport(environ)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.aclose()

    async def ask(self, name: str, entry: Entry, tools: Sequence[ToolSpec]) -> ServedModel:
        """Make one small call with these tools. Raises `ModelError`."""
        route = self._route(name, entry)
        request = Request(Transcript("Be brief.", tuple(tools), [UserMessage("Say OK.")]))
        await Attempts([route], "", _RETRIES).run(lambda each, key: each.complete(request, key))
        return route.model

    async def look_up(self, name: str, entry: Entry) -> ServedModel | None:
        """Ask the entry's host about its model. None if the entry is unusable."""
        try:
            model = self._route(name, entry).model
        except ModelError:  # Asking the entry will say what is wrong with it.
            return None
        await model.refresh()
        return model

    async def default_of(self, preset: Preset, entry: Entry, besides: str = "") -> str:
        """Pick a preset's model among those that the entry's host serves to its key."""
        model = await self.look_up(preset.name, entry)
        return preset.default_model(catalogue.today(), model.served if model else None, besides)

    def _route(self, name: str, entry: Entry) -> Route:
        changes: dict[str, Any] = {"timeout": min(entry.timeout, _LONGEST_SILENCE)}
        if split_wire(name)[0] != "anthropic":  # There the usual limit may itself be refused.
            changes["max_output"] = _LONGEST_REPLY
        try:
            return Route(name, entry.model_copy(update=changes), self._secrets, self._transport)
        except Problem as problem:
            raise ModelError(problem.text) from None
