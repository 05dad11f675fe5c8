"""`purrcat pair`. It writes to the database itself, so it works with or without the service."""

import argparse
import asyncio
import math
import os

from bot.access.pairing import issue_code
from bot.cli.printing import say, settings_or_defaults
from core.base.rights import Role
from core.base.texts import Text
from core.config.home import Home
from core.config.settings import Settings
from core.store.database import Change, Database


async def new_owner_code(db: Database, settings: Settings) -> Text:
    seconds = settings.limits.pairing_code_seconds
    code = issue_code(change := Change(), Role.OWNER, seconds)
    await db.commit(change)
    return Text("service.pairing_code", code=code, minutes=math.ceil(seconds / 60))


async def store_owner_code(home: Home) -> Text:
    settings = settings_or_defaults(home)
    db = await Database.open(home.database)
    try:
        return await new_owner_code(db, settings)
    finally:
        await db.close()


def ensure_home(home: Home) -> None:
    """Prepare a home that has never been used. Any other is spared importing the service."""
    if not os.path.lexists(home.database):
        from bot.app import prepare_home

        prepare_home(home)


def run(home: Home, arguments: argparse.Namespace) -> int:
    ensure_home(home)
    say(home, asyncio.run(store_owner_code(home)))
    return 0
