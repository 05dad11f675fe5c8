"""A turn's progress: Telegram's own drafts in a direct chat, and an edited message elsewhere."""

import asyncio
import contextlib
import logging
import time
import zlib
from dataclasses import dataclass, replace

from sensorkit import Delivery, Draft, TurnEnd
from sensorkit.courier import TryLater
from sensorkit.pacing import Pacer, Rate
from telegram_api import Refused
from telegram_buttons import Buttons
from telegram_chats import Chats
from telegram_markdown import Piece, last_piece
from telegram_post import Pace, Post, is_group, topic
from telegram_sender import Sender

# Telegram takes its draft off the screen after 30 seconds, however long a tool runs.
RENEWAL = 20
# Seconds that a draft waits for its turn. The answer may be waiting behind it.
PATIENCE = 3
TOOL_CHARACTERS = 200

log = logging.getLogger(__name__)


@dataclass
class _Stream:
    draft: Draft
    native: bool
    quiet_until: float = 0
    renewal: asyncio.Task[None] | None = None

    def pause(self) -> None:
        if self.renewal:
            self.renewal.cancel()


class Drafts:
    def __init__(
        self, post: Post, pace: Pace, chats: Chats, buttons: Buttons, sender: Sender
    ) -> None:
        self._post = post
        self._pace = pace
        self._chats = chats
        self._buttons = buttons
        self._sender = sender
        self._streams: dict[tuple[str, int], _Stream] = {}
        # Half of a group's 20 messages a minute is kept for answers.
        self._share = Pacer([Rate(3, 18)], overall=[])

    async def show(self, draft: Draft) -> None:
        chat = draft.target.chat_id
        fresh = _Stream(
            draft, not is_group(chat) and not self._chats.shown(draft.target, draft.key)
        )
        stream = self._streams.setdefault((chat, _number(draft.key)), fresh)
        stream.pause()
        stream.draft = draft
        if not (is_group(chat) and self._share.claim(chat, time.monotonic())):
            await self._update(stream)
        if stream.native:
            stream.renewal = asyncio.create_task(self._renew(stream))

    async def deliver(self, delivery: Delivery) -> None:
        self._drop(delivery.target.chat_id, delivery.key)
        await self._sender.deliver(delivery)

    async def close(self, end: TurnEnd) -> None:
        """What a turn without an answer had written stays, without its tool and its button.
        A draft whose answer follows below is deleted."""
        stream = self._drop(end.target.chat_id, end.key)
        if stream and not stream.native:
            name, text = f"{end.key}-{end.target.chat_id}", "" if end.moved else stream.draft.text
            await self._sender.deliver(Delivery(name, end.target, text, key=end.key))

    def stop_command(self, chat: str, number: int) -> str:
        """What the stop button of Telegram's own draft means. Empty once the turn is over."""
        stream = self._streams.get((chat, number))
        return stream.draft.buttons[0].command if stream and stream.draft.buttons else ""

    def _drop(self, chat: str, key: str | None) -> _Stream | None:
        stream = self._streams.pop((chat, _number(key)), None) if key else None
        if stream:
            stream.pause()
        return stream

    async def _renew(self, stream: _Stream) -> None:
        with contextlib.suppress(Refused):
            while stream.native:
                await asyncio.sleep(RENEWAL)
                await self._update(stream, may_edit=False)

    async def _update(self, stream: _Stream, may_edit: bool = True) -> None:
        """A draft that cannot be shown now is skipped: a newer one, or the answer, will follow."""
        if time.monotonic() < stream.quiet_until:
            return
        draft = stream.draft
        piece = await asyncio.to_thread(_latest, draft)
        try:
            async with asyncio.timeout(PATIENCE):
                await self._pace.wait(draft.target.chat_id)
            if stream.native:
                stream.native = await self._preview(draft, piece)
            if may_edit and not stream.native:
                await self._edit(draft, piece)
        except TimeoutError:
            log.info("Skipped a draft in a busy chat")
        except TryLater as error:
            stream.quiet_until = time.monotonic() + error.after

    async def _preview(self, draft: Draft, piece: Piece) -> bool:
        try:
            await self._post.call(
                "sendMessageDraft",
                draft.target,
                message_thread_id=topic(draft.target),
                draft_id=_number(draft.key),
                can_stop=bool(draft.buttons),
                **vars(piece),
            )
        except Refused as refusal:
            if refusal.unreachable:
                raise
            log.info("Streaming by edits, as Telegram's draft was refused: %s", refusal)
            return False
        return True

    async def _edit(self, draft: Draft, piece: Piece) -> None:
        target = draft.target
        if draft.answers and not target.reply_to:
            target = replace(target, reply_to=draft.answers[-1])
        over, *rest = self._chats.shown(target, draft.key) or [0]
        markup = self._buttons.keyboard(draft.buttons, picker=False)
        self._chats.show(
            target, draft.key, [await self._post.put(target, piece, markup, over), *rest]
        )


def _number(key: str) -> int:
    return zlib.crc32(key.encode()) % (2**31 - 1) + 1


def _latest(draft: Draft) -> Piece:
    """The end of the reply so far, and under it the tool in progress."""
    shown = last_piece(draft.text)
    tool = draft.tool[:TOOL_CHARACTERS]
    return shown.followed_by(f"⚙ {tool}" if tool else "" if shown.text else "…")
