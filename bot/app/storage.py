"""Builds the bottom layer: the home's files and the database's tables."""

import contextlib
import secrets as randomness
from typing import Any

from bot.commands.late import LATE_COMMAND
from bot.commands.questions import COMMAND_QUESTION
from bot.market.atomic_update import AtomicUpdates
from bot.market.jobs import INSTALL_QUESTION
from bot.service.faults import Faults
from core.agent.resilience.set_aside import SET_ASIDE
from core.base.texts import Problem
from core.config.chats import SettingsFile
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import M, fold_keys
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.runs.questions import RUN_QUESTION
from core.harness.runs.unsealed import seal_earlier_runs
from core.harness.runs.vault import Vault
from core.memory.talk.store import Talk
from core.memory.talk.upkeep import TalkUpkeep
from core.requests.approvals import APPROVAL
from core.requests.confirmations import CONFIRMATION
from core.requests.request import RequestKind
from core.requests.requests import Requests
from core.store.budgets import Budgets
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.key_values import KeyValues
from core.store.pictures import Pictures
from core.store.sessions import Sessions
from core.store.usage import Ledger

_REQUEST_KINDS: list[RequestKind[Any]] = [
    APPROVAL,
    CONFIRMATION,
    COMMAND_QUESTION,
    LATE_COMMAND,
    INSTALL_QUESTION,
    RUN_QUESTION,
    SET_ASIDE,
]


class Storage:
    def __init__(self, home: Home, secrets: Secrets, db: Database) -> None:
        self.home, self.secrets, self.db = home, secrets, db
        self.faults = Faults()
        self.settings = SettingsFile(home, self.faults.report)
        self.chat_config = self.settings.chats
        self.files: dict[str, JsonFile[Any]] = {
            each.name: each for each in (self.settings, self.chat_config.file)
        }
        self.inbox, self.key_values, self.sessions = Inbox(db), KeyValues(db), Sessions(db)
        self.budgets = Budgets(db, self.current, self.key_values)
        self.ledger, self.requests = Ledger(db, self.budgets), Requests(db, _REQUEST_KINDS)
        self.talk = Talk(db, self.current, self.chat_config)
        self.talk_upkeep = TalkUpkeep(db, self.talk, self.current, self.chat_config)
        self.pictures = Pictures(db)
        self.vault = Vault(home.run_secrets)
        self.updates = AtomicUpdates(home, db, self.key_values)

    def current(self) -> Settings:
        """Give the settings as they were last read."""
        return self.settings.value

    def file(self, name: str, model: type[M]) -> JsonFile[M]:
        """Add one of the home's JSON files to those that `/config` and `/reload` know."""
        report = self.faults.report
        file = JsonFile(self.home, name, model, report, lambda: self.current().limits.bounds)
        self.files[name] = file
        return file

    async def open(self) -> None:
        """Read what the service cannot start without, above all who the owner is."""

        def add_token(data: dict[str, Any]) -> None:
            token = randomness.token_urlsafe(24)
            data["admin"] = fold_keys(data.get("admin", {}), ["token"]) | {"token": token}

        await self.updates.recover()
        settings = await self.settings.open()
        if self.settings.problem:
            raise Problem(self.settings.problem)
        if not settings.admin.token:
            await self.settings.edit(add_token)
        self.settings.essential = True
        await self.requests.start()
        await self.budgets.start()
        await self.talk.start()
        await seal_earlier_runs(self.db, self.vault)

    async def follow_settings(self) -> None:
        """Take up an edit of the settings, and learn their secrets so that they are masked."""
        current = await self.settings.current()
        for secret in (current.admin.token, current.search.api_key):
            with contextlib.suppress(Problem):  # Whoever uses it says that it is not set.
                self.secrets.resolve(secret, self.settings.name)
