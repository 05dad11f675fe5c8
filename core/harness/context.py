"""What a running node can reach."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from core.base.errors import ToolError
from core.base.serialization import well_formed
from core.base.texts import Problem, Text, render
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.evaluator import Evaluator
from core.harness.execution.job import Job, NeedsApproval
from core.models.images import Images
from core.requests.approval import Approval
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.tool import Action, Caller, Output
from core.workspace.paths import MOUNT

Progress = Callable[[str], None]  # Tells of a long wait at once; the log comes only at the end.

_MOST_LINES = 200
_LONGEST_LINE = 4000
_SHORTEST_SECRET = 4  # Masking "1" or "on" would maul a log.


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


def masked(text: str, env: dict[str, object]) -> str:
    """Give `text` without the values of a graph's `env`, be they bare or quoted."""
    values = {str(value) for value in env.values() if not isinstance(value, bool | None)}
    values = {value for value in values if len(value) >= _SHORTEST_SECRET}
    values |= {quote(value)[1:-1] for value in values for quote in (repr, json.dumps)}
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, "[secret]")
    return text


class ApprovalNeeded(BaseException):
    """Ends an attempt from inside an action. Like a cancellation, it passes `except Exception`."""

    def __init__(self, result: NeedsApproval) -> None:
        self.result = result


class Context:
    """One attempt's way to the tools, and the record of what it has logged, made and spent."""

    def __init__(
        self, job: Job, services: Services, evaluator: Evaluator, progress: Progress
    ) -> None:
        self.job, self.services, self.evaluator = job, services, evaluator
        self.task_id, self.env = job.run_id, dict(job.env)
        self.caller = Caller(
            job.role, job.conversation, job.run_id, progress=lambda text: progress(self.words(text))
        )
        self.lines: list[str] = []
        self.files: list[str] = []
        self.tokens = 0
        self.has_acted = False  # It may have had a side effect.
        self._approved = list(job.approved)

    def words(self, text: object) -> str:
        """Render a text in the run's language, with no secret in it."""
        words = self.services.secrets.mask(well_formed(render(text, self.job.language)))
        return masked(words, self.job.env)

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

    async def fetch(self, **arguments: str) -> str:
        """Call the Fetch tool. Raises `ToolError` if it fails."""
        action = await self.services.fetch.prepare(arguments, self.caller)
        output = await self.perform(json.dumps(arguments, ensure_ascii=False), action)
        if output.failed:
            raise ToolError(output.text)
        return "\n\n".join([*output.instructions, output.text])

    async def perform(self, shown: str, action: Action) -> Output:
        """Run an action. If it lacks an approval, end the attempt, so an owner is `shown` it."""
        if action.approval:
            self._use_approval(action.approval, action.approval.shown or shown)
        self.has_acted |= not action.read_only
        return await action.run()

    def _use_approval(self, approval: Approval, shown: str) -> None:
        what, shown = self.words(approval.what), self.words(shown)
        digest = hashlib.sha256(f"{what}\n{shown}".encode()).hexdigest()[:32]
        if digest in self._approved:
            self._approved.remove(digest)
        elif self.has_acted:  # The next attempt would repeat that side effect.
            raise Problem(Text("nodes.late_approval"))
        else:
            raise ApprovalNeeded(NeedsApproval(what, shown, approval.grant, digest))
