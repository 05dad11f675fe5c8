"""Random graphs with children, retries and deadlines, handled at random, against `reference.py`."""

import asyncio
import contextlib
import random
from collections import Counter

import pytest

from tests.core.harness.reference import CALLERS, HUMAN, UNFINISHED, Reference, World
from tests.fakes.messenger import PATIENCE
from tests.fakes.runs import graph, node

PLAYED = ("step", "act")
COMPARED = {"x", "y", "item", "human_reply", "timed_out", "done", "results", "errors"}
PORTS = {
    HUMAN: ["human_reply", "timed_out"],
    "delay": ["done"],
    "subgraph": "x",
    "for_each": ["results"],
}


def random_graph(dice, graphs, name, callers):
    """Add a graph, and those that it runs. The nodes of a child are tagged with its item."""
    is_child, nodes, edges = name != "hello", [], []
    for letter in "abcdefgh"[: dice.randint(1, 3) if is_child else dice.randint(3, 7)]:
        own, kind = f"{name}_{letter}", dice.choice([*PLAYED, *PLAYED, HUMAN, "delay", *callers])
        config = {"fills": dice.choice(["x", "y", "xy", "xy"])} if kind in PLAYED else {}
        if dice.random() < 0.5:
            config |= {"retries": dice.randint(1, 2), "retry_seconds": dice.uniform(10, 30)}
        if kind not in PLAYED and dice.random() < 0.5:
            config["timeout"] = dice.uniform(20, 90)
        if kind == "delay":
            config["seconds"] = dice.uniform(10, 60)
        if kind == HUMAN and dice.random() < 0.7:
            config |= {"deadline": dice.uniform(15, 60), "remind": dice.uniform(6, 14)}
        if kind == "for_each":
            config |= {"items": [f"{own}{n}" for n in range(3)], "concurrency": 2}
        if kind in CALLERS:
            below = [] if is_child else ["subgraph"] if kind == "for_each" else list(CALLERS)
            config["graph"] = random_graph(dice, graphs, own, below)
        if kind == "subgraph" and not is_child:
            config["item"] = own
        elif is_child and kind in (*PLAYED, "subgraph"):
            edges.append(f"in.item {own}.{'tag' if kind in PLAYED else 'item'}")
        for _ in range(dice.randint(0, 2) if nodes else 0):
            source = dice.choice(nodes)
            port = dice.choice(PORTS.get(source["type"], "xxy"))
            into = dice.choice(["a", "b", "need", "trigger"]) if kind in PLAYED else "trigger"
            if dice.random() < 0.25:
                handlers = ["on_error", *["errors"] * 2 * (source["type"] == "for_each")]
                port, into = dice.choice(handlers), "trigger"
            edges.append(f"{source['id']}.{port} {own}.{into}")
        nodes.append(node(own, kind, **config))
    if is_child:
        edges.append(f"{own}.{PORTS.get(kind, 'x')[0]} out.x")
        ends = (
            node("in", "task_input", global_vars="item"),
            node("out", "task_output", target_vars="x"),
        )
        nodes = [ends[0], *nodes, ends[1]]
    graphs[name] = nodes, edges
    return name


def played_names(graphs, name="hello", item=None):
    for each in graphs[name][0]:
        config = each["config"]
        if each["type"] in PLAYED:
            yield f"{item}/{each['id']}" if item else each["id"]
        for tag in config.get("items", [config.get("item", item)]) if "graph" in config else ():
            yield from played_names(graphs, config["graph"], tag)


def expected(model):
    nodes = {
        name: (s.state, s.outputs, s.wakes, s.deadline, list(map(expected, s.children)))
        for name, s in model.steps.items()
    }
    return model.state, nodes


async def observed(rig, run_id, model, runs):
    """Read a run as `expected` gives it, and note in `runs` which run each model stands for."""
    run = runs[model] = await rig.runs.find(run_id, None)
    plan, nodes = await rig.store.plan(run), {}
    for name, record in (await rig.store.nodes(run, plan, plan.graph.nodes)).items():
        outputs = {p: value for p, value in record.outputs.items() if p in COMPARED}
        outputs |= {"on_error": True} if "on_error" in record.outputs else {}
        if "errors" in outputs:
            outputs["errors"] = [each["index"] for each in outputs["errors"]]
        real, models = await rig.runs.children(run, name, record), model.steps[name].children
        children = [child.id for child in real]
        if len(real) == len(models):
            children = [
                await observed(rig, *two, runs) for two in zip(children, models, strict=True)
            ]
        nodes[name] = record.state, outputs, record.wakes, record.deadline, children
    return run.state, nodes


async def agreement(rig, run, model):
    """Wait until the runs are as the model says, and no other is unfinished. Gives them."""
    model.settle()
    unfinished = sum(each.state in UNFINISHED for each in model.family())
    counts = +model.world.calls, model.world.reminders, unfinished
    wanted, runs, seen = (expected(model), *counts), {}, None
    query = "SELECT count(*) FROM runs WHERE state IN ('RUNNING', 'WAITING')"
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            while seen != wanted or rig.store.backlog.runs:
                await asyncio.sleep(0.004)
                tree = await observed(rig, run.id, model, runs)
                reminders = len(rig.told["reminded"])
                seen = tree, +rig.player.calls, reminders, (await rig.db.rows(query))[0][0]
    assert seen == wanted
    return runs


def can_be_repaired(model):
    """Leave out a child that a pass has yet to come to: which of the two came first is chance."""
    if not model.parent:
        return True
    step = model.parent[0].steps[model.parent[1]]
    return step.children.index(model) < step.cursor and can_be_repaired(model.parent[0])


def retried_nodes(model):
    """The failed nodes; or else the first that went on without some children, if it is alone."""
    partly = [
        n for n in model.having("COMPLETED") if model.steps[n].children_in("ERROR", "CANCELLED")
    ]
    return model.having("ERROR") or (partly if len(partly) == 1 and not model.cancelled else [])


async def handle(rig, root, runs, names, dice):
    player, clock = rig.player, root.world.clock
    models = [*filter(can_be_repaired, root.family())]
    failing = [each for each in models if retried_nodes(each)]
    asking = [(each, n) for each in models for n, step in each.steps.items() if step.asks]
    running = [each.tagged(n) for each in root.family() for n in each.having("RUNNING")]
    model = dice.choice(models)
    name = dice.choice(list(model.steps))
    choices = ["rollback", "crash", *["time"] * 4 * bool(root.times())]
    choices += ["retry"] * 3 * bool(failing) + ["reply"] * 2 * bool(asking)
    choices += ["release"] * 2 * bool(running) + ["hold"] * bool(names)
    choices += ["inject"] * (model.steps[name].kind in (*PLAYED, HUMAN))
    match dice.choice(choices + ["cancel"] * (root.state in UNFINISHED)):
        case "retry":
            model = dice.choice([failing[0], dice.choice(failing)])
            player.failing -= {each for each in sorted(player.failing) if dice.random() < 0.5}
            model.retry(retried_nodes(model))
            model.repaired()
            await rig.do("retry", runs[model])
        case "reply":
            model, name = dice.choice(asking)
            model.inject(name, "reply")
            await rig.do("reply", runs[model], name, "reply")
        case "rollback":
            model.clear(name)
            model.repaired()
            await rig.do("rollback", runs[model], name)
        case "inject":
            model.inject(name, text := f"hint {dice.random()}")
            model.repaired()
            await rig.do("inject", runs[model], name, text)
        case "cancel":
            root.cancel(by_parent=False)
            await rig.do("cancel", runs[root])
        case "crash":
            root.crash()
            await rig.crash()
        case "time" if not running and dice.random() < 0.25:  # It comes while the service is down.
            await rig.close()
            clock.now = min(root.times())
            root.pass_time()
            await rig.open()
        case "time":
            clock.now = min(root.times())
            root.pass_time()
            rig.executors.wakeups.wake_due()
        case "release":
            player.release(dice.choice(running))
        case "hold" if (held := dice.choice(names)) not in player.gates:
            player.hold(held)


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(10, 24))]
)
async def test_runs_agree_with_the_reference_and_repeat_no_completed_node(rig, clock, seed):
    dice, graphs, player = random.Random(seed), {}, rig.player
    random_graph(dice, graphs, "hello", CALLERS * (seed % 4))
    names = list(played_names(graphs))
    player.failing = {name for name in names if dice.random() < 0.15}
    player.flaky = Counter({name: dice.choice([0, 0, 0, 1, 2]) for name in names})
    player.hold(*(name for name in names if dice.random() < 0.15))
    written = {n: graph(dice.sample(nodes, len(nodes)), *e) for n, (nodes, e) in graphs.items()}
    for name, each in written.items():
        rig.write(f"graphs/{name}.json", each)
    model = Reference(World(graphs, player, clock, player.flaky.copy()), "hello")
    run = await rig.start(written["hello"])
    for _ in range(16):
        await handle(rig, model, await agreement(rig, run, model), names, dice)
    await agreement(rig, run, model)
