import json
import time

import pytest

from core.config.settings import Settings
from core.memory.memory import Memory
from core.store.database import Change


class Embedder:
    """Texts on one topic get one direction. No model is set until `model` is."""

    TOPICS = (("dog", "puppy"), ("car", "vehicle"))

    def __init__(self):
        self.model, self.error, self.seen = None, None, []

    async def __call__(self, texts):
        if self.error:
            raise self.error
        if self.model is None:
            return None
        self.seen += texts
        topics = [[any(word in text for word in topic) for topic in self.TOPICS] for text in texts]
        return self.model, [[*map(float, found), float(not any(found))] for found in topics]


@pytest.fixture
def embedder():
    return Embedder()


@pytest.fixture
def reports():
    return []


@pytest.fixture
def start(db, home, reports, embedder):
    settings = Settings(timezone="Asia/Shanghai")
    return lambda: Memory(db, home, lambda: settings, reports.append, embedder)


@pytest.fixture
def memory(start):
    return start()


@pytest.fixture
def talk(db):
    """Journal a conversation: the person's words, or a reply's after "> "."""

    async def talk(*lines, space="owner", session="s1", at=None, name="Lin"):
        change = Change().sql(
            "INSERT OR IGNORE INTO sessions (id, space, conversation, created) VALUES (?, ?, ?, ?)",
            *(session, space, space, time.time()),
        )
        for line in lines:
            kind, body = "input", {"text": f"[stamp] {line}", "said": line, "name": name}
            if line.startswith(">"):
                kind, body = "reply", {"text": line[2:]}
            change.sql(
                "INSERT INTO journal (session_id, seq, kind, body, at)"
                " SELECT ?1, count(*), ?2, ?3, ?4 FROM journal WHERE session_id = ?1",
                *(session, kind, json.dumps(body), at or time.time()),
            )
        await db.commit(change)

    return talk
