"""The fixed list of tools, and what is done to everything that they return."""

import asyncio
import dataclasses
import difflib
import json
import uuid
from collections.abc import Callable, Sequence

from core.agent.markup import clipped
from core.base.errors import ToolError
from core.base.messages import ToolCall
from core.base.serialization import well_formed
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.tools.control import tool_key
from core.tools.tool import Action, Caller, Output, Tool
from core.workspace.provenance import Provenance
from core.workspace.workspace import Workspace

_ROOM_FOR_THE_PATH = 256


class Toolbox:
    def __init__(
        self, tools: Sequence[Tool], home: Home, settings: Callable[[], Settings], secrets: Secrets
    ) -> None:
        self.specs = tuple(tool.spec for tool in tools)
        self._tools = {
            spec.name.lower(): tool for spec, tool in zip(self.specs, tools, strict=True)
        }
        self._home, self._settings, self._secrets = home, settings, secrets

    async def prepare(self, call: ToolCall, caller: Caller) -> Action:
        tool = self._tools.get(tool_key(call.name))
        if tool is None:
            names = [spec.name for spec in self.specs]
            likely = difflib.get_close_matches(call.name, names, 1) or names
            raise ToolError(f"There is no tool {call.name[:80]!r}. Use {' or '.join(likely)}.")
        if call.fault:
            raise ToolError(call.fault)
        return await tool.prepare(json.loads(call.arguments), caller)

    async def fit(self, output: Output, caller: Caller) -> Output:
        """Mask secrets, and move text that is too long for the model into the workspace."""
        text = self._secrets.mask(well_formed(output.text))
        raw, limit = text.encode(), self._settings().limits.tool_output_bytes + output.extra_bytes
        if len(raw) > limit:
            workspace = Workspace(self._home, caller.space, self._settings)
            try:
                if output.outside or caller.exposed:
                    await asyncio.to_thread(Provenance(self._home, caller.space).note_influence)
                name = f"outputs/{uuid.uuid4().hex[:8]}.txt"
                remark = f"; all of it is in {await asyncio.to_thread(workspace.write, name, raw)}"
            except ToolError as error:
                remark = f"; they could not be saved: {str(error)[:150]}"
            text = clipped(text, limit - _ROOM_FOR_THE_PATH, remark)
        return dataclasses.replace(output, text=text)
