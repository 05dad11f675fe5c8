"""The eight actions. Each says whether it passed, and what it has for the model."""

import contextlib
import dataclasses
import json
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from core.agent.hooks import Stage, TurnView
from core.base.errors import ToolError
from core.base.messages import ToolCall
from core.base.rights import Role
from core.config.settings import Settings
from core.memory.memory import KINDS, Memory
from core.paradigm import quoting, references
from core.paradigm.format import (
    CallPattern,
    CommandRun,
    FileOperation,
    Hook,
    Injection,
    KeywordCheck,
    MemoInjection,
    SearchHook,
    SkillInfo,
    ToolUseCheck,
)
from core.paradigm.sources import Sources
from core.tools.arguments import argument_key
from core.tools.bash import Bash
from core.tools.control import tool_key
from core.tools.files.tool import FileSystem
from core.tools.search import Search
from core.tools.skills import Skills
from core.tools.tool import Action, Output
from core.workspace.paths import MOUNT

_MEMO_KINDS = {"full": KINDS, "light": ("events", "work_exp", "user_profile")}
_LONGEST_QUERY = 400  # The Search tool's.
LONGEST_WHY = 300
_OUTSIDE = "A reference in a path must lead to a file in its folder, inside the workspace."


class Result(NamedTuple):
    passed: bool
    text: str = ""
    why: str = ""  # It did not pass; for the trace.


def uses_tools(hook: Hook) -> bool:
    """Tell whether a hook is costly or has effects, and so needs at least a member's rights."""
    if isinstance(hook, FileOperation):
        return not references.named_file(hook.path)
    return isinstance(hook, CommandRun | SearchHook | MemoInjection)


@dataclass(frozen=True)
class Actions:
    settings: Callable[[], Settings]
    sources: Sources
    memory: Memory
    skills: Skills
    bash: Bash
    files: FileSystem
    search: Search

    async def run(self, hook: Hook, key: str, stage: Stage, turn: TurnView) -> Result:
        """Run a hook. Raises if it could not tell: it had no right to, or hung, or broke."""
        # For the three that must be cheap, `type` is much quicker than pydantic's `isinstance`.
        if type(hook) is Injection:
            return Result(True, await self.sources.expand(hook.content, stage, turn))
        if type(hook) is KeywordCheck:
            return _keyword(hook, stage, turn)
        if type(hook) is ToolUseCheck:
            return _tool_use(hook, stage, turn)
        match hook:
            case SkillInfo():
                return await self._skill_info(hook, turn)
            case FileOperation():
                return await self._file(hook, key, stage, turn)
            case CommandRun():
                return await self._command(hook, key, stage, turn)
            case SearchHook():
                return await self._search(hook, key, stage, turn)
        assert isinstance(hook, MemoInjection)
        kinds = _MEMO_KINDS.get(hook.type, (hook.type,))
        memos = await self.memory.latest(turn.caller.space, kinds, hook.count)
        if any(memo.outside for memo in memos):
            turn.expose(this_turn=False)
        return Result(True, self.memory.describe(memos))

    async def _skill_info(self, hook: SkillInfo, turn: TurnView) -> Result:
        installed = await self.skills.current()
        found = [installed[name] for name in hook.skills if name in installed]
        shown = found if turn.caller.role >= Role.MEMBER else []
        lines = "\n".join(f"- {skill.name}: {skill.description}" for skill in shown)
        missing = ", ".join(name for name in hook.skills if name not in installed)
        return Result(not missing, lines, missing and f"Not installed: {missing}")

    async def _search(self, hook: SearchHook, key: str, stage: Stage, turn: TurnView) -> Result:
        query = (await self.sources.expand(hook.query, stage, turn)).strip()[:_LONGEST_QUERY]
        if not query:
            return Result(True)
        arguments = {"route": hook.route, "query": query}
        found = await turn.once(key, query, lambda: self.search.prepare(arguments, turn.caller))
        return Result(True, found.text)

    async def _command(self, hook: CommandRun, key: str, stage: Stage, turn: TurnView) -> Result:
        script = quoting.script(hook.command, await self.sources.values(hook.command, stage, turn))
        # The turn's own limit comes first, so that a hang is not mistaken for an exit code.
        arguments = {"command": script, "timeout": self.settings().limits.hook_seconds + 1}
        # A shell of its own: the model's `cd` must not decide where a check looks.
        caller = dataclasses.replace(turn.caller, session_id=f"{turn.caller.session_id} hooks")
        output = await turn.once(key, script, lambda: self.bash.prepare(arguments, caller))
        why = _end_of(output.text) if output.failed else ""
        return Result(not output.failed, output.text if hook.return_log else "", why)

    async def _file(self, hook: FileOperation, key: str, stage: Stage, turn: TurnView) -> Result:
        if name := references.named_file(hook.path):
            text = await self.sources.value(name, stage, turn)
            return Result(True, text) if hook.action == "read" else Result(bool(text))
        values = await self.sources.values(hook.path, stage, turn)
        path, caller = references.expand(hook.path, values), turn.caller
        content = await self.sources.expand(hook.content, stage, turn)
        if unknown := references.first_unknown(hook.path):
            path = _confined(path, references.expand(hook.path[: unknown.start()], values))
            # For a member any host file needs approval, which gives away a link that leads out.
            caller = dataclasses.replace(caller, role=min(caller.role, Role.MEMBER))

        async def prepare() -> Action:
            action = await self.files.hook_action(hook.action, path, content, caller)
            if unknown and action.approval:
                raise ToolError(_OUTSIDE)
            return dataclasses.replace(action, run=lambda: _as_output(action))

        output = await turn.once(key, f"{hook.action} {path!r}\n{content}".strip(), prepare)
        if output.failed:
            return Result(False, why=output.text)
        return Result(True, output.text if hook.action == "read" else "")


def _keyword(hook: KeywordCheck, stage: Stage, turn: TurnView) -> Result:
    keyword, anyones = hook.keyword.casefold(), hook.type != "user"
    for heard in turn.batch() if stage is Stage.INPUT_RECEIVED else ():
        if (anyones or heard.from_person) and keyword in heard.text.casefold():
            return Result(True)
    return Result(False)


def _tool_use(hook: ToolUseCheck, stage: Stage, turn: TurnView) -> Result:
    if stage is Stage.TOOL_CALLING:
        calls = turn.calls_pending()
    else:
        calls = [call for call, worked in turn.calls_made() if worked or not hook.succeeded]
    return Result(any(_matches(pattern, call) for call in calls for pattern in hook.patterns))


def _matches(pattern: CallPattern, call: ToolCall) -> bool:
    """Tell whether a call is the one that a `tool_use_check` describes."""
    if tool_key(call.name) != tool_key(pattern.name):
        return False
    if not (wanted := pattern.parameter_check):
        return True
    arguments = _decoded(call.arguments)
    if not isinstance(arguments, dict):
        return False
    # As the tool will read them, or another spelling would slip past a guard.
    given = {argument_key(key): value for key, value in arguments.items() if value is not None}
    if isinstance(wanted, str):
        value = given.get(argument_key(wanted))
        return (value.strip() if isinstance(value, str) else value) not in (None, "", [], {})
    pairs = ((argument_key(key), value) for each in wanted for key, value in each.items())
    return all(key in given and _is(given[key], value) for key, value in pairs)


def _is(given: Any, wanted: Any) -> bool:
    """Compare values as tools read them, so `"5"` is 5. A wanted list means any of it."""
    choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return _decoded(given) in map(_decoded, choices)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _end_of(log: str) -> str:
    """Give the end of a log, where a command says why it failed."""
    line = " ".join(log.split())
    return line if len(line) <= LONGEST_WHY else f"…{line[1 - LONGEST_WHY :]}"


def _confined(path: str, authors_part: str) -> str:
    """Give the path, if it is below the folder that the author wrote, inside the workspace."""
    folder = posixpath.normpath(posixpath.join(MOUNT, posixpath.dirname(authors_part)))
    full = posixpath.normpath(posixpath.join(MOUNT, path))
    if not full.startswith(f"{folder}/") or not full.startswith(f"{MOUNT}/"):
        raise ToolError(_OUTSIDE)
    return full


async def _as_output(action: Action) -> Output:
    """Run an action, with a failure as its output: `expect` may invert that a file is missing."""
    try:
        return await action.run()
    except ToolError as error:
        return Output(str(error), failed=True)
