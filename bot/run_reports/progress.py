"""Keeps each run's one progress message up to date, where a messenger can replace a message."""

import asyncio

from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.run_reports import cards
from bot.run_reports.question_cards import QuestionCards
from core.base.tasks import Workers
from core.harness.runs.operations import Runs
from core.harness.runs.records import Run, State
from core.store.database import Change, Database
from core.store.key_values import KeyValues

_MARK = "stale card "
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0


class Cards:
    """Sends a run's card again when the run has changed.

    That is at most once a second, less often as the run goes on, and never while the last one is
    still on its way.
    """

    def __init__(
        self, db: Database, key_values: KeyValues, sender: Sender, replies: Replies, runs: Runs
    ) -> None:
        self._db, self._key_values, self._sender, self._replies = db, key_values, sender, replies
        self._runs, self.questions = runs, QuestionCards(key_values, replies)
        self._stale: set[str] = set()
        self._workers = Workers(self._keep_up)

    async def resume(self) -> None:
        """Update the cards that the last service left out of date."""
        for run_id in await self._key_values.under(_MARK):
            self._wake(run_id)

    async def close(self) -> None:
        """Stop updating. What is out of date stays marked so."""
        await self._workers.close()

    def outdate(self, change: Change, run: Run) -> None:
        """Mark a run's card as out of date, in the change that makes it so."""
        if self._replies.editable_chats(run.target):
            self._key_values.set(change, _MARK + run.id)
            change.then(lambda: self._wake(run.id))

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
        open_cards = await self.questions.of(run)  # First, so that none is newer than the nodes.
        nodes, change = await self._runs.nodes(run), Change()
        card = cards.progress(run, await self._runs.graph(run), nodes)
        await self.questions.close_past(change, run, open_cards, nodes)
        for chat in chats:
            self._replies.send(change, chat, card)
        if run.state is not State.RUNNING and run_id not in self._stale:
            self._key_values.clear(change, _MARK + run_id)
        await self._db.commit(change)
