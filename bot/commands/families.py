"""Every command, in the order that `/help` shows."""

from bot.commands.approvals import ApprovalCommands
from bot.commands.automation.alarms import CronCommand
from bot.commands.automation.feeds import FeedsCommand
from bot.commands.automation.heartbeat import HeartbeatCommand
from bot.commands.automation.webhooks import WebhookCommand
from bot.commands.chats.command import ChatCommands
from bot.commands.config import ConfigCommand
from bot.commands.confirm import ConfirmCommand
from bot.commands.conversation import ConversationCommands
from bot.commands.framework import Family
from bot.commands.installs import InstallCommands
from bot.commands.libraries import LibraryCommands
from bot.commands.mcp import McpCommand
from bot.commands.memory import MemoryCommands
from bot.commands.model import ModelCommand
from bot.commands.paradigms import ParadigmCommands
from bot.commands.people.codes import CodeCommands
from bot.commands.people.linking import LinkCommands
from bot.commands.people.lists import PeopleCommands
from bot.commands.recover import RecoverCommand
from bot.commands.resend import ResendCommand
from bot.commands.runs.graphs import GraphCommands
from bot.commands.runs.intervention import InterventionCommands
from bot.commands.sensors import SensorCommands
from bot.commands.setup import SetupCommands
from bot.commands.upkeep import UpkeepCommands
from bot.commands.usage import UsageCommand
from bot.commands.voice import VoiceCommand
from core.base.texts import Text

_TALKING = (
    ConversationCommands,
    UsageCommand,
    VoiceCommand,
    ConfirmCommand,
    RecoverCommand,
    ResendCommand,
)
_EXTENDING = ModelCommand, SetupCommands, McpCommand, SensorCommands, InstallCommands

FAMILIES = (
    Family(Text("commands.family_conversation"), _TALKING),
    Family(Text("paradigms.family"), (ParadigmCommands,)),
    Family(Text("graphs.family_title"), (GraphCommands,)),
    Family(Text("graphs.family_intervention"), (InterventionCommands,)),
    Family(Text("commands.family_memory"), (MemoryCommands,)),
    Family(Text("libraries.family"), (LibraryCommands,)),
    Family(Text("alarms.family"), (CronCommand, FeedsCommand, WebhookCommand, HeartbeatCommand)),
    Family(Text("commands.family_approvals"), (ApprovalCommands,)),
    Family(
        Text("commands.family_people"), (CodeCommands, LinkCommands, PeopleCommands, ChatCommands)
    ),
    Family(Text("commands.family_setup"), (*_EXTENDING, ConfigCommand, UpkeepCommands)),
)
