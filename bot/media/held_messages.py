"""Holds messages that are stored at once and reach the agent later, in their order.

A voice note waits for its transcript, and a file for the words that follow it.
"""

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from bot.access.people import Principal
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.delivery.sender import ChatKey
from bot.media.speech import NoSpeech, Speech
from bot.sensor_protocol.connection import Link
from core.base.charges import OverBudget, charge_to
from core.base.chat import Inline, Post, StopReason, inline
from core.base.errors import ToolError
from core.base.locks import Locks
from core.base.rights import Role
from core.base.serialization import dump, load
from core.base.shares import work_for
from core.base.tasks import Workers, background
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.store.database import Change, Database
from core.store.inbox import Inbox, Input
from core.store.sessions import Session, Sessions
from core.workspace.workspace import Workspace

log = logging.getLogger(__name__)

MOST_WAITING = 50  # Voice notes of one chat.
_OVERTAKE_SECONDS = 30  # So long may one transcription hold up the text behind it.
_QUIET_SECONDS, _PROGRESS_SECONDS = 5, 120
_LONGEST_SHOWN = 3000


@dataclass(frozen=True)
class HeldMessage:
    """A stored message. One with no clips and with words of its own only waits for its place."""

    lane: ChatKey  # Its chat. Stored messages have these names.
    session_id: str
    item: Input
    clips: tuple[str, ...] = ()  # The paths of its recordings.
    alone: bool = False  # Nothing came with the recordings.
    early: bool = False  # It has no words of its own, and they may be on their way.
    sender: str | None = None  # An identity: two people may show the same name.


def lane_of(who: Principal) -> ChatKey:
    """Name the queue for a person's messages. In a group, owners' do not wait behind members'."""
    sensor, chat_id = who.target.sensor, who.target.chat_id
    return sensor, f"{chat_id}\nowners" if who.group and who.role is Role.OWNER else chat_id


@dataclass
class HeldFiles:
    """Files that wait for their words, and may get a command for them."""

    files: list[tuple[str, HeldMessage]]  # Each path with its message.
    taken: list[HeldMessage] = field(default_factory=list)

    def take(self, most: int) -> list[str]:
        """Take the latest files for a command, and return their paths in the order of arrival."""
        latest = self.files[max(0, len(self.files) - most) :]
        self.taken = list({held.item.key: held for _, held in latest}.values())
        return [path for path, _ in latest]


@dataclass
class HeldMessages:
    _home: Home
    _settings: JsonFile[Settings]
    _secrets: Secrets
    _db: Database
    _inbox: Inbox
    _sessions: Sessions
    _speech: Speech
    _replies: Replies
    _notices: Notices

    def __post_init__(self) -> None:
        self._queues: dict[ChatKey, list[HeldMessage]] = {}
        self._workers = Workers(self._release_next)
        self._arrivals: dict[ChatKey, asyncio.Event] = {}
        self._reservations = Locks()

    async def start(self) -> None:
        """Queue what the last run left held."""
        for (body,) in await self._db.rows("SELECT body FROM voice_notes ORDER BY id"):
            held = load(HeldMessage, body)
            self._queues.setdefault(held.lane, []).append(held)

    async def resume(self, link: Link) -> None:
        """Go on with a connected sensor's messages. `purrcat ask` thus leaves the others be."""
        for chat in self._queues:
            if chat[0] == link.sensor.name:
                self._workers.wake(chat)

    async def close(self) -> None:
        """Stop releasing. Call this before the sensors stop, or transcriptions would fail."""
        await self._workers.close()

    def waiting(self, chat: ChatKey) -> list[HeldMessage]:
        return self._queues.get(chat, [])

    def hold(self, change: Change, held: HeldMessage) -> None:
        """Store a message, to be released after those that its chat has waiting."""

        def stored() -> None:
            self._queues.setdefault(held.lane, []).append(held)
            self._workers.wake(held.lane)
            if arrival := self._arrivals.get(held.lane):
                arrival.set()

        self._inbox.add_handled(change, held.item.key)
        change.sql("INSERT INTO voice_notes (key, body) VALUES (?, ?)", held.item.key, dump(held))
        change.then(stored)

    @contextlib.asynccontextmanager
    async def reserved(self, who: Principal) -> AsyncIterator[HeldFiles]:
        """Offer a person's waiting files to a command. None of them starts its turn meanwhile."""
        chat = lane_of(who)

        def own() -> list[tuple[str, HeldMessage]]:
            waiting = self.waiting(chat) if chat in self._arrivals else []
            early = (each for each in waiting if each.early and each.sender == who.identity)
            return [(path, each) for each in early for path in each.item.files]

        if own():
            async with self._reservations.hold(chat):
                yield HeldFiles(own())
        else:
            yield HeldFiles([])

    def consume(self, change: Change, files: HeldFiles) -> None:
        """Drop the messages whose files a command has taken. Call this while they are reserved."""
        for held in files.taken:
            self._delete(change, held)
            self._tell(change, held.item, Post(""), "end_turn")

    async def dismiss(self, is_meant: Callable[[Session, str], bool]) -> list[Input]:
        """Drop and return the messages that `is_meant` picks by session and sender."""
        ids = {held.session_id for queue in self._queues.values() for held in queue}
        sessions = {each: await self._sessions.get(each) for each in ids}
        change, dropped = Change(), []
        for chat, queue in self._queues.items():
            for held in list(queue):
                if (session := sessions.get(held.session_id)) and is_meant(
                    session, held.sender or ""
                ):
                    dropped.append(held.item)
                    queue.remove(held)
                    self._delete(change, held)
                    self._arrivals.pop(chat, None)
                    self._workers.cancel(chat)
                    change.then(functools.partial(self._workers.wake, chat))
        await self._db.commit_with_retries(change)
        return dropped

    def _delete(self, change: Change, held: HeldMessage) -> None:
        def forget() -> None:
            if held in (queue := self.waiting(held.lane)):  # It may have been dismissed meanwhile.
                queue.remove(held)

        change.sql("DELETE FROM voice_notes WHERE key = ?", held.item.key)
        change.then(forget)

    async def _release_next(self, chat: ChatKey) -> None:
        """Hand a chat's oldest message to the agent, with the files that waited for it."""
        if not (queue := self._queues.get(chat)):
            return
        await self._await_words(chat)
        # Those that are released in one transaction make one turn.
        count = sum(1 for _ in itertools.takewhile(lambda held: held.early, queue))
        if together := queue[: count + 1]:
            async with background(self._prepare(together)) as preparing:
                while not (await asyncio.wait([preparing], timeout=_OVERTAKE_SECONDS))[0]:
                    for held in [each for each in queue[len(together) :] if not each.clips]:
                        await self._db.commit_with_retries(await self._prepare([held]))
                await self._db.commit_with_retries(preparing.result())
        if queue:
            self._workers.wake(chat)
        else:
            del self._queues[chat]

    async def _await_words(self, chat: ChatKey) -> None:
        """Wait for a while, if a chat has sent nothing but files so far."""
        queue = self._queues[chat]
        with contextlib.suppress(TimeoutError):
            while all(held.early for held in queue) and len(queue) < MOST_WAITING:
                self._arrivals[chat] = arrival = asyncio.Event()
                async with asyncio.timeout(self._settings.value.limits.caption_seconds):
                    await arrival.wait()
        async with self._reservations.hold(chat):
            self._arrivals.pop(chat, None)

    async def _prepare(self, messages: Sequence[HeldMessage]) -> Change:
        """Make the change that shows the transcripts and puts the messages into the inbox.

        The same change deletes them here, so that a kill cannot make two turns.
        """
        change = Change()
        for held in messages:
            await self._prepare_one(change, held)
            self._delete(change, held)
        return change

    async def _prepare_one(self, change: Change, held: HeldMessage) -> None:
        item = held.item
        session = await self._sessions.get(held.session_id)
        assert session
        work_for(self._settings.value.claimant(item.role, session.space, item.sender))
        charge_to(session.id)
        lines: list[str] = []
        said: list[Text] = []
        stop: StopReason | None = "end_turn" if held.alone else None
        for clip in held.clips:
            try:
                words = await self._transcribe(held, session, clip)
            except Problem as problem:
                lines.append(f"[{clip} could not be transcribed.]")
                said.append(self._explain(problem, session))
                stop = stop and "refusal"
                continue
            if words:
                lines.append(f"[Voice note, transcribed] {words}")
                said.append(Text("voice.heard", text=inline(words, _LONGEST_SHOWN)))
                stop = None
            else:
                lines.append(f"[No speech was heard in {clip}.]")
                said.append(Text("voice.silence"))
        if said:
            once = list({str(each): each for each in said}.values())
            self._tell(change, item, Post(Text("config.lines", lines=once)), stop)
        if stop is None or item.kind == "event":
            text = "\n".join([item.text, *lines])
            heard = dataclasses.replace(item, key=f"{item.key} heard", text=text)
            self._inbox.submit(change, session, heard)

    async def _transcribe(self, held: HeldMessage, session: Session, clip: str) -> str:
        next_report = time.monotonic() + _QUIET_SECONDS
        settings = self._settings.value

        def progress(detail: str) -> None:
            nonlocal next_report
            if time.monotonic() > next_report:
                next_report = time.monotonic() + _PROGRESS_SECONDS
                post = Post(Text("voice.progress", detail=inline(detail, 200)))
                self._tell(change := Change(), held.item, post, None)
                self._db.commit_later(change)

        workspace = Workspace(self._home, session.space, lambda: settings)
        try:
            async with self._speech.slots.claim():
                audio = await asyncio.to_thread(workspace.read, clip)
                words = await self._speech.transcribe(audio, progress)
        except ToolError as error:
            raise Problem(Text("voice.unreadable", cause=Inline(error.text, 300))) from None
        except Problem:
            raise
        except Exception:  # Whatever it is, the chat's later messages must not stay behind it.
            log.exception("Transcribing %s failed", clip)
            raise Problem(Text("voice.garbled")) from None
        return self._secrets.mask(words.strip()[: settings.limits.message_bytes])

    def _explain(self, problem: Problem, session: Session) -> Text:
        """Word a failure for the chat. Its cause may name the owner's paths, so only they hear."""
        is_private = session.conversation.reaches_only_the_owner
        if isinstance(problem, OverBudget):
            return problem.text
        if isinstance(problem, NoSpeech):
            return problem.text if is_private else Text("voice.not_enabled")
        if is_private:
            return Text("voice.failed", cause=problem.text)
        text = Text("voice.failed_elsewhere", cause=problem.text)
        self._notices.tell_daily(str(text), text)
        return Text("voice.failed_briefly")

    def _tell(self, change: Change, item: Input, post: Post, stop: StopReason | None) -> None:
        if item.asker:
            self._replies.respond(change, item.asker, post, stop)
