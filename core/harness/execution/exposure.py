"""Follows outside text into a run's models, after which the run is exposed."""

import asyncio
import dataclasses

from core.harness.execution.job import Job
from core.harness.execution.state import RunState
from core.harness.values import as_text
from core.store import links
from core.store.database import Change, Database


async def note_reading(db: Database, run_state: RunState, job: Job) -> None:
    """Record that a model is about to read a job's inputs, which may dictate what it writes."""
    if run_state.run.exposed or not run_state.is_fed_from_outside(job.node_id):
        return
    # No such model has had a hand in them yet, so their addresses carry nothing out.
    given = await asyncio.to_thread(
        lambda: links.digests_in(as_text(job.inputs).replace("\\n", " "))
    )
    links.supply(change := Change(), run_state.run.space, given)
    await db.commit(change)
    run_state.run = dataclasses.replace(run_state.run, exposed=True)
