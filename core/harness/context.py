"""What a running node can reach, under the rights of its run."""

import asyncio
import dataclasses
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from core.base.charges import Meter
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Problem, Text, render
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.evaluator import Evaluator
from core.harness.execution.job import Job, NeedsApproval
from core.harness.runs.masking import Mask, variables_of
from core.harness.values import as_text
from core.models.images import Images
from core.models.registry import ModelRegistry
from core.requests.approvals import Approval
from core.requests.confirmations import Consequence
from core.sandbox.sandbox import Cap
from core.sandbox.sandboxes import Result, Sandboxes
from core.tools.bash import Bash
from core.tools.call_mcp import CallMcp
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.tool import Action, Caller, Output
from core.tools.web.reader import Reader
from core.workspace.paths import MOUNT, Place, View
from core.workspace.provenance import Provenance
from core.workspace.workspace import Workspace

Progress = Callable[[str], None]  # Tells of a long wait at once; the log comes only at the end.

_MOST_LINES = 200
_LONGEST_LINE = 4000


@dataclass(frozen=True)
class Services:
    """The tools of the process in which a node runs."""

    home: Home
    settings: Callable[[], Settings]
    secrets: Secrets
    files: FileSystem
    fetch: Fetch
    bash: Bash
    sandboxes: Sandboxes
    images: Images
    reader: Reader
    call_mcp: CallMcp
    models: ModelRegistry
    meter: Meter


class ApprovalNeeded(BaseException):
    """Ends an attempt from inside an action. Like a cancellation, it passes `except Exception`."""

    def __init__(self, result: NeedsApproval) -> None:
        self.result = result


class KnownFailure(Problem):
    """A node has failed, and leaves no side effect in doubt. Its `retries` apply."""


class Context:
    """One attempt's way to the tools, and the record of what it has logged, made and spent."""

    def __init__(
        self, job: Job, services: Services, evaluator: Evaluator, progress: Progress
    ) -> None:
        self.job, self.services, self.evaluator = job, services, evaluator
        self.task_id, self.env = job.run_id, dict(job.env)
        self._progress = progress
        self.lines: list[str] = []
        self.files: list[str] = []
        self.tokens = 0
        self.has_acted = False  # It may have had a side effect.
        self._approved, self._mask = list(job.approved), Mask(job.env, services.secrets)

    @property
    def caller(self) -> Caller:
        """The node as tools see it. Kept, it would make a cycle that holds the job's inputs."""
        job = self.job
        return Caller(
            job.role,
            job.conversation,
            job.run_id,
            progress=lambda text: self._progress(self.words(text)),
            exposed=job.exposed,
            may_connect=self._may_connect,
        )

    def words(self, text: object) -> str:
        """Render a text in the run's language, with no secret in it."""
        return self._mask.text(render(text, self.job.language))

    def without_secrets(self, text: str) -> str:
        """Mask the service's secrets and variables for a model or a file, but no other `env`."""
        return Mask(variables_of(self.job.env), self.services.secrets).text(text)

    def log(self, text: object, level: str = "") -> None:
        """Add a line to the node's log, up to its limit."""
        if len(self.lines) == _MOST_LINES:
            self.lines.append(self.words(Text("nodes.long_log", limit=_MOST_LINES)))
        elif len(self.lines) < _MOST_LINES:
            line = self.words(text)[:_LONGEST_LINE]
            self.lines.append(f"{level.upper()}: {line}" if level else line)

    def send(self, path: str) -> None:
        """Have a file of the workspace sent to the chat."""
        self.files.append(path if path.startswith("/") else f"{MOUNT}/{path}")

    def require_member(self) -> None:
        """Raise `Problem` if the run has no more than an event's rights."""
        if self.job.role < Role.MEMBER:
            raise Problem(Text("nodes.not_allowed"))

    def workspace(self) -> Workspace:
        """Open the run's workspace. Raises `Problem` if the run may not use one."""
        self.require_member()
        return Workspace(self.services.home, self.caller.space, self.services.settings)

    async def locate(self, path: str) -> Place:
        home, space = self.services.home, self.caller.space
        return await asyncio.to_thread(lambda: View(home, space).resolve(path))

    async def deliver(self, name: str, data: bytes) -> str:
        """Keep a file in the run's folder, have it sent to the chat, and give its path."""
        workspace, folder = self.workspace(), re.sub(r"[^\w-]", "_", self.job.run_id)
        self.has_acted = True
        self.send(path := await asyncio.to_thread(workspace.add, f"runs/{folder}/{name}", data))
        return path

    async def on_file(self, operation: str, path: str, content: str = "") -> str:
        """Carry out one of the operations of `FileSystem.hook_action`."""
        action = await self.services.files.hook_action(operation, path, content, self.caller)
        call = {"operation": operation, "path": path} | ({"content": content} if content else {})
        return (await self.perform(call, action)).text

    async def fetch(self, **arguments: str) -> str:
        """Call the Fetch tool."""
        action = await self.services.fetch.prepare(arguments, self.caller)
        output = await self.perform(arguments, action)
        return "\n\n".join([*output.instructions, output.text])

    async def run_script(self, script: str, seconds: float, shown: Json) -> Result:
        """Run a script as Bash does, with its streams apart. Raises `Problem` if a cap stops it."""
        caller = self.caller
        # Bash decides who may run a command, and whether an owner must agree first.
        if approval := (await self.services.bash.prepare({"command": ":"}, caller)).approval:
            self._use_approval(approval, shown)
        self.has_acted = True
        has_libraries = bool(await self.services.sandboxes.libraries.current(caller.space))
        await asyncio.to_thread(
            self._provenance.before_command, exposed=caller.exposed, has_libraries=has_libraries
        )
        result = await self.services.sandboxes.run(
            caller.space,
            script,
            seconds,
            approved=approval is not None,
            exposed=caller.exposed,
            progress=caller.progress,
            may_connect=caller.may_connect,
        )
        if isinstance(result.ending, Cap):
            raise Problem(Text("config.lines", lines=list(result.notes)))
        return result

    async def perform(self, shown: Json | str, action: Action) -> Output:
        """Run an action. Raises `ToolError` if it fails."""
        if self.job.in_doubt and not action.read_only:
            raise Problem(Text("harness.interrupted"))
        for each in action.consequences:
            if each.kind == "destructive" or (each.kind == "way out" and self.job.exposed):
                self._use_approval(Approval(each.what, each.grant), shown, each)
        if action.approval:
            self._use_approval(action.approval, shown)
        self.has_acted |= not action.read_only
        if (output := await action.run()).failed:
            raise ToolError(output.text)
        if action.reads_outside:  # A later node may write it to a file.
            await asyncio.to_thread(self._provenance.note_influence)
        return output

    @property
    def _provenance(self) -> Provenance:
        return Provenance(self.services.home, self.caller.space)

    async def _may_connect(self, host: str) -> None:
        if self.job.exposed and host not in self.job.open_hosts:
            raise ToolError(Text("confirmations.run_host", host=host))

    def _use_approval(
        self, approval: Approval, call: Json | str, risk: Consequence | None = None
    ) -> None:
        """Spend this call's approval. With none, end the attempt, so that an owner is asked."""
        what, shown = self.words(approval.what), self.words(approval.shown or as_text(call))
        digest = hashlib.sha256(f"{what}\n{shown}".encode()).hexdigest()[:32]
        if digest in self._approved:
            self._approved.remove(digest)
        elif self.has_acted:  # The next attempt would repeat that side effect.
            raise Problem(Text("nodes.late_approval"))
        else:
            needed = NeedsApproval(what, shown, approval.grant, digest, "", approval.resource)
            if risk and risk.kind != "lasting":
                needed = dataclasses.replace(needed, address=risk.address, confirms=risk.kind)
            raise ApprovalNeeded(needed)
