"""Takes one node through its child runs: starts them, retries them, and hears how they stand.

A child's start or retry is stored in the parent's commit that moves `Children.next` past it. So
whenever the service stops, the node goes on from its record, and does neither twice.
"""

import abc
import asyncio
import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from core.base.messages import Json
from core.base.serialization import dump
from core.base.shares import Shares, Size
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.child_runs.tally import Tally
from core.harness.definition.calls import OWN_INPUTS, is_named_by_wire, misfits
from core.harness.definition.inputs import BadInputs, passed_inputs
from core.harness.definition.library import Graphs, may_run
from core.harness.definition.plan import Plan
from core.harness.execution.dependencies import HeldSlots
from core.harness.execution.job import Failed, Job
from core.harness.execution.state import RunState
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.child_rows import child_id
from core.harness.runs.family import questions_below
from core.harness.runs.questions import approval_to_run, obtain, strictest
from core.harness.runs.records import (
    UNFINISHED,
    Actor,
    Children,
    NodeRecord,
    Order,
    Parent,
    Run,
    State,
)
from core.harness.runs.store import RunStore
from core.harness.values import text_in
from core.requests.approvals import Approvals
from core.store import links

DEEPEST = 8
_MOST_IN_A_COMMIT = 16
_NODES_STARTING = 4
_LONGEST_TITLE = 100
_INHERITED = (  # Whom a run works for, and with which rights.
    *("conversation", "starter", "starter_name", "target", "people", "role"),
    *("by_alarm", "alarm_author", "by_model", "depth", "exposed"),
)


@dataclass(frozen=True)
class Parts:
    """What child runs are found, allowed and stored with."""

    settings: Callable[[], Settings]
    store: RunStore
    types: NodeTypes
    graphs: Graphs
    approvals: Approvals
    # Turns at starting children. Without them, many nodes would fill the event loop together.
    starts: Shares = field(default_factory=lambda: Shares(Size.of(_NODES_STARTING)))


@dataclass
class Batch(abc.ABC):
    """One wait of a node for its children. A subclass says which to start, and the result."""

    parts: Parts
    run_state: RunState
    job: Job
    held: HeldSlots
    tally: Tally
    _news: asyncio.Event = field(default_factory=asyncio.Event)
    _mends: dict[tuple[str, ...], dict[str, Json]] = field(default_factory=dict)

    @abc.abstractmethod
    async def count(self) -> int:
        """Read the node's inputs, and say how many children it begins with. Raises `Problem`."""

    @abc.abstractmethod
    async def inputs_at(self, position: int) -> Json: ...

    @abc.abstractmethod
    def label_at(self, position: int) -> str:
        """Tell a child from its parent and its siblings, in its title."""

    @abc.abstractmethod
    async def ending(self) -> Json | Failed | None:
        """Give the node's outputs or its failure, now that all have ended; or None to add one."""

    @property
    def concurrency(self) -> int:
        return 1

    async def carry_out(self) -> Json | Failed:
        """Go on from wherever the node's record stands."""
        await self._prepare()
        store, key = (
            self.parts.store,
            (self.run_state.run.id, self.job.node_id, self.children.batch),
        )
        store.children.listeners[key] = hear = self._hear
        try:
            for child in await store.children.of(key):
                self.tally.note(child, is_news=False)
            await self._catch_up()
            self.tally.tree.require_room(self.children.total - len(self.tally.runs))
            inherited = 0
            while True:
                await self._finish_pass()
                total = self.children.total
                await self._inherit([self.tally.runs[each] for each in range(inherited, total)])
                if (ending := await self.ending()) is not None:
                    self.run_state.edit(self.job.node_id).tokens = await store.children.tokens(key)
                    return ending
                inherited = total
                self._record(total=total + 1)
                await self._use(self.plan)
        finally:
            if store.children.listeners.get(key) is hear:
                del store.children.listeners[key]

    # For subclasses

    @property
    def children(self) -> Children:
        children = self.run_state.nodes[self.job.node_id].children
        assert children
        return children

    @property
    def passed_on(self) -> Json:
        """The node's inputs that are meant for its children."""
        own = OWN_INPUTS[self.job.type]
        return {port: value for port, value in self.job.inputs.items() if port not in own}

    def is_wired(self, output: str) -> bool:
        return self.run_state.plan.is_wired(self.job.node_id, output)

    async def outputs_of(self, child: Run) -> Json:
        plan = await self.parts.store.plan(child)
        return plan.outputs_of(await self.parts.store.nodes(child, plan, plan.output_nodes))

    async def failure_of(self, child: Run) -> Failed:
        """Say why a child has not completed, and whether any of that may be retried unasked."""
        failed = await self._failed_nodes(child)
        causes = (f"{node}: {record.error}" for node, record in failed.items())
        error = child.error or next(causes, self.run_state.words(Text("harness.cancelled")))
        is_safe = not failed or any(record.retryable for record in failed.values())
        return Failed(error, is_safe and not child.error)

    # Before the first child

    async def _prepare(self) -> None:
        run_state, node, parts = self.run_state, self.job.node_id, self.parts
        run, record = run_state.run, run_state.nodes[node]
        ancestors = (*run.parent.ancestors, run.id) if run.parent else (run.id,)
        if len(ancestors) > DEEPEST:
            raise Problem(Text("harness.deep_children", limit=DEEPEST))
        name, begun = text_in(self.job.inputs, "graph"), record.children
        kept = await parts.store.plan_of(begun.version) if begun and begun.version else None
        is_repair = bool(begun) or self.job.attempt > 0
        plan = kept or await (parts.graphs.latest if is_repair else parts.graphs.plan)(name)
        if not kept:
            await parts.graphs.require_caller(run_state.plan.graph, plan)
        if faults := await asyncio.to_thread(list, misfits(run_state.plan, node, plan.graph)):
            raise Problem(Text.lines(faults[:10]))
        self.plan, total = plan, await self.count()
        if not (begun and begun.version):  # It is the first pass, or a person has asked for it.
            await self._require_allowed(plan.graph.name)
        if not begun:
            run_state.edit(node).children = Children(record.life, plan.graph.name, "", total)
        outside = run_state.is_fed_from_outside(node)
        self._link = Parent(
            run.id, node, self.children.batch, 0, ancestors, run_state.guard_of(node), outside
        )
        await self._use(plan)

    async def _require_allowed(self, graph: str) -> None:
        """Ask for a graph that a value has picked. One that the parent names is allowed with it."""
        run_state, node, run = self.run_state, self.job.node_id, self.run_state.run
        is_free = may_run(self.parts.settings(), run.role, run.space, graph)
        if not is_free and is_named_by_wire(run_state.plan, node):
            run_state.log(node, run_state.words(Text("harness.awaits_approval")))
            key, shown = f"life {run_state.nodes[node].life}", run_state.shown(self.job.inputs)
            approval = approval_to_run(graph, is_sensitive=True)
            await obtain(self.parts.approvals, run, node, key, approval, shown)

    async def _use(self, plan: Plan) -> None:
        """Make this the version that children begin with."""
        self.plan = plan = await asyncio.to_thread(plan.hiding, self.run_state.plan)
        self._asks_below = await questions_below(self.parts.graphs, plan)
        self._who = strictest([*plan.questions.values(), *dict(self._asks_below).values()])
        self._effects = plan.has_side_effects, plan.reads_outside
        if plan.version != self.children.version:
            written = dump(plan.graph.data).replace("\\n", " ")
            found = await asyncio.to_thread(links.digests_in, written)
            links.supply(self.run_state.news.change, self.run_state.run.space, found)
        self._is_kept = False
        who = strictest([self.children.answered_by, self._who])
        self._record(version=plan.version, answered_by=who)

    # A pass

    async def _finish_pass(self) -> None:
        """Start or retry each child from `next` on, and wait until none is under way."""
        while True:
            self._news.clear()
            self._record_tally()
            if self._may_move:
                async with self.parts.starts.claim():
                    await self._move_some()
            elif self.tally.under_way:
                await self._news.wait()
            else:
                return

    async def _move_some(self) -> None:
        """Start or retry a few children, and wait until they have got going."""
        moved: list[str] = []
        while self._may_move and len(moved) < _MOST_IN_A_COMMIT:
            moved += filter(None, [await self._move(self.children.next)])
        self._record_tally()
        await self.held.saved()
        await self.parts.store.backlog.catch_up(moved)

    def _record_tally(self) -> None:
        tally = self.tally
        asking = bool(tally.under_way) and not (tally.states[State.RUNNING] or self._may_move)
        self._record(done=tally.states[State.COMPLETED], failed=tally.failed, asking=asking)

    @property
    def _may_move(self) -> bool:
        return self.children.next < self.children.total and self.tally.has_room(self.concurrency)

    async def _move(self, position: int) -> str | None:
        """Start or retry the child at a position, if it needs that, and give its id."""
        child, moved = self.tally.runs.get(position), None
        if child is None:
            moved = self._start(position, await self._checked_inputs(position))
        elif child.state not in (*UNFINISHED, State.COMPLETED):
            moved = await self._retry(child, position)
        self._record(next=position + 1)  # Nothing has been awaited since the staging.
        return moved

    async def _checked_inputs(self, position: int) -> Json | Text:
        """Give a child's inputs, or what is wrong with them."""
        try:
            return passed_inputs(self.plan.graph, await self.inputs_at(position))
        except BadInputs as bad:
            return bad.text

    def _start(self, position: int, inputs: Json | Text) -> str:
        """Stage a child. One whose inputs are wrong has failed from the start."""
        run_state, plan, now = self.run_state, self.plan, time.time()
        self.tally.tree.require_room(1)
        self.tally.tree.started += 1
        run_state.update(children=run_state.run.children + 1)
        run, label = run_state.run, self.label_at(position)
        child = Run(
            id=child_id(run),
            graph=plan.graph.name,
            version=plan.version,
            title=f"{run.title[: max(10, _LONGEST_TITLE - len(label))]} · {label}",
            created=now,
            admitted=True,
            parent=dataclasses.replace(self._link, position=position),
            answered_by=self._who,
            asks_below=self._asks_below,
            has_side_effects=self._effects[0],
            reads_outside=self._effects[1] or self._link.outside,
            **{name: getattr(run, name) for name in _INHERITED},
        )
        if isinstance(inputs, Text):
            error, inputs = run_state.mask.text(run_state.words(inputs)), {}
            child = dataclasses.replace(
                child, state=State.ERROR, error=error, ended=now, at_rest=True, admitted=False
            )
        if not self._is_kept:  # With its first run, since retention deletes a version with none.
            self.parts.store.keep(run_state.news.change, plan)
            self._is_kept = True
        self.parts.store.add(run_state.news.change, child, inputs, plan.graph.env)
        self.tally.note(child)
        return child.id

    async def _retry(self, child: Run, position: int) -> str | None:
        """Stage the retry of a child's failed nodes, or a new child if its inputs were mended."""
        store, run, safe_only = self.parts.store, self.run_state.run, self.children.safe_only
        failed, configs = await self._failed_nodes(child), {}
        if safe_only:
            if not (await self.failure_of(child)).retryable:
                return None
            failed = {node: record for node, record in failed.items() if record.retryable}
        else:
            inputs = await self._checked_inputs(position)
            if not child.admitted or inputs != await store.inputs(child):
                return self._start(position, inputs)
            configs = await self._mends_for(child, list(failed))
        order = Order(
            "retry",
            Actor(run.role, run.conversation),
            {node: record.attempt for node, record in failed.items()},
            configs=configs,
            env={} if safe_only else self.plan.graph.env,
            by_parent=True,
            safe_only=safe_only,
        )
        store.add_order(self.run_state.news.change, child.id, order)
        self.tally.note(dataclasses.replace(child, state=State.RUNNING))
        return child.id

    async def _mends_for(self, child: Run, failed: list[str]) -> dict[str, Json]:
        if (key := (child.version, *failed)) not in self._mends:
            plan, why_not = await self.parts.store.plan(child), self.parts.types.why_not
            self._mends[key] = await asyncio.to_thread(plan.mends, self.plan.graph, failed, why_not)
        return self._mends[key]

    async def _failed_nodes(self, child: Run) -> dict[str, NodeRecord]:
        nodes = await self.parts.store.nodes(child, await self.parts.store.plan(child))
        return {node: record for node, record in nodes.items() if record.state is State.ERROR}

    def _hear(self, child: Run) -> None:
        self.tally.note(child)
        self._news.set()

    async def _catch_up(self) -> None:
        """Wait until the children have carried out the orders that they have."""
        await self.parts.store.backlog.catch_up([child.id for child in self.tally.runs.values()])

    def _record(self, **fields: Any) -> None:
        if (children := dataclasses.replace(self.children, **fields)) != self.children:
            self.run_state.edit(self.job.node_id).children = children

    async def _inherit(self, children: Sequence[Run]) -> None:
        """Take on all that limits the use of their outputs: secrets, exposure and rights."""
        run_state, store = self.run_state, self.parts.store
        for child in {child.version: child for child in children}.values():
            if (theirs := await store.plan(child)).graph.env:
                plan = await run_state.revise(functools.partial(Plan.hiding, other=theirs))
                store.keep(run_state.news.change, plan)
        who = strictest([self.children.answered_by, *(child.answered_by for child in children)])
        outside = self.children.reads_outside or any(child.reads_outside for child in children)
        self._record(answered_by=who, reads_outside=outside)
        run = run_state.run
        run_state.update(
            exposed=run.exposed or any(child.exposed for child in children),
            reads_outside=run.reads_outside or outside,
            role=min([run.role, *(child.role for child in children)]),
            answered_by=strictest([run.answered_by, who]),
        )
