"""Who hears a turn that nobody is waiting for."""

from collections.abc import Sequence
from dataclasses import replace

from bot.delivery.routing import Replies
from core.agent.audience import Audience, Progress
from core.agent.outcome import Outcome
from core.base.chat import Post, Target, inline
from core.base.conversation import Conversation
from core.base.texts import Text
from core.store.database import Change
from core.store.sessions import Session


class Unwatched:
    """All of an `Audience` but the answer, for a turn whose progress is nobody's business."""

    def __init__(self, chats: Audience) -> None:
        self._chats = chats

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        pass

    def show(self, session: Session, askers: Sequence[Target], progress: Progress) -> None:
        pass

    def tell_owner(self, change: Change, post: Post) -> None:
        self._chats.tell_owner(change, post)

    def name_of(self, conversation: Conversation) -> str:
        return self._chats.name_of(conversation)


class AlarmAudience:
    """The chats' `Audience`. It adds what alarms need: an answer that no chat asked for goes to
    the owner, and a reminder is given even if the model fails."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._rung: dict[Conversation, dict[str, None]] = {}
        self.tell, self.show = replies.tell, replies.show
        self.tell_owner = replies.tell_owner

    def name_of(self, conversation: Conversation) -> str:
        return self._replies.name_of(conversation)

    def expect(self, conversation: Conversation, words: str) -> None:
        self._rung.setdefault(conversation, {})[words] = None

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        rung = self._rung.pop(session.conversation, None)
        if rung and not outcome.answer:  # The model failed, or the turn was stopped.
            lines = [Text("alarms.bare", words=inline(words, 500)) for words in rung]
            lines += filter(None, [outcome.notice])
            outcome = replace(outcome, notice=Text("config.lines", lines=lines))
        if (
            session.conversation.reaches_only_the_owner
            and not askers
            and not (askers := self._replies.directory.owner_chats())
        ):
            post = await self._replies.with_linked_files(session.space, Post(outcome.text))
            self._replies.tell_owner(change, post)
        else:
            await self._replies.answer(change, session, askers, outcome, key)
