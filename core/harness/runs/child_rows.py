"""Child runs in the database, and the news of them that their parents wait for.

A child's id is its parent's, a hyphen and a number, so all that are below a run lie in one range.
"""

from collections.abc import Callable
from sqlite3 import Connection

from core.base.serialization import dump, load
from core.harness.runs.questions import RUN_QUESTION
from core.harness.runs.records import Order, Run
from core.store.database import Change, Database

_BELOW = "BETWEEN ?1 || '-' AND ?1 || '.'"

Batch = tuple[str, str, int]  # The parent's id, its node, and `Children.batch`.


def child_id(parent: Run) -> str:
    """Give the id of the latest of a run's `children`."""
    return f"{parent.id}-{parent.children}"


class ChildRows:
    """Finds the runs below a run. `wake` takes the id of one that has been given an order."""

    def __init__(self, db: Database, wake: Callable[[str], None]) -> None:
        self._db, self._wake = db, wake
        self.listeners: dict[Batch, Callable[[Run], None]] = {}

    def report(self, change: Change, run: Run) -> None:
        """Tell a child's parent how it stands once `change` is committed, if the parent listens."""

        def tell(batch: Batch) -> None:
            if listener := self.listeners.get(batch):
                listener(run)

        if parent := run.parent:
            change.then(lambda: tell((parent.run, parent.node, parent.batch)))

    async def of(self, batch: Batch) -> list[Run]:
        """List a node's children by position. Of several at one position, the latest counts."""
        query = "SELECT body FROM runs WHERE parent = ? AND parent_node = ? ORDER BY rowid"

        def read(db: Connection) -> list[Run]:
            runs = (load(Run, body) for (body,) in db.execute(query, batch[:2]))
            latest = {r.parent.position: r for r in runs if r.parent and r.parent.batch == batch[2]}
            return [latest[position] for position in sorted(latest)]

        return await self._db.read(read)

    async def latest_at(self, batch: Batch, position: int) -> str | None:
        """Give the id of the child that counts at a position."""
        rows = await self._db.rows(
            "SELECT id FROM runs WHERE parent = ? AND parent_node = ?"
            " AND json_extract(body, '$.parent.batch') = ?"
            " AND json_extract(body, '$.parent.position') = ? ORDER BY rowid DESC LIMIT 1",
            *(*batch, position),
        )
        return rows[0][0] if rows else None

    async def count_below(self, run_id: str) -> int:
        rows = await self._db.rows(f"SELECT count(*) FROM runs WHERE id {_BELOW}", run_id)
        return int(rows[0][0])

    async def asking_below(self, run: Run, most: int) -> list[Run]:
        """List the oldest runs below this one that have a question which nobody has answered."""
        rows = await self._db.rows(
            f"SELECT body FROM runs WHERE id {_BELOW} AND +state IN ('RUNNING', 'WAITING')"
            " AND EXISTS (SELECT 1 FROM requests WHERE kind = ?2 AND requests.state = 'open'"
            "  AND requests.id BETWEEN runs.id || '/' AND runs.id || '0') ORDER BY rowid LIMIT ?3",
            *(run.id, RUN_QUESTION.name, most),
        )
        return [load(Run, body) for (body,) in rows]

    async def tokens(self, batch: Batch) -> int:
        """Sum the tokens of a node's children."""
        rows = await self._db.rows(
            "SELECT total(json_extract(run_nodes.body, '$.tokens')) FROM runs"
            " JOIN run_nodes ON run_id = id WHERE parent = ? AND parent_node = ?"
            " AND json_extract(runs.body, '$.parent.batch') = ?",
            *batch,
        )
        return int(rows[0][0])

    def order_unfinished(self, change: Change, run: Run, node: str, order: Order) -> None:
        """Give an order to each child of a node that is under way, or may be about to be.

        They are picked inside the transaction, so none is missed that has only just been stored.
        """
        ordered: list[str] = []
        query = (
            "INSERT INTO run_orders (run_id, body) SELECT id, ? FROM runs"
            " WHERE parent = ? AND parent_node = ?"
            " AND (+state IN ('RUNNING', 'WAITING') OR id IN (SELECT run_id FROM run_orders))"
            " RETURNING run_id"
        )

        def write(db: Connection) -> None:
            ordered[:] = [each for (each,) in db.execute(query, (dump(order), run.id, node))]

        change.call(write).then(lambda: list(map(self._wake, ordered)))
