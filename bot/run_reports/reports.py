"""A run's milestones, told to the chat that started it, or else to the owner."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping, Sequence

from bot.delivery.attachments import read_files
from bot.delivery.routing import Replies
from bot.run_reports import cards
from bot.run_reports.progress import Cards
from core.agent.markup import clipped
from core.base.chat import Button, Post, StopReason, Target, inline
from core.base.conversation import OWNER_CHAT, SensorEvents
from core.base.messages import Json
from core.base.rates import Rate
from core.base.texts import Text, render
from core.config.home import Home
from core.config.settings import Settings
from core.harness.nodes.send_message.node import MESSAGE
from core.harness.runs.operations import Runs
from core.harness.runs.records import OWNER, Actor, Person, Question, Run, State
from core.requests.previews import without_made_up_links
from core.store.database import Change, Database
from core.store.inbox import Inbox, Input
from core.store.sessions import Sessions
from core.workspace.workspace import Workspace

_LONGEST_NOTE = 4000
_BURST_SECONDS = 30
_MOST_MESSAGES, _MOST_FILES = 5, 10  # Of one run in a burst.


@dataclasses.dataclass
class Reports:
    """The harness's `Watcher`. What a child run has to say counts as its root's."""

    home: Home
    settings: Callable[[], Settings]
    db: Database
    sessions: Sessions
    replies: Replies
    live_cards: Cards
    inbox: Inbox
    runs: Runs
    _burst: Rate = dataclasses.field(default_factory=lambda: Rate(_BURST_SECONDS))

    def chat_of(self, run: Run) -> Target | None:
        return run.target and self.replies.directory.still_in(run.space, run.target)

    def started(self, change: Change, run: Run) -> None:
        self.tell(change, run, cards.started(run))

    async def asked(self, change: Change, run: Run, node: str, question: Question) -> None:
        root, settings = await self.runs.root_of(run), self.settings()
        bare = await self._prepared(run, cards.bare_question(run, node, question, settings.zone))

        def card(post: Post, chats: list[Target], person: str = "") -> Post:
            post = self.live_cards.keyed(change, run, node, question, post, chats, person)
            language = self.replies.directory.language(chats[0] if chats else None)
            return cards.answerable(post, run, node, question, language)

        title = inline(root.title)
        news = cards.question(run, node, question, settings.zone, settings.language_in(run.space))
        if question.goes_to_owner(run):
            owners = dataclasses.replace(root, target=None)
            if not self._has_room(change, owners, "graphs.more_questions"):
                return
            if run.target:
                bare = self._signed(run, bare, OWNER)
                news = Post(Text("graphs.waits_for_owner", title=title, id=root.id))
                self._tell_once(change, root, news)
            self.tell(change, owners, card(bare, self.replies.editable_chats(None)))
        elif cards.is_asked_here(run, question):
            if self._has_room(change, root, "graphs.more_questions"):
                post = card(bare, self.replies.editable_chats(root.target))
                self.tell(change, root, cards.addressed_to(question.people, post))
            elif not question.people:
                return
        if direct := [each for each in question.people if not each.is_here]:
            who = inline(", ".join(each.name or each.identity for each in direct), 300)
            news = Post(Text("asking.asked_directly", title=title, id=root.id, who=who))
            self._tell_once(change, root, news)
        for person in direct:
            chats = self._chats_of(person)
            if self._burst.allow((root.id, root.steered, person.identity), _MOST_MESSAGES):
                post = card(self._signed(run, bare, person.identity), chats, person.identity)
                self._write(change, root, person, post)
            elif self._burst.allow((root.id, root.steered, person.identity, "more"), 1):
                self._write(change, root, person, Post(Text("asking.more", title=title)))
        await self.note(change, run, news)

    async def reminded(self, change: Change, run: Run, node: str, question: Question) -> None:
        root = await self.runs.root_of(run)
        post = await self.guarded(run, cards.reminder(run, node, question, self.settings().zone))
        here = cards.is_asked_here(run, question)
        if here and self._burst.allow((root.id, "reminder"), _MOST_MESSAGES):
            self.tell(change, root, cards.addressed_to(question.people, post))
        owner = [Person(OWNER)] if question.goes_to_owner(run) else []
        for person in owner or [each for each in question.people if not each.is_here]:
            if self._burst.allow((root.id, "reminder", person.identity), _MOST_MESSAGES):
                self._write(change, root, person, post)

    def _signed(self, run: Run, post: Post, reader: str) -> Post:
        """Say which chat a question comes from. Only the owner is told what they call it."""
        if reader == OWNER:
            chat = self.replies.name_of(run.conversation)
        elif run.conversation.reaches_only_the_owner:
            chat = self.replies.chats.platform_name("".join(self.settings().owners[:1]))
        else:
            chat = self.replies.chats.platform_name(run.space.key)
        text = Text("graphs.from", chat=inline(chat), text=post.text) if chat else post.text
        return dataclasses.replace(post, text=text)

    def _chats_of(self, person: Person) -> list[Target]:
        directory = self.replies.directory
        is_owner = person.identity == OWNER
        return directory.notice_chats() if is_owner else directory.chats_of(person.identity)

    def _write(self, change: Change, run: Run, person: Person, post: Post) -> None:
        """Send to a person's direct chats. If their messenger refuses, the run's chat is told."""
        if person.identity == OWNER:
            self.replies.tell_owner(change, post)
            return
        for chat in self._chats_of(person):
            self.replies.send(change, chat, post, sent_for=run.target)

    async def remarked(self, change: Change, run: Run, text: str) -> None:
        run = await self.runs.root_of(run)
        remark = Text("graphs.remark", title=inline(run.title), id=run.id, text=text)
        self._tell_once(change, run, Post(remark))

    async def failed(self, change: Change, run: Run, errors: Mapping[str, str]) -> None:
        if self._has_room(change, run, "graphs.more_failures"):
            post = cards.failure(run, errors)
            self.tell(change, run, await self.guarded(run, post))
            await self.note(change, run, post)

    async def made(self, change: Change, run: Run, node: str, files: Sequence[str]) -> None:
        run = await self.runs.root_of(run)
        files = [f for f in files if self._has_room(change, run, "graphs.more_files", _MOST_FILES)]
        workspace = Workspace(self.home, run.space, self.settings)
        read, faults = await asyncio.to_thread(read_files, workspace, files)
        self.tell(change, run, Post(Text("config.lines", lines=faults), files=tuple(read)))

    async def ended(
        self, change: Change, run: Run, outputs: Json, errors: Mapping[str, str]
    ) -> None:
        post = cards.result(run, outputs, errors)
        stop: StopReason = "end_turn" if run.state is State.COMPLETED else "refusal"
        if run.state is State.COMPLETED and not outputs and await self._needs_no_last_word(run):
            self._answer_waiting(change, run, post, stop)
            return
        if run.state is not State.CANCELLED or run.error:  # Whoever cancelled it has been answered.
            self.tell(change, run, await self._prepared(run, post), stop)
        else:
            self._answer_waiting(change, run, post, stop)
        await self.note(change, run, post)

    async def paused(self, change: Change, run: Run) -> None:
        self._answer_waiting(change, run, Post(""), "end_turn")

    async def refused(self, change: Change, run: Run, actor: Actor, why: Text) -> None:
        if actor.target and actor.waits:
            self.replies.respond(change, actor.target, Post(why), "refusal")
        elif actor.target:
            self.replies.send(change, actor.target, Post(why))

    async def changed(self, change: Change, run: Run) -> None:
        if run.has_asked or not (run.parent or run.is_unattended):  # Those have no card of theirs.
            self.live_cards.outdate(change, run)

    def is_heard(self, run: Run) -> bool:
        """Tell whether anyone gets what `tell` sends: a chat may have turned replies off."""
        return bool(run.awaited_by) or run.target is None or self.replies.is_bound(run.target)

    async def _needs_no_last_word(self, run: Run) -> bool:
        """Tell whether a bare "done" would be noise.

        It is if nobody waits for the run, or if its card says so and it ends in its own message.
        """
        if run.is_unattended:
            return True
        graph = await self.runs.graph(run)
        ends = {node.type for node in graph.written if not graph.out_of[node.id]}
        return ends == {MESSAGE} and bool(self.replies.editable_chats(run.target))

    async def _prepared(self, run: Run, post: Post) -> Post:
        return await self.replies.with_linked_files(run.space, await self.guarded(run, post))

    async def guarded(self, run: Run, post: Post) -> Post:
        """Make inert the addresses that an exposed model may have made up."""
        if not run.exposed:
            return post
        text = await without_made_up_links(
            self.db, run.space, self.replies.rendered(post.text, run.space)
        )
        return dataclasses.replace(post, text=text)

    def _has_room(self, change: Change, run: Run, more: str, most: int = _MOST_MESSAGES) -> bool:
        """Allow a few messages of a kind, and then send the text `more` for the rest.

        Each answer or repair begins a new count, so whoever answers quickly gets the next question.
        """
        if self._burst.allow((run.id, run.steered, run.target, more), most):
            return True
        text = Text(more, title=inline(run.title), id=run.id)
        self._tell_once(change, run, Post(text, (Button(Text("graphs.show"), f"/task {run.id}"),)))
        return False

    def _tell_once(self, change: Change, run: Run, post: Post) -> None:
        if self._burst.allow((run.id, run.steered, run.target, str(post.text)), 1):
            self.tell(change, run, post)

    def tell(self, change: Change, run: Run, post: Post, stop: StopReason | None = None) -> None:
        """Send to the run's chat, and to whoever waits for the run, whose answer a `stop` ends."""
        self._answer_waiting(change, run, post, stop)
        told = {(each.sensor, each.chat_id) for each in run.awaited_by}
        if run.target is None:
            self.replies.tell_owner(change, post, but=next(iter(run.awaited_by), None))
        elif (
            self.replies.is_bound(run.target)
            and (run.target.sensor, run.target.chat_id) not in told
        ):
            self.replies.send(change, run.target, post)

    def _answer_waiting(
        self, change: Change, run: Run, post: Post, stop: StopReason | None
    ) -> None:
        for target in run.awaited_by:
            answers = (target.reply_to,) if target.reply_to else ()
            self.replies.send(change, target, post, stop, answers)

    async def note(self, change: Change, run: Run, post: Post) -> None:
        """Show the chat's agent what the chat heard, as outside text, at its next turn."""
        chat = OWNER_CHAT if isinstance(run.conversation, SensorEvents) else run.conversation
        text = clipped(render(post.text, self.settings().language_in(run.space)), _LONGEST_NOTE)
        item = Input.report(f"run {run.id}", text, outside=run.exposed or run.reads_outside)
        self.inbox.submit(change, await self.sessions.enter(chat), item)
