"""Keeps a home from growing for ever."""

from bot.parts import Parts


async def tidy(parts: Parts) -> None:
    """Called once a minute."""
