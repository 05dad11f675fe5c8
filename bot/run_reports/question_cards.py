"""Where a messenger can replace a message, a run's question loses its buttons once it is over."""

import dataclasses
from collections.abc import Mapping

from bot.delivery.routing import Replies
from core.base.chat import Post, Target, inline
from core.base.serialization import dump, load
from core.base.texts import Text
from core.harness.runs.records import NodeRecord, Question, Run
from core.store.database import Change
from core.store.key_values import KeyValues


@dataclasses.dataclass(frozen=True)
class _Card:
    text: str
    chats: list[Target]


class QuestionCards:
    """The cards of open questions, kept so that they can be replaced."""

    def __init__(self, key_values: KeyValues, replies: Replies) -> None:
        self._key_values, self._replies = key_values, replies

    def open(self, change: Change, run: Run, node: str, asked: Question, post: Post) -> Post:
        """Give the post a key, if a chat that hears it can replace it, and keep its text."""
        chats = self._replies.editable_chats(run.target)
        if not chats:
            return post
        mark = _mark(run) + _asking(node, asked)
        self._key_values.set(change, mark, dump(_Card(self._replies.rendered(post.text), chats)))
        return dataclasses.replace(post, key=mark)

    async def answered(
        self, change: Change, run: Run, node: str, asked: Question, who: str, answer: str
    ) -> list[Target]:
        """Show the answer on the question's card, and give the chats that have one."""
        key = "graphs.answered_by" if who else "graphs.answered"
        verdict = Text(key, who=inline(who), text=inline(answer, 200))
        card = await self._key_values.get(mark := _mark(run) + _asking(node, asked))
        return self._close(change, mark, card, verdict) if card else []

    async def of(self, run: Run) -> list[str]:
        """List a run's open cards, for `close_past`."""
        return list(await self._key_values.under(_mark(run)))

    async def close_past(
        self, change: Change, run: Run, cards: list[str], nodes: Mapping[str, NodeRecord]
    ) -> None:
        """Close those of `cards` whose questions were answered elsewhere, or withdrawn."""
        waiting = {_asking(node, each.question) for node, each in nodes.items() if each.question}
        for asking in cards:
            if asking not in waiting and (card := await self._key_values.get(_mark(run) + asking)):
                self._close(change, _mark(run) + asking, card, Text("graphs.question_closed"))

    def _close(self, change: Change, mark: str, stored: str, verdict: Text) -> list[Target]:
        card = load(_Card, stored)
        post = Post(Text("config.lines", lines=[card.text, "", verdict]), key=mark)
        for chat in card.chats:
            self._replies.send(change, chat, post)
        self._key_values.clear(change, mark)
        return card.chats


def _mark(run: Run) -> str:
    return f"question-{run.id}-"


def _asking(node: str, asked: Question) -> str:
    return f"{node}#{asked.number}"
