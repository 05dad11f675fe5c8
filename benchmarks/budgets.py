"""Measures the real `purrcat serve` through a real sensor pipe, with a model that answers at once.
Durability stays on. The homes are made under TMPDIR, so that is the disk being measured.

If nanobot is installed, the same scenarios drive it, row by row, and the exit status is 1 when a
budget is missed. It runs in a network namespace with only loopback, which needs Linux and
`unshare`. Install it apart from this project, and give it the vocabulary that it counts with:

  uv venv ~/nanobot && uv pip install --python ~/nanobot nanobot-ai==0.3.5
  export TIKTOKEN_CACHE_DIR=~/nanobot/tiktoken
  ~/nanobot/bin/python -c "import tiktoken; tiktoken.get_encoding('cl100k_base')"
  ./scripts/bench --nanobot ~/nanobot/bin/nanobot
"""

import argparse
import asyncio
import functools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from benchmarks import scale, scenarios, table, tokens
from benchmarks.instant_model import Json
from benchmarks.ours import Ours
from benchmarks.peer import Peer
from benchmarks.rig import OWNER, BenchmarkError, Rig
from benchmarks.scenarios import Sizes

R = TypeVar("R", bound=Rig)

ROWS = {
    "turn": scenarios.turn,
    "history": scenarios.history,
    "chats": scenarios.chats,
    "start": scenarios.start,
    "memory": scenarios.memory,
    "request": scenarios.request,
    "prefix": scenarios.prefix,
}
_MACHINE = (
    "One commit on this disk: {commit_ms:.2f} ms. CPUs: {cpus}."
    " Load average: {load_before:.2f} before, {load_after:.2f} after."
)


async def measure(names: Sequence[str], sizes: Sizes, nanobot: Path | None = None) -> Json:
    """`names` are of `ROWS` and of `scale.LOADS`."""
    report: Json = {"cpus": os.cpu_count(), "load_before": os.getloadavg()[0]}
    report |= {"rows": {}, "peer": {}, "scale": {}}
    rows = [name for name in names if name in ROWS]
    # The peer goes first. Its rows are long and timed at their end, so the two figures lie close.
    sides = {"peer": _peer(nanobot)} if nanobot and rows else {}
    sides["rows"] = Ours
    python = nanobot.resolve().with_name("python") if nanobot else Path(sys.executable)
    with tempfile.TemporaryDirectory(prefix="purrcat-bench-") as folder:
        scratch = Path(folder).resolve()
        for make in sides.values():
            await _in_new_home(make, scratch, _compile_bytecode)
        for name in rows:
            print(f"Measuring: {name}", file=sys.stderr)
            for side, make in sides.items():
                scenario = functools.partial(ROWS[name], sizes=sizes)
                figures = report[side][name] = await _in_new_home(make, scratch, scenario)
                if "texts" in figures:
                    figures["tokens"] = tokens.count(python, figures.pop("texts"))
        for name in (name for name in names if name in scale.LOADS):
            print(f"Measuring: {name}", file=sys.stderr)
            report["scale"][name] = [
                await _in_new_home(Ours, scratch, each) for each in scale.scenarios(name, sizes)
            ]
        report["commit_ms"] = scenarios.commit_ms(scratch)
    verdicts = table.compare(report["rows"], report["peer"])
    return report | {"verdicts": verdicts, "load_after": os.getloadavg()[0]}


def render(report: Json) -> str:
    parts = [table.render(report["rows"], report["verdicts"])] if report["rows"] else []
    parts += [scale.render(report["scale"])] if report["scale"] else []
    return "\n\n".join([*parts, _MACHINE.format(**report)])


def is_met(report: Json) -> bool:
    budgets = all(verdict["met"] for verdict in report["verdicts"].values())
    return budgets and all(scale.is_met(*pair) for pair in report["scale"].values())


def _peer(nanobot: Path) -> Callable[[Path, Path], Rig]:
    if not shutil.which("unshare"):
        raise BenchmarkError("nanobot needs `unshare` to keep it off the network. Use --alone.")
    if not (vocabularies := tokens.vocabularies()):
        raise BenchmarkError(
            "nanobot needs cl100k_base in TIKTOKEN_CACHE_DIR. See --help, or use --alone."
        )
    return functools.partial(Peer, program=nanobot, vocabularies=vocabularies)


async def _compile_bytecode(rig: Rig) -> Json:
    await rig.start()
    await rig.talk([OWNER], 1)
    await rig.rest()
    return {}


async def _in_new_home(
    make: Callable[[Path, Path], R], scratch: Path, scenario: Callable[[R], Awaitable[Json]]
) -> Json:
    with tempfile.TemporaryDirectory(dir=scratch) as home:
        rig = make(Path(home), scratch)
        try:
            return await scenario(rig)
        finally:
            await rig.stop()


def _program(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not a program. Name nanobot's executable.")
    return Path(found).absolute()


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    every = [*ROWS, *scale.LOADS]
    rows, peer = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    rows.add_argument("--only", nargs="+", choices=every, metavar="ROW", help=", ".join(every))
    rows.add_argument("--scale", action="store_true", help="add the rows at ten times the size")
    peer.add_argument(
        "--nanobot",
        type=_program,
        default=shutil.which("nanobot"),
        metavar="PROGRAM",
        help="the peer; by default the one on PATH, if there is one",
    )
    peer.add_argument("--alone", action="store_true", help="leave the peer out")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    arguments = parser.parse_args()
    names = arguments.only or (every if arguments.scale else list(ROWS))
    try:
        report = asyncio.run(
            measure(names, Sizes(), None if arguments.alone else arguments.nanobot)
        )
    except BenchmarkError as error:
        sys.exit(str(error))
    print(json.dumps(report, indent=2) if arguments.json else render(report))
    return int(not is_met(report))


if __name__ == "__main__":
    sys.exit(main())
