"""Declares the Task tool. The harness, which is a layer above, carries its calls out."""

from typing import Any, Literal

from pydantic import Field

from core.tools.arguments import Arguments


class TaskArguments(Arguments):
    action: Literal[
        "list_graphs", "list_tasks", "add", "kill", "submit_request", "get_details", "vision",
        "save_graph",
    ]  # fmt: skip
    name: str | None = Field(None, description="add: a title. vision: the picture's path")
    graph_name: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    task_id: str | None = None
    node_id: str | None = None
    content: str | dict[str, Any] | None = None


TASK_SPEC = TaskArguments.spec(
    "Task",
    "Workflows (graphs) that run in the background and report to the chat. add starts one."
    " submit_request gives a node an instruction (content). get_details takes a task_id or"
    " a graph_name. save_graph makes a workflow: call it with no content to learn the"
    " format. vision asks (content) about a picture.",
)
