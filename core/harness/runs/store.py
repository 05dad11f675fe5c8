"""Runs in the database. A large value is stored once in a run, however many ports carry it.

What may hold a value of the graph's `env` goes through the `Vault`, both ways.
"""

import asyncio
import dataclasses
import hashlib
import json
import math
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from core.base.messages import Json
from core.base.rights import Space
from core.base.serialization import convert, dump, load, well_formed
from core.base.texts import Problem, Text
from core.harness.definition.plan import Plan
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.child_rows import ChildRows
from core.harness.runs.large_values import LARGE, Stored
from core.harness.runs.records import LogLine, NodeRecord, Order, Run, State
from core.harness.runs.vault import Seal, Vault
from core.store.database import Change, Database

MOST_LOG_LINES = 250  # Kept for each node, and given for a whole run.
_LONGEST_INLINE = 200
_PLANS_KEPT = 8
_UNFINISHED = "state IN ('RUNNING', 'WAITING')"
_NODE_FIELDS = [each.name for each in dataclasses.fields(NodeRecord) if each.name != "outputs"]


class Whole(NamedTuple):
    run: Run
    plan: Plan
    inputs: Json
    nodes: dict[str, NodeRecord]
    has_orders: bool


class Backlog:
    """The runs with a start or an order that is committed, and has not taken effect yet."""

    def __init__(self) -> None:
        self.on_added: list[Callable[[str], None]] = []
        self.runs: dict[str, asyncio.Event] = {}  # Each event is set when its run is removed.

    def add(self, run_id: str) -> None:
        """Wake a run's worker. With none listening, the work stays stored for the next start."""
        for wake in self.on_added:
            self.runs.setdefault(run_id, asyncio.Event())
            wake(run_id)

    def remove(self, run_id: str) -> None:
        """Let the run's readers go on."""
        if event := self.runs.pop(run_id, None):
            event.set()

    async def catch_up(self, run_ids: Iterable[str]) -> None:
        """Wait until each of these runs, in turn, has nothing left here."""
        for run_id in run_ids:
            if caught_up := self.runs.get(run_id):
                await caught_up.wait()

    def close(self) -> None:
        """Wake nobody any more, and let all readers go on."""
        self.on_added.clear()
        for run_id in list(self.runs):
            self.remove(run_id)


class RunStore:
    """Reads and writes runs. A new run or order wakes the run's worker through `backlog`."""

    def __init__(self, db: Database, types: NodeTypes, vault: Vault) -> None:
        self._vault = vault
        self._db, self._types, self.backlog = db, types, Backlog()
        self.children = ChildRows(db, self.backlog.add)
        self._plans: OrderedDict[str, Plan] = OrderedDict()

    # Graphs

    def keep(self, change: Change, plan: Plan) -> None:
        def write(db: Connection) -> None:
            env = plan.graph.env  # With one, the row is renewed, in case the vault has been lost.
            body = sealed_graph(self._vault, plan.body, env) if env else plan.body
            query = f"INSERT OR {'REPLACE' if env else 'IGNORE'} INTO run_graphs VALUES (?, ?)"
            db.execute(query, (plan.version, body))

        change.call(write)
        self._remember(plan)

    async def plan(self, run: Run) -> Plan:
        plan = await self.plan_of(run.version)
        assert plan
        return plan

    async def plan_of(self, version: str) -> Plan | None:
        """Read a version of a graph, which is kept for as long as a run has it."""
        if (plan := self._plans.get(version)) is None:
            rows = await self._db.rows("SELECT body FROM run_graphs WHERE version = ?", version)
            if not rows:
                return None
            types = await self._types.current()
            plan = await asyncio.to_thread(lambda: Plan.read(self._vault.loads(rows[0][0]), types))
        return self._remember(plan)

    def _remember(self, plan: Plan) -> Plan:
        self._plans[plan.version] = plan
        self._plans.move_to_end(plan.version)
        if len(self._plans) > _PLANS_KEPT:
            self._plans.popitem(last=False)
        return plan

    # Runs

    def add(self, change: Change, run: Run, inputs: Json, env: Json) -> None:
        row = run.id, run.space.key, run.state, dump(run)

        def write(db: Connection) -> None:
            packed = _packed(db, run.id, inputs, {}, self._vault.sealer(env))
            db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", (*row, packed))

        change.call(write)
        if not run.at_rest:
            change.then(lambda: self.backlog.add(run.id))

    def update(self, change: Change, run: Run) -> None:
        change.sql("UPDATE runs SET state = ?, body = ? WHERE id = ?", run.state, dump(run), run.id)

    async def run(self, run_id: str) -> Run | None:
        rows = await self._db.rows("SELECT body FROM runs WHERE id = ?", well_formed(run_id))
        return load(Run, rows[0][0]) if rows else None

    async def is_taken(self, run_id: str) -> bool:
        """Tell whether a run has this id, or one that is being deleted has left children."""
        query = "SELECT 1 FROM runs WHERE id BETWEEN ?1 AND ?1 || '.' LIMIT 1"
        return bool(await self._db.rows(query, run_id))

    async def runs(self, space: Space | None, states: Collection[State], most: int) -> list[Run]:
        """List runs as `Runs.listing` does."""
        where = " AND space = ?" * bool(space)
        failing = (
            f" OR {_UNFINISHED} AND EXISTS (SELECT 1 FROM run_nodes WHERE run_id = id"
            " AND json_extract(run_nodes.body, '$.state') = 'ERROR')"
        ) * (State.ERROR in states)
        where += f" AND (state IN ({', '.join('?' * len(states))}){failing})" * bool(states)
        rows = await self._db.rows(
            f"SELECT body FROM runs WHERE parent IS NULL{where} ORDER BY rowid DESC LIMIT ?",
            *([space.key] if space else []),
            *(*states, most),
        )
        return [load(Run, body) for (body,) in rows]

    async def unfinished(self, space: Space, *, by_model: bool) -> list[str]:
        """Name, for each of a space's unfinished runs, the person it works for, if any."""
        person = (
            "coalesce(json_extract(body, '$.people[0]'),"
            " nullif(json_extract(body, '$.starter'), ''), json_extract(body, '$.alarm_author'))"
        )
        query = f"SELECT {person} FROM runs WHERE {_UNFINISHED} AND space = ? AND parent IS NULL"
        query += " AND json_extract(body, '$.by_model')" * by_model
        return [each or "" for (each,) in await self._db.rows(query, space.key)]

    async def with_work(self) -> list[str]:
        """List the runs that need an executor."""
        query = (
            f"SELECT id FROM runs WHERE {_UNFINISHED} AND json_extract(body, '$.at_rest') IS NOT 1"
            " UNION SELECT run_id FROM run_orders"
        )
        return [run_id for (run_id,) in await self._db.rows(query)]

    async def wake_times(self) -> dict[str, float]:
        """Give the time at which each run that has one needs an executor."""
        query = f"SELECT id, json_extract(body, '$.wakes') AS at FROM runs WHERE {_UNFINISHED}"
        return dict(await self._db.rows(f"{query} AND at IS NOT NULL"))

    async def inputs(self, run: Run) -> Json:
        return await self._db.read(lambda db: self._inputs(db, run.id))

    async def whole(self, run_id: str) -> Whole:
        """Read all that an executor begins with, at once. Longer outputs stay `Stored`."""

        def read(db: Connection) -> tuple[Run, Json, dict[str, NodeRecord], bool]:
            query = "SELECT body, id IN (SELECT run_id FROM run_orders) FROM runs WHERE id = ?"
            body, has_orders = db.execute(query, (run_id,)).fetchone()
            found = self._nodes(db, run_id, (), by_reference=True)
            return load(Run, body), self._inputs(db, run_id), found, bool(has_orders)

        run, inputs, found, has_orders = await self._db.read(read)
        plan = await self.plan(run)
        return Whole(run, plan, inputs, _in_order(plan, found), has_orders)

    def _inputs(self, db: Connection, run_id: str) -> Json:
        (packed,) = db.execute("SELECT inputs FROM runs WHERE id = ?", (run_id,)).fetchone()
        return _unpacked(db, self._vault, run_id, packed, {})

    # Nodes

    def put(self, change: Change, run: Run, nodes: Mapping[str, NodeRecord], env: Json) -> None:
        """Store nodes as they are now. After the commit, their large outputs are `Stored`.

        Outputs are not otherwise altered, so the writer may read them.
        """
        rows = [
            (node, {name: getattr(each, name) for name in _NODE_FIELDS}, each.outputs)
            for node, each in nodes.items()
        ]

        large: dict[str, Json] = {node: {} for node in nodes}

        def write(db: Connection) -> None:
            seal = self._vault.sealer(env)
            packed = [
                (
                    run.id,
                    node,
                    dump(sealed_waits(seal, body)),
                    _packed(db, run.id, outputs, large[node], seal),
                )
                for node, body, outputs in rows
            ]
            db.executemany("REPLACE INTO run_nodes VALUES (?, ?, ?, ?)", packed)

        def let_go() -> None:
            for node, _, outputs in rows:
                outputs.update(large[node])

        change.call(write)
        change.then(let_go)

    def drop_unused_values(self, change: Change, run: Run) -> None:
        change.sql(
            "DELETE FROM run_values WHERE run_id = ? AND digest NOT IN ("
            " SELECT each.value FROM run_nodes, json_each(outputs) AS each WHERE run_id = ? UNION"
            " SELECT each.value FROM runs, json_each(inputs) AS each WHERE runs.id = ?)",
            *[run.id] * 3,
        )

    async def nodes(
        self, run: Run, plan: Plan, outputs_of: Collection[str] = (), *, by_reference: bool = False
    ) -> dict[str, NodeRecord]:
        """Read every node, in the graph's order. `by_reference` leaves longer outputs `Stored`."""
        return await self._db.read(
            lambda db: _in_order(plan, self._nodes(db, run.id, outputs_of, by_reference))
        )

    def _nodes(
        self, db: Connection, run_id: str, outputs_of: Collection[str], by_reference: bool
    ) -> dict[str, NodeRecord]:
        found: dict[str, NodeRecord] = {}
        values: dict[str, Any] = {}
        query = "SELECT node_id, body, outputs FROM run_nodes WHERE run_id = ?"
        for node, body, outputs in db.execute(query, (run_id,)):
            found[node] = convert(NodeRecord, self._vault.loads(body))
            if by_reference:
                found[node].outputs = _references(self._vault.loads(outputs))
            elif node in outputs_of:
                found[node].outputs = _unpacked(db, self._vault, run_id, outputs, values)
        return found

    async def with_values(
        self,
        run: Run,
        nodes: Mapping[str, NodeRecord],
        ports: Iterable[tuple[str, str]],
        most: float = math.inf,
    ) -> Mapping[str, NodeRecord]:
        """Give the nodes with real values at these (node, port), and keep none of them.

        Raises `Problem` if that would read more than `most` characters.
        """
        wanted: dict[str, Json] = {}
        for node, port in ports:
            outputs = wanted.setdefault(node, {})
            if port in nodes[node].outputs:
                outputs[port] = nodes[node].outputs[port]
        stored = {
            v for outputs in wanted.values() for v in outputs.values() if isinstance(v, Stored)
        }
        if not stored:
            return nodes

        def read(db: Connection) -> dict[Stored, Any]:
            found, room = {}, most
            for each in stored:
                if (room := room - len(body := _body(db, run.id, each.digest))) < 0:
                    raise Problem(Text("harness.large_inputs", limit=most))
                found[each] = self._vault.loads(body)
            return found

        values, filled = await self._db.read(read), {}
        for node, outputs in wanted.items():
            real = {port: values[v] if isinstance(v, Stored) else v for port, v in outputs.items()}
            filled[node] = dataclasses.replace(nodes[node], outputs=real)
        return ChainMap(filled, nodes)  # type: ignore[arg-type]  # Nothing writes to it.

    # Logs

    def add_lines(
        self, change: Change, run: Run, lines: Sequence[LogLine], node: str, total: int
    ) -> None:
        """Add to a node's log. `total` is how many lines it has ever logged, with these."""
        first = total - len(lines)
        rows = [(run.id, node, seq, each.at, each.text) for seq, each in enumerate(lines, first)]
        change.call(lambda db: db.executemany("INSERT INTO run_logs VALUES (?, ?, ?, ?, ?)", rows))
        if total > MOST_LOG_LINES:
            query = "DELETE FROM run_logs WHERE run_id = ? AND node_id = ? AND seq < ?"
            change.sql(query, run.id, node, total - MOST_LOG_LINES)

    async def lines(self, run: Run, node: str | None) -> list[LogLine]:
        rows = await self._db.rows(
            "SELECT node_id, at, text FROM run_logs WHERE run_id = ?"
            " AND node_id = coalesce(?, node_id) ORDER BY at DESC, seq DESC LIMIT ?",
            *(run.id, node, MOST_LOG_LINES),
        )
        return [LogLine(*row) for row in reversed(rows)]

    # Orders

    def add_order(self, change: Change, run_id: str, order: Order) -> None:
        query, body = "INSERT INTO run_orders (run_id, body) VALUES (?, ?)", dump(order)
        change.call(lambda db: db.execute(query, (run_id, sealed_order(self._vault, body))))
        change.then(lambda: self.backlog.add(run_id))

    def remove_order(self, change: Change, number: int) -> None:
        change.sql("DELETE FROM run_orders WHERE id = ?", number)

    async def orders(self, run: Run) -> list[tuple[int, Order]]:
        query = "SELECT id, body FROM run_orders WHERE run_id = ? ORDER BY id"

        def read(db: Connection) -> list[tuple[int, Order]]:
            rows = db.execute(query, (run.id,))
            return [(number, convert(Order, self._vault.loads(body))) for number, body in rows]

        return await self._db.read(read)


def _in_order(plan: Plan, found: Mapping[str, NodeRecord]) -> dict[str, NodeRecord]:
    return {node: found.get(node) or NodeRecord() for node in plan.graph.nodes}


def sealed_graph(vault: Vault, body: str, env: Json) -> str:
    """Seal a plan's body. It lists every token that its runs may use, which keeps those alive."""
    tokens = sorted(vault.tokens_for(env).values())
    return dump(vault.sealer(env)(json.loads(body)) | {"tokens": tokens})


def sealed_order(vault: Vault, body: str) -> str:
    """Seal what a retry brings from the graph's file."""
    order = json.loads(body)
    seal = vault.sealer(order.get("env", {}))
    return dump(order | {name: seal(order.get(name, {})) for name in ("configs", "env")})


def sealed_waits(seal: Seal, record: Json) -> Json:
    """Seal the fields of a node's record that hold values. Its texts for people are masked."""
    return record | {name: seal(record.get(name)) for name in ("suspension", "resumed")}


def _packed(db: Connection, run_id: str, values: Json, large: Json, seal: Seal) -> str:
    """Store the longer values apart, and put a `Stored` into `large` for each large one."""
    packed: Json = {}
    for name, value in values.items():
        if isinstance(value, Stored):
            packed[name] = value.digest
        elif len(body := dump(sealed := seal(value))) <= _LONGEST_INLINE:
            packed[name] = [sealed]
        else:
            digest = packed[name] = hashlib.sha256(body.encode()).hexdigest()[:32]
            db.execute("INSERT OR IGNORE INTO run_values VALUES (?, ?, ?)", (run_id, digest, body))
            if len(body) > LARGE:
                large[name] = Stored(digest)
    return dump(packed)


def _references(packed: Json) -> Json:
    kept = packed.items()
    return {name: Stored(each) if isinstance(each, str) else each[0] for name, each in kept}


def _body(db: Connection, run_id: str, digest: str) -> str:
    query = "SELECT body FROM run_values WHERE run_id = ? AND digest = ?"
    return str(db.execute(query, (run_id, digest)).fetchone()[0])


def _unpacked(
    db: Connection, vault: Vault, run_id: str, packed: str, known: dict[str, Any]
) -> Json:
    values = {}
    for name, kept in vault.loads(packed).items():
        if isinstance(kept, str) and kept not in known:
            known[kept] = vault.loads(_body(db, run_id, kept))
        values[name] = known[kept] if isinstance(kept, str) else kept[0]
    return values
