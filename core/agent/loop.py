"""The agent's loop. A restart enters it again, and the turn's state skips what is done."""

from core.agent.asking import ask_model
from core.agent.calls import run_calls
from core.agent.compaction import room_for_input
from core.agent.ending import conclude, out_of_steps
from core.agent.outcome import Outcome
from core.agent.turn import Turn
from core.base.shares import working_for


async def run_turn(turn: Turn) -> Outcome:
    await turn.brief()
    while turn.epoch <= turn.most_model_calls:
        reply = turn.reply
        if reply is None:
            turn.take_new_input(await room_for_input(turn))
        with working_for(turn.claimant):
            if reply is None:
                await turn.gather_hints()
                reply = await ask_model(turn)
            if reply.tool_calls:
                await run_calls(turn)
            if outcome := await conclude(turn, reply):
                return outcome
        turn.next_epoch()
    return out_of_steps(turn)
