"""The parts of a running service, as commands, the admin API and the gateway see them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bot.access.chats import Chats
from bot.access.pairing import Pairing
from bot.access.people import Access
from bot.automation.automation import Automation
from bot.commands.questions import CommandQuestions
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.market.installs import Installs
from bot.operations.configuring.editing import ConfigEditor
from bot.operations.reloading import Reloader
from bot.operations.switching import ParadigmSwitcher
from bot.run_reports.progress import Cards
from bot.run_reports.reports import Reports
from bot.sensor_host.supervisor import Supervisor
from core.agent.agent import Agent
from core.agent.engine import Engine
from core.agent.toolbox import Toolbox
from core.config.files import JsonFile
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.agent_node.profile import NodeProfiles
from core.harness.definition.library import Graphs
from core.harness.execution.executors import Executors
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.operations import Runs
from core.memory.memory import Memory
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.requests.approvals import Approvals
from core.requests.requests import Requests
from core.sandbox.sandboxes import Sandboxes
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.key_values import KeyValues
from core.store.sessions import Sessions
from core.store.usage import Ledger
from core.tools.mcp.servers import McpServers
from core.tools.skills import Skills


@dataclass(frozen=True, kw_only=True)
class Parts:
    home: Home
    settings: JsonFile[Settings]
    files: Mapping[str, JsonFile[Any]]  # The home's JSON files, by name.
    secrets: Secrets
    db: Database
    inbox: Inbox
    key_values: KeyValues
    ledger: Ledger
    sessions: Sessions
    engine: Engine
    toolbox: Toolbox
    nodes: NodeProfiles
    agent: Agent
    requests: Requests
    approvals: Approvals
    models: ModelRegistry
    paradigms: Paradigms
    memory: Memory
    skills: Skills
    mcp: McpServers
    sandboxes: Sandboxes
    access: Access
    pairing: Pairing
    chats: Chats
    sender: Sender
    replies: Replies
    notices: Notices
    supervisor: Supervisor
    questions: CommandQuestions
    node_types: NodeTypes
    graphs: Graphs
    runs: Runs
    executors: Executors
    reports: Reports
    cards: Cards
    automation: Automation
    installs: Installs
    config: ConfigEditor
    reloader: Reloader
    switcher: ParadigmSwitcher
    started: float = field(default_factory=time.time)
