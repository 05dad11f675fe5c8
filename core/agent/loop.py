"""The agent's loop. A restart enters it again, and the turn's state skips what is done."""

from core.agent.asking import ask_model
from core.agent.compaction import room_for_input
from core.agent.ending import conclude, out_of_steps
from core.agent.groups.giving_way import (
    answer_meanwhile,
    attend_to_next,
    run_calls,
    unless_an_owner_waits,
)
from core.agent.groups.talk import show_talk
from core.agent.outcome import Outcome
from core.agent.turn import Turn
from core.agent.turn.inputs import take_new_input
from core.agent.turn.stages import brief, gather_hints
from core.base.shares import work_for


async def run_turn(turn: Turn) -> Outcome:
    await brief(turn)
    while turn.epoch <= turn.most_model_calls:
        while (reply := turn.reply) is None:
            await attend_to_next(turn)
            await show_talk(turn)
            take_new_input(turn, await room_for_input(turn))
            work_for(turn.claimant)
            await gather_hints(turn)
            await unless_an_owner_waits(turn, ask_model(turn))
        has_results = not reply.tool_calls or await run_calls(turn)
        if has_results and (outcome := await conclude(turn, reply)):
            if not turn.state.put_off:
                return outcome
            await answer_meanwhile(turn, outcome)
        turn.next_epoch()
    return out_of_steps(turn)
