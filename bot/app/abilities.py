"""Builds what turns and runs can use: models, memory, tools, paradigms and graphs."""

import functools

from bot import bundled
from bot.app.storage import Storage
from bot.automation.alarms.auditing import audit_alarms
from bot.market.kinds import Kind
from bot.market.records import Records
from bot.operations.chats.profiles import ChatProfiles
from core.alarms.alarms import Alarms
from core.alarms.feed_finder import FeedFinder
from core.documents.scans import Scans
from core.harness.definition.library import Graphs
from core.harness.definition.variables import Variables
from core.harness.node_types.registry import NodeTypes
from core.libraries.libraries import Libraries
from core.memory.memory import Memory
from core.models.config import ModelsConfig
from core.models.images import Images
from core.models.local_embedding import Embedding
from core.models.registry import ModelRegistry
from core.net.client import WebClient
from core.paradigm.actions import Actions
from core.paradigm.library import Paradigms
from core.paradigm.sources import Sources
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.chat_search import ChatSearch
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.library_search import search_libraries
from core.tools.mcp.config import McpConfig
from core.tools.mcp.servers import McpServers
from core.tools.search import Search
from core.tools.skills import Skills
from core.tools.web.reader import Reader
from core.tools.web.searcher import Searcher
from core.workspace.rules import FileRules


class Abilities:
    def __init__(self, storage: Storage) -> None:
        home, settings, secrets = storage.home, storage.current, storage.secrets
        report, client = storage.faults.report, WebClient(settings)
        model_file = storage.file("model.json", ModelsConfig)
        self.models = ModelRegistry(
            model_file, secrets, report=report, pictures=storage.pictures.read, meter=storage.ledger
        )
        self.embedding = Embedding(home.embedding_models, settings, self.models)
        memory = self.memory = Memory(storage.db, home, settings, report, self.embedding.embed)
        self.images = Images(model_file, secrets, client, meter=storage.ledger)
        self.alarms, self.finder = Alarms(home, settings, report), FeedFinder(settings)
        self.alarms.on_group_change.append(functools.partial(audit_alarms, storage.db, secrets))

        skills = self.skills = Skills(home, report, settings)
        self.mcp_file = storage.file("mcp_config.json", McpConfig)
        mcp = self.mcp = McpServers(self.mcp_file, settings, secrets, report, home)
        rules = self.file_rules = storage.file("file.json", FileRules)
        scans = self.scans = Scans(self.models, storage.chat_config, storage.budgets)
        libraries = self.libraries = Libraries(home, storage.settings, rules, scans, report)
        self.sandboxes = Sandboxes(home, settings, secrets, libraries=libraries)
        self.bash = Bash(self.sandboxes, home)
        self.file_system = FileSystem(home, settings, rules, scans, libraries)
        self.reader = Reader(client, settings, scans)
        self.fetch = Fetch(self.reader, skills, mcp)
        passages = functools.partial(search_libraries, libraries)
        chat = ChatSearch(storage.db, storage.talk, storage.talk_upkeep, settings)
        self.search = Search(
            Searcher(client, settings, secrets), skills, mcp, memory.recall, passages, chat
        )

        self.chat_profiles = ChatProfiles(settings, secrets, self.models, mcp)
        sources = Sources(home, settings, report, memory, skills, mcp)
        hooks = Actions(settings, sources, memory, skills, self.bash, self.file_system, self.search)
        self.paradigms = Paradigms(home, report, hooks)
        self.node_types = NodeTypes(home, report, settings)
        variables = Variables(secrets, functools.partial(Records(storage.db).has, Kind.GRAPH))
        self.graphs = Graphs(
            home, bundled.GRAPHS, self.node_types, settings, report, variables=variables
        )
