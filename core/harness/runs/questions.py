"""What a run asks of people, as requests: a node's question, and an owner's approval."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from core.base.chat import inline
from core.base.conversation import DirectChat
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.harness.runs.records import Actor, NodeRecord, Question, Run
from core.requests.approvals import Approval, Approvals, Resource
from core.requests.request import OWNERS, Answerers, Request, RequestKind, Waiter


@dataclass(frozen=True)
class OpenQuestion:
    """What a plain message is compared with. The text, which can be long, stays with the node."""

    run_id: str
    node: str
    number: int
    options: tuple[str, ...]


RUN_QUESTION = RequestKind("run question", OpenQuestion)


def waiter_of(run: Run, node: str = "") -> Waiter:
    """Describe a node, or the run itself, as what waits for a request."""
    return Waiter(f"run/{run.id}/{node}", run.conversation)


def request_for(run: Run, node: str, question: Question) -> Request[OpenQuestion]:
    """Make the request that is open for as long as the node waits for an answer."""
    return Request(
        RUN_QUESTION,
        f"{run.id}/{node}#{question.number}",
        OpenQuestion(run.id, node, question.number, question.options),
        waiter_of(run, node),
        None if question.goes_to_owner(run) else run.target,
        answerers_of(question.answered_by, run),
    )


def answerers_of(answered_by: str, run: Run) -> Answerers:
    """Say whom `answered_by` means. If no one person started the run, its whole chat did."""
    if answered_by == "owner":
        return OWNERS
    # A member's own chat has one person, even if the account that started the run has left it.
    is_alone = isinstance(run.conversation, DirectChat)
    if answered_by == "starter" and run.asker and not is_alone:
        return Answerers(Role.OWNER, (run.asker,))
    return Answerers(Role.MEMBER)


def require_answerer(answerers: Answerers, actor: Actor) -> None:
    """Raise `Problem` unless the actor is one of them."""
    if not actor.is_among(answerers):
        key = "harness.starter_answers" if answerers.people else "harness.owner_answers"
        raise Problem(Text(key))


def require_steerer(questions: Mapping[str, str], run: Run, actor: Actor) -> None:
    """Raise `Problem` unless the actor may answer all these questions, as `Plan` gives them."""
    for node, answered_by in questions.items():
        answerers = answerers_of(answered_by, run)
        if actor.is_model:
            raise Problem(Text("harness.person_steers", question=inline(node)))
        if not actor.is_among(answerers):
            key = "harness.starter_steers" if answerers.people else "harness.owner_steers"
            raise Problem(Text(key, question=inline(node)))


def strictest(answered_by: Iterable[str]) -> str:
    """Pick the `answered_by` that the fewest people meet. "" stands for no question."""
    return max(answered_by, key=("", "anyone", "starter", "owner").index, default="")


def asked_by_children(nodes: Mapping[str, NodeRecord]) -> dict[str, str]:
    """Give the nodes whose children have questions, as `Plan.questions` gives its own."""
    parents = ((node, record.children) for node, record in nodes.items())
    return {node: each.answered_by for node, each in parents if each and each.answered_by}


def approval_to_run(graph: str, *, is_sensitive: bool) -> Approval:
    """Describe a run of this graph as something to approve."""
    what = Text("harness.approve_run", graph=inline(graph))
    return Approval(what, f"graph {graph}", resource=Resource("graphs", graph, is_sensitive))


async def obtain(
    approvals: Approvals, run: Run, node: str, key: str, approval: Approval, shown: str
) -> None:
    """Wait for an approval, which `key` finds again after a restart. A denial is a `ToolError`."""
    waiter, chats = waiter_of(run, node), [run.target] if run.target else []
    await approvals.obtain(f"{waiter.id} {key}", approval, shown, waiter, chats)
