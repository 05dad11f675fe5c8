"""One version of one paradigm at work: its hooks in order, and what their results mean."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from core.agent.hooks import Fired, Hooks, Stage, TurnView, Verdict
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Problem
from core.paradigm.actions import LONGEST_WHY, Actions, uses_tools
from core.paradigm.format import CommandRun, Hook, Item
from core.paradigm.parsing import INVERTING, Version, read_paradigm
from core.paradigm.references import names_in

log = logging.getLogger(__name__)

_TRACED_CHARACTERS = 200
_SEPARATE_HINTS = 8  # More become one, since each costs a journal entry and a tag's tokens.
_INSTRUCTIONS, _CHAT = "Who you are in this chat", "This chat"


@dataclass(frozen=True, slots=True)
class _Step:
    hook: Hook
    label: str  # For people.
    title: str  # Unique in its stage, and the same in every paradigm that has this hook.
    uses_tools: bool


class _Outcome(NamedTuple):
    step: _Step
    passed: bool
    text: str = ""
    prompt: str = ""
    why: str = ""

    def said(self, *, prompt: bool = True) -> str:
        """Word the result: a failure's reason before its log, a success's remark after."""
        text, heading = self.text, self.step.hook.heading
        if self.prompt and (prompt or not self.passed):
            parts = (text, self.prompt) if self.passed else (self.prompt, text)
            text = "\n\n".join(parts).strip()
        return f"# {heading}\n{text}" if text and heading else text


class Runner(Hooks):
    def __init__(self, name: str, own: Version, usual: Version, actions: Actions) -> None:
        """Prepare a paradigm's hooks. `usual` gives the system prompt, if `own` does not."""
        paradigm, usual_prompt = own.paradigm, usual.paradigm.hooks.on_build_system_prompt or ()
        self.name, self.max_replays = name, paradigm.loop_end_max_retry
        stages = {Stage.SYSTEM_PROMPT: usual_prompt} | dict(paradigm.hooks.given())
        self._steps = {stage: _steps(stages.get(stage, ())) for stage in Stage}
        self._actions = actions
        prompt = self._steps[Stage.SYSTEM_PROMPT]
        self._persona = next((s for s in prompt if "SOUL" in names_in(s.hook.subject)), None)
        self._describes_chat = any({"RULES", "SYS"} & {*names_in(s.hook.subject)} for s in prompt)
        self.version = json.dumps([name, own.source, usual.source], ensure_ascii=False)

    async def as_of(self, version: str) -> "Runner":
        if version == self.version:
            return self
        (name, *sources), bounds = json.loads(version), self._actions.settings().limits.bounds
        try:
            own, usual = [await asyncio.to_thread(read_paradigm, name, s, bounds) for s in sources]
        except Problem as problem:  # The limits or the format have changed as well.
            log.warning("A turn goes on under %s as it is now: %s", self.name, problem)
            return self
        return Runner(name, own, usual, self._actions)

    async def sections(self, turn: TurnView, told: Mapping[str, str] | None) -> dict[str, str]:
        """Run the prompt's hooks. A chat's instructions follow the persona, or else the rest."""
        sections, told = {}, told or {}
        own = _headed(_INSTRUCTIONS, turn.chat.instructions)
        for step in self._steps[Stage.SYSTEM_PROMPT]:
            if step.uses_tools and step.title in told:
                sections[step.title] = told[step.title]
            elif step.hook.is_due(1) and (ran := await self._run(step, Stage.SYSTEM_PROMPT, turn)):
                text = sections[step.title] = ran.said()
                if text != told.get(step.title):
                    _trace(ran, text, Stage.SYSTEM_PROMPT, turn)
            if step is self._persona:
                sections |= own
        return sections | own | _headed(_CHAT, turn.chat.description * self._describes_chat)

    async def fire(self, stage: Stage, turn: TurnView) -> Verdict:
        verdict, epoch = Verdict(), turn.epoch
        due = [step for step in self._steps[stage] if step.hook.is_due(epoch)]
        runs = [ran for step in due if (ran := await self._run(step, stage, turn))]
        if stage is Stage.LOOP_END:
            verdict.unmet = [self._for_the_person(r.step, turn) for r in runs if not r.passed]
        for ran in runs:
            if verdict.unmet and not ran.passed and not ran.prompt:
                ran = ran._replace(prompt=f"This check is unmet: {_unmet(ran)}")
            text = ran.said(prompt=not verdict.unmet)
            if not ran.passed and stage is Stage.TOOL_CALLING and ran.step.hook.failed_prompt:
                verdict.held_back.append(text)
            elif text:
                verdict.hints.append(text)
            _trace(ran, text, stage, turn)
        if len(verdict.hints) > _SEPARATE_HINTS:
            verdict.hints = ["\n\n".join(verdict.hints)]
        return verdict

    async def _run(self, step: _Step, stage: Stage, turn: TurnView) -> _Outcome | None:
        hook, text = step.hook, ""
        if step.uses_tools and turn.caller.role < Role.MEMBER:
            # Not a failed check: the model could do nothing about it, however often it was asked.
            left_out = _Outcome(step, False, why="Left out: an event has no such rights.")
            _trace(left_out, "", stage, turn)
            return None
        try:
            passed, text, why = await self._actions.run(hook, f"{stage} {step.title}", stage, turn)
            if hook.expect == "fail" and stage in INVERTING:
                passed, why = not passed, ""
        except Exception as error:
            passed, why = False, self._explain(step, error)
        prompt = hook.successed_prompt if passed else hook.failed_prompt
        try:
            prompt = prompt and await self._actions.sources.expand(prompt, stage, turn)
        except Exception as error:
            passed, prompt, why = False, hook.failed_prompt, self._explain(step, error)
        return _Outcome(step, passed, text.strip(), prompt.strip(), why)

    def _for_the_person(self, step: _Step, turn: TurnView) -> str:
        language = self._actions.settings().language_in(turn.caller.space)
        return step.hook.when_unmet(language) or _named(step)

    def _explain(self, step: _Step, error: Exception) -> str:
        if isinstance(error, ToolError | Problem):
            return str(error)
        log.error("The hook %s of %s failed", step.label, self.name, exc_info=error)
        return f"It failed unexpectedly ({type(error).__name__}); the log has the details."


def _steps(items: Sequence[Item]) -> list[_Step]:
    steps: dict[str, _Step] = {}
    for hook in (item.hook for item in items):
        digest = hashlib.sha256(repr(hook).encode()).hexdigest()[:6]
        title = f"{hook.heading or hook.ACTION} {digest}"
        if not uses_tools(hook):
            title = hook.heading or ", ".join(names_in(hook.subject)) or title
        while title in steps:
            title += "+"
        subject = _short(" ".join((hook.heading or hook.subject)[:200].split()), 60)
        steps[title] = _Step(hook, f"{hook.ACTION}: {subject}", title, uses_tools(hook))
    return list(steps.values())


def _headed(title: str, text: str) -> dict[str, str]:
    return {title: f"# {title}\n{text}"} if text else {}


def _named(step: _Step) -> str:
    return f"{step.label}{' (expect: fail)' * (step.hook.expect == 'fail')}"


def _unmet(ran: _Outcome) -> str:
    """Name an unmet check. What a command printed reaches the model only through `return_log`."""
    tells_why = ran.why and not isinstance(ran.step.hook, CommandRun)
    return f"{_named(ran.step)} ({_short(ran.why)})" if tells_why else _named(ran.step)


def _trace(ran: _Outcome, text: str, stage: Stage, turn: TurnView) -> None:
    why = _short(ran.why, LONGEST_WHY)
    turn.trace(Fired(stage, turn.epoch, ran.step.label, ran.passed, _short(text), why))


def _short(text: str, longest: int = _TRACED_CHARACTERS) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
