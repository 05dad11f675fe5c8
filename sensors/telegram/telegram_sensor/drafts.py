"""Shows a turn's progress in one message, which is edited as the turn goes on.

Telegram's own drafts (`sendMessageDraft`) are not used: while one is live, the Android app has no
Send button, so nobody could add to the turn, answer its question or send a command.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, replace

from sensorkit import Delivery, Draft, Target, TurnEnd
from sensorkit.courier import TryLater
from sensorkit.pacing import Pacer, Rate
from telegram_sensor.api import Refused
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.markdown import Piece, last_piece
from telegram_sensor.post import Pace, Post, is_group
from telegram_sensor.sender import Sender

# Seconds that a draft waits for its turn. The answer may be waiting behind it.
PATIENCE = 3
TOOL_CHARACTERS = 200

log = logging.getLogger(__name__)


@dataclass
class _Stream:
    text: str = ""
    quiet_until: float = 0


class Drafts:
    def __init__(
        self, post: Post, pace: Pace, chats: Chats, buttons: Buttons, sender: Sender
    ) -> None:
        self._post = post
        self._pace = pace
        self._chats = chats
        self._buttons = buttons
        self._sender = sender
        self._streams: dict[tuple[str, str | None], _Stream] = {}
        # Half of a group's 20 messages a minute is kept for answers.
        self._share = Pacer([Rate(3, 18)], overall=[])

    async def show(self, draft: Draft) -> None:
        """Show the draft, or skip it if it cannot go now: a newer one or the answer will follow."""
        chat, now = draft.target.chat_id, time.monotonic()
        stream = self._streams.setdefault((chat, draft.key), _Stream())
        stream.text = draft.text
        if now < stream.quiet_until or (is_group(chat) and self._share.claim(chat, now)):
            return
        piece = await asyncio.to_thread(_latest, draft)
        try:
            async with asyncio.timeout(PATIENCE):
                await self._pace.wait(chat)
            try:
                await self._put(draft, piece)
            except Refused:
                await self._put(draft, piece.plain()[-1])
        except TimeoutError:
            log.info("Skipped a draft in a busy chat")
        except TryLater as error:
            stream.quiet_until = time.monotonic() + error.after

    async def deliver(self, delivery: Delivery) -> None:
        """Send a delivery, and take away the draft that it ends."""
        self._streams.pop((delivery.target.chat_id, delivery.key), None)
        try:
            await self._sender.deliver(delivery)
        finally:
            if delivery.key and not is_group(delivery.target.chat_id):
                await self._sender.remove(delivery.target, _slot(delivery.target, delivery.key))

    async def close(self, end: TurnEnd) -> None:
        """Leave what a turn without an answer had written, without its tool and its button.
        A draft whose answer follows below is deleted."""
        stream = self._streams.pop((end.target.chat_id, end.key), None)
        if stream and end.key:
            name, text = f"{end.key}-{end.target.chat_id}", "" if end.moved else stream.text
            last = Delivery(name, end.target, text, key=_slot(end.target, end.key))
            await self._sender.deliver(last)

    async def _put(self, draft: Draft, piece: Piece) -> None:
        target, slot = draft.target, _slot(draft.target, draft.key)
        if draft.answers and not target.reply_to:
            target = replace(target, reply_to=draft.answers[-1])
        over, *rest = self._chats.shown(target, slot) or [0]
        markup = self._buttons.keyboard(draft.buttons, picker=False)
        number = await self._post.put(target, piece, markup, over, silent=slot != draft.key)
        self._chats.show(target, slot, [number, *rest])


def _slot(target: Target, key: str) -> str:
    """Return the key under which a draft is shown. An edit rings no phone, so in a direct chat
    the answer does not take the draft's place, but comes as a message of its own."""
    return key if is_group(target.chat_id) else f"{key} draft"


def _latest(draft: Draft) -> Piece:
    """Return the end of the reply so far, and under it the tool in progress."""
    shown = last_piece(draft.text)
    tool = draft.tool[:TOOL_CHARACTERS]
    return shown.followed_by(f"⚙ {tool}" if tool else "" if shown.text else "…")
