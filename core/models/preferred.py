"""Asks one entry of `model.json` before the others, for a chat or a graph that names it."""

import dataclasses
from collections.abc import Callable

from core.models.model import ChatRole, Reply, Request
from core.models.registry import ModelRegistry


class PreferredModel:
    """The entry that `name` gives at each call. The role's own entries are its fallbacks."""

    def __init__(
        self, registry: ModelRegistry, name: Callable[[], str], role: ChatRole = "main"
    ) -> None:
        self._registry, self._name, self._role = registry, name, role

    async def complete(self, request: Request) -> Reply:
        registry, first = self._registry, await self.entry()
        is_usual = not first and self._role == "main"
        if not is_usual and (
            request.role != "vision" or await registry.names("vision") == await registry.names()
        ):
            request = dataclasses.replace(request, role=self._role, first=first)
        return await registry.complete(request)

    async def window(self, role: ChatRole = "main") -> int:
        return await self._registry.window(self._role, await self.entry())

    async def entry(self) -> str:
        """Give the entry's full name, or "" if none is named or `model.json` lacks it."""
        name = self._name()
        return (name and await self._registry.find(name)) or ""
