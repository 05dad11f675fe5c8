"""The service's peak memory under heavy input: `python -m benchmarks.peaks`, on Linux.

Each case starts the real service in a new home, and must leave it answering. Run it in the tests'
environment.
"""

import argparse
import asyncio
import base64
import contextlib
import io
import json
import random
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from PIL import Image

from benchmarks.instant_model import Json, completion
from benchmarks.rig import MEMBERS, BenchmarkError
from benchmarks.table import grid
from core.base.tasks import background
from core.config.home import Home
from tests.fakes.bot import TOKEN, ProcessBot
from tests.fakes.mcp_servers import unruly
from tests.fakes.models.provider import Provider

MB = 10**6
MOST = 250 * MB
_LISTS = 10 * MB  # Three bytes each.
_WORDS = "Could you go through my calendar and say which meetings I should prepare for? "


class Sink(Provider):
    """A model that takes a request of any size, and keeps only that size."""

    size = 0
    delta: Json | None = None  # Its next reply, if that is not the usual one.

    async def serve(self, request: web.Request) -> web.Response:
        if request.method != "POST":
            return web.Response(status=404)
        self.size = sum([len(chunk) async for chunk in request.content.iter_any()])
        delta, self.delta = self.delta or {"content": "Noted."}, None
        return completion(delta, min(self.size // 4, 200_000))


def _require(condition: object, what: str) -> None:
    if not condition:
        raise BenchmarkError(f"The case did not happen: {what}.")


def _block(image: Image.Image, kind: str, **options: object) -> Json:
    image.save(file := io.BytesIO(), kind, **options)
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "mimeType": f"image/{kind.lower()}", "data": data}


def _text(size: int) -> str:
    return _WORDS * (size // len(_WORDS))


def _line_of_lists() -> bytes:
    return b'{"id":0,"method":"initialize","params":{"a":[' + b"[]," * _LISTS + b"[]]}}\n"


async def at_rest(bot: ProcessBot) -> None:
    """One short message"""


async def png(bot: ProcessBot) -> None:
    """A 190 KB PNG of 49 megapixels"""
    await bot.chat.ask("Look.", blocks=[_block(Image.new("RGBA", (7000, 7000)), "PNG")])
    _require(bot.rows("SELECT 1 FROM journal WHERE body LIKE '%image/png%'"), "no picture")


async def photos(bot: ProcessBot) -> None:
    """25 photos of 3 MB in one chat"""
    noise = Image.frombytes("RGB", (2000, 1500), random.Random(1).randbytes(9 * MB))
    for number in range(25):
        noise.paste("red", (0, 0, 8 * number + 8, 8))
        await bot.chat.ask("Look.", blocks=[_block(noise, "JPEG", quality=91)])
    _require(bot.provider.size > 25 * 3 * MB, "the model was not sent them all")


async def idle_chats(bot: ProcessBot) -> None:
    """250 idle chats of 700 KB each"""
    for name in MEMBERS[:250]:
        _require(await bot.chat.ask(_text(700_000), name) == "Noted.", "no answer")


async def large_value(bot: ProcessBot) -> None:
    """A 5 MB value, changed by each of 50 nodes"""
    templates = ["{{ 'a' * 5000000 }}", *["{{ before }}."] * 48, "{{ before | length }}"]
    nodes = [
        {"id": f"n{number}", "type": "template_renderer", "config": {"template": each}}
        for number, each in enumerate(templates)
    ]
    nodes.append({"id": "n50", "type": "task_output", "config": {"target_vars": ["before"]}})
    ports = {"sourceHandle": "rendered_text", "targetHandle": "before"}
    edges = [{"source": f"n{n}", "target": f"n{n + 1}", **ports} for n in range(50)]
    bot.write("graphs/chain.json", {"nodes": nodes, "edges": edges})
    await bot.chat.ask("/reload")
    await bot.chat.ask("/run chain")
    await bot.chat.gets("5000048")


async def sensor_line(bot: ProcessBot) -> None:
    """A 30 MB line of `[],` from a sensor"""
    await bot.chat.raw(_line_of_lists())


async def admin_line(bot: ProcessBot) -> None:
    """The same through the admin API, as a frame and as a body"""
    line, headers = _line_of_lists(), {"Authorization": f"Bearer {TOKEN}"}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.ws_connect(f"{bot.url}/api/chat") as socket,
    ):
        await socket.send_str(line.decode())
        await socket.receive_json()
    for body in (line, b"[" + b"[]," * (_LISTS // 6) + b"[]]"):  # The second is within 5 MB.
        await bot.api("POST", "/api/tasks/run", data=io.BytesIO(body))


async def mcp_line(bot: ProcessBot) -> None:
    """The same from an MCP server"""
    bot.write("mcp_config.json", {"mcpServers": {"a": unruly.entry()}})
    await bot.chat.ask("/reload")
    # It writes a space after each comma.
    call = {"server_name": "a", "tool_name": "flood", "arguments": {"lists": _LISTS * 3 // 4}}
    function = {"name": "CallMCP", "arguments": json.dumps(call)}
    bot.provider.delta = {"tool_calls": [{"index": 0, "id": "c", "function": function}]}
    await bot.chat.ask("Go.")
    _require(list(bot.home.root.rglob("calls")), "the tool was not called")


async def largest_file(bot: ProcessBot) -> None:
    """A file of 20 MB, the most that a message may bring"""
    data = base64.b64encode(random.Random(1).randbytes(20 * 2**20)).decode()
    await bot.chat.ask("Keep it. 🐈", blocks=[{"type": "file", "name": "big.bin", "data": data}])
    _require(list(bot.home.root.rglob("big.bin")), "the file was not kept")


async def files_out(bot: ProcessBot) -> None:
    """A reply with ten files of 20 MB"""
    for number in range(10):
        bot.write(f"agent_vm/{number}.txt", "a" * 20 * 2**20)
    bot.provider.delta = {"content": " ".join(f"[It]({number}.txt)" for number in range(10))}
    answers = await bot.chat.answers_to(await bot.chat.say("Send them."))
    _require(sum(bool(each.file) for each in answers) == 10, "not all files came")


async def past_budget(bot: ProcessBot) -> None:
    """200 messages of 1 MB in a chat past its budget"""
    bot.configure(limits={"chat_tokens_per_day": 1, "member_messages_per_minute": 1000})
    await bot.chat.ask("/reload")
    await bot.chat.ask("Hello.", MEMBERS[0])
    for _ in range(200):
        _require("tokens" in await bot.chat.ask(_text(MB), MEMBERS[0]), "no word of the budget")


Case = Callable[[ProcessBot], Awaitable[None]]
CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        *(at_rest, png, photos, idle_chats, large_value),
        *(sensor_line, admin_line, mcp_line, largest_file, files_out, past_budget),
    )
}


def _peak(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


async def _watch_decoders(service: psutil.Process, peaks: list[int]) -> None:
    while True:
        with contextlib.suppress(psutil.Error, OSError):
            for child in service.children():
                if "fit_picture" in "".join(child.cmdline()):
                    peaks.append(_peak(child.pid))
        await asyncio.sleep(0.05)


async def measure(case: Case, root: Path, checkout: Path) -> tuple[int, int]:
    """Give the peak resident bytes of the service, and of the largest of its picture decoders."""
    home, decoders = Home(root / "home"), [0]
    home.state.mkdir(parents=True)
    async with Sink() as model:
        bot = ProcessBot(home, model)
        bot.environment["PYTHONPATH"] = str(checkout)
        bot.write("model.json", model.model_json(max_token=1_000_000))
        bot.configure(members=[f"chat:{name}" for name in MEMBERS])
        try:
            await bot.start()
            async with background(_watch_decoders(psutil.Process(bot.process.pid), decoders)):
                await case(bot)
            _require(await bot.chat.ask("Still there?") == "Noted.", "no answer afterwards")
            return _peak(bot.process.pid), max(decoders)
        finally:
            await bot.close()


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.peaks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)} (default: all)")
    here = Path(__file__).parents[1]
    parser.add_argument("--checkout", type=Path, default=here, help="the version to measure")
    arguments, rows, highest = parser.parse_args(), [], 0
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    for case in map(CASES.__getitem__, arguments.cases or CASES):
        with tempfile.TemporaryDirectory(prefix="purrcat-peaks-") as root:
            peaks = asyncio.run(measure(case, Path(root).resolve(), arguments.checkout.resolve()))
        print(f"{case.__name__}: {peaks[0] / MB:.0f} MB", file=sys.stderr)
        highest = max(highest, *peaks)
        rows.append([str(case.__doc__), *(f"{peak / MB:.0f}" if peak else "" for peak in peaks)])
    print(grid(["Case", "Service, MB", "Picture decoder, MB"], rows))
    print(f"\n{'All' if highest < MOST else 'NOT all'} under {MOST // MB} MB.")
    return int(highest >= MOST)


if __name__ == "__main__":
    sys.exit(main())
