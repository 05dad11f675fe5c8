"""Keeps on disk the updates that were confirmed to Telegram before they were handled."""

import asyncio
import itertools
import json
import logging
import re
from pathlib import Path

from sensorkit import Json
from sensorkit.durable import write_whole
from telegram_sensor.rich import nodes

MOST = 1000
# A command with words after it, or the address on which the login to an MCP server ends.
SECRET = re.compile(r"^\s*[/／]\s?\S+\s+\S|/purrcat-login/")

log = logging.getLogger(__name__)


class Backlog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = asyncio.Lock()
        self.updates: dict[int, Json] = {}  # By id, oldest first.
        try:
            self.updates = {each["update_id"]: each for each in json.loads(path.read_bytes())}
        except FileNotFoundError:
            pass
        except (ValueError, TypeError, LookupError):
            log.warning("Skipped %s, which is damaged", path)

    async def keep(self, updates: list[Json]) -> list[Json]:
        """Store the updates up to the first that may hold a secret. Return those that are not
        stored, which must stay unconfirmed."""
        storable = list(itertools.takewhile(_holds_no_secret, updates))
        kept = self.updates | {each["update_id"]: each for each in storable}
        if not storable or len(kept) > MOST:
            return updates
        self.updates = kept
        return updates[len(storable) :] if await self._save() else updates

    async def forget(self, number: int) -> None:
        """Take out an update that has been handled."""
        if self.updates.pop(number, None):
            await self._save()

    async def _save(self) -> bool:
        async with self._writing:
            try:
                text = json.dumps(list(self.updates.values()))
                await asyncio.to_thread(write_whole, self._path, text)
            except OSError as error:
                log.warning("Could not write %s: %s", self._path, error)
                return False
        return True


def _holds_no_secret(update: Json) -> bool:
    texts = (node.get(name) for node in nodes(update) for name in ("text", "caption"))
    return not any(isinstance(text, str) and SECRET.search(text) for text in texts)
