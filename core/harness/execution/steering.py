"""What an answer, a repair or a cancellation does to a run."""

import dataclasses

from core.base.chat import inline
from core.base.conversation import is_a_groups
from core.base.texts import Text
from core.harness.definition.calls import WHAT_IS_RUN
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.job import Failed
from core.harness.execution.running_nodes import RunningNodes
from core.harness.execution.state import RunState
from core.harness.runs.records import SETTLED, UNFINISHED, NodeRecord, Order, Push, State
from core.store import audit

_AUDITED = {
    "reply": "answered",
    "inject": "instructed",
    "retry": "retried",
    "rollback": "rolled back",
    "cancel": "cancelled",
}
_LONGEST_AUDITED = 200


class Steering:
    """Carries out one run's orders, one at a time. Its executor then commits what has changed."""

    def __init__(self, needs: Dependencies, run_state: RunState, running: RunningNodes) -> None:
        self._needs, self._state, self._running = needs, run_state, running

    async def obey(self, order: Order) -> Text | None:
        """Carry out an order, or say why it has nothing to do."""
        if order.push and order.actor.exposed:
            self._state.update(exposed=True)
        if order.route:
            return self._pass_down(order)
        failed = [node for node, record in self._unchanged(order).items() if record.has_failures]
        if order.kind == "retry" and failed and not order.safe_only:
            await self._mend(order, failed)
        elif order.kind == "rollback" and order.configs and not self._is_stale(order):
            await self._mend(order, list(order.configs))
        why = self._cancel(order) if order.kind == "cancel" else self._steer(order, failed)
        if not (why or order.by_parent):
            self._audit(order)
        return why

    async def _mend(self, order: Order, nodes: list[str]) -> None:
        """Take on the configurations that an order brings for these nodes."""
        configs = {n: order.configs[n] for n in nodes if n in order.configs}
        before = self._state.plan.graph.nodes
        plan = await self._state.revise(lambda plan: plan.mended(configs, order.env))
        self._needs.store.keep(self._state.news.change, plan)
        for node, config in configs.items():
            if any(config.get(key) != before[node].config.get(key) for key in WHAT_IS_RUN):
                self._state.edit(node).children = None

    def _audit(self, order: Order) -> None:
        run, words = self._state.run, self._state.mask.text(order.push.text) if order.push else ""
        detail = ": ".join(filter(None, [", ".join(order.attempts), words]))[:_LONGEST_AUDITED]
        who, action, shared = order.actor.signature, _AUDITED[order.kind], is_a_groups(run.space)
        subject = f"run {run.id} of {run.graph}{f' in {run.space.key}' if shared else ''}"
        audit.record(self._state.news.change, who, action, subject, detail, for_admins=shared)

    def _unchanged(self, order: Order) -> dict[str, NodeRecord]:
        """Give the order's nodes that are still in the attempt that its actor saw."""
        nodes, seen = self._state.nodes, order.attempts.items()
        return {node: nodes[node] for node, attempt in seen if nodes[node].attempt == attempt}

    def _is_stale(self, order: Order) -> bool:
        return any(self._state.nodes[n].changed_after(order.run_attempt) for n in order.attempts)

    def _cancel(self, order: Order) -> Text | None:
        run_state = self._state
        if run_state.run.state in (State.COMPLETED, State.CANCELLED):
            return Text("harness.over", id=run_state.run.id)
        unfinished = [  # After a restart, one whose agent was at work is READY until it has a slot.
            node
            for node, each in run_state.nodes.items()
            if each.state in UNFINISHED or each.suspension is not None
        ]
        self._running.abandon(run_state.nodes)
        error = run_state.words(Text("harness.cancelled"))
        for node in unfinished:  # A parent that has timed out may take them up again.
            run_state.fail(
                node, Failed(error, order.by_parent and self._running.is_safe_to_stop(node))
            )
        if run_state.run.parent and not order.by_parent:
            run_state.update(error=error)
        run_state.due.clear()
        self._state.update(state=State.CANCELLED)
        return None

    def _steer(self, order: Order, failed: list[str]) -> Text | None:
        run_state, run = self._state, self._state.run
        node = next(iter(order.attempts), "")
        if order.kind == "reply" and not any(
            each.question for each in self._unchanged(order).values()
        ):
            return Text("harness.not_waiting", node=inline(node), id=run.id)
        if order.push and run_state.has_collected(node, order.push):
            return Text("asking.answered_already")
        if order.kind == "retry" and not failed and run.state is not State.CANCELLED:
            return Text("harness.nothing_failed", id=run.id)
        if self._is_stale(order):
            return Text("harness.stale", node=inline(node), id=run.id)
        self._take_up(order)
        by = order.actor.display_name
        if order.push:
            self._push(node, order.push)
        elif order.kind == "retry":
            for each in failed:
                self._clear_after(each, by)
                run_state.retry(each, safe_only=order.safe_only)
        else:
            self._clear(run_state.plan.graph.downstream(*order.attempts), by)
        run_state.reschedule(self._running.active)
        return None

    def _pass_down(self, order: Order) -> Text | None:
        """Hand on an order that is for a child, and have the child's node wait for it."""
        run_state, hop, actor = self._state, order.route[0], order.actor
        record, is_reply = run_state.nodes[hop.node], order.kind == "reply"
        children, is_waiting = record.children, record.suspension is not None
        has_ended = record.state in (*SETTLED, State.ERROR)
        if not children or children.batch != hop.batch or (is_reply and has_ended):
            return Text("harness.left_behind", id=hop.child, root=run_state.run.root)
        self._take_up(order)
        run_state.edit(hop.node).children = dataclasses.replace(children, asking=False)
        if not (is_waiting or is_reply):
            self._running.stop(hop.node)
            self._clear_after(hop.node, actor.display_name)
            run_state.reopen(hop.node)
            run_state.reschedule(self._running.active)
        elif not is_reply:  # It may be about to end with the child as it was.
            self._running.restart_wait(hop.node)
        actor = dataclasses.replace(actor, waits=False)
        rest = dataclasses.replace(order, actor=actor, route=order.route[1:], needs_approval=False)
        self._needs.store.add_order(self._state.news.change, hop.child, rest)
        return None

    def _take_up(self, order: Order) -> None:
        """Begin the run's next attempt."""
        run, actor = self._state.run, order.actor
        has_words = order.push and not order.push.is_option
        self._state.update(
            steered=run.steered + 1,
            awaited_by=run.awaited_by + actor.waiting,
            role=min(run.role, actor.rights) if has_words else run.role,
            depth=max(run.depth, actor.depth),
            revivals=run.revivals + (run.state not in UNFINISHED),
            state=State.RUNNING,
            ended=None,
            error="",
        )

    def _push(self, node: str, push: Push) -> None:
        """Run a node again with a reply or an instruction."""
        run_state = self._state
        run_state.log(node, f"> {push.text}")
        if run_state.collect(node, push):
            return
        if run_state.nodes[node].suspension is not None:
            record = run_state.edit(node)
            record.pushed, record.since = (*record.pushed, push), run_state.run.attempt
            self._running.restart_wait(node)
            return
        self._running.stop(node)
        self._clear_after(node, push.by)
        run_state.reopen(node, push)

    def _clear_after(self, node: str, by: str) -> None:
        """Clear what has followed from a node that is about to run again."""
        if self._state.nodes[node].state in SETTLED:
            self._clear(self._state.plan.graph.downstream(node)[1:], by)

    def _clear(self, nodes: list[str], by: str) -> None:
        self._running.abandon(nodes)
        self._state.clear(nodes, by)
