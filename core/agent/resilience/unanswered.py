"""Bounds what a session holds while no model answers it, as when its budget is spent.

Nothing is compacted then, since a summary needs a model too.
"""

import itertools

from core.agent import markup
from core.agent.compaction import size_of
from core.agent.turn import Turn
from core.base.messages import UserMessage

_MOST_TOKENS = 50_000
_LEFT_OUT = "Older messages that got no answer are left out here. Their senders were told."


def shed_unanswered(turn: Turn) -> None:
    """At a turn's end, leave the oldest of too many unanswered messages out of what is sent.

    All up to the last reply and its results stays as it is, and so does this turn.
    """
    journal, first = turn.journal, turn.state.first_seq
    latest = itertools.takewhile(lambda entry: entry.kind != "reply", reversed(journal.entries))
    earlier = [
        entry
        for entry in latest
        if entry.kind != "result" and "sections" not in entry.details and entry.seq < first
    ]
    if size_of(earlier) <= _MOST_TOKENS:
        return
    totals = itertools.accumulate(size_of([entry]) for entry in earlier)
    gone = {e.seq for e, total in zip(earlier, totals, strict=True) if total > _MOST_TOKENS // 2}
    gone |= {entry.seq for entry in earlier if "left_out" in entry.details}
    journal.leave_out(turn.change, gone)
    turn.append("note", UserMessage(markup.note(_LEFT_OUT)), left_out=True)
