"""`purrcat install`."""

import argparse
from pathlib import Path

from bot.cli.client.admin_api import call_service, plain_words
from bot.market.kinds import checked_kind
from core.config.home import Home
from core.config.named_files import is_name


def _absolute_source(source: str) -> str:
    """Make a path absolute, since the service has another working folder.

    A bare word is a market's name, unless it is a file's: `./NAME` means the folder."""
    try:
        path = Path(source).expanduser()
        is_path = path.is_file() if is_name(source) else path.exists()
        return str(path.resolve()) if source and (is_path or source.startswith(".")) else source
    except (OSError, ValueError, RuntimeError):
        return source


def run(home: Home, arguments: argparse.Namespace) -> int:
    route = checked_kind(arguments.kind).route
    print(
        plain_words(
            call_service(home, "POST", route, {"source": _absolute_source(arguments.source)})[
                "message"
            ]
        )
    )
    return 0
