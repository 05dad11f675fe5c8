"""Choosing the sandbox, and trying it."""

import asyncio
import tempfile
from pathlib import Path

from bot.cli.setup.wizard import Wizard
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.sandbox.sandboxes import Progress, Sandboxes

SANDBOXES = {
    "auto": Text("wizard.sandbox_auto"),
    "docker": Text("wizard.sandbox_docker"),
    "bubblewrap": Text("wizard.sandbox_bubblewrap"),
    "host": Text("wizard.sandbox_host"),
}
_COMMAND = "echo $((6 * 7)) > trial && cat trial"
_SECONDS = 30


async def ask_sandbox(wizard: Wizard) -> None:
    questions, kinds = wizard.questions, list(SANDBOXES)
    while True:
        default = kinds.index(wizard.settings.value.sandbox)
        chosen = await questions.choose(Text("wizard.sandbox"), list(SANDBOXES.values()), default)
        try:
            await check_sandbox(wizard, kinds[chosen])
            break
        except Problem as problem:
            wizard.tell(problem.text)
        ways = [Text("wizard.go_on_without"), Text("wizard.choose_again")]
        if await questions.choose(Text("terminal.what_now"), ways) == 0:
            return
    await wizard.set(sandbox=kinds[chosen])


async def check_sandbox(wizard: Wizard, kind: str) -> None:
    with wizard.waiting(Text("wizard.trying_sandbox")):
        verdict = await try_sandbox(wizard.home, wizard.settings.value, kind, wizard.tell)
    wizard.tell(verdict)


async def try_sandbox(home: Home, settings: Settings, kind: str, progress: Progress) -> Text:
    """Run a command in a sandbox of this kind, and say where it ran. Raises `Problem`.

    It gets a home of its own, because opening Docker removes the containers of the home that it is
    opened for, which a running service may be using."""
    folder = tempfile.TemporaryDirectory(prefix=".trial-", dir=home.root)
    sandboxes = Sandboxes(Home(Path(folder.name)), lambda: settings, Secrets(), kind)
    try:
        result = await sandboxes.run(
            OWNER_SPACE, _COMMAND, _SECONDS, approved=True, progress=progress
        )
        name = (await sandboxes.choose()).name
    finally:
        await sandboxes.close()
        await asyncio.to_thread(folder.cleanup)
    if result.stdout.strip() != "42":
        lines = [result.stderr.strip()[-500:], *result.notes]
        raise Problem(Text("wizard.sandbox_failed", name=name, lines=lines))
    return Text("wizard.host_works") if sandboxes.asks else Text("wizard.sandbox_works", name=name)
