"""`purrcat pair`. It writes to the database itself, so it works with or without the service."""

import argparse
import asyncio
import math
import os
import sys

from bot.access.pairing import Invitation, issue_code
from bot.cli.printing import say, settings_or_defaults
from core.base.texts import Text
from core.config.home import Home
from core.config.settings import Settings
from core.store.database import Change, Database


async def new_owner_code(db: Database, settings: Settings) -> Text:
    seconds = settings.limits.pairing_code_seconds
    code = issue_code(change := Change(), Invitation("owner"), seconds)
    await db.commit(change)
    return Text("service.pairing_code", code=code, minutes=math.ceil(seconds / 60))


async def store_owner_code(home: Home) -> Text:
    settings = settings_or_defaults(home)
    db = await Database.open(home.database)
    try:
        return await new_owner_code(db, settings)
    finally:
        await db.close()


def ensure_home(home: Home) -> bool:
    """Prepare a home that has never been used, and tell whether it was taken over from PurrCat.

    Any other home is spared importing the service."""
    if os.path.lexists(home.database):
        return False
    from bot.app import prepare_home
    from bot.cli.setup.import_purrcat import take_over

    changes = take_over(home)
    for change in changes:
        say(home, change, sys.stderr)
    prepare_home(home)
    return bool(changes)


def run(home: Home, arguments: argparse.Namespace) -> int:
    ensure_home(home)
    say(home, asyncio.run(store_owner_code(home)))
    return 0
