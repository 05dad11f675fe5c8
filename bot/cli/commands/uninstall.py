"""`purrcat uninstall`."""

import argparse

from bot.cli.client.admin_api import call_service, plain_words
from bot.market.kinds import checked_kind
from core.config.home import Home


def run(home: Home, arguments: argparse.Namespace) -> int:
    body = {"kind": checked_kind(arguments.kind), "name": arguments.name}
    print(plain_words(call_service(home, "POST", "/api/tools/uninstall", body)["message"]))
    return 0
