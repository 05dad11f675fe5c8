"""The local runner over real tools and a scratch home."""

import dataclasses
import json
import textwrap

from core.base.conversation import OWNER_CHAT, GroupChat
from core.base.rights import OWNER_SPACE, Role
from core.config.files import JsonFile
from core.harness.context import Services
from core.harness.execution.job import Done, Failed, Job, NeedsApproval
from core.harness.execution.runner import LocalRunner
from core.harness.node_types.registry import NodeTypes
from core.models.config import ModelsConfig
from core.models.images import Images
from core.net.client import WebClient
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.files.tool import FileSystem
from core.workspace.rules import FileRules
from tests.fakes.documents import scans_without_a_model
from tests.fakes.web.tools import Hands

MEMBER = {"role": Role.MEMBER, "conversation": GroupChat("feishu", "oc_1")}


def named(*names):
    return [{"name": name} for name in names]


def job_of(kind, config=None, inputs=None, **options):
    usual = {"run_id": "r1", "node_id": "n1", "attempt": 0, "language": "en"}
    usual |= {"role": Role.OWNER, "conversation": OWNER_CHAT}
    return Job(type=kind, config=config or {}, inputs=inputs or {}, **usual | options)


class Bench(Hands):
    def __init__(self, home):
        super().__init__(home)
        settings, report = lambda: self.settings, self.reports.append
        self.workspace, self.asked, self.refuses = home.workspace(OWNER_SPACE), [], False
        self.workspace.mkdir(exist_ok=True)
        self.types = NodeTypes(home, report, settings)
        self.sandboxes = Sandboxes(home, settings, self.secrets)
        rules = JsonFile(home, "file.json", FileRules, report)
        files = FileSystem(home, settings, rules, scans_without_a_model(home))
        models = JsonFile(home, "model.json", ModelsConfig, report)
        images = Images(models, self.secrets, WebClient(settings, environ={}), environ={})
        tools = files, self.tools["Fetch"], Bash(self.sandboxes, home), self.sandboxes, images
        calls = self.reader, self.tools["CallMCP"], None, None  # Models are tested in the service.
        services = Services(home, settings, self.secrets, *tools, *calls)
        self.runner = LocalRunner(self.types, services)

    async def __aexit__(self, *_):
        for part in (self.runner, self.sandboxes, self.servers):
            await part.close()

    async def run(self, kind, config=None, inputs=None, **options):
        """Approves whatever the node needs, unless it `refuses`, and notes that in `asked`."""
        known = (await self.types.current()).get(kind)
        inputs = (known.schema.presets(config or {}) if known else {}) | (inputs or {})
        job = job_of(kind, config, inputs, **options)
        while isinstance(result := await self.runner.run(job, self.reports.append), NeedsApproval):
            self.asked.append(result)
            if self.refuses:
                return Failed("Refused.")
            approved = *job.approved, result.digest
            job = dataclasses.replace(job, attempt=job.attempt + 1, approved=approved)
        return result

    async def gives(self, *arguments, **options):
        result = await self.run(*arguments, **options)
        assert isinstance(result, Done), result
        return result.outputs

    async def fails(self, *arguments, **options):
        result = await self.run(*arguments, **options)
        assert isinstance(result, Failed) and result.error, result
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
