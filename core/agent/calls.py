"""Runs the tool calls of one reply. Every call gets exactly one result, in order."""

import asyncio
import json
import logging
from dataclasses import dataclass, field, replace

from core.agent.audience import ToolEnded, ToolStarted
from core.agent.hooks import Stage
from core.agent.turn import Turn
from core.agent.turn.actions import (
    INTERRUPTED,
    authorise,
    caller_showing,
    must_ask,
    perform,
    show_change,
    take_output,
)
from core.agent.turn.stages import check
from core.agent.words import show_draft
from core.base.errors import ToolError
from core.base.messages import ToolCall, ToolResult
from core.base.tasks import cancel_and_wait
from core.base.texts import Problem
from core.tools.tool import Action, Caller, Output

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 8


@dataclass
class Batch:
    """The open calls of one reply, and the turn as it was when they were made."""

    calls: list[ToolCall]
    caller: Caller
    is_put_off: bool = False  # The turn has gone on, so results go to `late` and not the journal.
    late: dict[str, Output] = field(default_factory=dict)  # By call id.


async def screen_calls(turn: Turn) -> None:
    """Run the hooks that come before a reply's calls, and answer those that they hold back."""
    await turn.save()
    verdict = await check(turn, Stage.TOOL_CALLING)
    turn.state.later_hints += verdict.hints
    if verdict.held_back:
        for call in turn.calls_pending():
            result = ToolResult(call.id, "\n\n".join(verdict.held_back), failed=True)
            turn.append("result", result, held_back=True)


def close_calls(turn: Turn) -> None:
    """Give every open call a result: no provider takes a history with an unanswered one."""
    for call in turn.calls_pending():
        text = INTERRUPTED if _key(call) in turn.state.begun else "Not run: the turn ended first."
        turn.append("result", ToolResult(call.id, text, failed=True))
    show_change(turn)


async def run_batch(turn: Turn, batch: Batch) -> None:
    """Run the open calls: read-only ones that stand together at once, any other alone."""
    started: list[tuple[ToolCall, asyncio.Task[Output]]] = []

    async def collect() -> None:
        while started:
            call, task = started[0]
            async with turn.watch.waiting():
                output = await task
            unseen = (each for each in output.instructions if not turn.journal.holds(each))
            text = "\n\n".join([output.text, *unseen])
            if output.outside or output.may_echo_outside:
                turn.expose(this_turn=output.outside)
            if batch.is_put_off:
                batch.late[call.id] = replace(output, text=text)
            else:
                turn.append("result", ToolResult(call.id, text, output.pictures, output.failed))
            show_change(turn)
            turn.state.crashes = 0  # It has got further than ever.
            del started[0]
            turn.show(ToolEnded(call, output.failed))
            await turn.save()

    async def run_one(call: ToolCall, action: Action) -> Output:
        async with turn.watch.working():
            return await _run_call(turn, call, action)

    try:
        for call in batch.calls:
            action = await _prepare(turn, call, batch)
            alone = not action.read_only or await must_ask(turn, action)
            if alone or len(started) == _MOST_AT_ONCE:
                await collect()
            started.append((call, asyncio.create_task(run_one(call, action))))
            if alone:
                await collect()
        await collect()
    finally:
        await cancel_and_wait(*(task for _, task in started))


async def _prepare(turn: Turn, call: ToolCall, batch: Batch) -> Action:
    """Prepare a call. One that cannot be made becomes an action that only says why."""
    try:
        if _key(call) in turn.state.begun:
            raise ToolError(INTERRUPTED)
        caller = caller_showing(turn, call.arguments)
        if batch.is_put_off:  # It is not the call of whoever has spoken since.
            caller = replace(caller, sender=batch.caller.sender, asker=batch.caller.asker)
        return await turn.profile.toolbox.prepare(call, caller)
    except Exception as error:
        return Action.giving(_failure(call, error))


async def _run_call(turn: Turn, call: ToolCall, action: Action) -> Output:
    try:
        may_ask = action.approval or action.consequences
        await authorise(turn, _key(call), _spelled(call) if may_ask else "", action)
    except Exception as error:
        return await take_output(turn, _failure(call, error))
    try:
        turn.show(ToolStarted(call))
        show_draft(turn, call=call)
        output = await perform(turn, action)
    except Exception as error:
        output = _failure(call, error)
        if not action.read_only:
            turn.state.unshown = ""
    output = replace(output, outside=output.outside or action.reads_outside)
    return await take_output(turn, output, call.arguments)


def _failure(call: ToolCall, error: Exception) -> Output:
    if isinstance(error, ToolError | Problem):
        return Output(str(error), failed=True)
    log.error("The tool %s failed", call.name, exc_info=error)
    return Output(f"{call.name} failed unexpectedly: {type(error).__name__}: {error}", failed=True)


def _spelled(call: ToolCall) -> str:
    text = json.dumps(json.loads(call.arguments), ensure_ascii=False, indent=2)
    return f"{call.name} {text}"


def _key(call: ToolCall) -> str:
    return f"call {call.id}"
