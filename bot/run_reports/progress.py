"""Keeps a run's cards up to date, where a messenger can replace a message."""

import asyncio
import dataclasses

from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.run_reports import cards
from core.base.chat import Post, Target, inline
from core.base.serialization import dump, load
from core.base.tasks import Workers
from core.base.texts import Text
from core.harness.runs.operations import Runs
from core.harness.runs.records import Person, Question, Run, State
from core.store.database import Change, Database
from core.store.key_values import KeyValues

_STALE = "stale card "
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0


@dataclasses.dataclass(frozen=True)
class _QuestionCard:
    text: str
    chats: list[Target]


class Cards:
    """Sends a run's card again when the run has changed, and closes its questions' cards.

    A card is sent at most once a second, less often as the run goes on, and never while the last
    one is still on its way.
    """

    def __init__(
        self, db: Database, key_values: KeyValues, sender: Sender, replies: Replies, runs: Runs
    ) -> None:
        self._db, self._key_values, self._sender, self._replies = db, key_values, sender, replies
        self._runs = runs
        self._stale: set[str] = set()
        self._workers = Workers(self._keep_up)

    async def resume(self) -> None:
        """Update the cards that the last service left out of date."""
        for run_id in await self._key_values.under(_STALE):
            self._wake(run_id)

    async def close(self) -> None:
        """Stop updating. What is out of date stays marked so."""
        await self._workers.close()

    def outdate(self, change: Change, run: Run) -> None:
        """Mark a run's card as out of date, in the change that makes it so."""
        if run.has_asked_directly or self._replies.editable_chats(run.target):
            self._key_values.set(change, _STALE + run.id)
            change.then(lambda: self._wake(run.id))

    def keyed(
        self,
        change: Change,
        run: Run,
        node: str,
        asked: Question,
        post: Post,
        chats: list[Target],
        person: str = "",
    ) -> Post:
        """Give a question a key, if one of its chats can replace it, and keep its text.

        `person` is the identity of whoever it is put to directly.
        """
        if not (chats := [each for each in chats if self._replies.editable_chats(each)]):
            return post
        mark = _mark(run) + _asking(node, asked, person)
        card = _QuestionCard(self._replies.rendered(post.text, chats[0]), chats)
        self._key_values.set(change, mark, dump(card))
        return dataclasses.replace(post, key=mark)

    async def answered(
        self, change: Change, run: Run, node: str, asked: Question, by: Person, answer: str
    ) -> list[Target]:
        """Show the answer on the cards that it settles, and give their chats."""
        key = "graphs.answered_by" if by.name else "graphs.answered"
        verdict = Text(key, who=inline(by.name), text=inline(answer, 200))
        settled = [_asking(node, asked, by.identity)] if asked.collects else _askings(node, asked)
        closed = [await self._close(change, _mark(run) + each, verdict) for each in settled]
        return [chat for chats in closed for chat in chats]

    def _wake(self, run_id: str) -> None:
        self._stale.add(run_id)
        self._workers.wake(run_id)

    async def _keep_up(self, run_id: str) -> None:
        pause = _FIRST_PAUSE
        while run_id in self._stale:
            await asyncio.sleep(pause)
            await self._update(run_id)
            pause = min(pause * 1.2, _LONGEST_PAUSE)

    async def _update(self, run_id: str) -> None:
        self._stale.discard(run_id)
        run = await self._runs.find(run_id, None)
        chats = self._replies.editable_chats(run.target)
        if any(self._sender.holds(chat, cards.key_of(run)) for chat in chats):
            self._stale.add(run_id)
            return
        # First, so that no question's card is newer than the nodes.
        askings = set(await self._key_values.under(_mark(run)))
        nodes, change = await self._runs.nodes(run), Change()
        card = cards.progress(run, await self._runs.graph(run), nodes)
        asking = [(node, each.question) for node, each in nodes.items() if each.question]
        waiting = {each for node, asked in asking for each in _askings(node, asked)}
        for over in sorted(askings - waiting):  # Answered elsewhere, or withdrawn.
            await self._close(change, _mark(run) + over, Text("graphs.question_closed"))
        for chat in () if run.parent or run.is_unattended else chats:
            self._replies.send(change, chat, card)
        if (run.at_rest or run.state is not State.RUNNING) and run_id not in self._stale:
            self._key_values.clear(change, _STALE + run_id)
        await self._db.commit_with_retries(change)

    async def _close(self, change: Change, mark: str, verdict: Text) -> list[Target]:
        if not (stored := await self._key_values.get(mark)):
            return []
        card = load(_QuestionCard, stored)
        post = Post(Text("config.lines", lines=[card.text, "", verdict]), key=mark)
        for chat in card.chats:
            self._replies.send(change, chat, post)
        self._key_values.clear(change, mark)
        return card.chats


def _mark(run: Run) -> str:
    return f"question-{run.id}-"


def _asking(node: str, asked: Question, person: str = "") -> str:
    return f"{node}#{asked.number}" + (f"/{person}" if person else "")


def _askings(node: str, asked: Question) -> list[str]:
    """Name the cards that an open question may have."""
    direct = (each.identity for each in asked.people if not each.is_here)
    return [_asking(node, asked, person) for person in ("", *direct)]
