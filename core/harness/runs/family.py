"""The way from a run to its children, for an operation that reaches from one to the other."""

from collections.abc import Iterable, Mapping

from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.definition.plan import Plan
from core.harness.runs.questions import asked_by_children, require_steerer, when_retried
from core.harness.runs.records import Actor, Hop, NodeRecord, Order, Run, State
from core.harness.runs.store import RunStore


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
        if not (parent := await store.run(link.run)):
            raise Problem(Text("harness.unknown_run", id=link.run))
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
        if not answers_a_question:
            changes = order.kind in ("inject", "rollback")
            guards = _guards(plan, nodes, link.node, changes)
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
    guards = when_retried(plan.questions_before(failed, asked_by_children(nodes)))
    require_steerer(guards, nodes, run, actor, settings)
    if actor.role is Role.OWNER and not actor.is_model:
        return
    for node in failed:
        if nodes[node].state is State.COMPLETED:
            require_steerer(_guards(plan, nodes, node, True), nodes, run, actor, settings)
        if (children := nodes[node].children) and children.answered_by:
            for child in await store.children.of((run.id, node, children.batch)):
                if child.state is not State.COMPLETED:
                    its = await store.nodes(child, await store.plan(child))
                    errors = (name for name in its if its[name].state is State.ERROR)
                    await require_retrier(store, child, its, errors, actor, settings)


def _guards(
    plan: Plan, nodes: Mapping[str, NodeRecord], node: str, changes: bool
) -> dict[str, str]:
    """Give the questions that are passed by when a node waits for its children again."""
    below = asked_by_children(nodes)
    if nodes[node].state is State.COMPLETED:  # What follows it is repeated, on the same answers.
        return plan.questions_bypassed(node, below) | {n: below[n] for n in below if n == node}
    return plan.questions_bypassed(node, below) if changes else plan.questions_before([node], below)
