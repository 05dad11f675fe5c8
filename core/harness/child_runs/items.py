"""The children of a `for_each`: one for each item."""

import asyncio
import itertools
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.child_runs.batch import Batch
from core.harness.definition.calls import item_input
from core.harness.execution.job import Failed
from core.harness.nodes.for_each.node import concurrency_of, items_of
from core.harness.runs.large_values import most_input, size_up_to
from core.harness.runs.records import State

_MOST_TOLD = 3
_MOST_COPIED = 50  # Times `limits.file_bytes`. Each child stores its own inputs.


class Items(Batch):
    """Gives `results` and `errors`, once every item has ended."""

    @property
    def concurrency(self) -> int:
        return self._concurrency

    async def count(self) -> int:
        self._items = await asyncio.to_thread(items_of, self.job.inputs)
        self._concurrency = concurrency_of(self.job.config)
        most = _MOST_COPIED * self.parts.settings().limits.file_bytes
        if len(self._items) * await asyncio.to_thread(size_up_to, most, self.passed_on) > most:
            raise Problem(Text("harness.large_copies", limit=most))
        return len(self._items)

    async def inputs_at(self, position: int) -> Json:
        port = item_input(self.run_state.plan, self.job.node_id)
        return self.passed_on | {port: self._items[position]}

    def label_at(self, position: int) -> str:
        return f"{position + 1}/{len(self._items)}"

    async def ending(self) -> Json | Failed:
        errors, retryable = [], False
        for index, child in sorted(self.tally.runs.items()):
            if child.state is not State.COMPLETED:
                failure, item = await self.failure_of(child), self._items[index]
                errors.append(
                    {"index": index, "item": item, "error": failure.error, "run": child.id}
                )
                retryable |= failure.retryable
        is_retried = retryable and self.run_state.has_tries_left(self.job.node_id)
        if errors and (is_retried or not self.is_wired("errors")):
            return Failed(self._summary(errors), retryable)
        return {"results": await self._results(), "errors": errors}

    async def _results(self) -> list[Any]:
        limits, results = self.parts.settings().limits, []
        room = most_input(limits)  # The node's own outputs are measured exactly.
        for _, child in sorted(self.tally.runs.items()):
            results.append(await self.outputs_of(child) if child.state is State.COMPLETED else None)
            if (room := room - size_up_to(room, results[-1])) < 0:
                raise Problem(Text("nodes.large_output", port="results", limit=limits.file_bytes))
        return results

    def _summary(self, errors: list[Json]) -> str:
        lines = [Text("harness.items_failed", count=len(errors), total=len(self._items))]
        alike: dict[str, list[Json]] = {}
        for each in errors:
            alike.setdefault(each["error"][:500], []).append(each)
        for error, (first, *others) in itertools.islice(alike.items(), _MOST_TOLD):
            key = "harness.items_failed_alike" if others else "harness.item_failed"
            number, run = first["index"] + 1, first["run"]
            lines.append(Text(key, number=number, id=run, more=len(others), error=error))
        return self.run_state.words(Text.lines(lines))
