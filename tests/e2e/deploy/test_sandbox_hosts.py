"""What a person and the model are told on a machine where the sandbox meets an obstacle."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from core.config.settings import MB
from tests.core.sandbox.rig import needs_bubblewrap
from tests.fakes.docker.engine import DockerEngine
from tests.fakes.terminal import terminal
from tests.fakes.tool_use import use
from tests.fakes.web.sites import Site

MANUAL = (Path(__file__).parents[3] / "docs/sandbox.md").read_text()
STEPS = [
    "sudo apt install apparmor-profiles",
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/",
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict",
]

pytestmark = needs_bubblewrap


def steps_in(text):
    return re.findall(r"(?m)^ *(sudo .*?)\r?$", text)


@pytest.fixture
def denied(new_process, tmp_path):
    """A bot whose bubblewrap fails as Ubuntu's does, until the program is deleted."""
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    program.chmod(0o755)
    new_process.environment["PATH"] = f"{program.parent}:{os.environ['PATH']}"
    return program


@pytest.mark.parametrize(
    ("command", "language"), [("doctor", "en"), ("doctor", "zh"), ("setup", "en")]
)
async def test_a_narrow_terminal_shows_the_apparmor_steps_unbroken(
    new_process, denied, command, language
):
    new_process.configure(language=language)
    flags = ["--sandbox", "bubblewrap"] if command == "setup" else []
    with terminal(new_process, command, *flags, columns=60) as screen:
        assert await screen.status() == 1
    assert steps_in(screen.output) == STEPS == steps_in(MANUAL)


async def test_the_model_gets_the_apparmor_steps_and_no_restart_is_needed(new_process, denied):
    bot = await new_process.start()
    assert steps_in(await use(bot, "Bash", command="echo ran")) == STEPS
    denied.unlink()
    assert await use(bot, "Bash", command="echo ran") == "ran"


async def test_the_image_comes_from_a_mirror_and_the_model_is_told_of_its_memory_cap(new_process):
    mirrored = "mirror.test/library/python:3.12-slim"
    with contextlib.closing(DockerEngine()) as engine:
        engine.images, engine.registry = set(), {mirrored, "team/box:2"}
        new_process.environment |= {"DOCKER_HOST": engine.url, "PURRCAT_SANDBOX_IMAGE": mirrored}
        new_process.configure(sandbox="docker", limits={"sandbox_memory_bytes": 100 * MB})
        bot = await new_process.start()
        told = await use(bot, "Bash", command="ulimit -v 4000000; tail /dev/zero | cat")
        assert "more than 100 MB of memory" in told
        assert engine.images == {mirrored}
        await bot.chat.ask("/config sandbox_image team/box:2")
        await use(bot, "Bash", command="true")
        assert engine.created[-1]["Image"] == "team/box:2"
        await bot.stop()


async def test_a_service_on_this_machine_is_reached_by_the_commands_that_the_bot_names(new_process):
    async with Site() as site:
        new_process.configure(sandbox="bubblewrap", fetch_allow=["127.0.0.1:1"])
        bot, curl = await new_process.start(), f"curl -sf {site.serve('/', 'hello')}"
        assert "/config fetch_allow add HOST" in await use(bot, "Bash", command=curl)
        await bot.chat.ask(f"/config fetch_allow add {site.host}")
        assert await use(bot, "Bash", command=curl) == "hello" and len(site.requests) == 1
        await bot.chat.ask("/config sandbox_raw_network true")
        direct = f"{curl} --noproxy '*'"
        assert "hello" not in await use(bot, "Bash", command=direct)  # It has read outside text.
        await bot.chat.ask("/new")
        assert await use(bot, "Bash", command=direct) == "hello"
