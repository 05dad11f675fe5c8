"""What a running node can reach."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from core.base.conversation import read_conversation
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Text, render
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.execution.job import Job
from core.harness.worker import Worker
from core.models.images import Images
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.tool import Action, Caller, Output
from core.workspace.paths import MOUNT

# Awaited before each action, with the action as an owner would be shown it. It gets the approval
# that the action needs and records that a side effect begins; it raises `Problem` to refuse.
Authorise = Callable[[Job, str, Action], Awaitable[None]]
Progress = Callable[[Text], None]  # Tells of a long wait at once; the log comes only at the end.

_MOST_LINES = 200
_LONGEST_LINE = 4000
_SHORTEST_SECRET = 4  # Masking "1" or "on" would maul a log.


@dataclass(frozen=True)
class Services:
    home: Home
    settings: Callable[[], Settings]
    secrets: Secrets
    files: FileSystem
    fetch: Fetch
    bash: Bash
    sandboxes: Sandboxes
    images: Images


def masked(text: str, env: dict[str, object]) -> str:
    """`text` without the values of a graph's `env`, be they bare or quoted."""
    values = {str(value) for value in env.values() if not isinstance(value, bool | None)}
    values = {value for value in values if len(value) >= _SHORTEST_SECRET}
    values |= {quote(value)[1:-1] for value in values for quote in (repr, json.dumps)}
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, "[secret]")
    return text


class Context:
    def __init__(
        self, job: Job, services: Services, worker: Worker, authorise: Authorise, progress: Progress
    ) -> None:
        self.job, self.services, self.worker, self._authorise = job, services, worker, authorise
        self.task_id, self.env = job.run_id, dict(job.env)
        self.caller = Caller(
            Role(job.role),
            read_conversation(job.space, job.conversation),
            job.run_id,
            progress=progress,
        )
        self.lines: list[str] = []
        self.files: list[str] = []
        self.tokens = 0

    def words(self, text: object) -> str:
        """In the run's language, with no secret in it."""
        return masked(self.services.secrets.mask(render(text, self.job.language)), self.job.env)

    def log(self, text: object, level: str = "") -> None:
        if len(self.lines) == _MOST_LINES:
            self.lines.append(self.words(Text("nodes.long_log", limit=_MOST_LINES)))
        elif len(self.lines) < _MOST_LINES:
            line = self.words(text)[:_LONGEST_LINE].encode(errors="replace").decode()
            self.lines.append(f"{level.upper()}: {line}" if level else line)

    def send(self, path: str) -> None:
        """Have a file of the workspace sent to the chat."""
        self.files.append(path if path.startswith("/") else f"{MOUNT}/{path}")

    async def fetch(self, **arguments: str) -> str:
        action = await self.services.fetch.prepare(arguments, self.caller)
        output = await self.perform(json.dumps(arguments, ensure_ascii=False), action)
        if output.failed:
            raise ToolError(output.text)
        return "\n\n".join([*output.instructions, output.text])

    async def perform(self, shown: str, action: Action) -> Output:
        await self._authorise(self.job, self.words(shown), action)
        return await action.run()
