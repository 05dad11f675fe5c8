"""What a run asks of people, as requests: a node's question, and an owner's approval."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from core.base.chat import inline
from core.base.conversation import DirectChat
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.runs.answers import read_reply
from core.harness.runs.records import (
    EACH_OF,
    ONE_OF,
    OWNER,
    Actor,
    NodeRecord,
    Person,
    Push,
    Question,
    Run,
)
from core.requests.approvals import Approval, Approvals, Resource
from core.requests.confirmations import Asker
from core.requests.request import OWNERS, Answer, Answerers, Request, RequestKind, Waiter
from core.requests.requests import Requests
from core.store.database import Change


@dataclass(frozen=True)
class OpenQuestion:
    """What a plain message is compared with. The text, which can be long, stays with the node."""

    run_id: str
    node: str
    number: int
    options: tuple[str, ...]
    named: bool = False  # Its answerers may answer from their direct chats.
    direct: tuple[str, ...] = ()  # Those of them who were asked there.


RUN_QUESTION = RequestKind("run question", OpenQuestion)


def waiter_of(run: Run, node: str = "") -> Waiter:
    """Describe a node, or the run itself, as what waits for a request."""
    return Waiter(f"run/{run.id}/{node}", run.conversation)


def confirmer_of(run: Run) -> Asker:
    """Say who confirms a node's action: the run's people, or else whoever set it going."""
    return Asker(run.target, run.people or tuple(filter(None, [run.author])))


def requests_for(run: Run, node: str, question: Question) -> list[Request[OpenQuestion]]:
    """Make a question's requests: one, or one for each person from whom it collects."""
    apart = [
        request_for(run, node, question, each) for each in question.people if question.collects
    ]
    return apart or [request_for(run, node, question)]


def request_for(
    run: Run, node: str, question: Question, person: Person | None = None
) -> Request[OpenQuestion]:
    """Make the request that is open while the node waits for an answer, or for this person's."""
    people = (person,) if person else question.people
    direct = tuple(each.identity for each in people if not each.is_here)
    answerers = answerers_of(question.answered_by, run, people)
    if question.collects:
        answerers = _only(person) if person else Answerers(Role.MEMBER)
    return Request(
        RUN_QUESTION,
        f"{run.id}/{node}#{question.number}{f'/{person.identity}' if person else ''}",
        OpenQuestion(run.id, node, question.number, question.options, bool(people), direct),
        waiter_of(run, node),
        None if question.goes_to_owner(run) else run.target,
        answerers,
    )


def _only(person: Person) -> Answerers:
    return Answerers(Role.OWNER if person.identity == OWNER else None, (person.identity,))


def answerers_of(answered_by: str, run: Run, named: Sequence[Person] = ()) -> Answerers:
    """Say whom `answered_by` means. If no one person started the run, its whole chat did."""
    if answered_by in ("owner", EACH_OF):  # No one of the many can answer for them all.
        return OWNERS
    if answered_by == ONE_OF:
        return Answerers(Role.OWNER, tuple(each.identity for each in named))
    # A member's own chat has one person, even if the account that started the run has left it.
    is_alone = isinstance(run.conversation, DirectChat)
    if answered_by == "starter" and run.asker and not is_alone:
        return Answerers(Role.OWNER, (run.asker,))
    return Answerers(Role.MEMBER)


def identity_of(actor: Actor, settings: Settings) -> str:
    """Give the one identity that stands for all of an actor's accounts."""
    return OWNER if actor.role is Role.OWNER else settings.person(actor.identity)


def place_of(actor: Actor, people: Iterable[Person], run: Run, settings: Settings) -> Person | None:
    """Find the actor among the people of a question, unless they have since lost their place."""
    own = identity_of(actor, settings)
    person = next((each for each in people if settings.person(each.identity) == own), None)
    if person is None or own == OWNER:
        return person
    is_out = settings.is_blocked(actor.identity, run.space.key)
    is_out |= actor.role < Role.MEMBER and not person.is_guest
    is_out |= person.as_admin and not settings.manages(actor.identity)
    return None if is_out or actor.is_model else person


def may_answer(
    answered_by: str, record: NodeRecord, run: Run, actor: Actor, settings: Settings
) -> bool:
    """Tell whether the actor's word alone would settle a node's question."""
    if answered_by != ONE_OF or actor.role is Role.OWNER:
        return actor.is_among(answerers_of(answered_by, run))
    is_starter = identity_of(actor, settings) == settings.person(run.author)
    return not is_starter and bool(place_of(actor, record.asked, run, settings))


def require_answerer(
    answered_by: str, record: NodeRecord, run: Run, actor: Actor, settings: Settings
) -> None:
    """Raise `Problem` unless the actor `may_answer`."""
    if not may_answer(answered_by, record, run, actor, settings):
        if answered_by == ONE_OF:
            raise Problem(Text("asking.named_answer"))
        is_starters = bool(answerers_of(answered_by, run).people)
        raise Problem(Text("harness.starter_answers" if is_starters else "harness.owner_answers"))


def require_steerer(
    questions: Mapping[str, str],
    nodes: Mapping[str, NodeRecord],
    run: Run,
    actor: Actor,
    settings: Settings,
) -> None:
    """Raise `Problem` unless the actor may answer all these questions, as `Plan` gives them."""
    for node, answered_by in questions.items():
        if actor.is_model:
            raise Problem(Text("harness.person_steers", question=inline(node)))
        if not may_answer(answered_by, nodes[node], run, actor, settings):
            is_starters = bool(answerers_of(answered_by, run).people)
            key = "harness.starter_steers" if is_starters else "harness.owner_steers"
            raise Problem(Text(key, question=inline(node)))


def when_retried(questions: Mapping[str, str]) -> dict[str, str]:
    """Ease the questions that a retry is behind: it changes no answer that was collected."""
    return {node: "starter" if who == EACH_OF else who for node, who in questions.items()}


def strictest(answered_by: Iterable[str]) -> str:
    """Pick the `answered_by` that the fewest people meet. "" stands for no question."""
    order = "", "anyone", "starter", EACH_OF, ONE_OF, "owner"
    return max(answered_by, key=order.index, default="")


def asked_by_children(run: Run, nodes: Mapping[str, NodeRecord]) -> dict[str, str]:
    """Give the nodes whose children have questions, or would, as `Plan.questions` gives its own."""
    asked = dict(run.asks_below)
    for node, record in nodes.items() if run.children else ():
        if record.children and record.children.answered_by:
            asked[node] = strictest([asked.get(node, ""), record.children.answered_by])
    return asked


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


def settle_request(
    requests: Requests,
    settings: Settings,
    change: Change,
    actor: Actor,
    run: Run,
    node: str,
    record: NodeRecord,
    question: Question,
    push: Push,
) -> Push:
    """Settle the request that a reply answers, and give the reply as the node is to have it."""
    too_late = Text("harness.not_waiting", node=inline(node), id=run.id)
    person = place_of(actor, question.people, run, settings)
    if not question.collects:
        require_answerer(question.answered_by, record, run, actor, settings)
    elif any(settings.person(each.identity) == push.identity for each in record.pushed):
        raise Problem(Text("asking.answered_already"))
    elif question.people and not person:
        raise Problem(Text("asking.not_asked"))
    reply = read_reply(question, push.text)
    if person or not question.collects:  # The request of a whole chat stays open.
        request = request_for(run, node, question, person if question.collects else None)
        requests.answer(change, request, Answer(push.text, actor.identity), too_late)
    if person:
        push = dataclasses.replace(
            push, by=actor.name or person.name or push.by, identity=person.identity
        )
    return dataclasses.replace(push, is_option=reply.in_full in question.options)
