"""Measures the real `purrcat serve` through a real sensor pipe, with a model that answers at once.

Durability stays on. The homes are made under TMPDIR, so that is the disk being measured. Tokens
are counted if tiktoken is installed and TIKTOKEN_CACHE_DIR holds cl100k_base.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import scenarios
from benchmarks.instant_model import Json
from benchmarks.rig import OWNER, BenchmarkError, Rig
from benchmarks.scenarios import Sizes
from benchmarks.table import compare, render

ROWS = {
    "turn": scenarios.turn,
    "history": scenarios.history,
    "chats": scenarios.chats,
    "start": scenarios.start,
    "memory": scenarios.memory,
    "request": scenarios.request,
    "prefix": scenarios.prefix,
}


async def measure(names: Sequence[str], sizes: Sizes) -> Json:
    report: Json = {"cpus": os.cpu_count(), "load_before": os.getloadavg()[0], "rows": {}}
    with tempfile.TemporaryDirectory(prefix="purrcat-bench-") as folder:
        scratch = Path(folder).resolve()
        async with Rig.made(scratch) as rig:  # This run compiles the bytecode for the others.
            await rig.start()
            await rig.talk([OWNER], 1)
        for name in names:
            print(f"Measuring: {name}", file=sys.stderr)
            async with Rig.made(scratch) as rig:
                report["rows"][name] = await ROWS[name](rig, sizes)
        report["commit_ms"] = scenarios.commit_ms(scratch)
    return report | {"load_after": os.getloadavg()[0]}


def _peer(name: str) -> Json:
    try:
        document = json.loads(Path(name).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{name} cannot be read as JSON: {error}") from None
    if not isinstance(document, dict):
        raise argparse.ArgumentTypeError(f"{name} must hold a JSON object, a key for each scenario")
    return document


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS)
    )
    parser.add_argument(
        "--peer", type=_peer, metavar="FILE", help="a peer's figures, to judge the budgets by"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    arguments = parser.parse_args()
    try:
        report = asyncio.run(measure(list(arguments.only), Sizes()))
    except BenchmarkError as error:
        sys.exit(str(error))
    if arguments.peer is not None:
        report["verdicts"] = compare(report["rows"], arguments.peer)
    print(json.dumps(report, indent=2) if arguments.json else render(report))


if __name__ == "__main__":
    main()
