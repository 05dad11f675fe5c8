"""One run in memory: every change of its nodes' states, and what of that is not stored yet."""

import asyncio
import dataclasses
import json
import time
from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from core.agent.markup import clipped
from core.base.messages import Json
from core.base.texts import Text
from core.config.secrets import Secrets
from core.harness.definition.plan import Plan
from core.harness.execution.job import Ending, Failed, NeedsAnswer, NeedsTime, Result, Suspended
from core.harness.execution.scheduler import Schedule, Steps
from core.harness.execution.wakeups import Times
from core.harness.node_types.schema import ON_ERROR
from core.harness.runs.large_values import size_up_to
from core.harness.runs.masking import Mask
from core.harness.runs.questions import asked_by_children, strictest
from core.harness.runs.records import (
    EACH_OF,
    ONE_OF,
    EarlierAnswer,
    LogLine,
    NodeRecord,
    Order,
    Push,
    Question,
    Run,
    State,
)
from core.harness.runs.store import MOST_LOG_LINES
from core.store.database import Change

_LONGEST_LINE = 4000
_LONGEST_NOTE = 200
_LONGEST_QUESTION = 50_000
_SHOWN_INPUTS = 3000
_SHOWN_ANSWER = 500
_HEAVY = 2**20
_GRACE_SECONDS = 10


@dataclass
class News:
    """What has changed since the last commit."""

    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    lines: dict[str, deque[LogLine]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    reminders: dict[str, Question] = field(default_factory=dict)
    no_longer_asking: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    size: int = 0  # Of the new outputs, roughly.
    change: Change = field(default_factory=Change)  # What else is stored together with it.

    @property
    def is_heavy(self) -> bool:
        return self.size > _HEAVY


@dataclass
class RunState:
    """A run and its nodes. No method waits midway, so between any two calls it is consistent."""

    run: Run
    plan: Plan
    inputs: Json
    nodes: dict[str, NodeRecord]
    secrets: Secrets
    touched: Callable[[], object]  # Hears that there is something to store.
    words: Callable[[Text], str]  # Renders in the language of the run's chat.
    news: News = field(default_factory=News)
    due: deque[str] = field(default_factory=deque)
    times: Times = field(default_factory=Times)  # Each node's `next_time`.
    _put_off: set[tuple[str, float | None]] = field(default_factory=set)

    def __post_init__(self) -> None:
        for node, record in self.nodes.items():
            self.times.set(node, record.next_time)

    @property
    def mask(self) -> Mask:
        """Give what hides this run's secrets."""
        return Mask(self.plan.graph.env, self.secrets)

    def shown_to_approver(self, order: Order | None) -> str:
        """Give the run's inputs, and whatever a node is about to be told."""
        pushes = {node: self.nodes[node].pushed[-1:] for node in self.due}
        if order and order.push:
            pushes |= dict.fromkeys(order.attempts, (order.push,))
        told = [f"{node}: {push.text}" for node, latest in pushes.items() for push in latest]
        return self.shown(self.inputs, *told)

    def shown(self, inputs: Json, *lines: str) -> str:
        """Write inputs, and lines after them, for whoever is asked to approve."""
        written = json.dumps(self.mask.values(inputs), ensure_ascii=False, indent=2)
        return clipped(self.mask.text("\n".join([written, *lines])), _SHOWN_INPUTS)

    def edit(self, node: str) -> NodeRecord:
        """Give a node's record, which the next commit will store."""
        record = self.news.nodes[node] = self.nodes[node]
        self.touched()
        return record

    def update(self, **fields: Any) -> None:
        """Change the run itself."""
        self.run = dataclasses.replace(self.run, **fields)
        self.touched()

    async def revise(self, revision: Callable[[Plan], Plan]) -> Plan:
        """Replace the plan by what a blocking call makes of it. Keep it with `news.change`."""
        while True:
            plan = await asyncio.to_thread(revision, before := self.plan)
            if self.plan is before:
                self.plan = plan
                self.update(version=plan.version)
                return plan

    def guard_of(self, node: str) -> str:
        """Give the strictest `answered_by` of the questions that a node is behind; "" for none."""
        below = asked_by_children(self.run, self.nodes)
        above = self.run.parent.behind if self.run.parent else ""
        return strictest([above, *self.plan.questions_before([node], below).values()])

    def is_fed_from_outside(self, node: str) -> bool:
        """Tell whether outside text can reach a node, in this run or through its parent."""
        parent = self.run.parent
        return bool(parent and parent.outside) or self.plan.is_fed_from_outside(node, self.nodes)

    def reschedule(self, active: Container[str]) -> None:
        """Work out which nodes are due, but for the `active`. Call it when one becomes READY."""
        self._schedule = Schedule(self.plan, self.nodes)
        start, skip = self._schedule.steps
        suspended = [
            node
            for node, record in self.nodes.items()
            if record.state is State.WAITING and record.suspension is not None
        ]
        self.due.clear()
        self._take(Steps([node for node in suspended + start if node not in active], skip))

    def begin(self, node: str) -> None:
        """Make a node RUNNING, and start its clock."""
        record = self.edit(node)
        record.state, record.started = State.RUNNING, record.started or time.time()

    def account(self, node: str, result: Result) -> None:
        """Add an attempt's log and tokens to the node's."""
        for line in result.log:
            self.log(node, line)
        self.edit(node).tokens += result.tokens

    def conclude(self, node: str, result: Ending) -> None:
        """Complete a node, deal with its failure, or have it wait for an answer or a time."""
        if isinstance(result, Failed):
            self._handle(node, result)
        elif isinstance(result, NeedsAnswer):
            self._ask(node, result.question, result.reminds)
            self._limit_wait(node, result.until)
        elif isinstance(result, NeedsTime):
            self._leave(node, State.WAITING)
            self._explain_wait(node, result.note)
            self._limit_wait(node, result.until)
        else:
            if result.files:
                self.news.files[node] = result.files
                self.log(node, "\n".join(result.files))
            self._complete(node, result.outputs)

    def wake(self, node: str) -> None:
        """Make a node due whose time to `wake` has come. A question of its is withdrawn."""
        resumed = self.nodes[node].resumed
        self.reopen(node).resumed = resumed
        self.due.append(node)

    def put_off(self, node: str) -> bool:
        """Give an answer that is on its way a moment to come before the node's time, but once."""
        if (key := (node, self.nodes[node].next_time)) in self._put_off:
            return False
        self._put_off.add(key)
        self.times.set(node, time.time() + _GRACE_SECONDS)
        return True

    def remind(self, node: str) -> None:
        """Remind those who have not answered a node's question, unless it is about to close."""
        record = self.edit(node)
        record.reminds = None
        self.times.set(node, ends := record.next_time)
        if record.question and (ends is None or ends > time.time()):
            self.news.reminders[node] = record.question
            self.log(node, self.words(Text("asking.reminded")))

    def has_collected(self, node: str, push: Push) -> bool:
        """Tell whether a node that collects has this person's reply already."""
        record = self.nodes[node]
        is_collecting = bool(record.question and record.question.collects)
        return is_collecting and any(each.identity == push.identity for each in record.pushed)

    def collect(self, node: str, push: Push) -> bool:
        """Keep a reply, and go on waiting, if it is not the last that the node waits for."""
        if not (question := self.nodes[node].question) or not question.collects:
            return False
        rest = tuple(each for each in question.people if each.identity != push.identity)
        if question.people and not rest:
            return False
        record = self.edit(node)
        record.pushed += (push,)
        record.question = dataclasses.replace(question, people=rest)
        self._count_replies(node)
        self.times.set(node, record.next_time)
        return True

    def has_tries_left(self, node: str) -> bool:
        return self.nodes[node].retried < self.plan.tries(node).retries

    def retry(self, node: str, *, safe_only: bool) -> None:
        """Make a failed node READY to start afresh, with all its `retries`. Its children stay."""
        record = self.reopen(node)
        record.retried = 0
        _begin_again(record, safe_only=safe_only)

    def approve(self, node: str, digest: str) -> None:
        """Let the node's next attempt take the action that an owner has approved."""
        record = self.edit(node)
        record.approved += (digest,)
        record.attempt += 1

    def suspend(self, node: str, result: Suspended) -> None:
        """Have a node wait for something other than an answer."""
        record = self._leave(node, State.WAITING)
        record.waits_for, record.suspension = result.on, result.details
        self._limit_wait(node)

    def resume(self, node: str, outcome: Json) -> None:
        """Make a suspended node READY for the attempt that takes what it has waited for."""
        details = self.nodes[node].suspension or {}
        self.reopen(node).resumed = details | outcome

    def fail(self, node: str, failure: Failed) -> None:
        """Make a node ERROR, whatever its `retries` and `on_error`."""
        self._leave(node, State.ERROR)
        self.news.errors[node] = self._note_failure(node, failure)

    def remark(self, node: str, text: str) -> None:
        """Log a line, and tell it to the chat too."""
        self.log(node, text)
        self.news.remarks.append(self.mask.text(text))

    def reopen(self, node: str, push: Push | None = None) -> NodeRecord:
        """Make it READY for another attempt. It keeps what it has been told, and its history."""
        record = self._leave(node, State.READY)
        record.attempt += 1
        record.pushed += (push,) if push else ()
        self.news.files.pop(node, None)
        return record

    def clear(self, nodes: Iterable[str], by: str) -> None:
        """Make nodes READY, as if they had never run. A question remembers its last answer."""
        for node in nodes:
            record = self.reopen(node)
            if self.plan.questions.get(node) not in (None, EACH_OF) and record.pushed:
                last = record.pushed[-1]
                answer = clipped(self.mask.text(last.text), _SHOWN_ANSWER)
                record.earlier = EarlierAnswer(answer, last.by, by)
            elif record.earlier:
                record.earlier = dataclasses.replace(record.earlier, cleared_by=by)
            record.life, record.retried, record.children = record.life + 1, 0, None
            record.pushed, record.seconds, record.tokens, record.waits_for = (), 0, 0, ""
            record.asked = ()

    def log(self, node: str, text: str) -> None:
        """Add a line to a node's log."""
        self.edit(node).logged += 1
        line = LogLine(node, time.time(), self.mask.text(text)[:_LONGEST_LINE])
        self.news.lines.setdefault(node, deque(maxlen=MOST_LOG_LINES)).append(line)

    def _complete(self, node: str, outputs: Json) -> None:
        self._leave(node, State.COMPLETED).outputs = dict(outputs)
        self.news.size += size_up_to(_HEAVY, outputs)
        self._take(self._schedule.after(node, set(outputs)))

    def _handle(self, node: str, failure: Failed) -> None:
        """Have a failed node tried again, or give its error to `on_error`, or else fail it."""
        tries, may_retry = self.plan.tries(node), self.has_tries_left(node)
        if may_retry and failure.retryable:
            record = self._leave(node, State.WAITING)
            self._note_failure(node, failure)
            record.retried += 1
            _begin_again(record, safe_only=True)
            record.wakes = time.time() + tries.retry_seconds
            self.times.set(node, record.wakes)
            count = {"number": record.retried, "of": tries.retries}
            note = Text("harness.retry", seconds=tries.retry_seconds, **count)
            self._explain_wait(node, self.words(note))
            return
        if self.plan.handles_errors(node):
            self._complete(node, {ON_ERROR: self.mask.text(failure.error)[:_LONGEST_LINE]})
            self._note_failure(node, failure)
        else:
            self.fail(node, failure)
        if may_retry:
            self.log(node, self.words(Text("harness.not_retried")))

    def _note_failure(self, node: str, failure: Failed) -> str:
        self.log(node, f"ERROR: {failure.error}")
        record = self.edit(node)
        record.error = self.mask.text(failure.error)[:_LONGEST_LINE]
        record.retryable = failure.retryable
        return record.error

    def _explain_wait(self, node: str, note: str) -> None:
        if note:
            self.edit(node).note = self.mask.text(note)[:_LONGEST_NOTE]
            self.log(node, note)

    def _limit_wait(self, node: str, until: float | None = None) -> None:
        """Start the `timeout` of a node that begins to wait, and have it woken at `until`."""
        record, timeout = self.edit(node), self.plan.tries(node).timeout
        if timeout:
            record.deadline = time.time() + timeout
        if until is not None:
            record.wakes, record.resumed = until, {"woke": until}
        self.times.set(node, record.next_time)

    def _ask(self, node: str, question: Question, reminds: float | None) -> None:
        mask = self.mask

        def shown(text: str) -> str:
            return mask.text(text)[:_LONGEST_QUESTION]

        record = self._leave(node, State.WAITING)
        guard = "" if node in self.plan.questions else self.guard_of(node)
        who = strictest([question.answered_by, "owner" if guard in (ONE_OF, EACH_OF) else guard])
        answered = {each.identity for each in record.pushed if question.collects}
        people = tuple(each for each in question.people if each.identity not in answered)
        is_direct = self.run.has_asked_directly or not all(each.is_here for each in people)
        self.update(has_asked=True, has_asked_directly=is_direct)
        record.asked, record.reminds = question.people, reminds
        record.question = self.news.questions[node] = dataclasses.replace(
            question,
            text=shown(question.text),
            context=shown(question.context),
            options=tuple(map(shown, question.options)),
            answered_by=who,
            number=record.attempt + 1,
            earlier=record.earlier,
            people=people,
        )
        if question.collects:
            self._count_replies(node)

    def _count_replies(self, node: str) -> None:
        record = self.edit(node)
        key = "asking.count_of" if record.asked else "asking.count"
        record.note = self.words(Text(key, count=len(record.pushed), total=len(record.asked)))

    def _leave(self, node: str, state: State) -> NodeRecord:
        record = self.edit(node)
        if record.started:
            record.seconds += max(0, time.time() - record.started)
        if record.question:
            self.news.no_longer_asking.add(node)
        self.news.questions.pop(node, None)
        self.news.reminders.pop(node, None)
        self.news.errors.pop(node, None)
        record.state, record.started, record.begun = state, None, False
        record.since = self.run.attempt
        record.outputs, record.error, record.question = {}, "", None
        record.approved, record.suspension, record.resumed = (), None, None
        record.wakes, record.deadline, record.retryable, record.note = None, None, False, ""
        record.reminds = None
        self.times.set(node, None)
        return record

    def _take(self, steps: Steps) -> None:
        self.due += steps.start
        for node in steps.skip:
            self._leave(node, State.SKIPPED)


def _begin_again(record: NodeRecord, *, safe_only: bool) -> None:
    """Have a node leave its agent behind, and begin another pass through its children."""
    record.life += 1
    if children := record.children:
        version = children.version if safe_only else ""
        record.children = dataclasses.replace(
            children, next=0, safe_only=safe_only, version=version, asking=False
        )
