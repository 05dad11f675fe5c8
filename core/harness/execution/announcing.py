"""Tells the watcher what has happened in a run, within the commit that stores it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from core.harness.execution.scheduler import UNFINISHED, State
from core.harness.execution.state import News, RunState, outputs_of
from core.harness.runs.records import Run
from core.harness.runs.watcher import Watcher
from core.store.database import Change

log = logging.getLogger(__name__)


async def announce(
    watcher: Watcher, change: Change, run_state: RunState, run: Run, news: News, *, ended: bool
) -> None:
    """Tell of the `run` and `news` that `change` stores. `run_state` may move on meanwhile."""
    for text in news.remarks:
        await tell(watcher.remarked, change, run, text)
    if news.errors and run.state in UNFINISHED:
        await tell(watcher.failed, change, run, news.errors)
    for node, files in news.files.items():
        await tell(watcher.made, change, run, node, files)
    for node, question in news.questions.items():
        await tell(watcher.asked, change, run, node, question)
    if ended:
        outputs = await asyncio.to_thread(
            run_state.mask.values, outputs_of(run_state.plan, run_state.nodes)
        )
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
