"""The graph engine on a real service's parts, with a watcher that takes notes.

Two node types are played by the test: `step` has no side effects and `act` has. Their inputs are
`a`, `b` and the required `need`. They fill the outputs that their `fills` names, `x` by default.
The input `tag` tells apart the nodes of several runs: the player knows them as `TAG/ID`.
"""

import asyncio
import contextlib
import json
import sqlite3
import textwrap
import time
from collections import Counter, defaultdict
from types import SimpleNamespace

from bot.app import prepare_home
from bot.app.abilities import Abilities
from bot.app.messaging import Messaging
from bot.app.storage import Storage
from bot.app.work import Work
from bot.run_reports.people import AskedPeople
from core.base.chat import Target
from core.base.conversation import OWNER_CHAT, GroupChat
from core.base.rights import Role, Space
from core.config.secrets import Secrets
from core.harness.agent_node.sessions import Agents
from core.harness.child_runs.batch import Parts
from core.harness.child_runs.wait import ChildRuns
from core.harness.context import Services
from core.harness.definition.library import Graphs
from core.harness.execution import executor, state, wakeups
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.executors import Executors
from core.harness.execution.job import Done, Failed
from core.harness.execution.runner import LocalRunner
from core.harness.node_types.registry import NodeTypes
from core.harness.nodes.delay import node as delay
from core.harness.nodes.human_intervention import node as asking
from core.harness.nodes.subgraph.node import CHILD_RUNS
from core.harness.runs.operations import Runs
from core.harness.runs.records import Actor
from core.harness.runs.store import RunStore
from core.store.database import Change, Database
from core.tools.call_mcp import CallMcp
from tests.fakes.bot import eventually, parts_of
from tests.fakes.messenger import PATIENCE

TEAM = Space("chat:team")
OWNER = Actor(Role.OWNER, OWNER_CHAT, "chat:owner", Target("chat", "owner"))
ANN = Actor(Role.MEMBER, GroupChat("chat", "team"), "chat:ann", Target("chat", "team"))
BOB = Actor(Role.MEMBER, GroupChat("chat", "team"), "chat:bob", Target("chat", "team"))

_CODE = """from src.harness.node.base import BaseNode
class Node(BaseNode):
    async def execute(self, inputs, force_push_msgs, context):
        def note(what):
            with open(context.services.home.root / "effects", "a") as file:
                print(what, file=file)
"""


def node(node_id, kind="step", **config):
    played = {"need": 0} if kind in ("step", "act") else {}
    return {"id": node_id, "type": kind, "config": played | config}


def graph(nodes, *edges, **more):
    """A node may be just an id; an edge is written `"source.port target.port"`."""
    keys = "source", "sourceHandle", "target", "targetHandle"
    return more | {
        "nodes": [node(each) if isinstance(each, str) else each for each in nodes],
        "edges": [dict(zip(keys, e.replace(".", " ").split(), strict=True)) for e in edges],
    }


def value_of(node_id, inputs, pushed):
    return [node_id, {port: v for port, v in inputs.items() if v != 0}, list(pushed)]


class Clock:
    """The engine's time, which stands still until the test sets `now`."""

    def __init__(self, monkeypatch):
        self.now = time.time()
        for module in (executor, state, wakeups, delay, asking):
            monkeypatch.setattr(module, "time", self)

    def time(self):
        return self.now


class Player:
    def __init__(self):
        self.real, self.passed_on = None, []
        self.calls, self.jobs, self.failing = Counter(), {}, set()
        self.gates, self.stubborn, self.actions = {}, set(), {}
        self.flaky = Counter()  # How many more times each fails in a way that may be retried.

    def hold(self, *nodes):
        self.gates |= {each: asyncio.Event() for each in nodes}

    def release(self, *nodes):
        for each in nodes:
            self.gates.pop(each).set()

    async def run(self, job, progress):
        if job.type not in ("step", "act") or job.in_doubt:
            self.passed_on.append(job)
            return await self.real.run(job, progress)
        name = f"{job.inputs['tag']}/{job.node_id}" if "tag" in job.inputs else job.node_id
        self.calls[name] += 1
        self.jobs[name] = job
        if gate := self.gates.get(name):
            try:
                await gate.wait()
            except asyncio.CancelledError:
                if name not in self.stubborn:
                    raise
                return Done({"x": "late"})
        if name in self.failing or job.config.get("broken"):
            return Failed("It broke.")
        if self.flaky[name]:
            self.flaky[name] -= 1
            return Failed("Not now.", retryable=True)
        value = value_of(name, job.inputs, job.force_push_msgs)
        outputs = dict.fromkeys(job.config.get("fills", "x"), value)
        return Done(outputs, log=job.config.get("log", []))


class Notes:
    """What the watcher was told, by method, counted only once its change is committed."""

    def __init__(self):
        self.told = defaultdict(list)

    def chat_of(self, run):
        return run.target

    def __getattr__(self, name):
        async def note(change, *what):
            change.then(lambda: self.told[name].append(what))

        return note


class Rig:
    def __init__(self, home, runner=None):
        self.runner, self.waits = runner, {}
        self.home, self.bundled = home, home.root.parent / "bundled"
        self.player, self.watcher, self.reports = Player(), Notes(), []
        self.told = self.watcher.told
        self._stack = contextlib.AsyncExitStack()
        inputs = {"a": {}, "b": {}, "tag": {}, "need": {"required": True}}
        for kind in ("step", "act"):
            self.add_type(kind, "", side_effects=kind == "act", inputs=inputs)

    def add_type(self, kind, body, **schema):
        """A node of one's own. Its `body` may call `note`, which adds to `effects`."""
        usual = {"side_effects": False, "inputs": ["a"], "outputs": ["x", "y"]}
        self.write(f"nodes/{kind}/{kind}.json", usual | schema)
        self.write(f"nodes/{kind}/node.py", _CODE + textwrap.indent(body, " " * 8))

    def effects(self):
        path = self.home.root / "effects"
        return path.read_text().split() if path.exists() else []

    def write(self, name, content):
        path = self.home.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    async def limit(self, **limits):
        await self.parts.settings.edit(lambda data: data.update(limits=limits))

    async def open(self):
        home, stack = self.home, self._stack
        prepare_home(home)
        db = self.db = await Database.open(home.database)
        stack.push_async_callback(db.close)
        storage = Storage(home, Secrets(), db)
        await storage.open()
        messaging, abilities = Messaging(storage), Abilities(storage)
        layers = SimpleNamespace(storage=storage, messaging=messaging, abilities=abilities)
        layers.work = Work(storage, messaging, abilities)
        parts = self.parts = parts_of(layers)
        for part in (parts.sender, parts.notices, parts.models, parts.mcp, parts.sandboxes):
            stack.push_async_callback(part.close)
        await parts.chats.start()
        await parts.sender.start()
        settings, secrets = parts.engine.settings, parts.secrets
        types = NodeTypes(home, self.reports.append, settings)
        self.graphs = Graphs(home, self.bundled, types, settings, self.reports.append)
        files, fetch, bash = parts.file_system, parts.fetch, parts.bash
        calls = parts.reader, CallMcp(parts.mcp), parts.models, parts.ledger
        tools = files, fetch, bash, parts.sandboxes, None, *calls
        services = Services(home, settings, secrets, *tools)
        self.player.real = runner = self.runner or LocalRunner(types, services)
        store, requests = RunStore(db, types, storage.vault), parts.requests
        self.store = store
        self.runs = Runs(settings, secrets, store, types, self.graphs, requests)
        agents = Agents(parts.engine, parts.agent, parts.nodes)
        self.waits["agent_loop"] = agents
        self.waits["people"] = AskedPeople(parts.direct, parts.access)
        self.waits["send_message"] = parts.messages
        self.waits[CHILD_RUNS] = ChildRuns(
            Parts(settings, store, types, self.graphs, parts.approvals)
        )
        needs = Dependencies(
            settings=settings,
            secrets=secrets,
            db=db,
            store=store,
            types=types,
            runner=self.player,
            waits=self.waits,
            requests=requests,
            approvals=parts.approvals,
            confirmations=parts.confirmations,
            watcher=self.watcher,
        )
        self.executors = Executors(needs)
        for part in (runner, parts.agent, self.executors):
            stack.push_async_callback(part.close)
        await parts.agent.start(after_crash=False)
        await self.executors.resume()
        return self

    async def close(self):
        await self._stack.aclose()

    async def crash(self):
        """Start again from what is committed at this moment, and nothing that closing adds."""
        with contextlib.closing(sqlite3.connect(":memory:")) as copy:
            with contextlib.closing(sqlite3.connect(self.home.database)) as disk:
                disk.backup(copy)
            await self.close()
            with contextlib.closing(sqlite3.connect(self.home.database)) as disk:
                copy.backup(disk)
        await self.open()

    async def start(self, written, inputs=None, actor=OWNER, name="hello", **options):
        self.write(f"graphs/{name}.json", written)
        run = await self.runs.start(change := Change(), actor, name, inputs or {}, **options)
        await self.db.commit(change)
        return run

    async def do(self, operation, run, *words, actor=OWNER):
        run = await self.runs.find(run.id, None)
        await getattr(self.runs, operation)(change := Change(), actor, run, *words)
        await self.db.commit(change)
        return await self.runs.find(run.id, None)

    async def decide(self, verdict):
        (request,) = await eventually(self.parts.approvals.open_requests)
        self.parts.approvals.decide(change := Change(), request, verdict, "owner")
        await self.db.commit(change)

    async def until(self, run, state=None, **nodes):
        """Wait for the run's state and these nodes'; gives every node's record."""
        seen = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while True:
                    run = await self.runs.find(run.id, None)
                    records = await self.runs.nodes(run)
                    seen = run.state, {name: (r.state, r.error) for name, r in records.items()}
                    if state in (None, run.state) and all(
                        records[name].state == wanted for name, wanted in nodes.items()
                    ):
                        return records
                    await asyncio.sleep(0.003)
        raise AssertionError(f"Wanted {state} {nodes}, and it stays at {seen}")

    async def children(self, run, node_id):
        run = await self.runs.find(run.id, None)
        return await self.runs.children(run, node_id, (await self.runs.nodes(run))[node_id])

    async def output(self, run, node_id, port="x"):
        return (await self.runs.values(run, node_id))[1][port]
