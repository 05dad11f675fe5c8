"""Writes deliveries and drafts: piece by piece, over earlier ones, and plainer if refused."""

import asyncio
import hashlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic

from sensorkit.courier import Courier, TryLater
from sensorkit.deliveries import Undeliverable, UnfitFile
from sensorkit.messages import MOVED, Delivery, Draft, Target, TurnEnd
from sensorkit.messenger.errors import STALLED, Problem, Refused, optional
from sensorkit.messenger.health import Health
from sensorkit.messenger.platform import C, Outgoing, Platform
from sensorkit.messenger.sent import DRAFT, UNSURE, Sent
from sensorkit.stalls import Stalls, Unexplained

Attempt = Callable[[], Awaitable[None]]

DRAFT_PATIENCE = 3  # Seconds that a draft waits for its turn. The answer may be waiting behind it.

log = logging.getLogger(__name__)


@dataclass
class _Progress:
    """How far the writing of one delivery or draft has come."""

    delivery: Delivery
    call: Callable[[str, Attempt], Awaitable[None]]  # Makes an attempt at its chat's pace.
    old: list[str]  # The messages with its key that have not been replaced yet.
    placed: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # Old ones above a piece that was sent anew.


@dataclass
class _OpenDraft:
    text: str = ""
    quiet_until: float = 0


class Writer(Generic[C]):
    def __init__(self, platform: Platform[C], health: Health, sent: Sent) -> None:
        self.stalls = Stalls(partial(Refused, STALLED))
        self._platform = platform
        self._health = health
        self._sent = sent
        self._courier = Courier(platform.pacer)
        self._drafts: dict[tuple[str, str | None], _OpenDraft] = {}  # By chat and key.

    async def deliver(self, delivery: Delivery) -> None:
        """Send a text or a file, and end the draft that has its key."""
        delivery = replace(delivery, key=None) if delivery.file else delivery  # It replaces none.
        platform, target, key = self._platform, delivery.target, delivery.key
        if not target.chat_id:
            raise Undeliverable("no chat to write to: nobody has spoken, and none is the default")
        if (file := delivery.file) and len(file.content) not in platform.traits.upload_bytes:
            words = self._health.words.to(target.chat_id)
            raise UnfitFile(words("file_too_big" if file.content else "file_empty"))
        if delivery.mentions and key:
            delivery = await self._notifying_once(delivery, key)
        contents = await asyncio.to_thread(platform.sender.render, delivery)
        if delivery.file and not contents:  # It is kept for /resend, and the chat is told.
            raise Undeliverable("This messenger's sensor sends no files.")
        progress = self._begin(delivery)
        if draft := self._drafts.get((target.chat_id, key)):
            draft.text = ""  # If the answer is refused, the turn's end closes its draft.
        async with platform.sender.delivering(delivery, contents):
            try:
                await self._write(progress, contents)
            finally:
                if progress.placed:
                    self._drafts.pop((target.chat_id, key), None)
                if key and (apart := self._draft_key(target, key)) != key:
                    emptied = Delivery("", target, key=apart)
                    await self._write(self._begin(emptied), [])
            if key and platform.streaming:
                await platform.streaming.close(target, key, answered=True)

    async def show(self, draft: Draft) -> None:
        """Show a draft, or skip it if it cannot go now: a newer one or the answer will follow."""
        streaming, drafts, target = self._platform.streaming, self._platform.drafts, draft.target
        self._sent.begin(target, draft.key, DRAFT)
        if streaming:
            try:
                if message_id := await streaming.show(draft):
                    self._sent.add(message_id)
                    self._sent.show(target, draft.key, [message_id])
            except TryLater as error:
                log.info("Left out a draft: %s", error)
            return
        assert drafts
        state = self._drafts.setdefault((target.chat_id, draft.key), _OpenDraft())
        state.text, now = draft.text, time.monotonic()
        if now < state.quiet_until or drafts.share.claim(target.chat_id, now):
            return
        try:
            await self._redraw(draft, await asyncio.to_thread(drafts.render, draft))
        except TimeoutError:
            log.info("Skipped a draft in a busy chat")
        except TryLater as error:
            if not drafts.resumes:
                raise
            state.quiet_until = time.monotonic() + error.after

    async def close(self, end: TurnEnd) -> None:
        """Leave no draft that still seems at work, or still has its Stop button."""
        streaming, drafts, target = self._platform.streaming, self._platform.drafts, end.target
        if streaming and end.key:
            await streaming.close(target, end.key, answered=end.moved)
        elif drafts and end.key and (state := self._drafts.pop((target.chat_id, end.key), None)):
            text, key = "" if end.moved else state.text, self._draft_key(target, end.key)
            last = Delivery(uuid.uuid4().hex, target, text, key=key)
            contents = await asyncio.to_thread(drafts.render_closed, last, end.moved)
            with optional("close a draft"):
                await self._write(self._begin(last), contents)

    async def _notifying_once(self, delivery: Delivery, key: str) -> Delivery:
        """Clear the way for a new message, since a mention in an edit notifies nobody.

        A later version of a message loses its mentions, as it may have to be sent anew.
        """
        target = delivery.target
        first = self._sent.begun_by(target, key)
        if first == DRAFT:
            if self._sent.shown(target, self._draft_key(target, key)):  # Also before a restart.
                self._drafts.setdefault((target.chat_id, key), _OpenDraft())
            await self.close(TurnEnd(target, key, (), MOVED))
            self._sent.show(target, key, [])
        elif first != delivery.id and (first or self._sent.shown(target, key)):
            return replace(delivery, mentions=())
        self._sent.begin(target, key, delivery.id)
        return delivery

    def _draft_key(self, target: Target, key: str) -> str:
        drafts = self._platform.drafts
        return f"{key} draft" if drafts and drafts.apart(target.chat_id) else key

    async def _redraw(self, draft: Draft, content: C) -> None:
        async def once(chat: str, attempt: Attempt) -> None:
            await asyncio.wait_for(self._platform.pacer.wait(chat), DRAFT_PATIENCE)
            await attempt()

        target, key = draft.target, self._draft_key(draft.target, draft.key)
        progress = replace(self._begin(Delivery("", target, key=key)), call=once)
        message = Outgoing(content, progress.delivery, target, uuid.uuid4().hex)
        if not progress.old and self._platform.traits.drops_repeats:
            self._sent.show(target, key, [UNSURE])
            message = replace(message, key=_first_key(progress.delivery))
        await once(target.chat_id, partial(self._place, progress, message))
        await self._delete_old(progress)

    def _begin(self, delivery: Delivery) -> _Progress:
        shown, arrived = self._sent.shown(delivery.target, delivery.key), delivery.arrived
        return _Progress(delivery, self._courier.persist, shown[arrived:], shown[:arrived])

    async def _write(self, progress: _Progress, contents: Sequence[C]) -> None:
        """Place each piece, and leave nothing of a longer version before it."""
        delivery = progress.delivery

        async def place(numbered: tuple[int, C], key: str) -> None:
            number, content = numbered
            await self._place(progress, Outgoing(content, delivery, delivery.target, key, number))

        try:
            await self._courier.deliver(delivery, enumerate(contents), place)
        finally:  # After a refusal too, or a draft or an approval would keep its live buttons.
            await self._delete_old(progress)
        await self._blank_old(progress)

    async def _place(
        self, progress: _Progress, message: Outgoing[C], form: int = 0, *, anew: bool = False
    ) -> None:
        """Make one try at a message. If that is refused, send it anew or in its plainer forms."""
        # A platform that cannot drop a repeat has each piece noted as soon as it is sent.
        noted = bool(message.delivery.id) and not self._platform.traits.drops_repeats
        before = len(progress.placed)
        if noted and (earlier := self._sent.piece(message.key)):
            # Under a key, what has arrived comes first among the messages that are shown.
            progress.placed += progress.old[: len(earlier)] or earlier
            del progress.old[: len(earlier)]
            return
        editing = bool(progress.old and self._platform.editing) and not anew
        try:
            attempt = partial(self._edit if editing else self._send, progress, message)
            await self._watch(message.target, f"{message.key} {form} {editing}", attempt)
        except Refused as refusal:
            plainer = () if editing else self._platform.sender.plainer(message, refusal)
            if refusal.final or not (editing or plainer):
                raise
            log.warning("Trying a %s message: %s", "new" if editing else "plainer", refusal)
            for each in plainer or [message]:
                again = partial(self._place, progress, each, form + bool(plainer), anew=editing)
                await progress.call(message.target.chat_id, again)
        if noted:
            self._sent.add_piece(message.key, progress.placed[before:])

    async def _send(self, progress: _Progress, message: Outgoing[C]) -> None:
        if message_id := await self._platform.sender.send(message):
            # No later piece may take a place above this one.
            progress.passed, progress.old = progress.passed + progress.old, []
            self._note(progress, message_id)

    async def _edit(self, progress: _Progress, message: Outgoing[C]) -> None:
        assert self._platform.editing
        if progress.old[0] == UNSURE:  # If the platform has that draft, its key brings back its id.
            first = replace(message, key=_first_key(message.delivery))
            progress.old[0] = await self._platform.sender.send(first)
        await self._platform.editing.edit(progress.old[0], message)
        self._note(progress, progress.old.pop(0))

    def _note(self, progress: _Progress, message_id: str) -> None:
        delivery = progress.delivery
        progress.placed.append(message_id)
        self._sent.add(message_id)
        for each in (*progress.passed, message_id):  # A field closes on what was not edited, too.
            self._sent.fields.note(each, delivery.field)
        self._sent.show(delivery.target, delivery.key, progress.placed + progress.old)

    async def _watch(self, target: Target, call: str, attempt: Attempt) -> None:
        """Make a call, and take it as refused once it keeps failing while the platform works."""
        try:
            with self.stalls.watch(target.chat_id, call):
                await attempt()
        except Problem as problem:
            await self._health.fail_sending(problem)
            raise
        except Unexplained:
            if await self._platform.sender.probe(target):
                self.stalls.answered()
            raise
        self._health.sending("")

    async def _delete_old(self, progress: _Progress) -> None:
        if deleting := self._platform.deleting:
            target = progress.delivery.target
            for message_id in progress.passed + progress.old:
                await self._tidy(progress, message_id, partial(deleting.delete, target, message_id))
            progress.passed, progress.old = [], []
            self._sent.show(target, progress.delivery.key, progress.placed)

    async def _blank_old(self, progress: _Progress) -> None:
        """Where nothing can be deleted, empty the old messages that no piece has asked for."""
        editing, target = self._platform.editing, progress.delivery.target
        # The first of those that were passed has just refused an edit.
        for message_id in progress.passed[1:] + progress.old:
            if editing and message_id != UNSURE:
                blank = Delivery(uuid.uuid4().hex, target, "…")
                [content] = await asyncio.to_thread(self._platform.sender.render, blank)
                edit = partial(editing.edit, message_id, Outgoing(content, blank, target, blank.id))
                await self._tidy(progress, message_id, edit)

    async def _tidy(self, progress: _Progress, message_id: str, attempt: Attempt) -> None:
        target = progress.delivery.target
        with optional(f"clear the old message {message_id} away"):
            await progress.call(target.chat_id, partial(self._watch, target, message_id, attempt))


def _first_key(delivery: Delivery) -> str:
    """Make the key under which a turn's first draft is sent, however often that is tried."""
    return hashlib.sha256(f"{delivery.target.chat_id} {delivery.key} 0".encode()).hexdigest()[:32]
