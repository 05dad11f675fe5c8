"""Builds the operations that commands, sensors and the admin API have in common."""

from bot.app.abilities import Abilities
from bot.app.messaging import Messaging
from bot.app.storage import Storage
from bot.market.installs import Installs
from bot.market.requirements import Requirements
from bot.market.services import InstallServices
from bot.operations.chats.editing import ChatEditor
from bot.operations.chats.listing import ChatListing
from bot.operations.chats.names import Choices
from bot.operations.chats.notices import ListenNotices, NameChecks
from bot.operations.configuring.editing import ConfigEditor
from bot.operations.libraries import LibraryEditor
from bot.operations.reloading import Reloader
from bot.operations.retention import Retention
from bot.operations.retired_models import RetirementNotices
from bot.operations.switching import ParadigmSwitcher
from bot.operations.usage import UsageReports


class Operations:
    def __init__(self, storage: Storage, messaging: Messaging, abilities: Abilities) -> None:
        home, settings, files, db = storage.home, storage.settings, storage.files, storage.db
        secrets, sessions, supervisor = storage.secrets, storage.sessions, messaging.supervisor
        models, skills, mcp = abilities.models, abilities.skills, abilities.mcp
        graphs, paradigms = abilities.graphs, abilities.paradigms

        requirements = Requirements(skills, mcp, paradigms, graphs, supervisor)
        services = InstallServices(
            home,
            settings,
            files,
            secrets,
            db,
            supervisor,
            mcp,
            skills,
            graphs,
            paradigms,
            requirements,
        )
        self.installs = Installs(
            services, storage.updates, storage.requests, messaging.replies, messaging.notices
        )
        self.config = ConfigEditor(
            home, settings, files, secrets, models, messaging.replies.sensors
        )
        by_chat, choices = (
            storage.chat_config,
            Choices(storage.current, models, paradigms, graphs, mcp),
        )
        self.chat_listing = ChatListing(storage.current, by_chat, messaging.chats, messaging.access)
        self.chat_editor = ChatEditor(storage.current, by_chat, choices)
        self.listen_notices = ListenNotices(
            storage.current, by_chat, db, storage.key_values, messaging.replies
        )
        self.chat_checks = NameChecks(
            by_chat, choices, messaging.chats, list(files.values()), storage.faults.report
        )
        self.reloader = Reloader(
            *(files, models, paradigms, graphs, abilities.node_types),
            *(skills, mcp, supervisor, abilities.alarms, self.chat_checks),
        )
        self.switcher = ParadigmSwitcher(paradigms, sessions, requirements, storage.current)
        self.retention = Retention(
            home,
            settings,
            db,
            storage.key_values,
            sessions,
            supervisor,
            messaging.sender,
            storage.vault,
        )
        self.libraries = LibraryEditor(
            home, settings, by_chat, self.chat_listing, abilities.libraries
        )
        self.retirements = RetirementNotices(models, messaging.notices)
        self.usage = UsageReports(
            storage.ledger, storage.current, messaging.chats, messaging.participants
        )
