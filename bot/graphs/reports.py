"""A run's milestones, told to the chat that started it, or else to the owner."""

import asyncio
import uuid
from collections.abc import Callable, Mapping, Sequence

from bot.gateway.access import EVENTS
from bot.gateway.attachments import read_files
from bot.gateway.replies import Replies, Submit
from bot.graphs import cards
from bot.graphs.progress import Cards
from core.agent.markup import clipped
from core.agent.sessions import Sessions
from core.chat import Post
from core.config.home import Home
from core.config.settings import Settings
from core.harness.records import Actor, Question, Run
from core.harness.scheduler import State
from core.models.messages import Json
from core.rights import OWNER_SPACE, Role
from core.store.database import Change
from core.store.inbox import Input
from core.texts import Text, render
from core.tools.files.workspace import Workspace

_LONGEST_NOTE = 4000


class Reports:
    """The harness's `Watcher`."""

    def __init__(
        self,
        home: Home,
        settings: Callable[[], Settings],
        sessions: Sessions,
        replies: Replies,
        cards: Cards,
        submit: Submit,
    ) -> None:
        self._home, self._settings, self._sessions = home, settings, sessions
        self._replies, self._cards, self._submit = replies, cards, submit

    def started(self, change: Change, run: Run) -> None:
        self._tell(change, run, cards.started(run))

    async def asked(self, change: Change, run: Run, node: str, question: Question) -> None:
        post = cards.question(run, node, question)
        self._tell(change, run, await self._replies.with_linked_files(run.space, post))
        await self._note(change, run, post)

    async def made(self, change: Change, run: Run, node: str, files: Sequence[str]) -> None:
        workspace = Workspace(self._home, run.space, self._settings)
        read, faults = await asyncio.to_thread(read_files, workspace, files)
        self._tell(change, run, Post(Text("config.lines", lines=faults), files=tuple(read)))

    async def ended(
        self, change: Change, run: Run, outputs: Json, errors: Mapping[str, str]
    ) -> None:
        post = cards.result(run, outputs, errors)
        if run.state is not State.CANCELLED or run.error:  # Whoever cancelled it has been answered.
            self._tell(change, run, await self._replies.with_linked_files(run.space, post))
        await self._note(change, run, post)

    async def refused(self, change: Change, run: Run, actor: Actor, why: Text) -> None:
        if actor.target:
            self._replies.send(change, actor.target, Post(why))

    async def changed(self, change: Change, run: Run) -> None:
        self._cards.outdate(change, run)

    def _tell(self, change: Change, run: Run, post: Post) -> None:
        if run.target is None:
            self._replies.tell_owner(change, post)
        elif self._replies.is_bound(run.target):
            self._replies.send(change, run.target, post)

    async def _note(self, change: Change, run: Run, post: Post) -> None:
        """The chat's agent hears what the chat heard, as outside text, at its next turn."""
        place = run.space, run.conversation
        if run.conversation.startswith(EVENTS):
            place = OWNER_SPACE, OWNER_SPACE.key
        text = clipped(render(post.text, self._settings().language), _LONGEST_NOTE)
        item = Input(uuid.uuid4().hex, "report", Role.EVENT, text, f"run {run.id}")
        self._submit(change, await self._sessions.enter(*place), item)
