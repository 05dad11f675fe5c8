"""What an `agent_loop` node asks of its agent, and whether that has been done."""

import contextlib
import hashlib
import re
from dataclasses import dataclass
from typing import Any

from core.base import disk
from core.base.conversation import Conversation
from core.base.errors import ToolError
from core.base.messages import Picture
from core.config.files import plain_text
from core.harness.execution.job import Job
from core.harness.nodes.agent_loop.node import fields_of, messages_of, paradigm_of
from core.harness.runs.records import Run
from core.harness.values import as_text, names_in, parse
from core.workspace.paths import MOUNT, View, Zone
from core.workspace.workspace import Workspace

_PICTURE = re.compile(r"data:(image/[\w.+-]+);base64,(.+)", re.DOTALL)


@dataclass(frozen=True)
class NodeTask:
    run_id: str
    node: str
    life: int
    chat: Conversation  # The run's.
    model: str
    paradigm: str
    fields: dict[str, str]
    files: list[str]
    by_alarm: bool = False

    @classmethod
    def of(cls, run: Run, job: Job, life: int, model: str) -> "NodeTask":
        given = job.inputs
        paradigm, fields = paradigm_of(given.get("agentloop")), given.get("task_done_info")
        place = run.id, job.node_id, life, run.conversation
        files = names_in(given.get("target_files"))
        return cls(*place, model, paradigm, fields_of(fields), files, run.by_alarm)

    @property
    def taskspace(self) -> str:
        """The node's folder: a new one for each life, so that no earlier file passes a check."""
        name = re.sub(r"[^a-z0-9_]", "_", self.node.lower())[:40]
        if name != self.node:
            name += f"-{hashlib.sha256(self.node.encode()).hexdigest()[:8]}"
        return f"{MOUNT}/tasks/{self.run_id}/{name}{f'.{self.life}' * bool(self.life)}"

    def placed(self, text: str) -> str:
        return text.replace("@TASKSPACE", self.taskspace)

    def task(self, messages: Any) -> tuple[str, tuple[Picture, ...]]:
        """Join the messages into one, since a session's own system prompt is its paradigm's."""
        texts, pictures = [], []
        for message in messages_of(messages):
            content, role, words = message["content"], message.get("role") or "user", []
            for part in content if isinstance(content, list) else [content]:
                part = part.get("text") or part.get("image_url") or part if _is_part(part) else part
                link = part.get("url") if isinstance(part, dict) else part
                if found := _PICTURE.fullmatch(as_text(link)):
                    pictures.append(Picture(found[1], found[2]))
                else:
                    words.append(as_text(part))
            texts.append("\n".join(words if role == "user" else [f"({role})", *words]))
        return self.placed("\n\n".join(texts)), tuple(pictures)

    def rules(self) -> str:
        lines = [
            f"You are one step of a workflow. Keep your files in {self.taskspace}. Only what you"
            " end with goes to the next step; to ask a person, call yield_to_human."
        ]
        if self.fields:
            lines.append("End with finish_task, whose summary must be an object with these fields:")
            lines += (f"- {name}: {about}" for name, about in self.fields.items())
        if self.files:
            lines.append("These files must exist at the end:")
            lines += (f"- {self._paths(file)[0]}" for file in self.files)
        return "\n".join(lines)

    def summary(self, declared: Any, answer: str, last_words: str, workspace: Workspace) -> Any:
        """Pick the summary. Where fields are wanted, JSON text counts as an object. It blocks."""
        summary = declared
        if not summary:
            with contextlib.suppress(ToolError, UnicodeError):
                summary = plain_text(workspace.read(f"{self.taskspace}/summary.txt")).strip()
        summary = summary or (self.fields and last_words) or answer
        if self.fields and isinstance(summary, str):
            with contextlib.suppress(ValueError):
                return parse(summary[summary.index("{") : summary.rindex("}") + 1])
        return summary

    def unmet(self, summary: Any, view: View) -> list[str]:
        """List the checks that fail. This blocks."""
        given = summary if isinstance(summary, dict) else {}
        lacking = [name for name in self.fields if given.get(name) is None]
        paths = map(self._paths, self.files)
        absent = [each[0] for each in paths if not any(_exists(view, path) for path in each)]
        return [
            *(f'task_done_info: the summary of finish_task lacks "{name}"' for name in lacking),
            *(f"target_files: {path} does not exist" for path in absent),
        ]

    def _paths(self, file: str) -> list[str]:
        """List where a file may be: a relative one in the taskspace or in the workspace."""
        path = self.placed(file)
        return [path] if path.startswith("/") else [f"{self.taskspace}/{path}", path]


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "image_url")


def _exists(view: View, path: str) -> bool:
    with contextlib.suppress(ToolError, OSError):
        place = view.resolve(path)
        return place.zone is Zone.WORKSPACE and disk.status(place.real) is not None
    return False
