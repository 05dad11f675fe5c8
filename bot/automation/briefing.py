"""The hooks of a turn that no chat's paradigm governs."""

from collections.abc import Mapping

from core.agent.hooks import Hooks, HookSource, Stage, TurnView, Verdict


class Briefing(Hooks):
    """The default paradigm's system prompt and one hint. It is its own `HookSource`."""

    max_replays = 0

    def __init__(self, name: str, paradigms: HookSource, hint: str) -> None:
        self.name, self._paradigms, self._hint = name, paradigms, hint

    async def hooks_for(self, name: str | None) -> Hooks:
        return self

    async def sections(self, turn: TurnView, told: Mapping[str, str] | None) -> dict[str, str]:
        usual = await self._paradigms.hooks_for(None)
        assert usual
        return await usual.sections(turn, told)

    async def fire(self, stage: Stage, turn: TurnView) -> Verdict:
        return Verdict([self._hint] if stage is Stage.LOOP_START else [])
