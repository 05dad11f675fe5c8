"""`purrcat market`."""

import argparse
import json
import sys

from bot.cli.client.admin_api import call_service, plain_words
from bot.cli.client.printer import printable
from bot.cli.printing import say
from core.base.serialization import well_formed
from core.base.texts import Text
from core.config.home import Home

_LONGEST_ABOUT = 100


def run(home: Home, arguments: argparse.Namespace) -> int:
    """List the entries. Fail only if a market is down and the others have nothing to show."""
    query = well_formed(" ".join(arguments.query)[:200])
    found = call_service(home, "GET", "/api/tools/market", query=query)
    entries, errors = found["entries"], found["errors"]
    if arguments.json:
        print(json.dumps(entries, ensure_ascii=False, indent=2))
    elif not entries:
        say(home, Text("installs.nothing_found"))
    else:
        width = max(len(each["name"]) for each in entries)
        for each in entries:
            about = " ".join(each["description"].split())[:_LONGEST_ABOUT]
            print(
                printable(f"{each['kind']:8}  {each['name']:{width}}  {each['state']:9}  {about}")
            )
    for error in errors.values():
        print(plain_words(error), file=sys.stderr)
    return int(bool(errors) and not entries)
