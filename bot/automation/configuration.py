"""Keeps the sensors that have one capability told of what they are to watch."""

import contextlib
from collections.abc import Callable, Mapping

from bot.sensor_protocol.connection import Link
from core.base.messages import Json
from core.base.tasks import Workers
from core.base.texts import Problem, Text


class Configuration:
    def __init__(
        self, capability: str, links: Mapping[str, Link], current: Callable[[], Json]
    ) -> None:
        self._capability, self._links, self._current = capability, links, current
        self._workers = Workers(self._send_latest)

    def is_for(self, link: Link) -> bool:
        return self._capability in link.sensor.can

    def require(self, link: Link) -> None:
        if not self.is_for(link):
            raise Problem(Text("alarms.no_capability", capability=self._capability))

    def send(self) -> None:
        """Send the configuration in the background. A slow sensor gets only its latest version."""
        for link in filter(self.is_for, self._links.values()):
            self._workers.wake(link)

    async def _send_latest(self, link: Link) -> None:
        with contextlib.suppress(ConnectionError):
            await link.notify("_purrcat/configure", self._current())
