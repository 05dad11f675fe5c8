"""Every command, in the order that `/help` shows."""

from bot.commands import approvals, conversation, memory, paradigms, people, sensors, setup
from bot.commands.framework import Family
from core.texts import Text

FAMILIES = (
    Family(Text("commands.family_conversation"), conversation.COMMANDS),
    Family(Text("paradigms.family"), paradigms.COMMANDS),
    Family(Text("commands.family_memory"), memory.COMMANDS),
    Family(Text("commands.family_approvals"), approvals.COMMANDS),
    Family(Text("commands.family_people"), people.COMMANDS),
    Family(Text("commands.family_setup"), (*setup.COMMANDS, *sensors.COMMANDS)),
)
