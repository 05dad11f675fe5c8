"""Bash: a shell in the chat's sandbox."""

import asyncio
import functools
import logging
import re

from pydantic import Field

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.settings import MB
from core.requests.approvals import Approval
from core.sandbox.sandbox import WORKSPACE
from core.sandbox.sandboxes import Sandboxes
from core.sandbox.shell import Shells
from core.tools.arguments import Arguments
from core.tools.tool import Action, Caller, Output
from core.workspace.libraries import FOLDER
from core.workspace.provenance import Provenance

log = logging.getLogger(__name__)

_DESCRIPTION = (
    "Run a bash command in a Linux sandbox. Only /agent_vm, the workspace, is writable and lasts."
    " The folder and exported variables carry over between calls; background processes do not."
    " Python has pandas, openpyxl and matplotlib (Chinese text just works); pip install lasts,"
    " where there is network. Skills are in /agent_vm/skills."
)
# Characters. A date or a sum must not make the reminder that follows it ask for a confirmation.
_SHORT_OUTPUT = 120


class _Call(Arguments):
    command: str = Field(max_length=MB)
    timeout: float = Field(300, gt=0, allow_inf_nan=False, description="Seconds; default 300")


class Bash:
    spec = _Call.spec("Bash", _DESCRIPTION)

    def __init__(self, sandboxes: Sandboxes, home: Home) -> None:
        self._sandboxes, self._home, self._shells = sandboxes, home, Shells(home)
        # By session: a command that gave up before the person said yes, and to which hosts.
        self._allowed_late: dict[str, tuple[str, frozenset[str]]] = {}

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("Bash is not available in a turn that an event started.")
        # Some models label every command, as other agents' shells ask them to.
        call = _Call.parse({**arguments, "description": None})
        if not call.command.strip():
            raise ToolError("The command is empty. Give one and call again.")
        asks = self._sandboxes.asks
        return Action(
            functools.partial(self._run, call, caller, approved=asks),
            approval=Approval(Text("sandbox.approve"), grant="") if asks else None,
        )

    async def _run(self, call: _Call, caller: Caller, *, approved: bool) -> Output:
        # What a sandboxed command exported must not shape one that is approved for the host.
        session = f"{caller.space.slug}/{caller.session_id}/{'host' if approved else 'sandbox'}"
        shell = await asyncio.to_thread(self._shells.load, session)
        provenance = Provenance(self._home, caller.space)
        has_libraries = bool(await self._sandboxes.libraries.current(caller.space))
        outside = await asyncio.to_thread(
            provenance.before_command, exposed=caller.exposed, has_libraries=has_libraries
        )
        earlier, allowed = self._allowed_late.pop(session, ("", frozenset()))

        async def may_connect(host: str) -> None:
            if earlier == call.command and host in allowed:
                return
            # An earlier session may have left a script, or a start-up file, that this one runs.
            is_named = host in re.findall(r"[\w.-]+", call.command.lower())
            is_files_choice = outside and not caller.exposed and not is_named
            await (caller.confirm_host if is_files_choice else caller.may_connect)(host)

        try:
            result = await self._sandboxes.run(
                caller.space,
                shell.script(call.command),
                call.timeout,
                approved=approved,
                exposed=caller.exposed,
                progress=caller.progress,
                may_connect=may_connect,
            )
        except Problem as problem:
            raise ToolError(str(problem.text)) from problem
        if result.allowed_late:
            kept = allowed if earlier == call.command else frozenset()
            self._allowed_late[session] = call.command, result.allowed_late | kept
        left, said = shell.after(result.stderr)
        if left != shell:
            try:
                await asyncio.to_thread(self._shells.save, session, left)
            except OSError as error:  # On a full disk the command's output still matters.
                log.warning("Could not keep the shell's folder and variables: %s", error)
        remarks = [str(note) for note in result.notes]
        if isinstance(result.ending, int) and result.ending:
            remarks.insert(0, f"Exit code {result.ending}")
        if left.folder:
            remarks.append(f"Now in {left.folder}; FileSystem's paths still start at {WORKSPACE}")
        parts = [(said + result.stdout).rstrip("\n"), *(f"[{remark}]" for remark in remarks)]
        shows_files = outside and (
            len(parts[0]) > _SHORT_OUTPUT
            or bool(shell.folder)
            or (has_libraries and FOLDER in call.command)
            or await asyncio.to_thread(provenance.is_named_in, call.command)
        )
        return Output(
            "\n".join(filter(None, parts)) or "(no output)",
            failed=result.ending != 0,
            outside=shows_files or result.outside,
            may_echo_outside=outside,
        )
