"""Keeps a session inside the model's window. The journal loses nothing by it."""

import itertools
import logging
import math
from collections.abc import Sequence

from core.agent import markup
from core.agent.outcome import Outcome
from core.agent.summaries import digest, is_model_away, summarise
from core.agent.turn import Turn
from core.agent.turn.stages import begin_prefix
from core.base.messages import estimate_tokens
from core.base.texts import Problem, Text
from core.models.model import ModelError, Unavailable
from core.store.journal import Entry

log = logging.getLogger(__name__)

# Shares of the room that the system prompt and the tools leave in the window.
_FULL = 0.8
_KEPT = 0.25
_INPUTS = 0.5  # Of one turn, which are all kept.
_SHORTEST_CLIP = 200  # tokens


async def window_of(turn: Turn) -> int:
    async with turn.watch.waiting():
        window = await turn.profile.model.window()
    return min(window, turn.profile.largest_window or window)


async def room_for_input(turn: Turn) -> float:
    """Say how many tokens of input a turn may take. What queues beyond that gets the next turn."""
    waiting = sum(item.kind != "report" and turn.is_for(item) for item in turn.untaken())
    if not waiting or turn.state.put_off or waiting + len(turn.inputs()) == 1:
        return math.inf
    return (await window_of(turn) - turn.journal.fixed_tokens) * _INPUTS


async def make_room(turn: Turn, window: int) -> None:
    journal = turn.journal
    room = window - journal.fixed_tokens
    full = journal.fixed_tokens + int(room * _FULL)
    if journal.tokens <= full or room <= 0:
        return
    urgent = journal.tokens > window
    if turn.summary_failed and not urgent:
        return
    if await compact(turn, window, int(room * _KEPT), urgent=urgent):
        _clip_longest(turn, full)


async def compact(turn: Turn, window: int, budget: int, *, urgent: bool = True) -> bool:
    """Replace all but about `budget` tokens with a summary.

    If the model gives none, an `urgent` compaction goes on without, and any other changes nothing
    and returns False.
    """
    journal = turn.journal
    kept, dropped = divide(journal.entries, turn.state.first_seq, budget)
    if not dropped:
        return True
    try:
        summary = await summarise(turn, dropped, window)
    except ModelError as error:
        log.warning("No summary for session %s: %s", turn.session.id, error)
        turn.summary_failed = True
        if not urgent:
            return False
        if isinstance(error, Unavailable) and await is_model_away(turn):
            raise  # Nothing is cut for a request that could not be answered anyway.
        summary = digest(journal.prefix.summary, dropped, max(budget, _SHORTEST_CLIP))
        turn.tell(Text("agent.cut_unsummarised", count=len(dropped), cause=turn.cause_of(error)))
    await begin_prefix(turn, markup.summary(summary), kept)
    return True


async def compact_on_request(turn: Turn) -> Outcome:
    journal, window = turn.journal, await window_of(turn)
    before, history = journal.tokens, size_of(journal.entries)
    budget = min(int((window - journal.fixed_tokens) * _KEPT), history // 3)
    kept, dropped = divide(journal.entries, turn.state.first_seq, budget)
    if not dropped:
        return Outcome(notice=Text("agent.nothing_to_compact"))
    turn.save()
    try:
        summary = await summarise(turn, dropped, window)
    except ModelError as error:
        raise Problem(Text("agent.not_compacted", cause=turn.cause_of(error))) from None
    await begin_prefix(turn, markup.summary(summary), kept)
    return Outcome(
        notice=Text("agent.compacted", count=len(dropped), kept=len(kept), tokens=before)
    )


def divide(entries: Sequence[Entry], turn: int, budget: int) -> tuple[list[Entry], list[Entry]]:
    """Divide entries into those to keep and those to summarise.

    Recent turns are kept whole. If the running one is too large by itself, its request is kept,
    with its latest rounds of calls and their results.
    """
    current = [entry for entry in entries if entry.details["turn"] == turn]
    if size_of(current) <= budget:
        kept, older = current, entries[: len(entries) - len(current)]
        groups = [list(group) for _, group in itertools.groupby(older, lambda e: e.details["turn"])]
    else:
        groups = [[]]
        for entry in current:
            if entry.kind == "reply":
                groups.append([])
            groups[-1].append(entry)
        kept = groups.pop(0) + (groups.pop() if groups else [])
        kept += [entry for group in groups for entry in group if entry.kind == "input"]
    budget -= size_of(kept)
    for group in reversed(groups):
        if (budget := budget - size_of(group)) < 0:
            break
        kept = kept + group
    staying = {entry.seq for entry in kept}
    return (
        [entry for entry in entries if entry.seq in staying],
        [entry for entry in entries if entry.seq not in staying],
    )


def _clip_longest(turn: Turn, full: int) -> None:
    """Cut the middles out of the longest messages, if what must be kept is still too much."""
    journal = turn.journal
    others = [entry for entry in journal.entries if entry.kind != "reply"]
    for entry in sorted(others, key=lambda entry: -estimate_tokens(entry.message)):
        tokens = estimate_tokens(entry.message)
        if journal.tokens <= full or tokens <= _SHORTEST_CLIP:
            return
        # Well under the mark, or the very next message would bring another compaction.
        allowed = max((tokens - (journal.tokens - full)) * 3 // 4, _SHORTEST_CLIP)
        text = markup.clipped(entry.message.text, allowed * 3, " to fit the context window")
        journal.amend(turn.change, entry.seq, text)
        if entry.kind == "input":
            turn.tell(Text("agent.clipped"))


def size_of(entries: Sequence[Entry]) -> int:
    return sum(estimate_tokens(entry.message) for entry in entries)
