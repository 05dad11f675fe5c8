"""The command line. Each subcommand's module is imported only when it is run."""

import argparse
import errno
import gc
import pkgutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bot import bundled
from bot.cli import setup_flags

if TYPE_CHECKING:
    from bot.cli.setup.messengers import Messenger

# Where a subcommand is, unless it is `run` in the module of `commands` that has its name.
_ELSEWHERE = {
    "doctor": "doctor:run",
    "market": "commands.installs:market",
    "install": "commands.installs:install",
    "uninstall": "commands.installs:uninstall",
}


def _home_option() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(prog="purrcat", add_help=False)
    shared.add_argument(
        "--home",
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="the bot's folder (default: $PURRCAT_HOME, else ~/.purrcat)",
    )
    return shared


def parser(messengers: Sequence["Messenger"] = ()) -> argparse.ArgumentParser:
    shared = _home_option()
    top = argparse.ArgumentParser(
        prog="purrcat",
        parents=[shared],
        description="PurrCat Bot. With no command: set up, start the service and open a chat.",
    )
    top.add_argument("--version", action="version", version=f"purrcat {bundled.VERSION}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=[shared], help=about, description=about)

    add("serve", "run the service alone")
    add("chat", "chat in the terminal, as the owner")
    ask = add("ask", "send one message or slash command as the owner, and print the reply")
    ask.add_argument("text", nargs="*", metavar="TEXT", help="the message; - reads standard input")
    ask.add_argument("--file", action="append", default=[], metavar="PATH", help="attach a file")
    check = add("check", "validate paradigms, graphs, skills and the home's files")
    check.add_argument("files", nargs="+", metavar="FILE")
    check.add_argument("--json", action="store_true", help="print what was read, secrets masked")
    add("pair", "print a pairing code for a new owner")
    setup = add("setup", "set up the model, time zone, sandbox and a messenger")
    setup_flags.add_to(setup, messengers)
    doctor = add("doctor", "check everything, and say how to mend each fault")
    doctor.add_argument("--json", action="store_true", help="print the findings as JSON")
    editor = add("editor", "open the graph editor, signed in")
    editor.add_argument("graph", nargs="?", metavar="GRAPH", help="the graph to open")
    editor.add_argument("--print", action="store_true", help="print a one-time link instead")
    market = add("market", "list what the markets offer")
    market.add_argument("query", nargs="*", metavar="QUERY")
    market.add_argument("--json", action="store_true", help="print the entries as JSON")
    install = add("install", "install or update a sensor, graph, paradigm, skill or MCP server")
    install.add_argument("kind", metavar="KIND", help="sensor, graph, paradigm, skill or mcp")
    install.add_argument("source", metavar="SOURCE", help="a market name, URL, git URL or path")
    uninstall = add("uninstall", "remove what was installed")
    uninstall.add_argument("kind", metavar="KIND")
    uninstall.add_argument("name", metavar="NAME")
    backup = add("backup", "write a consistent copy of the home, running or not")
    backup.add_argument("file", metavar="FILE", help="- writes to standard output")
    backup.add_argument("--force", action="store_true", help="replace FILE if it exists")
    restore = add("restore", "make a home from a backup")
    restore.add_argument("file", metavar="FILE", help="- reads standard input")
    restore.add_argument("--force", action="store_true", help="set an existing home aside")
    actions = add("sensor", "write a new sensor, or check one").add_subparsers(
        dest="action", metavar="ACTION", required=True
    )
    new = actions.add_parser("new", parents=[shared], help="write a working sensor into the home")
    new.add_argument("name", metavar="NAME")
    check = actions.add_parser("check", parents=[shared], help="run a sensor, and check it")
    check.add_argument("path", metavar="PATH", help="its script, its folder or its name")
    check.add_argument("--json", action="store_true", help="print the eight points as JSON")
    return top


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse the arguments. Set-up has flags from the manifests, which only it pays for reading."""
    known, rest = _home_option().parse_known_args(argv)
    if rest[:1] != ["setup"]:
        return parser().parse_args(argv)
    from bot.cli.setup.messengers import find_messengers
    from core.config.home import Home

    return parser(find_messengers(Home.locate(getattr(known, "home", None)))).parse_args(argv)


def _load(command: str) -> Any:
    """Import a subcommand, and exempt what that makes from garbage collection."""
    gc.disable()
    try:
        return pkgutil.resolve_name("bot.cli." + _ELSEWHERE.get(command, f"commands.{command}:run"))
    finally:
        gc.freeze()
        gc.set_threshold(10_000)  # Nearly all that a turn makes is freed without the collector.
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, which may be async. It takes the home and the arguments."""
    arguments = _parse(argv)

    import asyncio

    from bot.cli.printing import say
    from core.base.texts import Problem, Text
    from core.config.home import Home

    home = Home.locate(getattr(arguments, "home", None))
    try:
        status = _load(arguments.command or "start")(home, arguments)
        return int(asyncio.run(status) if asyncio.iscoroutine(status) else status)
    except Problem as problem:
        say(home, problem.text, file=sys.stderr)
        return 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        say(home, Text("store.disk", home=home.root, cause=error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
