"""Commands for installs."""

from bot.commands.framework import Command

COMMANDS: tuple[Command, ...] = ()
