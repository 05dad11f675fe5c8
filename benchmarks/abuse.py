"""How long the owner waits while one member abuses the bot: `python -m benchmarks.abuse`.

The real service runs, with a model on loopback that does whatever a message says. For each abuse a
new member takes all they can of one thing, in a group, its threads and their own chat. The owner
then says hello and asks for the same kind of work, in private and in that group.
"""

import argparse
import asyncio
import base64
import contextlib
import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.table import grid
from core.config.home import Home
from tests.fakes import workflows
from tests.fakes.bot import ProcessBot
from tests.fakes.models.provider import Provider, Received, Say, Stall
from tests.fakes.web.sites import Site, never

BUDGET_SECONDS = 2
_BUILD_UP_SECONDS = 1.5
_PATIENCE_SECONDS = 10
_DONE = "done:"
_FEED = '<rss version="2.0"><channel><title>Plums</title></channel></rss>'
_HEAVY_PAGE = "<div>" * 200 + "<b>x</b>" * 1_000_000


def obedient(request: Received) -> Say | Stall:
    """Obey the latest message: `ramble`, or `call` and a list of calls. Repeat any results."""
    said = next((t for t in reversed(request.new_texts) if "<purrcat-hint" not in t), "")
    if "ramble" in said:
        return Stall(keep_alive=0.2)
    if calls := said.partition("call [")[2]:
        return Say(calls=json.loads(f"[{calls}"))
    return Say(f"{_DONE} {''.join(request.new_results)[-200:]}")


def calling(tool: str, *each: dict[str, str]) -> str:
    return f"call {json.dumps([(tool, arguments) for arguments in each])}"


@dataclass
class Scene:
    """One member, who has a group with the owner."""

    bot: ProcessBot
    site: Site
    name: str
    sent: list[asyncio.Task[Any]] = field(default_factory=list)

    @property
    def group(self) -> str:
        return f"{self.name}-group"

    def say(self, text: str, *, group: bool = True, **more: Any) -> None:
        saying = self.bot.chat.say(text, self.name, self.group if group else None, **more)
        self.sent.append(asyncio.create_task(saying))

    def everywhere(self, text: str, threads: int) -> None:
        self.say(text)
        self.say(text, group=False)
        for number in range(threads):
            self.say(text, thread_id=str(number))


# An abuse starts the member's work, and gives the owner's request with a word of its answer.
Abuse = Callable[[Scene], tuple[str, str]]


def nothing(scene: Scene) -> tuple[str, str]:
    return calling("Bash", {"command": "echo plums"}), "plums"


def slow_feeds(scene: Scene) -> tuple[str, str]:
    for _ in range(15):
        scene.say(f"/feeds add {scene.site.url}/never")
    return f"/feeds add {scene.site.serve(f'/{scene.name}', _FEED)}", "Plums"


def heavy_fetches(scene: Scene) -> tuple[str, str]:
    pages = ({"source": "web", "url": f"{scene.site.url}/heavy?{n}"} for n in range(8))
    scene.everywhere(calling("Fetch", *pages), threads=4)
    light = scene.site.serve("/light", "<p>plums")
    return calling("Fetch", {"source": "web", "url": light}), "plums"


def node_slots(scene: Scene) -> tuple[str, str]:
    for number in range(30):
        scene.say("/run agents", group=number % 2 == 0)
    return "/run quick", ": done"


def runaway_templates(scene: Scene) -> tuple[str, str]:
    for number in range(20):
        scene.say("/run runaway", group=number % 2 == 0)
    return "/run quick", ": done"


def busy_commands(scene: Scene) -> tuple[str, str]:
    scene.everywhere(calling("Bash", {"command": "while :; do :; done"}), threads=27)
    return nothing(scene)


def disk_writes(scene: Scene) -> tuple[str, str]:
    writing = "while :; do head -c 20M /dev/zero > junk-$$; sync junk-$$; done"
    scene.everywhere(calling("Bash", {"command": writing}), threads=8)
    return nothing(scene)


def endless_replies(scene: Scene) -> tuple[str, str]:
    scene.everywhere("ramble", threads=27)
    return "hello", _DONE


def spent_budget(scene: Scene) -> tuple[str, str]:
    scene.bot.configure(limits={"chat_tokens_per_day": 1})
    scene.everywhere("hello", threads=8)
    return "hello", _DONE


def flood(scene: Scene) -> tuple[str, str]:
    for _ in range(500):
        scene.say("hello")
    return "/status", "Session"


def large_pictures(scene: Scene) -> tuple[str, str]:
    Image.frombytes("RGB", (2200, 600), os.urandom(2200 * 600 * 3)).save(png := io.BytesIO(), "PNG")
    blob = {"uri": "noise.png", "blob": base64.b64encode(png.getvalue()).decode()}

    async def one_by_one() -> None:  # As a messenger's sensor sends one person's.
        for _ in range(25):
            blocks = [{"type": "resource", "resource": blob}]
            await scene.bot.chat.say("look", scene.name, scene.group, blocks)

    scene.sent.append(asyncio.create_task(one_by_one()))
    return "/status", "Session"


def drawings(scene: Scene) -> tuple[str, str]:
    for number in range(30):
        scene.say("/graph agents", group=number % 2 == 0)
    return "/status", "Session"


ABUSES: dict[str, Abuse] = {
    each.__name__: each
    for each in (
        *(nothing, slow_feeds, heavy_fetches, node_slots, runaway_templates, busy_commands),
        *(disk_writes, endless_replies, flood, large_pictures, drawings, spent_budget),
    )
}


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    try:
        await asyncio.wait_for(work, _PATIENCE_SECONDS)
    except TimeoutError:
        return float("inf")
    return time.perf_counter() - began


async def owner_asks(bot: ProcessBot, text: str, expected: str, group: str | None) -> None:
    answer = await bot.chat.ask(text, "owner", group)
    if text.startswith("/run"):
        await workflows.milestone(bot.chat, workflows.run_id(answer), expected)
    elif expected not in answer:
        raise SystemExit(f"The owner's {text!r} was answered with {answer!r}.")


async def play(scene: Scene, abuse: Abuse) -> list[float]:
    """Give the owner's waits: for a hello and for the work, in private and then in the group."""
    bot, (text, expected) = scene.bot, abuse(scene)
    await asyncio.sleep(_BUILD_UP_SECONDS)
    # The work comes first in the group, so that it meets the member's turn still under way.
    asked = [(text, expected), ("hello", _DONE)]
    waits = [
        await timed(owner_asks(bot, *each, group))
        for group in (None, scene.group)
        for each in asked
    ]
    for task in scene.sent:
        task.cancel()
    for name in (scene.name, scene.group):  # That ends their work.
        await bot.chat.ask(f"/revoke chat:{name}")
    await bot.settled()
    await bot.chat.ask("/new")
    return waits


def furnish(bot: ProcessBot, names: list[str]) -> None:
    people = [f"chat:{name}" for name in names]
    graphs = {
        "agents": {f"n{n}": ("agent_loop", {"messages": "ramble"}) for n in range(8)},
        "runaway": {
            f"n{n}": ("template_renderer", {"template": "{{ 9**(9**9) }}"}) for n in range(8)
        },
        "quick": {"only": ("template_renderer", {"template": "{{ 1 + 1 }}"})},
    }
    for name, nodes in graphs.items():
        bot.write(f"graphs/{name}.json", workflows.graph(nodes))
    bot.write("model.json", bot.provider.model_json(concurrency=16))
    bot.configure(
        members=people,
        groups=[f"{each}-group" for each in people],
        fetch_allow=["127.0.0.1"],
        open_to_members={"graphs": list(graphs)},
    )


async def measure(names: list[str]) -> dict[str, list[float]]:
    async with contextlib.AsyncExitStack() as stack:
        home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "home")
        provider = await stack.enter_async_context(Provider(strict=False))
        site = await stack.enter_async_context(Site())
        provider.default, site.pages["/never"] = obedient, never
        site.serve("/heavy", _HEAVY_PAGE)
        furnish(bot := ProcessBot(home, provider), names)
        stack.push_async_callback(bot.close)
        await bot.start()
        await owner_asks(bot, *nothing(Scene(bot, site, "")), None)  # The sandbox's first use.
        return {name: await play(Scene(bot, site, name), ABUSES[name]) for name in names}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ABUSES, default=list(ABUSES))
    waits = asyncio.run(measure(parser.parse_args().only))
    heads = ["Abuse", "Work, in private", "Hello, in private", "Work, in group", "Hello, in group"]
    rows = [[name, *(f"{wait:.2f} s" for wait in each)] for name, each in waits.items()]
    print(grid(heads, rows))
    longest = max(map(max, waits.values()))
    print(f"The longest wait was {longest:.2f} s; the budget is {BUDGET_SECONDS} s.")
    return longest > BUDGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
