"""`purrcat market`, `install` and `uninstall`, which call the service's admin API."""

import argparse
import contextlib
import json
import re
import sys
from pathlib import Path

import aiohttp

from bot.cli.client.connector import Connector, admin_session
from bot.cli.client.printer import printable
from bot.cli.printing import say
from bot.market.kinds import COMMAND_LINE_HEADER, checked_kind
from core.base.messages import Json
from core.base.serialization import well_formed
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.named_files import is_name

_LONGEST_ABOUT = 100
_ATTEMPTS = 3


async def market(home: Home, arguments: argparse.Namespace) -> int:
    """List the entries. Fail only if a market is down and the others have nothing to show."""
    query = well_formed(" ".join(arguments.query)[:200])
    found = await _call(home, "GET", "/api/tools/market", query=query)
    entries, errors = found["entries"], found["errors"]
    if arguments.json:
        print(json.dumps(entries, ensure_ascii=False, indent=2))
    elif not entries:
        say(home, Text("installs.nothing_found"))
    else:
        width = max(len(each["name"]) for each in entries)
        for each in entries:
            about = " ".join(each["description"].split())[:_LONGEST_ABOUT]
            line = f"{each['kind']:8}  {each['name']:{width}}  {each['state']:9}  {about}"
            print(printable(line))
    for error in errors.values():
        print(_plain_words(error), file=sys.stderr)
    return int(bool(errors) and not entries)


async def install(home: Home, arguments: argparse.Namespace) -> int:
    route, source = checked_kind(arguments.kind).route, _absolute_source(arguments.source)
    answer = await _call(home, "POST", route, {"source": source})
    print(_plain_words(answer["message"]))
    return 0


async def uninstall(home: Home, arguments: argparse.Namespace) -> int:
    body = {"kind": checked_kind(arguments.kind), "name": arguments.name}
    answer = await _call(home, "POST", "/api/tools/uninstall", body)
    print(_plain_words(answer["message"]))
    return 0


async def _call(
    home: Home, method: str, route: str, body: Json | None = None, **query: str
) -> Json:
    """Call the running service, or one started for this. Return its answer or raise `Problem`."""
    if sys.stderr.isatty():
        say(home, Text("installs.working"), file=sys.stderr)
    async with contextlib.aclosing(Connector(home, sensors=False)) as connector:
        for _ in range(_ATTEMPTS):  # Another terminal's service may end in the middle.
            with contextlib.suppress(aiohttp.ClientError):
                async with await connector.socket(), admin_session(home) as session:
                    session.headers[COMMAND_LINE_HEADER] = "1"
                    response = await session.request(method, route, json=body, params=query)
                    if response.status != 503:
                        answer: Json = await response.json()
                        break
        else:
            raise Problem(Text("installs.service_gone"))
    if "error" in answer:
        raise Problem(Text("config.lines", lines=[_plain_words(answer["error"]["message"])]))
    return answer


def _absolute_source(source: str) -> str:
    """Make a path absolute, since the service has another working folder.

    A bare word is a market's name, unless it is a file's: `./NAME` means the folder."""
    try:
        path = Path(source).expanduser()
        is_path = path.is_file() if is_name(source) else path.exists()
        return str(path.resolve()) if source and (is_path or source.startswith(".")) else source
    except (OSError, ValueError, RuntimeError):
        return source


def _plain_words(markdown: str) -> str:
    return printable(re.sub(r"\\([\\`*\[\]<|~_])|\*\*", lambda found: found[1] or "", markdown))
