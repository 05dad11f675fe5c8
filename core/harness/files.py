"""How nodes reach files, under the rights of their run."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.harness.context import Context
from core.harness.values import as_text
from core.tools.tool import Action, Output
from core.workspace.paths import Place, View
from core.workspace.workspace import Workspace


def path_in(inputs: Json, port: str) -> str:
    if not (path := as_text(inputs.get(port)).strip()):
        raise Problem(Text("nodes.blank", port=port))
    return path


async def on_file(context: Context, operation: str, path: str, content: str = "") -> Output:
    """Carry out one of `FileSystem.hook_action`'s operations. Raises `ToolError` if it fails."""
    action = await context.services.files.hook_action(operation, path, content, context.caller)
    call = {"operation": operation, "path": path} | ({"content": content} if content else {})
    output = await context.perform(json.dumps(call, ensure_ascii=False), action)
    if output.failed:
        raise ToolError(output.text)
    return output


async def locate(context: Context, path: str) -> Place:
    home, space = context.services.home, context.caller.space
    return await asyncio.to_thread(lambda: View(home, space).resolve(path))


def workspace(context: Context) -> Workspace:
    if context.caller.role < Role.MEMBER:
        raise Problem(Text("nodes.not_allowed"))
    return Workspace(context.services.home, context.caller.space, context.services.settings)


async def deliver(
    context: Context, make: Callable[[], Awaitable[list[tuple[str, bytes]]]]
) -> list[str]:
    """Keep the files that `make` gives in the run's folder, and send them to the chat."""
    store, paths = workspace(context), []
    folder = "runs/" + re.sub(r"[^\w-]", "_", context.job.run_id)

    async def run() -> Output:
        for name, data in await make():
            paths.append(await asyncio.to_thread(store.add, f"{folder}/{name}", data))
            context.send(paths[-1])
        return Output("")

    await context.perform(context.job.type, Action(run))
    return paths
