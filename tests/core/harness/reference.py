"""An evaluator of graphs that has no tasks, no disk and no real time, to compare runs with."""

from collections import Counter
from dataclasses import dataclass, field

from tests.fakes.runs import value_of

HUMAN = "human_intervention"
CALLERS = ("subgraph", "for_each")
UNFINISHED = ("RUNNING", "WAITING")


@dataclass
class World:
    """What a run and all its children have in common."""

    graphs: dict  # By name: the nodes in topological order, and the edges.
    player: object
    clock: object
    flaky: Counter
    calls: Counter = field(default_factory=Counter)
    reminders: int = 0


@dataclass
class Step:
    """Where one node stands."""

    kind: str
    config: dict
    state: str = "READY"
    outputs: dict = field(default_factory=dict)
    pushed: list = field(default_factory=list)
    retried: int = 0
    retryable: bool = False
    wakes: float | None = None
    deadline: float | None = None
    reminds: float | None = None
    sleeps: bool = False  # It is a delay or a question that waits for its own time, not a retry.
    children: list = field(default_factory=list)
    cursor: int = 0  # How many of its children this pass has started or retried.
    safe_only: bool = False

    def become(self, state, outputs=None):
        self.state, self.outputs, self.sleeps = state, outputs or {}, False
        self.wakes = self.deadline = self.reminds = None

    @property
    def waits_for_children(self):
        return self.kind in CALLERS and self.state == "WAITING" and self.wakes is None

    @property
    def asks(self):
        return self.kind == HUMAN and self.state == "WAITING" and (self.sleeps or not self.wakes)

    def children_in(self, *states):
        return [child for child in self.children if child.state in states]


class Reference:
    def __init__(self, world, graph, item=None, parent=None):
        nodes, edges = world.graphs[graph]
        self.world, self.item, self.parent, self.cancelled = world, item, parent, False
        self.steps = {each["id"]: Step(each["type"], each["config"]) for each in nodes}
        self.edges = [edge.replace(".", " ").split() for edge in edges]

    def having(self, *states):
        return [name for name, step in self.steps.items() if step.state in states]

    def family(self):
        below = (child for step in self.steps.values() for child in step.children)
        return [self, *(each for child in below for each in child.family())]

    def tagged(self, name):
        return f"{self.item}/{name}" if self.item else name

    def is_wired(self, name, port):
        return any(edge[:2] == [name, port] for edge in self.edges)

    @property
    def state(self):
        steps = self.steps.values()
        callers = [step for step in steps if step.waits_for_children]
        if self.cancelled:
            return "CANCELLED"
        if self.having("RUNNING") or any(step.children_in("RUNNING") for step in callers):
            return "RUNNING"
        if callers or any(step.asks for step in steps):
            return "WAITING"
        if self.having("WAITING"):
            return "RUNNING"
        return "ERROR" if self.having("ERROR") else "COMPLETED"

    # What happens by itself

    def settle(self):
        """The nodes are in topological order, so one pass does it."""
        for name, step in () if self.cancelled else self.steps.items():
            edges = [edge for edge in self.edges if edge[2] == name]
            settled = self.having("COMPLETED", "SKIPPED")
            is_due = step.state in ("READY", "RUNNING") or step.waits_for_children
            if not is_due or any(edge[0] not in settled for edge in edges):
                continue
            inputs, clash = {}, False
            for source, port, _, into in edges:
                if port in self.steps[source].outputs:
                    value = self.steps[source].outputs[port]
                    clash |= inputs.setdefault(into, value) != value and into != "trigger"
            empty = {edge[3] for edge in edges} - set(inputs)
            if (edges and not inputs) or empty & {"trigger", "need"}:
                step.become("SKIPPED")
            elif clash:
                self.fail(name, retryable=False)
            else:
                inputs.pop("trigger", None)
                self.execute(name, step, inputs)

    def execute(self, name, step, inputs):
        if step.kind == "task_input":
            step.become("COMPLETED", {"item": self.item})
        elif step.kind == "task_output":
            step.become("COMPLETED", inputs)
        elif step.kind == HUMAN and step.pushed:
            step.become("COMPLETED", {"human_reply": step.pushed[-1]})
        elif step.kind in (HUMAN, "delay", *CALLERS):
            if step.state == "READY":
                step.state, now = "WAITING", self.world.clock.now
                seconds = step.config.get("seconds") or step.config.get("deadline")
                step.wakes, step.sleeps = seconds and now + seconds, bool(seconds)
                step.reminds = step.config.get("remind") and now + step.config["remind"]
                step.deadline = step.config.get("timeout") and now + step.config["timeout"]
            if step.kind in CALLERS:
                self.call(name, step, inputs)
        else:
            self.play(name, step, inputs)

    def play(self, name, step, inputs):
        world, tagged = self.world, self.tagged(name)
        world.calls[tagged] += step.state == "READY"
        if tagged in world.player.gates:
            step.state = "RUNNING"
        elif tagged in world.player.failing:
            self.fail(name, retryable=False)
        elif world.flaky[tagged]:
            world.flaky[tagged] -= 1
            self.fail(name, retryable=True)
        else:
            value = value_of(tagged, inputs, step.pushed)
            step.become("COMPLETED", dict.fromkeys(step.config["fills"], value))

    def call(self, name, step, inputs):
        items = step.config.get("items") or [inputs.get("item") or step.config["item"]]
        for child in step.children:
            child.settle()
        while step.cursor < len(items) and len(step.children_in(*UNFINISHED)) < 2:
            if step.cursor == len(step.children):
                graph, item = step.config["graph"], items[step.cursor]
                step.children.append(Reference(self.world, graph, item, (self, name)))
            elif (child := step.children[step.cursor]).state in ("ERROR", "CANCELLED") and (
                child.is_retryable or not step.safe_only
            ):
                child.retry(child.having("ERROR"), safe_only=step.safe_only)
            step.children[step.cursor].settle()
            step.cursor += 1
        if step.children_in(*UNFINISHED):
            return
        failed = step.children_in("ERROR", "CANCELLED")
        retryable = any(child.is_retryable for child in failed)
        is_retried = retryable and step.retried < step.config.get("retries", 0)
        results = [None if each in failed else each.steps["out"].outputs for each in step.children]
        if failed and (is_retried or not self.is_wired(name, "errors")):
            self.fail(name, retryable)
        elif step.kind == "subgraph":
            step.become("COMPLETED", results[0])
        else:
            errors = [step.children.index(child) for child in failed]
            step.become("COMPLETED", {"results": results, "errors": errors})

    @property
    def is_retryable(self):
        failed = [self.steps[name] for name in self.having("ERROR")]
        return not failed or any(step.retryable for step in failed)

    def fail(self, name, retryable):
        step = self.steps[name]
        if retryable and step.retried < step.config.get("retries", 0):
            step.become("WAITING")
            step.wakes = self.world.clock.now + step.config["retry_seconds"]
            step.retried, step.cursor, step.safe_only = step.retried + 1, 0, True
        elif self.is_wired(name, "on_error"):
            step.become("COMPLETED", {"on_error": True})
        else:
            step.become("ERROR")
            step.retryable = retryable

    def times(self):
        steps = (step for run in self.family() for step in run.steps.values())
        return [at for step in steps for at in (step.wakes, step.deadline, step.reminds) if at]

    def pass_time(self):
        for run in self.family():
            for name, step in run.steps.items():
                if step.reminds == self.world.clock.now:
                    step.reminds = None
                    self.world.reminders += 1
                elif step.wakes == self.world.clock.now and step.sleeps:
                    step.become("COMPLETED", {"timed_out" if step.kind == HUMAN else "done": True})
                elif step.wakes == self.world.clock.now:
                    step.become("READY")
                elif step.deadline == self.world.clock.now:
                    run.abandon(step)
                    run.fail(name, retryable=True)

    def crash(self):
        for run in self.family():
            for name in run.having("RUNNING"):
                run.steps[name].state = "READY"
                if run.steps[name].kind == "act":
                    run.fail(name, retryable=False)

    # What people do

    def abandon(self, step):
        for child in step.children_in(*UNFINISHED):
            child.cancel(by_parent=True)

    def cancel(self, by_parent):
        for name in self.having(*UNFINISHED):
            step = self.steps[name]
            step.retryable = by_parent and (step.kind, step.state) != ("act", "RUNNING")
            step.become("ERROR")
            self.abandon(step)
        self.cancelled = True

    def repaired(self):
        """Each run above one that is repaired waits for it again."""
        self.cancelled = False
        if self.parent:
            run, name = self.parent
            if not run.steps[name].waits_for_children:
                run.reopen(name)
            run.repaired()

    def reopen(self, name):
        step = self.steps[name]
        if step.state in ("COMPLETED", "SKIPPED"):
            self.clear_after(name)
        step.become("READY")

    def retry(self, names, safe_only=False):
        self.cancelled = False
        for name in names:
            if (step := self.steps[name]).retryable or not safe_only:
                self.reopen(name)
                step.retried, step.cursor, step.safe_only = 0, 0, safe_only

    def clear(self, name):
        self.abandon(step := self.steps[name])
        self.steps[name] = Step(step.kind, step.config)
        self.clear_after(name)

    def clear_after(self, name):
        for edge in self.edges:
            if edge[0] == name:
                self.clear(edge[2])

    def inject(self, name, text):
        self.reopen(name)
        self.steps[name].pushed.append(text)
