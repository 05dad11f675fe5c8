"""Stores what a chat has asked to install or remove, so that it goes on after a kill."""

from dataclasses import dataclass
from typing import Literal

from bot.market.kinds import Kind
from core.base.chat import Target
from core.base.serialization import dump, load
from core.requests.request import RequestKind
from core.store.database import Change, Database

Step = Literal["browse", "fetch", "apply", "remove"]


@dataclass(frozen=True)
class Job:
    """One step of a chat's install. Its words may hold a token, so they are in its folder."""

    id: str
    step: Step
    target: Target
    who: str
    kind: Kind | None = None
    enable: bool = False
    crashes: int = 0
    # Once it has been fetched:
    name: str = ""
    source: str = ""
    entry: str = ""
    sha256: str = ""

    def store(self, change: Change) -> None:
        change.sql("INSERT OR REPLACE INTO install_jobs VALUES (?, ?)", self.id, dump(self))

    def drop(self, change: Change) -> None:
        change.sql("DELETE FROM install_jobs WHERE id = ?", self.id)


# Its body is the job that goes on if the owner agrees, and its id is that job's.
INSTALL_QUESTION = RequestKind("install question", Job)


async def stored_jobs(db: Database) -> list[Job]:
    """Read the jobs that have not ended."""
    return [load(Job, body) for (body,) in await db.rows("SELECT body FROM install_jobs")]
