"""The parts of a running service, as commands, the admin API and the gateway see them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bot.gateway.access import Access
from bot.gateway.chats import Chats
from bot.gateway.courier import Courier
from bot.gateway.notices import Notices
from bot.gateway.pairing import Pairing
from bot.gateway.questions import Questions
from bot.gateway.replies import Replies
from bot.gateway.supervisor import Supervisor
from bot.graphs.progress import Cards
from bot.graphs.reports import Reports
from bot.market.installs import Installs
from bot.senses.senses import Senses
from core.agent.agent import Agent
from core.agent.approvals import Approvals
from core.agent.engine import Engine
from core.agent.sessions import Sessions
from core.config.files import JsonFile
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.catalogue import NodeTypes
from core.harness.library import Graphs
from core.harness.runs import Runs
from core.memory.memory import Memory
from core.models.roster import Roster
from core.paradigm.library import Paradigms
from core.sandbox.sandboxes import Sandboxes
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.marks import Marks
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
    marks: Marks
    ledger: Ledger
    sessions: Sessions
    engine: Engine
    agent: Agent
    approvals: Approvals
    models: Roster
    paradigms: Paradigms
    memory: Memory
    skills: Skills
    mcp: McpServers
    sandboxes: Sandboxes
    access: Access
    pairing: Pairing
    chats: Chats
    courier: Courier
    replies: Replies
    notices: Notices
    supervisor: Supervisor
    questions: Questions
    node_types: NodeTypes
    graphs: Graphs
    runs: Runs
    reports: Reports
    cards: Cards
    senses: Senses
    installs: Installs
    started: float = field(default_factory=time.time)
