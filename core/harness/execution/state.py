"""One run in memory: every change of its nodes' states, and what of that is not stored yet."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from core.base.messages import Json
from core.config.secrets import Secrets
from core.harness.definition.plan import Plan
from core.harness.execution.job import Result
from core.harness.execution.scheduler import Schedule, State, Steps, wired_inputs
from core.harness.runs.masking import Mask
from core.harness.runs.records import LogLine, NodeRecord, Push, Question, Run
from core.harness.runs.store import MOST_LOG_LINES

_LONGEST_LINE = 4000
_LONGEST_QUESTION = 50_000


@dataclass
class News:
    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    lines: dict[str, deque[LogLine]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    no_longer_asking: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


class RunState:
    """No method waits, so a snapshot taken between any two of them is consistent."""

    def __init__(
        self,
        run: Run,
        plan: Plan,
        inputs: Json,
        nodes: dict[str, NodeRecord],
        secrets: Secrets,
        touched: Callable[[], object],
    ) -> None:
        self.run, self.plan, self.inputs, self.nodes = run, plan, inputs, nodes
        self.news = News()
        self.due: deque[str] = deque()
        self._secrets, self._touched = secrets, touched

    @property
    def mask(self) -> Mask:
        return Mask(self.plan.graph, self._secrets)

    def without_keys(self, text: str) -> str:
        """For a model: the service's secrets are masked, but not what the graph chose to send."""
        return self._secrets.mask(text)

    def edit(self, node: str) -> NodeRecord:
        record = self.news.nodes[node] = self.nodes[node]
        self._touched()
        return record

    def reschedule(self) -> None:
        """Before anything runs, and after any node has become READY again."""
        self._schedule = Schedule(self.plan.graph, self.plan.required, self.nodes)
        self.due.clear()
        self._take(self._schedule.steps)

    def begin(self, node: str) -> None:
        record = self.edit(node)
        record.state, record.started = State.RUNNING, record.started or time.time()

    def finish(self, node: str, result: Result) -> None:
        for line in result.log:
            self.log(node, line)
        self.nodes[node].tokens += result.tokens
        if result.error is not None:
            self.fail(node, result.error)
            return
        self._leave(node, State.COMPLETED).outputs = result.outputs
        if result.files:
            self.news.files[node] = result.files
            self.log(node, "\n".join(result.files))
        self._take(self._schedule.after(node, result.outputs))

    def fail(self, node: str, error: str) -> None:
        record = self._leave(node, State.ERROR)
        record.error = self.news.errors[node] = self.mask.text(error)[:_LONGEST_LINE]
        self.log(node, f"ERROR: {error}")

    def ask(self, node: str, question: Question) -> None:
        words = question.text, question.context, *question.options
        text, context, *options = (self.mask.text(each)[:_LONGEST_QUESTION] for each in words)
        record = self._leave(node, State.WAITING)
        record.question = self.news.questions[node] = dataclasses.replace(
            question, text=text, context=context, options=tuple(options), number=record.attempt + 1
        )

    def remark(self, node: str, text: str) -> None:
        """For the chat as well as the log."""
        self.log(node, text)
        self.news.remarks.append(self.mask.text(text))

    def reopen(self, node: str, push: Push | None = None) -> NodeRecord:
        """Make it READY for another attempt. It keeps what it has been told, and its history."""
        record = self._leave(node, State.READY)
        record.attempt += 1
        record.pushed += (push,) if push else ()
        self.news.files.pop(node, None)
        return record

    def clear(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            record = self.reopen(node)
            record.life += 1
            record.pushed, record.seconds, record.tokens = (), 0, 0

    def log(self, node: str, text: str) -> None:
        self.edit(node).logged += 1
        line = LogLine(node, time.time(), self.mask.text(text)[:_LONGEST_LINE])
        self.news.lines.setdefault(node, deque(maxlen=MOST_LOG_LINES)).append(line)

    def _leave(self, node: str, state: State) -> NodeRecord:
        record = self.edit(node)
        if record.started:
            record.seconds += max(0, time.time() - record.started)
        if record.question:
            self.news.no_longer_asking.add(node)
        self.news.questions.pop(node, None)
        self.news.errors.pop(node, None)
        record.state, record.started, record.begun = state, None, False
        record.outputs, record.error, record.question = {}, "", None
        return record

    def _take(self, steps: Steps) -> None:
        self.due += steps.start
        for node in steps.skip:
            self._leave(node, State.SKIPPED)


def inputs_of(plan: Plan, node: str, nodes: dict[str, NodeRecord], given: Json) -> Json:
    """`given` are the run's own."""
    if plan.graph.nodes[node].type == "task_input":
        return given
    return plan.presets[node] | wired_inputs(plan.graph, node, nodes)


def output_nodes(plan: Plan) -> list[str]:
    return [node.id for node in plan.graph.nodes.values() if node.type == "task_output"]


def outputs_of(plan: Plan, nodes: dict[str, NodeRecord]) -> Json:
    """The run's."""
    return {name: v for node in output_nodes(plan) for name, v in nodes[node].outputs.items()}
