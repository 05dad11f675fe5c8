"""Decides whether a reply ends its turn, and what the person is then told."""

from collections import Counter
from dataclasses import replace

from core.agent.hooks import Stage
from core.agent.outcome import EmptyAnswer, Outcome, Sources
from core.agent.turn import Turn
from core.agent.turn.stages import check
from core.agent.words import conclusion, ending_calls, latest_progress, said, words_of
from core.base.chat import inline
from core.base.messages import AssistantMessage
from core.base.texts import Text
from core.memory.talk.reading import HEADING
from core.requests.previews import Inert, without_made_up_links
from core.store.journal import Entry
from core.tools.control import FINISH_TASK, YIELD_TO_HUMAN, summary_of

_SAME_FAILURES = 4
_HEAD = len(HEADING) + 40  # Of an entry: talk's heading comes first, or after its quote's tag.
_REPLAY = (
    "The turn cannot end yet. Do what is asked above, then end it. What you have written will"
    " reach the person, so add only what is new or corrects it."
)


async def conclude(turn: Turn, reply: AssistantMessage) -> Outcome | None:
    """End the turn with this reply, or return None if the loop goes on."""
    ending = ending_calls(turn, reply)
    if YIELD_TO_HUMAN in ending:
        return Outcome(said(turn), pending="yielded", last_words=words_of(turn, reply))
    if reply.tool_calls and FINISH_TASK not in ending:
        return _going_in_circles(turn)

    verdict = await check(turn, Stage.LOOP_END)
    summary = summary_of(ending[FINISH_TASK]) if reply.tool_calls else None
    answer = said(turn) or latest_progress(turn)
    if not verdict.unmet:
        turn.hint(verdict.hints)
        outcome = _answered(turn, answer, finished=summary is not None)
    elif turn.state.replays >= turn.hooks.max_replays:
        checks = [f"- {inline(each, 300)}" for each in verdict.unmet]
        notice = Text("agent.released", paradigm=turn.hooks.name, checks=checks)
        outcome = Outcome(answer, notice, pending="released")
    else:
        turn.hint([*verdict.hints, _REPLAY])
        turn.state.replays += 1
        return None
    return replace(
        outcome, summary=summary, last_words=words_of(turn, reply), conclusion=conclusion(turn)
    )


def out_of_steps(turn: Turn) -> Outcome:
    """End a turn that has used all its model calls."""
    notice = Text("agent.out_of_steps", limit=turn.most_model_calls)
    return Outcome(said(turn), notice, "max_turn_requests")


async def guarded(turn: Turn, outcome: Outcome) -> Outcome:
    """Make inert the addresses that an exposed model made up, if people are to read its words."""
    if not turn.journal.holds_outside_text:
        return outcome
    if turn.profile.answers_in_chat:
        answer = await without_made_up_links(turn.engine.db, turn.session.space, outcome.answer)
        notice = outcome.notice and Inert(outcome.notice)
        outcome = replace(outcome, answer=answer, notice=notice)
        if _has_at_sign(answer):
            outcome = replace(outcome, sources=_sources(turn))
    return replace(outcome, exposed=True)


def _sources(turn: Turn) -> Sources:
    def lines(entry: Entry, *, quoted: bool) -> str:
        every = entry.message.text.splitlines()
        return "\n".join(line for line in every if line.startswith(">") == quoted)

    read, heard = list[str](), [turn.journal.prefix.summary]
    for entry in turn.journal.entries:
        text = entry.message.text
        if entry.kind in ("reply", "hint") or "sections" in entry.details or not _has_at_sign(text):
            continue
        is_read = entry.kind == "result" or entry.seq >= turn.state.first_seq
        if entry.kind == "input":
            text = lines(entry, quoted=True)
        (read if is_read and HEADING not in text[:_HEAD] else heard).append(text)
    asked = "\n".join(lines(entry, quoted=False) for entry in turn.inputs())
    return Sources(asked, tuple(read), tuple(heard))


def _has_at_sign(text: str) -> bool:
    return "@" in text or "＠" in text


def _answered(turn: Turn, answer: str, *, finished: bool) -> Outcome:
    end = next(entry.details["end"] for entry in turn.entries if entry.seq == turn.state.reply_seq)
    if end == "length":
        return Outcome(answer, Text("agent.cut_off"), "max_tokens")
    if end == "unknown":
        return Outcome(answer, Text("agent.maybe_cut_off"), "max_tokens")
    if end == "filtered":
        return Outcome(answer, Text("agent.filtered"), "refusal")
    if answer:
        return Outcome(answer)
    only_alarms = all("alarm" in entry.details for entry in turn.inputs())
    if only_alarms and turn.state.may_be_silent:
        return Outcome()
    if finished:
        return Outcome(notice=Text("agent.done"))
    return Outcome.failed(EmptyAnswer(Text("agent.empty")))


def _going_in_circles(turn: Turn) -> Outcome | None:
    """End the turn if one call has failed in several rounds, with no success in between."""
    rounds: Counter[tuple[str, str]] = Counter()
    counted = set()
    replies = [entry.seq for entry in turn.entries if entry.kind == "reply"]
    for call, result, entry in reversed(turn.results):
        if not result.failed:
            break
        same = call.name, call.arguments
        in_round = same, max(seq for seq in replies if seq < entry.seq)
        rounds[same] += in_round not in counted
        counted.add(in_round)
        if rounds[same] == _SAME_FAILURES:
            cause = inline(result.text, 300)
            notice = Text("agent.circling", tool=inline(call.name), times=rounds[same], cause=cause)
            return Outcome(said(turn), notice, "max_turn_requests")
    return None
