"""The steps that fill in `settings.json`: the language, the time zone and the sandbox."""

import asyncio
import tempfile
from datetime import datetime
from pathlib import Path

from bot.cli.setup.wizard import Wizard
from core.base.rights import OWNER_SPACE
from core.base.texts import Language, Problem, Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings, zone_name
from core.sandbox.sandboxes import Progress, Sandboxes

SANDBOXES = {
    "auto": Text("wizard.sandbox_auto"),
    "docker": Text("wizard.sandbox_docker"),
    "bubblewrap": Text("wizard.sandbox_bubblewrap"),
    "host": Text("wizard.sandbox_host"),
}
_LANGUAGES: dict[Language, str] = {"en": "English", "zh": "中文"}
_COMMAND = "echo $((6 * 7)) > trial && cat trial"
_SECONDS = 30


async def ask_language_and_zone(wizard: Wizard) -> None:
    codes, names = list(_LANGUAGES), list(_LANGUAGES.values())
    chosen = await wizard.choose(Text("terminal.language"), names, codes.index(wizard.language))
    await wizard.set(language=codes[chosen])
    wizard.tell("")
    zone = await wizard.ask(Text("terminal.zone"), wizard.settings.value.timezone, zone_name)
    await wizard.set(timezone=zone)
    wizard.tell(local_time(wizard.settings.value))


def local_time(settings: Settings) -> Text:
    now = datetime.now(settings.zone)
    return Text("wizard.local_time", zone=settings.timezone, time=f"{now:%Y-%m-%d %H:%M}")


async def ask_sandbox(wizard: Wizard) -> None:
    kinds, labels = list(SANDBOXES), list(SANDBOXES.values())
    while True:
        default = kinds.index(wizard.settings.value.sandbox)
        kind = kinds[await wizard.choose(Text("wizard.sandbox"), labels, default)]
        if await wizard.attempt(check_sandbox(wizard, kind)):
            await wizard.set(sandbox=kind)
            return
        if await wizard.what_now("wizard.go_on_without", "wizard.choose_again") == 0:
            return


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
