"""One run in memory: every change of its nodes' states, and what of that is not stored yet."""

import dataclasses
import json
import time
from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from core.agent.markup import clipped
from core.base.messages import Json
from core.config.secrets import Secrets
from core.harness.definition.plan import Plan
from core.harness.execution.job import Done, Failed, NeedsAnswer, Result, Suspended
from core.harness.execution.scheduler import Schedule, Steps
from core.harness.runs.large_values import size_up_to
from core.harness.runs.masking import Mask
from core.harness.runs.questions import strictest
from core.harness.runs.records import (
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

_LONGEST_LINE = 4000
_LONGEST_QUESTION = 50_000
_SHOWN_INPUTS = 3000
_SHOWN_ANSWER = 500
_HEAVY = 2**20


@dataclass
class News:
    """What has changed since the last commit."""

    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    lines: dict[str, deque[LogLine]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    no_longer_asking: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    size: int = 0  # Of the new outputs, roughly.

    @property
    def is_heavy(self) -> bool:
        return self.size > _HEAVY


@dataclass
class RunState:
    """A run and its nodes. No method waits, so between any two calls it is consistent."""

    run: Run
    plan: Plan
    inputs: Json
    nodes: dict[str, NodeRecord]
    secrets: Secrets
    touched: Callable[[], object]  # Hears that there is something to store.
    news: News = field(default_factory=News)
    due: deque[str] = field(default_factory=deque)

    @property
    def mask(self) -> Mask:
        """Give what hides this run's secrets."""
        return Mask(self.plan.graph.env, self.secrets)

    def shown_to_approver(self, order: Order | None) -> str:
        """Give the run's inputs, and whatever a node is about to be told."""
        pushes = {node: self.nodes[node].pushed[-1:] for node in self.due}
        if order and order.push:
            pushes |= dict.fromkeys(order.attempts, (order.push,))
        inputs = json.dumps(self.mask.values(self.inputs), ensure_ascii=False, indent=2)
        told = [f"{node}: {push.text}" for node, latest in pushes.items() for push in latest]
        return clipped(self.mask.text("\n".join([inputs, *told])), _SHOWN_INPUTS)

    def edit(self, node: str) -> NodeRecord:
        """Give a node's record, which the next commit will store."""
        record = self.news.nodes[node] = self.nodes[node]
        self.touched()
        return record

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

    def conclude(self, node: str, result: Done | Failed | NeedsAnswer) -> None:
        """Complete a node, fail it, or have it wait for an answer."""
        if isinstance(result, Failed):
            self.fail(node, result.error)
        elif isinstance(result, NeedsAnswer):
            self._ask(node, result.question)
        else:
            self._leave(node, State.COMPLETED).outputs = dict(result.outputs)
            self.news.size += size_up_to(_HEAVY, result.outputs)
            if result.files:
                self.news.files[node] = result.files
                self.log(node, "\n".join(result.files))
            self._take(self._schedule.after(node, set(result.outputs)))

    def approve(self, node: str, digest: str) -> None:
        """Let the node's next attempt take the action that an owner has approved."""
        record = self.edit(node)
        record.approved += (digest,)
        record.attempt += 1

    def suspend(self, node: str, result: Suspended) -> None:
        """Have a node wait for something other than an answer."""
        record = self._leave(node, State.WAITING)
        record.waits_for, record.suspension = result.on, result.details

    def resume(self, node: str, outcome: Json) -> None:
        """Make a suspended node READY for the attempt that takes what it has waited for."""
        details = self.nodes[node].suspension or {}
        self.reopen(node).resumed = details | outcome

    def fail(self, node: str, error: str) -> None:
        """Make a node ERROR."""
        record = self._leave(node, State.ERROR)
        record.error = self.news.errors[node] = self.mask.text(error)[:_LONGEST_LINE]
        self.log(node, f"ERROR: {error}")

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
            if node in self.plan.questions and record.pushed:
                last = record.pushed[-1]
                answer = clipped(self.mask.text(last.text), _SHOWN_ANSWER)
                record.earlier = EarlierAnswer(answer, last.by, by)
            elif record.earlier:
                record.earlier = dataclasses.replace(record.earlier, cleared_by=by)
            record.life += 1
            record.pushed, record.seconds, record.tokens, record.waits_for = (), 0, 0, ""

    def log(self, node: str, text: str) -> None:
        """Add a line to a node's log."""
        self.edit(node).logged += 1
        line = LogLine(node, time.time(), self.mask.text(text)[:_LONGEST_LINE])
        self.news.lines.setdefault(node, deque(maxlen=MOST_LOG_LINES)).append(line)

    def _ask(self, node: str, question: Question) -> None:
        words = question.text, question.context, *question.options
        text, context, *options = (self.mask.text(each)[:_LONGEST_QUESTION] for each in words)
        record = self._leave(node, State.WAITING)
        guards = {} if node in self.plan.questions else self.plan.questions_before([node])
        who = strictest([question.answered_by, *guards.values()])
        record.question = self.news.questions[node] = Question(
            text, context, tuple(options), who, record.attempt + 1, record.earlier
        )

    def _leave(self, node: str, state: State) -> NodeRecord:
        record = self.edit(node)
        if record.started:
            record.seconds += max(0, time.time() - record.started)
        if record.question:
            self.news.no_longer_asking.add(node)
        self.news.questions.pop(node, None)
        self.news.errors.pop(node, None)
        record.state, record.started, record.begun = state, None, False
        record.since = self.run.attempt
        record.outputs, record.error, record.question = {}, "", None
        record.approved, record.suspension, record.resumed = (), None, None
        return record

    def _take(self, steps: Steps) -> None:
        self.due += steps.start
        for node in steps.skip:
            self._leave(node, State.SKIPPED)
