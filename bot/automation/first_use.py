"""Enables a bundled sensor when it is first needed."""

import contextlib
from dataclasses import dataclass

from bot.sensor_host.supervisor import Supervisor
from core.base.texts import Problem
from core.store.database import Change, Database
from core.store.key_values import KeyValues


@dataclass(frozen=True)
class FirstUse:
    db: Database
    key_values: KeyValues
    supervisor: Supervisor

    async def enable(self, sensor: str, capability: str, mark: str) -> None:
        """Enable a sensor, unless another has its capability.

        It is done once, which the key `mark` records: one that the owner switches off stays off.
        """
        with contextlib.suppress(Problem):  # The sensor's command says that it is off.
            if await self.key_values.get(mark) is None:
                if not self.supervisor.enabled_with(capability):
                    await self.supervisor.configure(sensor, enabled=True)
                    await self.supervisor.refresh()
                self.key_values.set(change := Change(), mark)
                await self.db.commit(change)
