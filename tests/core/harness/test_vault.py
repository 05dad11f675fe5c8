"""A graph's `env` stays out of the database, and its runs still get it."""

import contextlib
import sqlite3

import pytest

from core.harness.runs.vault import Vault
from core.store.database import Change
from core.store.schema import MIGRATIONS
from tests.fakes.runs import graph, node

ENV = {"KEY": 'plan"ted\\key', "PIN": 73915528, "DB": {"password": "planted-deep"}}
LONG = "x" * 9000
SECRET_GRAPH = graph(
    [
        node("env", "env_loader", exposed_keys=list(ENV)),
        node("long", "template_renderer", template=LONG + "{{k}} {{p}}"),
        node("ask", "human_intervention"),
        node("use", log=["planted-deep"]),
    ],
    *("env.KEY long.k", "env.PIN long.p", "ask.human_reply use.trigger"),
    *("long.rendered_text use.a", "env.DB use.b", "env.PIN use.need"),
    env=ENV,
)


def in_the_clear(rig):
    with contextlib.closing(sqlite3.connect(rig.home.database)) as db:
        names = db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'run%'"
        )
        tables = "\n".join(
            str(each)
            for [name] in names.fetchall()
            for row in db.execute(f"SELECT * FROM {name}")
            for each in row
        )
    assert "xxxx" in tables
    return [each for each in ("ted\\\\key", "73915528", "planted-") if each in tables]


async def waiting(rig):
    run = await rig.start(SECRET_GRAPH)
    await rig.until(run, "WAITING")
    return run


async def goes_on_whole(rig, run):
    await rig.until(await rig.do("reply", run, "ask", "go"), "COMPLETED")
    job = rig.player.jobs["use"]
    assert job.inputs == {"a": f"{LONG}{ENV['KEY']} 73915528", "b": ENV["DB"], "need": 73915528}
    assert job.env == ENV and in_the_clear(rig) == []


async def test_a_run_resumes_with_its_env_though_its_graph_has_gone(rig):
    run = await waiting(rig)
    (rig.home.root / "graphs/hello.json").unlink()
    await rig.db.commit(Change().call(rig.parts.vault.forget_unused))
    await rig.crash()
    await goes_on_whole(rig, run)
    assert rig.home.run_secrets.stat().st_mode & 0o777 == 0o600
    await rig.db.commit(Change().sql("DELETE FROM run_graphs").call(rig.parts.vault.forget_unused))
    assert rig.home.run_secrets.read_text() == "{}"


async def test_what_an_earlier_version_stored_is_sealed_at_the_start(rig, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(Vault, "tokens_for", lambda self, env: {})
        run = await waiting(rig)
        await rig.close()
    assert len(in_the_clear(rig)) == 3
    with contextlib.closing(sqlite3.connect(rig.home.database)) as db:
        db.executescript(next(MIGRATIONS.glob("*_run_secrets.sql")).read_text())
    await rig.open()
    assert in_the_clear(rig) == []
    await rig.crash()
    await goes_on_whole(rig, run)


async def test_a_mended_env_is_sealed_while_its_order_waits(rig):
    rig.player.failing.add("use")
    await rig.until(await rig.do("reply", run := await waiting(rig), "ask", "go"), "ERROR")
    rig.write("graphs/env.json", {"KEY": "planted-later"})
    await rig.executors.close()
    await rig.do("retry", run)
    assert await rig.db.rows("SELECT 1 FROM run_orders") and in_the_clear(rig) == []
    rig.player.failing.clear()
    await rig.crash()
    await rig.until(run, "COMPLETED")
    assert rig.player.jobs["use"].env["KEY"] == "planted-later" and in_the_clear(rig) == []


@pytest.mark.parametrize("left", [None, "{"], ids=["deleted", "damaged"])
async def test_without_the_file_a_run_fails_and_a_new_one_works(rig, left):
    run = await waiting(rig)
    rig.home.run_secrets.write_text(left) if left else rig.home.run_secrets.unlink()
    await rig.crash()
    records = await rig.until(await rig.do("reply", run, "ask", "go"), "ERROR")
    assert "run-secrets.json" in records["ask"].error and not rig.player.calls
    new = await waiting(rig)
    await rig.crash()
    await goes_on_whole(rig, new)
