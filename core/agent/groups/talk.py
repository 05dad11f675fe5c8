"""Shows a turn what its group has said meanwhile, and adds its own exchange to that talk."""

import asyncio
import time

from core.agent import markup
from core.agent.compaction import window_of
from core.agent.outcome import Outcome
from core.agent.turn import Turn
from core.base.conversation import GroupChat
from core.base.messages import UserMessage
from core.memory.talk.reading import Reading
from core.memory.talk.store import Line
from core.store import links

_MOST_BYTES = 12 * 1024
_BYTES_PER_TOKEN = 0.3  # Of the window: about a tenth of it.


async def show_talk(turn: Turn) -> None:
    """Before a person's message is taken, append the talk that this chat has not been shown.

    It counts as outside text of an earlier turn: what would leave the chat is confirmed, and a
    lasting change is told of. Were it this turn's, every reminder in the group would be a question.
    """
    if (thread := _listened_thread(turn)) is None or not turn.has_message_to_take():
        return
    engine, space, state = turn.engine, turn.session.space, turn.state
    size = min(int(await window_of(turn) * _BYTES_PER_TOKEN), _MOST_BYTES)
    cutoff, zone = engine.talk.cutoff, engine.settings().zone
    news, seq = await engine.db.read(
        lambda db: Reading(db, space, cutoff, zone).news(thread, state.talk_seq, size)
    )
    parts = [markup.note(" ".join(news.remarks))] if news.remarks else []
    if news.text:
        given = await asyncio.to_thread(links.digests_in, news.overheard)
        links.supply(turn.change, space, given)
        turn.expose(this_turn=False)
        parts.insert(0, markup.quote(news.text, "group talk"))
    if parts:
        turn.append("note", UserMessage("\n".join(parts)))
    engine.talk.mark_shown(turn.change, space, thread, seq)
    state.talk_seq = seq


def keep_answer(turn: Turn, outcome: Outcome) -> None:
    """Add the model's words to the talk, so that a day reads whole."""
    if (thread := _listened_thread(turn)) is not None:
        line = Line(turn.key, "", "", outcome.answer, time.time(), thread, "answer")
        turn.engine.talk.add(turn.change, turn.session.space, [line])


def _listened_thread(turn: Turn) -> str | None:
    """Give the turn's thread, "" for the main chat, if it is in a group that is listened to."""
    chat = turn.session.conversation
    if isinstance(chat, GroupChat) and turn.engine.talk.listens(chat.space):
        return chat.thread_id or ""
    return None
