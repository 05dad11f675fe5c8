"""Commands for upkeep."""

from bot.commands.framework import Command

COMMANDS: tuple[Command, ...] = ()
