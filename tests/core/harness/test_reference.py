"""Random graphs and random handling, against an evaluator that is too simple to be wrong."""

import random
from collections import Counter

import pytest

from tests.fakes.bot import eventually
from tests.fakes.runs import Rig, graph, node, value_of

HUMAN = "human_intervention"


class Reference:
    def __init__(self, nodes, edges, player):
        self.nodes, self.player = {each["id"]: each for each in nodes}, player
        self.edges = [edge.replace(".", " ").split() for edge in edges]
        self.states = dict.fromkeys(self.nodes, "READY")
        self.outputs, self.calls = {}, Counter()
        self.pushed = {name: [] for name in self.nodes}

    def having(self, *states):
        return [name for name, state in self.states.items() if state in states]

    def settle(self):
        """The nodes are in topological order, so one pass does it."""
        for name, written in self.nodes.items():
            edges = [edge for edge in self.edges if edge[2] == name]
            settled = self.having("COMPLETED", "SKIPPED")
            if name not in self.having("READY", "RUNNING") or any(
                e[0] not in settled for e in edges
            ):
                continue
            inputs, clash = {}, False
            for source, port, _, into in edges:
                if port in self.outputs.get(source, {}):
                    value = self.outputs[source][port]
                    clash |= inputs.setdefault(into, value) != value and into != "trigger"
            empty = {edge[3] for edge in edges} - set(inputs)
            if (edges and not inputs) or empty & {"trigger", "need"}:
                self.states[name] = "SKIPPED"
            elif clash:
                self.states[name] = "ERROR"
            else:
                inputs.pop("trigger", None)
                self.states[name] = self.execute(name, written, inputs)
        if self.having("RUNNING"):
            return "RUNNING"
        return next((each for each in ("WAITING", "ERROR") if self.having(each)), "COMPLETED")

    def execute(self, name, written, inputs):
        if written["type"] == HUMAN:
            if not self.pushed[name]:
                return "WAITING"
            self.outputs[name] = {"human_reply": self.pushed[name][-1], "context_data": None}
            return "COMPLETED"
        self.calls[name] += self.states[name] == "READY"
        if name in self.player.gates:
            return "RUNNING"
        if name in self.player.failing:
            return "ERROR"
        value = value_of(name, inputs, self.pushed[name])
        self.outputs[name] = dict.fromkeys(written["config"]["fills"], value)
        return "COMPLETED"

    def clear(self, name):
        self.states[name], self.pushed[name] = "READY", []
        self.outputs.pop(name, None)
        for edge in self.edges:
            if edge[0] == name:
                self.clear(edge[2])

    def inject(self, name, text):
        pushed = [*self.pushed[name], text]
        if name in self.having("COMPLETED", "SKIPPED"):
            self.clear(name)
        self.states[name], self.pushed[name] = "READY", pushed


def random_graph(dice):
    nodes, edges = [], []
    for name in "abcdefgh"[: dice.randint(3, 8)]:
        kind = dice.choice(["step", "step", "act", "act", HUMAN])
        for _ in range(dice.randint(0, 3) if nodes else 0):
            source = dice.choice(nodes)
            port = "human_reply" if source["type"] == HUMAN else dice.choice("xxy")
            into = "trigger" if kind == HUMAN else dice.choice(["a", "b", "need", "trigger"])
            edges.append(f"{source['id']}.{port} {name}.{into}")
        nodes.append(node(name, kind, fills=dice.choice(["x", "y", "xy", "xy"])))
    return nodes, edges


async def handle(rig, run, model, dice):
    name, player = dice.choice(list(model.nodes)), rig.player
    match dice.choice(["retry", "retry", "reply", "rollback", "inject", "gate", "gate", "crash"]):
        case "retry" if failed := model.having("ERROR"):
            player.failing -= set(dice.sample(failed, dice.randint(0, len(failed))))
            model.states |= dict.fromkeys(failed, "READY")
            await rig.do("retry", run)
        case "reply" if waiting := model.having("WAITING"):
            model.inject(waiting[0], "reply")
            await rig.do("reply", run, waiting[0], "reply")
        case "rollback":
            model.clear(name)
            await rig.do("rollback", run, name)
        case "inject":
            model.inject(name, text := f"hint {dice.random()}")
            await rig.do("inject", run, name, text)
        case "crash":
            for each in model.having("RUNNING"):
                model.states[each] = "ERROR" if model.nodes[each]["type"] == "act" else "READY"
            await rig.crash()
        case _ if running := model.having("RUNNING"):
            player.release(running[0])
        case _:
            player.hold(name)


@pytest.mark.parametrize("seed", range(20))
async def test_runs_agree_with_the_reference_and_repeat_no_completed_node(new_bot, seed):
    dice, rig = random.Random(seed), await Rig(new_bot.home).open()
    try:
        nodes, edges = random_graph(dice)
        model = Reference(nodes, edges, rig.player)
        rig.player.failing = {name for name in model.nodes if dice.random() < 0.25}
        rig.player.hold(*(name for name in model.nodes if dice.random() < 0.25))
        run = await rig.start(graph(dice.sample(nodes, len(nodes)), *edges))
        for _ in range(14):
            state = model.settle()
            await eventually(lambda: rig.player.calls.total() >= model.calls.total())
            await rig.until(run, state, **model.states)
            assert +rig.player.calls == +model.calls
            for name in model.nodes:
                assert (await rig.runs.values(run, name))[1] == model.outputs.get(name, {})
            await handle(rig, run, model, dice)
    finally:
        await rig.close()
