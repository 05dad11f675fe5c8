"""The local runner over real tools and a scratch home."""

import dataclasses
import json
import textwrap

from core.base.rights import OWNER_SPACE, Role
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.harness.context import Services
from core.harness.execution.job import Job, Result
from core.harness.execution.runner import LocalRunner
from core.harness.node_types.registry import NodeTypes
from core.models.config import ModelsConfig
from core.models.images import Images
from core.net.client import WebClient
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.files.tool import FileSystem
from core.workspace.rules import FileRules
from tests.fakes.web.tools import Hands

MEMBER = {"role": Role.MEMBER, "space": "feishu:oc_1"}


def named(*names):
    return [{"name": name} for name in names]


def as_sent(value):
    return json.loads(json.dumps(dataclasses.asdict(value), allow_nan=False))


class Bench(Hands):
    def __init__(self, home):
        super().__init__(home)
        settings, report = lambda: self.settings, self.reports.append
        self.workspace, self.asked, self.refuses = home.workspace(OWNER_SPACE), [], False
        self.workspace.mkdir(exist_ok=True)
        self.types = NodeTypes(home, report, settings)
        self.sandboxes = Sandboxes(home, settings, self.secrets)
        files = FileSystem(home, settings, JsonFile(home, "file.json", FileRules, report))
        models = JsonFile(home, "model.json", ModelsConfig, report)
        images = Images(models, self.secrets, WebClient(settings, environ={}), environ={})
        tools = files, self.tools["Fetch"], Bash(self.sandboxes, home), self.sandboxes, images
        services = Services(home, settings, self.secrets, *tools)
        self.runner = LocalRunner(self.types, services, self._authorise)

    async def __aexit__(self, *_):
        for part in (self.runner, self.sandboxes, self.servers):
            await part.close()

    async def _authorise(self, job, shown, action):
        self.asked.append((shown, action))
        if self.refuses:
            raise Problem(Text("config.lines", lines="Refused."))

    async def run(self, kind, config=None, inputs=None, **options):
        """Both the job and its result make the journey as JSON."""
        known, config = (await self.types.current()).get(kind), config or {}
        inputs = (known.presets(config) if known else {}) | (inputs or {})
        usual = {"run_id": "r1", "node_id": "n1", "role": Role.OWNER, "space": "owner"}
        usual |= {"conversation": "chat", "language": "en"}
        job = Job(type=kind, config=config, inputs=inputs, **usual | options)
        return Result(**as_sent(await self.runner.run(Job(**as_sent(job)), self.reports.append)))

    async def gives(self, *arguments, **options):
        result = await self.run(*arguments, **options)
        assert result.error is None, result
        return result.outputs

    async def fails(self, *arguments, **options):
        result = await self.run(*arguments, **options)
        assert result.error and not result.outputs, result
        return result.error

    async def faults(self, kind, **config):
        return "\n".join(map(str, (await self.types.find(kind)).faults(config)))

    def add_node(self, kind, body, schema=None, arguments="inputs, context"):
        folder = self.home.root / "nodes" / kind
        folder.mkdir(parents=True, exist_ok=True)
        head = "from src.harness.node.base import BaseNode\nclass Node(BaseNode):\n"
        head += f"    async def execute(self, {arguments}):\n"
        (folder / "node.py").write_text(head + textwrap.indent(body, " " * 8), "utf-8")
        (folder / f"{kind}.json").write_text(json.dumps(schema or {}))
        return folder
