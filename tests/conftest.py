import os
import sys

import pytest
from hypothesis import settings

from bot import bundled
from core.base.serialization import well_formed
from core.config.home import Home
from core.store.database import Database
from tests.fakes.bot import MODEL_VARIABLES, LocalBot, ProcessBot
from tests.fakes.models.provider import Provider

# A running sensor imports from its own folder, so its tests do too.
sys.path += [str(manifest.parent) for manifest in bundled.SENSORS.glob("*/config.json")]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a missing program is a failure. Only a Docker engine may be absent."""
    report = yield
    # A log may hold half an emoji, which a worker of pytest-xdist cannot send.
    report.sections = [(name, well_formed(text)) for name, text in report.sections]
    if report.skipped and os.environ.get("CI") and "Docker engine" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


def pytest_configure():
    """Keep the `auto` sandbox off this machine's engine, unless the tests were given it."""
    if not os.environ.get("PURRCAT_TEST_DOCKER"):
        os.environ["DOCKER_HOST"] = "unix:///nonexistent/purrcat.sock"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_docker") and not os.environ.get("PURRCAT_TEST_DOCKER"):
        pytest.skip("needs a Docker engine: run scripts/test-docker")


def pytest_collection_modifyitems(items):
    """The slow files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: {"e2e", "sensors", "promises"}.isdisjoint(item.path.parts))


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.state.mkdir(parents=True)
    return home


@pytest.fixture
async def db(home):
    database = await Database.open(home.state / "purrcat.db")
    yield database
    await database.close()


@pytest.fixture
async def provider():
    async with Provider() as provider:
        yield provider


@pytest.fixture
async def new_bot(home, provider, monkeypatch):
    """In this process, and not started yet."""
    for name in list(filter(MODEL_VARIABLES.fullmatch, os.environ)):
        monkeypatch.delenv(name)
    bot = LocalBot(home, provider)
    yield bot
    await bot.close()


@pytest.fixture
async def bot(new_bot):
    return await new_bot.start()


@pytest.fixture
async def new_process(home, provider):
    """The real command, not started yet."""
    bot = ProcessBot(home, provider)
    yield bot
    await bot.close()


@pytest.fixture
async def process(new_process):
    return await new_process.start()
