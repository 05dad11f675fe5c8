"""Lets an owner be answered in a group while the turn there works for someone else.

That person's request is put off: a call of the model is given up, and tool calls run on beside the
turn. It answers the owner in a reply of their own, waits for those calls, and goes back.
"""

import asyncio
import time
import uuid
from collections.abc import Coroutine
from typing import Any, TypeVar

from core.agent import markup
from core.agent.calls import Batch, run_batch, screen_calls
from core.agent.ending import guarded
from core.agent.groups.talk import keep_answer, show_talk
from core.agent.outcome import Outcome
from core.agent.state import PutOff
from core.agent.turn import OWNERS_KEY, Turn
from core.agent.turn.actions import INTERRUPTED, caller_of
from core.agent.turn.inputs import take_new_input
from core.agent.words import said
from core.base.messages import ToolResult, UserMessage
from core.base.tasks import background, cancel_and_wait
from core.store.database import Change
from core.tools.control import FINISH_TASK, YIELD_TO_HUMAN, tool_key
from core.tools.tool import Output

T = TypeVar("T")

_PATIENCE_SECONDS, _LEAST_SECONDS = 0.5, 0.05  # What is about to end anyway may do so.
_PUT_OFF = (
    "This call goes on in the background, so that the next message is answered now. Do not repeat"
    " it or wait for it. Answer that message only; you will then be given this call's result."
)
_OWNER_FIRST = (
    "Leave the request above for now, and answer only the next message. You will be told when to go"
    " back."
)
_TOO_EARLY = "Not done: the calls before it have no results yet."


async def unless_an_owner_waits(turn: Turn, work: Coroutine[Any, Any, T]) -> T | None:
    """Await work that can be begun again, or cancel it for an owner and give None."""
    if not turn.gives_way:
        return await work
    async with background(work) as task:
        await _end_or_owner(turn, [task])
    return None if task.cancelled() else task.result()


async def run_calls(turn: Turn) -> bool:
    """Run the reply's calls, and say whether they have ended. If not, they have been put off."""
    await screen_calls(turn)
    batch = Batch(turn.calls_pending(), caller_of(turn))
    if turn.gives_way:
        turn.batches[task := asyncio.create_task(run_batch(turn, batch))] = batch.late
        if await _end_or_owner(turn, [task]):
            del turn.batches[task]
            task.result()
        else:
            _put_off(turn, batch)
    else:
        await run_batch(turn, batch)
    turn.hint(turn.state.later_hints)
    turn.state.later_hints = []
    return not batch.is_put_off


async def answer(turn: Turn, outcome: Outcome) -> None:
    """Give an outcome to those whom the turn now works for."""
    state, change = turn.state, Change()
    askers = state.askers
    if state.put_off and not state.put_off.is_awaited:
        askers = [each for each in askers if each not in state.put_off.askers]
    outcome = await guarded(turn, outcome)
    await turn.profile.audience.answer(change, turn.session, askers, outcome, turn.key)
    turn.change.steps += change.steps  # The calls may have saved the turn's own in the meantime.
    turn.change.followers += change.followers
    keep_answer(turn, outcome)


async def answer_meanwhile(turn: Turn, outcome: Outcome) -> None:
    """Answer the owner, and go back to what was put off."""
    assert turn.state.put_off
    await answer(turn, outcome)
    turn.return_to(turn.state.put_off)


async def attend_to_next(turn: Turn) -> None:
    """Before a model call, turn to an owner who waits, or else back to what was put off.

    That waits for its calls, and shows the model their results, unless an owner speaks first.
    """
    put_off = turn.state.put_off
    if put_off and put_off.is_awaited:
        await turn.save()
        if await _end_or_owner(turn, list(turn.batches)) and not turn.owners_message():
            note_put_off(turn)
            turn.append("note", UserMessage(markup.going_back(turn.askers_name)))
    if turn.gives_way and turn.owners_message() and turn.state.asker_key != OWNERS_KEY:
        if not turn.inputs():
            await show_talk(turn)
            take_new_input(turn, room=0)
        _turn_to_the_owner(turn)
        turn.append("note", UserMessage(markup.note(_OWNER_FIRST)))


def note_put_off(turn: Turn) -> None:
    """Append what became of the calls that were put off. Those with no result were cut short."""
    if not (put_off := turn.state.put_off):
        return
    results = {key: output for late in turn.batches.values() for key, output in late.items()}
    for key, name in put_off.calls.items():
        output = results.get(key) or Output(INTERRUPTED, failed=True)
        if output.outside:
            turn.expose()
        text = markup.late_result(name, key, output.text, failed=output.failed)
        turn.append("note", UserMessage(text, output.pictures))
    turn.state.put_off, turn.batches = None, {}


async def end_put_off(turn: Turn) -> None:
    """Cancel the calls that still run beside the turn."""
    if turn.batches:
        await cancel_and_wait(*turn.batches)


def _turn_to_the_owner(turn: Turn) -> PutOff:
    """Set aside whom the turn works for, and what it has said to them."""
    state = turn.state
    put_off = state.put_off = PutOff(
        calls=state.put_off.calls if state.put_off else {},
        askers=list(state.askers),
        people=list(state.people),
        works_for=state.works_for,
        asker_key=state.asker_key,
        id=state.id,
        said=said(turn),
    )
    state.asker_key, state.id = OWNERS_KEY, uuid.uuid4().hex[:16]
    state.said_before, state.said_seq = "", turn.journal.next_seq
    return put_off


def _put_off(turn: Turn, batch: Batch) -> None:
    put_off, batch.is_put_off = _turn_to_the_owner(turn), True
    for call in turn.calls_pending():
        if ends := tool_key(call.name) in (FINISH_TASK, YIELD_TO_HUMAN):
            text = _TOO_EARLY
        else:
            text, put_off.calls[call.id] = _PUT_OFF, call.name
        turn.append("result", ToolResult(call.id, text, failed=ends), held_back=True)


async def _end_or_owner(turn: Turn, tasks: list[asyncio.Task[Any]]) -> bool:
    """Wait until the tasks have ended or an owner has waited long enough, and say if they have."""
    while running := [task for task in tasks if not task.done()]:
        if message := turn.owners_message():
            left = min(_PATIENCE_SECONDS, message.at + _PATIENCE_SECONDS - time.time())
            return not (await asyncio.wait(running, timeout=max(left, _LEAST_SECONDS)))[1]
        turn.news.clear()
        async with background(turn.news.wait()) as news:
            await asyncio.wait([*running, news], return_when=asyncio.FIRST_COMPLETED)
    return True
