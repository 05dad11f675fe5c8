"""How much of the evidence for a question a memory search shows, on LoCoMo's conversations.

    python -m benchmarks.recall FOLDER [EMBEDDING_MODEL]

FOLDER holds a JSON file for each conversation: `sessions`, each with its `time` and `turns` (`id`,
`speaker`, `text`), and `questions`, each with its `question` and the ids of its `evidence`. The
data is Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang's (2024, snap-research/locomo).

Each conversation is one group, each turn one message, and the question is the query. Recall is the
share of a question's evidence that the Memo tool's result holds whole, averaged over the questions.
"""

import asyncio
import json
import statistics
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from core.base.rights import Space
from core.config.home import Home
from core.config.settings import Settings
from core.memory.memory import Memory
from core.memory.results import MOST_CHARACTERS
from core.models.local_embedding import LocalEmbedding
from core.store.database import Change, Database

LEAST_RECALL = 0.7


async def store(db, name, conversation, replies):
    rows = []
    for session in conversation["sessions"]:
        at = datetime.strptime(session["time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for number, turn in enumerate(session["turns"]):
            said = [("input", {"said": turn["text"], "name": turn["speaker"]})]
            for kind, body in said + [("reply", {"text": "Noted."})] * replies:
                rows.append((name, len(rows), kind, json.dumps(body), at.timestamp() + number))
    insert = "INSERT INTO journal (session_id, seq, kind, body, at) VALUES (?, ?, ?, ?, ?)"
    change = Change().call(lambda connection: connection.executemany(insert, rows))
    query = "INSERT INTO sessions (id, space, conversation, created) VALUES (?1, ?1, ?1, 0)"
    await db.commit(change.sql(query, name))


async def ask(memory, name, conversation):
    """Give each question's recall and the length of its result."""
    turns = (turn for session in conversation["sessions"] for turn in session["turns"])
    texts = {turn["id"]: " ".join(turn["text"].split()) for turn in turns}
    results = []
    for each in conversation["questions"]:
        if evidence := each["evidence"]:
            shown, _ = await memory.recall(Space(name), each["question"], 10)
            found = [turn in texts and texts[turn] in shown for turn in evidence]
            results.append((statistics.mean(found), len(shown)))
    return results


async def measure(label, conversations, embed, *, replies=False):
    with tempfile.TemporaryDirectory() as folder:
        db, settings = await Database.open(Path(folder) / "purrcat.db"), Settings(timezone="UTC")
        memory = Memory(db, Home(Path(folder)), lambda: settings, print, embed)
        for name, conversation in conversations.items():
            await store(db, name, conversation, replies)
        await memory.catch_up()
        results = [await ask(memory, *each) for each in conversations.items()]
        await db.close()
    recalls, sizes = zip(*(each for part in results for each in part), strict=True)
    parts = ", ".join(f"{statistics.mean(r for r, _ in part):.0%}" for part in results)
    print(
        f"{label}: {statistics.mean(recalls):.1%} of {len(recalls)} questions' evidence ({parts}),"
        f" in {statistics.mean(sizes):,.0f} characters on average and {max(sizes):,} at most"
    )
    if statistics.mean(recalls) < LEAST_RECALL or max(sizes) > MOST_CHARACTERS:
        raise SystemExit(f"That misses {LEAST_RECALL:.0%} in {MOST_CHARACTERS:,} characters.")
    return recalls


async def no_model(texts):
    return None


async def main(folder, model=""):
    files = sorted(Path(folder).glob("*.json"))
    conversations = {f"bench:{file.stem}": json.loads(file.read_bytes()) for file in files}
    words = await measure("By words", conversations, no_model)
    await measure("By words, with a reply after each turn", conversations, no_model, replies=True)
    if model:
        local = LocalEmbedding(Path(__file__).parent.parent / ".cache/embeddings")

        async def embed(texts):
            return model, await local.embed(model, texts)

        both = await measure(f"With {model}", conversations, embed)
        await local.close()
        if worse := sum(new < old for old, new in zip(words, both, strict=True)):
            raise SystemExit(f"Vectors did worse than words on {worse} questions.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
