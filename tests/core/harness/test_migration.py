"""Rows as release 0.1.0 wrote them become what is written today."""

import dataclasses
import json
import shutil

import pytest

from core.base.serialization import load
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.runs.questions import RUN_QUESTION, request_for
from core.harness.runs.records import NodeRecord, Question
from core.harness.runs.store import RunStore
from core.requests.requests import Requests
from core.store.database import Database
from core.store.schema import MIGRATIONS, migrate

CHAT = {"sensor": "chat", "chat_id": "team", "thread_id": "7", "reply_to": None}


@pytest.fixture
def released(tmp_path):
    (folder := tmp_path / "migrations").mkdir()
    for file in MIGRATIONS.glob("00*.sql"):
        shutil.copy(file, folder)
    connection = migrate(tmp_path / "old.db", folder)
    yield connection
    connection.close()


@pytest.fixture
async def upgrade(tmp_path):
    opened = []

    async def upgrade():
        opened.append(await Database.open(tmp_path / "old.db"))
        return opened[0]

    yield upgrade
    await opened[0].close()


def store_run(released, space, starter, target, **nodes):
    run = {"id": "r1", "graph": "g", "version": "v", "title": "g", "space": {"key": space}}
    run |= {"conversation": space, "starter": starter, "target": target, "role": 2}
    run |= {"created": 5.0, "admitted": True, "state": "WAITING"}
    row = "r1", space, "WAITING", json.dumps(run), "{}"
    released.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", row)
    for node, body in nodes.items():
        released.execute(
            "INSERT INTO run_nodes VALUES ('r1', ?, ?, '{}')", (node, json.dumps(body))
        )


@pytest.mark.parametrize("answered_by", ["starter", "owner", "anyone"])
@pytest.mark.parametrize(
    "place", [("chat:team", "chat:ann", CHAT), ("owner", "chat:boss", CHAT), ("owner", "", None)]
)
async def test_a_waiting_question_becomes_its_request(released, upgrade, place, answered_by):
    question = Question("Tea?", "Long.", ("Yes", "茶"), answered_by, 3)
    ask = {"state": "WAITING", "question": dataclasses.asdict(question)}
    store_run(released, *place, ask=ask, done={"state": "COMPLETED", "question": None})
    db = await upgrade()
    await (requests := Requests(db, [RUN_QUESTION])).start()
    wanted = request_for(await RunStore(db, None, None).run("r1"), "ask", question)
    assert requests.all_open(RUN_QUESTION) == [dataclasses.replace(wanted, asked=5.0)]


async def test_a_questions_card_keeps_its_text_and_its_chats(released, upgrade):
    card = {
        "text": "g asks:\n\n茶?\n\nTo answer: `/reply r1 ask TEXT`",
        "chats": [[*CHAT.values()]],
    }
    released.execute("INSERT INTO marks VALUES ('question-r1-ask#1', ?)", (json.dumps(card),))
    ((stored,),) = await (await upgrade()).rows("SELECT value FROM marks")
    assert json.loads(stored) == {"text": "g asks:\n\n茶?", "chats": [CHAT]}


async def test_a_node_that_has_an_agent_says_so(released, upgrade):
    store_run(released, "owner", "", None, ai={"state": "RUNNING"}, other={"state": "RUNNING"})
    brief = json.dumps({"run_id": "r1", "node": "ai", "life": 0, "chat": "owner"})
    released.execute("INSERT INTO run_agents VALUES ('run/r1/0/ai', 's', ?, NULL)", (brief,))
    rows = await (await upgrade()).rows("SELECT node_id, body FROM run_nodes")
    assert {node: load(NodeRecord, body).waits_for for node, body in rows} == {
        "ai": AGENT,
        "other": "",
    }
