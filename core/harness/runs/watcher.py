"""The seam between a run and the people who follow it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from core.base.messages import Json
from core.base.texts import Text
from core.harness.runs.records import Actor, Question, Run
from core.store.database import Change


class Watcher(Protocol):
    """Tells people what happens in a run. Secrets are masked already.

    What it puts into `change` is committed with the change of state that it tells of, so it is
    said once. The run's commits wait for each call: none may await `Runs.find`, and what `Runs`
    reads from the database shows this change only after the commit.
    """

    async def asked(self, change: Change, run: Run, node: str, question: Question) -> None: ...

    async def made(self, change: Change, run: Run, node: str, files: Sequence[str]) -> None:
        """Send files to the chat, by their paths in the run's workspace."""
        ...

    async def remarked(self, change: Change, run: Run, text: str) -> None:
        """Tell why a node is taking long."""
        ...

    async def failed(self, change: Change, run: Run, errors: Mapping[str, str]) -> None:
        """Tell that these nodes have failed, while the rest of the run works or waits."""
        ...

    async def ended(
        self, change: Change, run: Run, outputs: Json, errors: Mapping[str, str]
    ) -> None:
        """Tell that the run has become COMPLETED, ERROR or CANCELLED. `errors` is by node."""
        ...

    async def refused(self, change: Change, run: Run, actor: Actor, why: Text) -> None:
        """Tell an actor that another operation came first, and left theirs nothing to do."""
        ...

    async def changed(self, change: Change, run: Run) -> None:
        """Hear of every commit, after the other calls. That can be hundreds of times a second."""
        ...
