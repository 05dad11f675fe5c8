"""The seam between a run and the people who follow it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from core.base.chat import Target
from core.base.messages import Json
from core.base.texts import Text
from core.harness.execution.state import News, RunState
from core.harness.runs.records import UNFINISHED, Actor, Question, Run, State
from core.store.database import Change

log = logging.getLogger(__name__)


class Watcher(Protocol):
    """Tells people what happens in a run. Secrets are masked already.

    Of a child run it hears no `failed`, `ended` or `paused`.

    What it puts into `change` is committed with the change of state that it tells of, so it is
    said once. The run's commits wait for each call: none may await `Runs.find`, and what `Runs`
    reads from the database shows this change only after the commit.
    """

    def chat_of(self, run: Run) -> Target | None:
        """Give the chat that is to hear of a run now. Its `target` may have lost the right to."""
        ...

    async def asked(self, change: Change, run: Run, node: str, question: Question) -> None: ...

    async def reminded(self, change: Change, run: Run, node: str, question: Question) -> None: ...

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

    async def paused(self, change: Change, run: Run) -> None:
        """End the answers to `run.awaited_by`, since it waits for people. `ended` does so too."""
        ...

    async def refused(self, change: Change, run: Run, actor: Actor, why: Text) -> None:
        """Tell an actor that another operation came first, and left theirs nothing to do."""
        ...

    async def changed(self, change: Change, run: Run) -> None:
        """Hear of every commit, after the other calls. That can be hundreds of times a second."""
        ...


async def announce(
    watcher: Watcher,
    change: Change,
    run_state: RunState,
    run: Run,
    news: News,
    outputs: Json | None,
) -> None:
    """Tell of the `run` and `news` that `change` stores. `run_state` may move on meanwhile.

    `outputs` are the run's, if it has just ended. A child's failures are its parent's to tell.
    """
    for text in news.remarks:
        await tell(watcher.remarked, change, run, text)
    if news.errors and run.state in UNFINISHED and not run.parent:
        await tell(watcher.failed, change, run, news.errors)
    for node, files in news.files.items():
        await tell(watcher.made, change, run, node, files)
    for node, question in news.questions.items():
        await tell(watcher.asked, change, run, node, question)
    for node, question in news.reminders.items():
        await tell(watcher.reminded, change, run, node, question)
    if outputs is not None:
        outputs = await asyncio.to_thread(run_state.mask.values, outputs)
        errors = {n: each.error for n, each in run_state.nodes.items() if each.state is State.ERROR}
        await tell(watcher.ended, change, run, outputs, errors)
    await tell(watcher.changed, change, run)


async def tell(
    listener: Callable[..., Awaitable[None]], change: Change, run: Run, *what: object
) -> None:
    """Call the watcher. If it fails, it loses its own part of the commit, and not the run's."""
    own = Change()
    try:
        await listener(own, run, *what)
    except Exception:
        log.exception("Could not report on run %s", run.id)
    else:
        change.steps += own.steps
        change.followers += own.followers
