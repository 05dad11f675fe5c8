"""Builds the ways in: the commands, the gateway for sensors, and the admin API."""

from aiohttp.web import RouteDef

from bot.access.lists import AccessLists
from bot.admin import chats as chat_routes
from bot.admin import editor_drafts, editor_names, graphs, installs, paradigms, status, usage
from bot.admin.server import AdminServer
from bot.app.abilities import Abilities
from bot.app.messaging import Messaging
from bot.app.operations import Operations
from bot.app.storage import Storage
from bot.app.work import Work
from bot.automation.feeds.subscriptions import SUBSCRIPTION
from bot.commands.approvals import ApprovalCommands
from bot.commands.automation.alarms import CronCommand
from bot.commands.automation.feeds import FeedsCommand
from bot.commands.automation.graph_words import GraphWords
from bot.commands.automation.heartbeat import HeartbeatCommand
from bot.commands.automation.webhooks import WebhookCommand
from bot.commands.chats.command import ChatCommands
from bot.commands.config import ConfigCommand
from bot.commands.confirm import ConfirmCommand
from bot.commands.conversation import ConversationCommands
from bot.commands.families import FAMILIES
from bot.commands.framework import Commands
from bot.commands.installs import InstallCommands
from bot.commands.late import LATE_COMMAND, LateCommands
from bot.commands.libraries import LibraryCommands
from bot.commands.mcp import McpCommand
from bot.commands.memory import MemoryCommands
from bot.commands.model import ModelCommand
from bot.commands.paradigms import ParadigmCommands
from bot.commands.people.codes import CodeCommands
from bot.commands.people.linking import LinkCommands
from bot.commands.people.lists import PeopleCommands
from bot.commands.questions import COMMAND_QUESTION, CommandQuestions
from bot.commands.recover import RecoverCommand
from bot.commands.resend import ResendCommand
from bot.commands.runs.graphs import GraphCommands
from bot.commands.runs.intervention import InterventionCommands
from bot.commands.sensors import SensorCommands
from bot.commands.setup import SetupCommands
from bot.commands.upkeep import UpkeepCommands
from bot.commands.usage import UsageCommand
from bot.commands.voice import VoiceCommand
from bot.gateway.command_intake import CommandIntake
from bot.gateway.controls import Controls
from bot.gateway.handshake import Handshake
from bot.gateway.intake import Intake
from bot.gateway.listening import Listening
from bot.gateway.rpc import Method, Protocol, by_meta_key
from bot.gateway.screening import Screening
from bot.gateway.slow_commands import SlowCommands
from bot.gateway.talk_intake import TalkIntake
from bot.media.held_messages import HeldMessages
from bot.media.speech import Speech
from bot.media.voice_answers import VoiceAnswers
from bot.operations.dismissal import Dismissal
from core.agent.resilience.set_aside import SET_ASIDE
from core.requests.confirmations import CONFIRMATION


class Interface:
    def __init__(
        self,
        storage: Storage,
        messaging: Messaging,
        abilities: Abilities,
        work: Work,
        operations: Operations,
    ) -> None:
        home, settings, secrets, db = storage.home, storage.settings, storage.secrets, storage.db
        inbox, sessions, key_values = storage.inbox, storage.sessions, storage.key_values
        access, pairing = messaging.access, messaging.pairing
        sender, replies, notices = messaging.sender, messaging.replies, messaging.notices
        layers = storage, messaging, abilities, work, operations

        self.speech = Speech(settings, abilities.models, messaging.supervisor, sender.links)
        self.voice_answers = VoiceAnswers(self.speech, db, key_values, sender, notices)
        replies.on_answer.append(self.voice_answers.offer)
        common = home, settings, secrets, db, inbox, sessions
        held = self.held_messages = HeldMessages(*common, self.speech, replies, notices)

        self.late = LateCommands(db, storage.requests, replies)
        confirm = ConfirmCommand(work.confirmations, work.approvals, self.late, replies)
        self.commands = Commands(FAMILIES, [confirm, *_command_groups(*layers, held)])
        screening = Screening(settings, db, inbox, key_values, pairing, replies, notices)
        self.slow_commands = SlowCommands(key_values)
        command_intake = self.command_intake = CommandIntake(
            *common,
            storage.requests,
            work.confirmations,
            replies,
            screening,
            held,
            self.late,
            self.commands,
            access,
            self.slow_commands,
        )
        listening = Listening(storage.current, db, key_values, storage.talk, replies, sender.links)
        self.listening = listening
        talk = TalkIntake(
            settings, secrets, db, storage.talk, access, pairing, self.commands, listening
        )
        intake = Intake(
            *(*common, access, replies, notices, screening, held),
            *(command_intake, talk, work.linked_documents),
        )
        handshake = Handshake(
            *(settings, access, pairing, sessions, abilities.paradigms),
            *(self.commands, notices, storage.requests),
        )
        controls = Controls(
            *(settings, db, inbox, sessions, access, replies, notices),
            *(intake, work.agent, operations.switcher, work.runs, work.reports),
        )
        methods: dict[str, Method] = {
            "initialize": handshake.initialize,
            "session/new": handshake.new_session,
            "session/prompt": by_meta_key(SUBSCRIPTION, work.subscriptions.take, intake.prompt),
            "session/cancel": controls.cancel,
            "session/set_mode": controls.set_mode,
            "_purrcat/upload_file": intake.upload,
            "_purrcat/talk": talk.take_news,
            "_purrcat/cannot_listen": listening.cannot_listen,
            "_purrcat/standing": handshake.standing,
            "_purrcat/status": handshake.status,
            "_purrcat/launch_task": controls.launch_task,
            "_purrcat/due": work.timetable.due,
            "_purrcat/fetch_feed": work.subscriptions.fetch,
            "_purrcat/webhook": work.deliveries.accept,
        }
        on_connect = (
            listening.greet,
            held.resume,
            command_intake.resume,
            work.timetable.greet,
            work.subscriptions.greet,
            work.webhooks.greet,
        )
        self.protocol = Protocol(
            access,
            storage.current,
            db,
            replies,
            sender,
            notices,
            methods,
            on_connect,
            talk.is_talk_call,
        )
        self.admin = AdminServer(settings, secrets, self.protocol, *_admin_routes(*layers))


def _command_groups(
    storage: Storage,
    messaging: Messaging,
    abilities: Abilities,
    work: Work,
    operations: Operations,
    held: HeldMessages,
) -> list[object]:
    home, db, agent, runs = storage.home, storage.db, work.agent, work.runs
    chats, replies, supervisor = messaging.chats, messaging.replies, messaging.supervisor
    models, alarms, notices = abilities.models, abilities.alarms, messaging.notices
    inbox = storage.inbox
    graph_words = GraphWords(abilities.graphs, runs, replies.participants)
    by_chat = ChatCommands(
        operations.chat_listing, operations.chat_editor, operations.listen_notices, agent
    )
    return [
        by_chat,
        ConversationCommands(agent, models, storage.requests, chats, runs, replies, inbox),
        UsageCommand(operations.usage),
        VoiceCommand(storage.key_values, supervisor),
        RecoverCommand(db, storage.requests, inbox),
        ResendCommand(db, messaging.sender, replies, chats),
        ParadigmCommands(abilities.paradigms, operations.switcher, agent),
        GraphCommands(runs, CommandQuestions(storage.requests), replies, abilities.graphs),
        InterventionCommands(runs, work.cards, storage.requests),
        MemoryCommands(abilities.memory),
        LibraryCommands(abilities.libraries, operations.libraries),
        CronCommand(alarms, supervisor, graph_words),
        WebhookCommand(work.webhooks, work.deliveries, graph_words, replies, supervisor),
        FeedsCommand(alarms, work.subscriptions, abilities.finder, supervisor),
        HeartbeatCommand(work.heartbeat, supervisor, home, notices),
        ApprovalCommands(work.approvals),
        *_people_commands(storage, messaging, work, held),
        ModelCommand(models, operations.config, storage.chat_config),
        SetupCommands(abilities.paradigms, abilities.skills, home),
        McpCommand(abilities.mcp, home),
        SensorCommands(supervisor, operations.installs),
        InstallCommands(operations.installs, db),
        ConfigCommand(storage.files, operations.config, models, by_chat),
        UpkeepCommands(operations.reloader, db, supervisor, chats, replies.participants),
    ]


def _people_commands(
    storage: Storage, messaging: Messaging, work: Work, held: HeldMessages
) -> list[object]:
    lists, replies = AccessLists(storage.settings), messaging.replies
    unattended = LATE_COMMAND, COMMAND_QUESTION, SET_ASIDE, CONFIRMATION
    dismissal = Dismissal(held, work.agent, work.runs, storage.requests, replies, unattended)
    common = messaging.access, lists, messaging.chats, replies, dismissal
    linking = LinkCommands(*common)
    codes = CodeCommands(messaging.pairing, lists, messaging.notices, replies, linking)
    return [codes, linking, PeopleCommands(*common)]


def _admin_routes(
    storage: Storage, messaging: Messaging, abilities: Abilities, work: Work, operations: Operations
) -> tuple[list[RouteDef], list[RouteDef]]:
    """Give the routes that the editor's pass opens, and those that only the token does."""
    db, sessions, ledger = storage.db, storage.sessions, storage.ledger
    sender, supervisor = messaging.sender, messaging.supervisor
    for_editor = [
        *graphs.graph_routes(abilities.graphs, abilities.node_types, operations.installs),
        *editor_drafts.routes(abilities.graphs, abilities.node_types),
        *editor_names.routes(abilities.graphs, abilities.models, abilities.mcp),
        *graphs.task_routes(db, work.runs, work.reports, messaging.chats),
    ]
    for_owner = [
        *status.routes(
            ledger,
            sessions,
            work.agent,
            sender,
            supervisor,
            db,
            operations.reloader,
            messaging.chats,
        ),
        *usage.routes(operations.usage),
        *chat_routes.routes(operations.chat_listing),
        *paradigms.routes(db, sessions, abilities.paradigms, operations.switcher),
        *installs.routes(operations.installs, abilities.skills, abilities.mcp, abilities.mcp_file),
    ]
    return for_editor, for_owner
