"""Stores what must outlive the process exactly: the login, and how far the bot has read."""

import asyncio
import json
import logging
from dataclasses import dataclass, field, fields
from pathlib import Path

from sensorkit import Json
from sensorkit.durable import write_whole

log = logging.getLogger(__name__)


@dataclass
class State:
    path: Path
    login_as: str = ""  # The server and name that `device_id` and `token` were got for.
    device_id: str = ""
    token: str = field(default="", repr=False)
    user_id: str = ""  # Whose the rest is.
    since: str | None = None
    invitations: dict[str, Json] = field(default_factory=dict)  # By room; not taken yet.
    guests: dict[str, str] = field(default_factory=dict)  # Room to stranger, who may yet pair.
    sealed: dict[str, Json] = field(default_factory=dict)  # By event; its key has not come.
    unheard: dict[str, Json] = field(default_factory=dict)  # By event; queued for the gateway.

    @classmethod
    def load(cls, path: Path) -> "State":
        try:
            state = cls(path, **json.loads(path.read_bytes()))
        except FileNotFoundError:
            return cls(path)
        except (ValueError, TypeError):
            log.warning("%s is damaged, so this counts as a first start", path)
            return cls(path)
        for note in state.sealed.values():
            if said := note.pop("said", None):  # Version 0.1 stored the whole event.
                note |= {"room_id": said["room_id"], "alone": said["alone"]}
        return state

    def belong_to(self, user_id: str) -> None:
        if user_id != self.user_id:
            self.user_id, self.since = user_id, None
            self.invitations, self.guests, self.sealed, self.unheard = {}, {}, {}, {}

    async def save(self) -> None:
        """Write the state as it is at this moment. Only the task that syncs may call this."""
        values = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        await asyncio.to_thread(write_whole, self.path, json.dumps(values))
