"""Messages that are stored at once and reach the agent later, in their order: a voice note once
it is transcribed, and a picture with the words that follow it."""

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import logging
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from bot.access.people import Principal
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.delivery.sender import Lane
from bot.media.speech import NoSpeech, Speech
from core.base.chat import Inline, Post, StopReason, inline
from core.base.errors import ToolError
from core.base.locks import Locks
from core.base.rights import Role
from core.base.serialization import dump, load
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
ATTACHED = re.compile(r"^\[Attached: (/agent_vm/.+)\]$", re.MULTILINE)


@dataclass(frozen=True)
class Note:
    """With no clips it is a message that waits for its place. `alone`: nothing else came."""

    lane: Lane
    session_id: str
    item: Input
    clips: tuple[str, ...] = ()
    alone: bool = False
    early: bool = False  # It has no words of its own, and they may be on their way.


@dataclass
class HeldFiles:
    """Files that wait for their words, and may get a command for them."""

    notes: list[tuple[str, Note]]  # With each file's path.
    taken: list[Note] = field(default_factory=list)

    def take(self, most: int) -> list[str]:
        """The latest, in the order that they came."""
        latest = self.notes[max(0, len(self.notes) - most) :]
        self.taken = list({note.item.key: note for _, note in latest}.values())
        return [path for path, _ in latest]


class HeldMessages:
    def __init__(
        self,
        home: Home,
        settings: JsonFile[Settings],
        secrets: Secrets,
        db: Database,
        inbox: Inbox,
        sessions: Sessions,
        speech: Speech,
        replies: Replies,
        notices: Notices,
    ) -> None:
        self._home, self._settings, self._secrets = home, settings, secrets
        self._db, self._inbox, self._sessions = db, inbox, sessions
        self._speech, self._replies = speech, replies
        self._notices = notices
        self._queues: dict[Lane, list[Note]] = {}
        self._workers = Workers(self._release_next)
        self._arrivals: dict[Lane, asyncio.Event] = {}
        self._lending = Locks()

    async def start(self) -> None:
        for (body,) in await self._db.rows("SELECT body FROM voice_notes ORDER BY id"):
            note = load(Note, body)
            self._queues.setdefault(note.lane, []).append(note)

    def resume(self, sensor: str) -> None:
        """Notes from before a restart wait for their sensor, so `purrcat ask` leaves them be."""
        for lane in self._queues:
            if lane[0] == sensor:
                self._workers.wake(lane)

    async def close(self) -> None:
        """Stop releasing. Call this before the sensors stop, or transcriptions would fail."""
        await self._workers.close()

    def waiting(self, lane: Lane) -> list[Note]:
        return self._queues.get(lane, [])

    def hold(self, change: Change, note: Note) -> None:
        def held() -> None:
            self._queues.setdefault(note.lane, []).append(note)
            self._workers.wake(note.lane)
            if arrival := self._arrivals.get(note.lane):
                arrival.set()

        self._inbox.add_handled(change, note.item.key)
        change.sql("INSERT INTO voice_notes (key, body) VALUES (?, ?)", note.item.key, dump(note))
        change.then(held)

    @contextlib.asynccontextmanager
    async def lent(self, who: Principal) -> AsyncIterator[HeldFiles]:
        """This person's files. None of them starts its turn meanwhile."""
        async with self._lending.hold(lane := (who.target.sensor, who.target.chat_id)):
            notes = self.waiting(lane) if lane in self._arrivals else []
            own = (n for n in notes if n.early and n.item.asker and n.item.name == who.speaker)
            yield HeldFiles([(path, n) for n in own for path in ATTACHED.findall(n.item.text)])

    def consume(self, change: Change, held: HeldFiles) -> None:
        """While they are lent. What a command has taken starts no turn."""
        for note in held.taken:
            change.sql("DELETE FROM voice_notes WHERE key = ?", note.item.key)
            self._tell(change, note.item, Post(""), "end_turn")
            change.then(functools.partial(self._queues[note.lane].remove, note))

    async def _release_next(self, lane: Lane) -> None:
        """Hand a chat's oldest message to the agent, with the files that waited for it."""
        if not (queue := self._queues.get(lane)):
            return
        await self._await_words(lane)
        # Those that are released in one transaction make one turn.
        count = sum(1 for _ in itertools.takewhile(lambda note: note.early, queue))
        if together := queue[: count + 1]:
            async with background(self._hear(together)) as preparing:
                while not (await asyncio.wait([preparing], timeout=_OVERTAKE_SECONDS))[0]:
                    for note in [each for each in queue[len(together) :] if not each.clips]:
                        await self._release([note], await self._hear([note]))
                await self._release(together, preparing.result())
        if queue:
            self._workers.wake(lane)
        else:
            del self._queues[lane]

    async def _await_words(self, lane: Lane) -> None:
        queue = self._queues[lane]
        with contextlib.suppress(TimeoutError):
            while all(note.early for note in queue) and len(queue) < MOST_WAITING:
                self._arrivals[lane] = arrival = asyncio.Event()
                async with asyncio.timeout(self._settings.value.limits.caption_seconds):
                    await arrival.wait()
        async with self._lending.hold(lane):
            self._arrivals.pop(lane, None)

    async def _release(self, notes: Sequence[Note], change: Change) -> None:
        """One transaction ends the notes and begins their turn, so a kill cannot make two."""
        for note in notes:
            change.sql("DELETE FROM voice_notes WHERE key = ?", note.item.key)
        await self._db.commit_patiently(change)
        for note in notes:
            self._queues[note.lane].remove(note)

    async def _hear(self, notes: Sequence[Note]) -> Change:
        change = Change()
        for note in notes:
            await self._hear_one(change, note)
        return change

    async def _hear_one(self, change: Change, note: Note) -> None:
        item = note.item
        session = await self._sessions.get(note.session_id)
        assert session
        lines: list[str] = []
        said: list[Text] = []
        stop: StopReason | None = "end_turn" if note.alone else None
        for clip in note.clips:
            try:
                words = await self._transcribe(note, session, clip)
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
        if stop is None or item.role is Role.EVENT:
            text = "\n".join([item.text, *lines])
            heard = dataclasses.replace(item, key=f"{item.key} heard", text=text)
            self._inbox.submit(change, session, heard)

    async def _transcribe(self, note: Note, session: Session, clip: str) -> str:
        next_word = time.monotonic() + _QUIET_SECONDS
        settings = self._settings.value

        def progress(detail: str) -> None:
            nonlocal next_word
            if time.monotonic() > next_word:
                next_word = time.monotonic() + _PROGRESS_SECONDS
                post = Post(Text("voice.progress", detail=inline(detail, 200)))
                self._tell(change := Change(), note.item, post, None)
                self._db.submit(change).add_done_callback(lambda stored: stored.exception())

        workspace = Workspace(self._home, session.space, lambda: settings)
        try:
            async with self._speech.slots:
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
        """The cause may name the owner's paths and account, so only the owner hears it."""
        if isinstance(problem, NoSpeech):
            return (
                problem.text
                if session.conversation.reaches_only_the_owner
                else Text("voice.not_enabled")
            )
        if session.conversation.reaches_only_the_owner:
            return Text("voice.failed", cause=problem.text)
        text = Text("voice.failed_elsewhere", cause=problem.text)
        self._notices.tell_daily(str(text), text)
        return Text("voice.failed_briefly")

    def _tell(self, change: Change, item: Input, post: Post, stop: StopReason | None) -> None:
        if item.asker:
            self._replies.respond(change, item.asker, post, stop)
