"""The way from a run to its children, for an operation that reaches from one to the other."""

import contextlib
from collections.abc import Iterable, Mapping

from core.base.chat import inline
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.definition.calls import graphs_named, is_named_by_wire
from core.harness.definition.library import Graphs, may_run
from core.harness.definition.plan import Plan
from core.harness.runs.questions import (
    asked_by_children,
    may_answer,
    require_steerer,
    strictest,
    when_retried,
)
from core.harness.runs.records import UNFINISHED, Actor, Hop, NodeRecord, Order, Parent, Run, State
from core.harness.runs.store import RunStore


async def questions_below(graphs: Graphs, plan: Plan) -> tuple[tuple[str, str], ...]:
    """Work out `Run.asks_below` from the graphs' files, however deep they name one another."""
    named = graphs_named(plan)
    asked = {name: await _strictest_in(graphs, name) for name in set(named.values())}
    return tuple((node, asked[name]) for node, name in named.items() if asked[name])


async def _strictest_in(graphs: Graphs, name: str) -> str:
    who, waiting, seen = "", {name}, set[str]()
    while waiting:
        seen.add(name := waiting.pop())
        with contextlib.suppress(Problem):  # The node that names it will say so.
            plan = await graphs.written_plan(name)
            who = strictest([who, *plan.questions.values()])
            waiting |= set(graphs_named(plan).values()) - seen
    return who


async def route_to(
    store: RunStore, run: Run, order: Order, settings: Settings
) -> tuple[Run, tuple[Hop, ...]]:
    """Give a run's root, and the way from there. The order takes up each node on the way again.

    Raises `Problem` if one of those has left the child behind, or the actor may not steer it.
    """
    if run.parent and not run.admitted:  # Its inputs were wrong, so it never began.
        raise Problem(Text.lines([run.error]))
    route: tuple[Hop, ...] = ()
    is_reply = order.kind == "reply"
    answers_a_question = is_reply and set(order.attempts) <= set((await store.plan(run)).questions)
    while link := run.parent:
        parent = await _parent(store, link)
        plan = await store.plan(parent)
        nodes = await store.nodes(parent, plan)
        children, batch = nodes[link.node].children, (link.run, link.node, link.batch)
        has_rounds = plan.graph.nodes[link.node].type == "subgraph"
        if (
            not children
            or children.batch != link.batch
            or (has_rounds and link.position != children.total - 1)
            or await store.children.latest_at(batch, link.position) != run.id
        ):
            raise Problem(Text("harness.left_behind", id=run.id, root=run.root))
        is_closed = not may_run(settings, order.actor.role, order.actor.space, run.graph)
        if is_closed and run.state not in UNFINISHED and is_named_by_wire(plan, link.node):
            what = {"graph": inline(run.graph), "id": parent.id, "node": inline(link.node)}
            raise Problem(Text("harness.closed_child", **what))
        if not answers_a_question:
            changes = order.kind in ("inject", "rollback")
            guards = _guards(parent, plan, nodes, link.node, changes)
            guards = (
                when_retried(guards)
                if order.kind == "retry" and nodes[link.node].state is not State.COMPLETED
                else guards
            )
            require_steerer(guards, nodes, parent, order.actor, settings)
        route, run = (Hop(link.node, link.batch, run.id), *route), parent
    return run, route


async def require_retrier(
    store: RunStore,
    run: Run,
    nodes: Mapping[str, NodeRecord],
    failed: Iterable[str],
    actor: Actor,
    settings: Settings,
) -> None:
    """Raise `Problem` unless the actor may retry these nodes, and what has failed below them."""
    plan, failed = await store.plan(run), list(failed)
    guards = when_retried(plan.questions_before(failed, asked_by_children(run, nodes)))
    require_steerer(guards, nodes, run, actor, settings)
    if actor.role is Role.OWNER and not actor.is_model:
        return
    for node in failed:
        if nodes[node].state is State.COMPLETED:
            require_steerer(_guards(run, plan, nodes, node, True), nodes, run, actor, settings)
        if (children := nodes[node].children) and children.answered_by:
            for child in await store.children.of((run.id, node, children.batch)):
                if child.state is not State.COMPLETED:
                    its = await store.nodes(child, await store.plan(child))
                    errors = (name for name in its if its[name].state is State.ERROR)
                    await require_retrier(store, child, its, errors, actor, settings)


async def require_canceller(store: RunStore, run: Run, actor: Actor, settings: Settings) -> None:
    """Raise `Problem` if a parent would go on without an answer that is not the actor's to give."""
    if not run.answered_by or not run.parent:
        return
    plan = await store.plan(run)
    nodes = await store.nodes(run, plan)
    questions = (plan.questions | asked_by_children(run, nodes)).items()
    if not actor.is_model and all(
        may_answer(who, nodes[node], run, actor, settings) for node, who in questions
    ):
        return
    while link := run.parent:
        plan = await store.plan(run := await _parent(store, link))
        has_items = plan.graph.nodes[link.node].type == "for_each"
        if plan.handles_errors(link.node) or (has_items and plan.is_wired(link.node, "errors")):
            raise Problem(Text("harness.cancel_passes", root=run.root))


async def _parent(store: RunStore, link: Parent) -> Run:
    if not (parent := await store.run(link.run)):
        raise Problem(Text("harness.unknown_run", id=link.run))
    return parent


def _guards(
    run: Run, plan: Plan, nodes: Mapping[str, NodeRecord], node: str, changes: bool
) -> dict[str, str]:
    """Give the questions that are passed by when a node waits for its children again."""
    below = asked_by_children(run, nodes)
    if nodes[node].state is State.COMPLETED:  # What follows it is repeated, on the same answers.
        return plan.questions_bypassed(node, below) | {n: below[n] for n in below if n == node}
    return plan.questions_bypassed(node, below) if changes else plan.questions_before([node], below)
