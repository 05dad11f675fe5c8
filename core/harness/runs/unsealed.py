"""Moves into the vault the `env` that runs of earlier versions hold in their rows."""

import json
from collections.abc import Callable
from sqlite3 import Connection

from core.base.serialization import dump
from core.harness.runs.store import sealed_graph, sealed_order, sealed_waits
from core.harness.runs.vault import Seal, Vault
from core.store.database import Change, Database

_MARK = "unsealed runs"  # Set by a migration, if there are any.


async def seal_earlier_runs(db: Database, vault: Vault) -> None:
    """Do it once, in one transaction. Call this before any run is taken up."""
    if await db.rows("SELECT 1 FROM marks WHERE key = ?", _MARK):
        await db.commit(Change().call(lambda connection: _seal_all(connection, vault)))


def _seal_all(db: Connection, vault: Vault) -> None:
    for (version,) in db.execute("SELECT version FROM run_graphs").fetchall():
        (body,) = db.execute("SELECT body FROM run_graphs WHERE version = ?", (version,)).fetchone()
        if env := json.loads(body).get("env"):
            row = sealed_graph(vault, body, env), version
            db.execute("UPDATE run_graphs SET body = ? WHERE version = ?", row)
            query = "SELECT id FROM runs WHERE json_extract(body, '$.version') = ?"
            for (run_id,) in db.execute(query, (version,)).fetchall():
                _seal_run(db, run_id, vault.sealer(env))
    for number, body in db.execute("SELECT id, body FROM run_orders").fetchall():
        row = sealed_order(vault, body), number
        db.execute("UPDATE run_orders SET body = ? WHERE id = ?", row)
    db.execute("DELETE FROM marks WHERE key = ?", (_MARK,))


def _seal_run(db: Connection, run_id: str, seal: Seal) -> None:
    def packed(text: str) -> str:
        kept = json.loads(text).items()
        return dump({name: each if isinstance(each, str) else seal(each) for name, each in kept})

    def rewrite(table: str, column: str, keys: str, sealed: Callable[[str], str]) -> None:
        """Rewrite a column row by row, since one value may be large. The first key is the run's."""
        names = keys.split(", ")
        one = " AND ".join(f"{name} = ?" for name in names)
        for key in db.execute(
            f"SELECT {keys} FROM {table} WHERE {names[0]} = ?", (run_id,)
        ).fetchall():
            (old,) = db.execute(f"SELECT {column} FROM {table} WHERE {one}", tuple(key)).fetchone()
            if (new := sealed(old)) != old:
                db.execute(f"UPDATE {table} SET {column} = ? WHERE {one}", (new, *key))

    rewrite("runs", "inputs", "id", packed)
    rewrite("run_nodes", "outputs", "run_id, node_id", packed)
    rewrite(
        "run_nodes",
        "body",
        "run_id, node_id",
        lambda text: dump(sealed_waits(seal, json.loads(text))),
    )
    rewrite("run_values", "body", "run_id, digest", lambda text: dump(seal(json.loads(text))))
