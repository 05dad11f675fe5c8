"""Runs a paradigm's hooks at the stages of a turn, and shows them what they may know of it."""

from collections.abc import Awaitable, Callable, Sequence

from core.agent import markup
from core.agent.hooks import Fired, Heard, Stage, Verdict
from core.agent.turn import Turn
from core.agent.turn.actions import caller_of, once
from core.base.messages import ToolCall, UserMessage
from core.base.rights import Role
from core.store.journal import Entry
from core.tools.tool import Action, Caller, Output

_MOST_TRACED = 200


async def brief(turn: Turn) -> None:
    """Give a new session its prefix, and tell an older one what has changed since."""
    journal, tools = turn.journal, turn.profile.toolbox.specs
    if turn.state.briefed:
        return
    if journal.prefix.tools != tools:
        await begin_prefix(turn, journal.prefix.summary, journal.entries)
    else:
        sections = await turn.hooks.sections(_View(turn), journal.sections)
        _forget_hook_actions(turn)
        if sections != journal.sections:
            if news := markup.changes(journal.sections, sections):
                turn.append("note", UserMessage(markup.note(news)), sections=sections)
            else:
                journal.record_sections(turn.change, sections)
    turn.state.briefed = True


async def begin_prefix(turn: Turn, summary: str, kept: Sequence[Entry]) -> None:
    """Begin a new prefix, with the system prompt as the hooks give it now."""
    sections = await turn.hooks.sections(_View(turn), None)
    _forget_hook_actions(turn)
    turn.journal.restart(turn.change, sections, turn.profile.toolbox.specs, summary, kept)


async def check(turn: Turn, stage: Stage) -> Verdict:
    """Run a stage's hooks, unless they have run in this epoch already."""
    if stage in turn.state.fired:
        return Verdict()
    verdict = await turn.hooks.fire(stage, _View(turn))
    _forget_hook_actions(turn)
    turn.state.fired.append(stage)
    return verdict


async def gather_hints(turn: Turn) -> None:
    """Run the stages before a model call. The others' hints are input to the last one."""
    if turn.state.epoch == 1:
        turn.hint((await check(turn, Stage.LOOP_START)).hints)
    turn.hint((await check(turn, Stage.LOOP_EPOCH)).hints)
    if _View(turn).batch():
        turn.hint((await check(turn, Stage.INPUT_RECEIVED)).hints)
        turn.state.fired.remove(Stage.INPUT_RECEIVED)  # It is due once a batch, not an epoch.
        turn.state.heard_seq = turn.journal.next_seq


def _forget_hook_actions(turn: Turn) -> None:
    turn.state.begun = {key: None for key in turn.state.begun if key.startswith("call ")}


class _View:
    """The `TurnView` that hooks get, for one stage."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._caller: Caller | None = None
        self._heard: list[Heard] | None = None
        self.chat, self.epoch = turn.profile.chat, turn.epoch

    @property
    def caller(self) -> Caller:
        """The turn as tools see it. It is cached, since every reference of every hook asks."""
        if not self._caller or self._caller.exposed != self._turn.journal.holds_outside_text:
            self._caller = caller_of(self._turn)
        return self._caller

    def query(self) -> str:
        inputs = [] if self._turn.state.role is Role.EVENT else self._turn.inputs()
        return str(inputs[-1].details["said"]) if inputs else ""

    def batch(self) -> list[Heard]:
        """List what the model has not seen yet. It is cached, since every keyword check asks."""
        if self._heard is None:
            state = self._turn.state
            self._heard = [
                Heard(entry.details["said"], state.role is not Role.EVENT and entry.kind == "input")
                for entry in self._turn.entries
                if entry.seq >= state.heard_seq and entry.kind in ("input", "hint")
            ]
        return self._heard

    def calls_made(self) -> list[tuple[ToolCall, bool]]:
        return [
            (call, not result.failed)
            for call, result, entry in self._turn.results
            if not entry.details.get("held_back")
        ]

    def calls_pending(self) -> list[ToolCall]:
        return self._turn.calls_pending()

    def expose(self, *, this_turn: bool = True) -> None:
        self._turn.expose(this_turn=this_turn)

    def trace(self, fired: Fired) -> None:
        trace = self._turn.state.trace
        trace.append(fired)
        if len(trace) > _MOST_TRACED:  # The start and the end say the most.
            del trace[_MOST_TRACED // 2]

    async def once(self, key: str, shown: str, prepare: Callable[[], Awaitable[Action]]) -> Output:
        return await once(self._turn, key, shown, prepare)
