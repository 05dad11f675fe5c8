import logging
import os
import time

import pytest

from bot.operations import retention
from bot.service.logs import logging_to
from core.base.chat import Post, Target
from core.config.secrets import Secrets
from core.store.database import Change
from core.tools.mcp.log import ServerLog
from tests.fakes.bot import eventually
from tests.fakes.models.prefixes import breaks
from tests.fakes.workflows import asking, graph, milestone, start, working

DAY = 86_400


@pytest.fixture
def sweep(bot, monkeypatch):
    """Runs what the service does each minute, so many days from now."""

    async def after(days):
        class Clock:
            time = staticmethod(lambda: time.time() + days * DAY)

        monkeypatch.setattr(retention, "time", Clock)
        await bot.parts.memory.catch_up()
        await bot.service.operations.retention.tidy()

    return after


def count(bot, table):
    return bot.rows(f"SELECT count(*) FROM {table}")[0][0]


def put(bot, name, days_ahead=0):
    bot.write(name, "x")
    os.utime(bot.home.root / name, (time.time() + days_ahead * DAY,) * 2)
    return bot.home.root / name


async def test_old_sessions_go_and_memory_and_the_active_context_stay(bot, provider, sweep):
    for text in ("I keep bees in Lisbon", "/new", "plums"):
        await bot.chat.ask(text)
    await sweep(179)
    assert count(bot, "sessions") == 2
    memories = count(bot, "memories")
    await sweep(181)
    ((active,),) = bot.rows("SELECT id FROM sessions")
    for table in ("journal", "usage"):
        assert bot.rows(f"SELECT DISTINCT session_id FROM {table}") == [(active,)]
    assert (count(bot, "inbox"), count(bot, "memories")) == (0, memories)
    assert (count(bot, "model_calls"), count(bot, "daily_usage")) == (0, 1)
    await bot.restart()
    assert "Lisbon" in await bot.chat.ask("/memory bees")
    await bot.chat.ask("pears")
    assert breaks(provider.requests[1:]) == []


async def test_what_is_said_after_a_sweep_is_still_remembered(bot, sweep):
    for text in ("plums", "/new"):
        await bot.chat.ask(text)
    await sweep(181)
    await bot.chat.ask("I keep bees in Lisbon")
    assert "Lisbon" in await bot.chat.ask("/memory bees")


async def test_an_active_session_loses_only_what_its_summary_replaced(bot, provider, sweep):
    for number in range(8):
        await bot.chat.ask(f"{number} " + "plums " * 3000)
    for text in ("/compact", "pears"):
        await bot.chat.ask(text)
    before = count(bot, "journal")
    await sweep(181)
    assert count(bot, "journal") < before
    await bot.restart()
    await bot.chat.ask("figs")
    assert breaks(provider.requests[-2:]) == []


async def test_children_stay_as_long_as_their_root(bot, sweep):
    bot.write("graphs/leaf.json", graph({"a": ("string", {"value": 1})}))
    bot.write("graphs/middle.json", graph({"sub": ("subgraph", {"graph": "leaf"})}))
    nodes = {"sub": ("subgraph", {"graph": "middle"}), "ask": ("human_intervention", {})}
    bot.write("graphs/top.json", graph(nodes))
    run = await start(bot, "top")
    await eventually(lambda: bot.rows("SELECT 1 FROM runs WHERE state = 'WAITING'"))
    await sweep(200)
    assert count(bot, "runs") == 3
    await bot.chat.ask(f"/reply {run} Yes")
    await milestone(bot.chat, run, ": done")
    await sweep(202)
    assert [count(bot, table) for table in ("runs", "run_nodes", "run_graphs")] == [0, 0, 0]


async def test_a_finished_run_goes_with_its_files_and_a_waiting_one_stays(bot, sweep, tmp_path):
    bot.write("graphs/work.json", working())
    bot.write("graphs/ask.json", asking())
    done, waiting = await start(bot, "work"), await start(bot, "ask")
    await milestone(bot.chat, done, ": done")
    await milestone(bot.chat, waiting, " asks")
    await bot.chat.ask("hello")
    edited_later = put(bot, f"agent_vm/runs/{done}/mine.txt", 1)
    outside = put(bot, "../outside/file", -1)
    (bot.home.root / f"agent_vm/tasks/{done}/link").symlink_to(outside.parent)
    await sweep(200)
    assert bot.rows("SELECT id FROM runs UNION SELECT run_id FROM run_nodes") == [(waiting,)]
    assert (count(bot, "run_agents"), count(bot, "run_graphs")) == (0, 1)
    assert bot.rows("SELECT conversation FROM sessions") == [("owner",)]
    assert not (bot.home.root / "agent_vm/tasks" / done).exists()
    assert edited_later.exists() and outside.exists()
    await bot.chat.ask(f"/reply {waiting} Yes")
    await milestone(bot.chat, waiting, ": done")


async def test_only_the_services_own_old_files_go(bot, sweep):
    ours = [
        "agent_vm/outputs/0123abcd.txt",
        "workspaces/a/outputs/0123abcd.txt",
        "state/undo/a/1.zip",
    ]
    theirs = ["agent_vm/outputs/report.txt", "agent_vm/sensor/files/chat/photo.png", "downloads/a"]
    going = [put(bot, name) for name in ours]
    staying = [put(bot, name) for name in (*theirs, "../outside/0123abcd.txt")]
    staying.append(put(bot, "agent_vm/outputs/aaaaaaaa.txt", 100))
    (bot.home.root / "workspaces/b").mkdir()
    (bot.home.root / "workspaces/b/outputs").symlink_to(bot.home.root.parent / "outside")
    await sweep(181)
    assert [path for path in (*going, *staying) if path.exists()] == staying


async def test_replies_are_given_up_only_for_a_sensor_that_is_gone(bot, sweep):
    bot.chat.acks = False
    for sensor in ("gone", "chat"):
        bot.parts.replies.send(change := Change(), Target(sensor, "dm"), Post(sensor))
        await bot.parts.db.commit(change)
    await sweep(181)
    assert bot.rows("SELECT json_extract(body, '$.text') FROM outbox") == [("chat",)]
    assert bot.parts.sender.waiting() == 1


async def test_records_keep_their_least_ages_and_the_file_shrinks(bot, sweep):
    await bot.chat.ask("/config retention_days 1")
    await bot.chat.call("session/prompt", {"prompt": [], "_meta": bot.chat.origin("stranger")})
    bot.rows(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 300)"
        " INSERT INTO journal SELECT NULL, 'gone', i, 'note', hex(zeroblob(5000)), 0 FROM n"
    )
    ((pages,),) = bot.rows("PRAGMA page_count")
    strangers = "marks WHERE key GLOB 'stranger *'"
    await sweep(2)
    assert [count(bot, each) for each in ("journal", "inbox", "audit", strangers)] == [0, 2, 1, 1]
    assert bot.rows("PRAGMA page_count")[0][0] < pages / 5
    await sweep(31)
    assert [count(bot, each) for each in ("inbox", "audit", strangers)] == [0, 1, 0]
    await sweep(364)
    await sweep(366)
    assert count(bot, "audit") == 0


async def test_it_sweeps_once_a_day_and_never_with_zero_days(bot, sweep):
    await sweep(200)
    file = put(bot, "state/undo/a/1.zip")
    await sweep(200.9)
    await bot.chat.ask("/config retention_days 0")
    await sweep(210)
    assert file.exists()
    await bot.chat.ask("/config retention_days reset")
    await sweep(210)
    assert not file.exists()


def test_the_logs_rotate_and_mask_even_a_traceback(home):
    secrets = Secrets()
    secret = secrets.add("sk-0123456789")
    with logging_to(home, secrets, console=False):
        for name in ("bot.any", "sensor.any"):
            for _ in range(20):
                logging.getLogger(name).error("%s", "x" * 2**20, exc_info=ValueError(secret))
    files = sorted(home.state.iterdir())
    names = [f"{log}.log{old}" for log in ("purrcat", "sensors") for old in ("", ".1", ".2")]
    assert [path.name for path in files] == names
    for path in files:
        content = path.read_text()
        assert "[secret]" in content and secret not in content and len(content) <= 5 * 2**20


async def test_an_mcp_servers_log_rotates_and_masks(home):
    secrets = Secrets()
    log = ServerLog(home.state / "mcp.log", secrets)
    for _ in range(12):
        await log.add(b"x" * 60_000 + secrets.add("sk-0123456789").encode() + b"\n")
    contents = [path.read_text() for path in home.state.iterdir()]
    assert len(contents) == 2
    assert all(len(each) <= 2**18 and "sk-" not in each and "[secret]" in each for each in contents)


async def test_a_clock_that_leaps_a_year_for_a_while_neither_deletes_nor_ends_sweeps(bot, sweep):
    for text in ("one", "/new", "two"):
        await bot.chat.ask(text)
    for days in (0, 365, 0):
        await sweep(days)
    assert count(bot, "sessions") == 2
    bot.configure(retention_days=1)
    await bot.chat.ask("/status")
    await sweep(2)
    assert count(bot, "sessions") == 1
