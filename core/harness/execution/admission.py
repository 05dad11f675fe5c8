"""Asks an owner to approve a member's run, its revival, or an action of one of its nodes."""

import json

from core.agent.markup import clipped
from core.base.chat import inline
from core.base.errors import ToolError
from core.base.texts import Problem, Text
from core.harness.execution.state import RunState
from core.harness.runs.questions import waiter_of
from core.harness.runs.records import Order, Run
from core.requests.approval import Approval
from core.requests.approvals import Approvals

_SHOWN_INPUTS = 3000


def approval_to_run(graph: str) -> Approval:
    """Describe a run of this graph as something to approve."""
    return Approval(Text("harness.approve_run", graph=inline(graph)), f"graph {graph}")


async def obtain(
    approvals: Approvals, run: Run, node: str, key: str, approval: Approval, shown: str
) -> None:
    """Wait for an approval, which `key` finds again after a restart. A denial is a `ToolError`."""
    waiter, chats = waiter_of(run, node), [run.target] if run.target else []
    await approvals.obtain(f"{waiter.id} {key}", approval, shown, waiter, chats)


async def is_approved(
    approvals: Approvals, run_state: RunState, order: Order | None = None
) -> bool:
    """Ask whether the run may go, showing its inputs and whatever a node is to be told."""
    run, pushes = run_state.run, {node: run_state.nodes[node].pushed[-1:] for node in run_state.due}
    if order and order.push:
        pushes |= dict.fromkeys(order.attempts, (order.push,))
    inputs = json.dumps(run_state.mask.values(run_state.inputs), ensure_ascii=False, indent=2)
    told = [f"{node}: {push.text}" for node, latest in pushes.items() for push in latest]
    shown = clipped(run_state.mask.text("\n".join([inputs, *told])), _SHOWN_INPUTS)
    try:
        await obtain(approvals, run, "", str(run.revivals), approval_to_run(run.graph), shown)
    except (ToolError, Problem):
        return False
    return True
