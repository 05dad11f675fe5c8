import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from bot import bundled
from core.base.serialization import well_formed
from core.config.home import Home
from core.store.database import Database
from tests import lanes
from tests.fakes.bot import MODEL_VARIABLES, LocalBot, ProcessBot
from tests.fakes.models.provider import Provider

TESTS = Path(__file__).parent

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
    return report if item.get_closest_marker("real_docker") else fail_a_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A file that skips itself as it is imported fails in CI too."""
    return fail_a_skip_in_ci((yield))


def fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


def pytest_addoption(parser):
    parser.addoption("--lane", choices=lanes.LANES, help="run one lane of tests/lanes.py")


def pytest_configure():
    """Keep the `auto` sandbox off this machine's engine, unless the tests were given it."""
    if not os.environ.get("PURRCAT_TEST_DOCKER"):
        os.environ["DOCKER_HOST"] = "unix:///nonexistent/purrcat.sock"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_docker") and not os.environ.get("PURRCAT_TEST_DOCKER"):
        pytest.skip("needs a Docker engine: run scripts/test-docker")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("lane") == lanes.QUICK and collection_path.match("test_*.py"):
        return not lanes.has_quick_tests(str(collection_path.relative_to(TESTS))) or None
    return None


def lane_of(item):
    marks = [mark.name for mark in item.iter_markers()]
    return lanes.lane_of(item.nodeid.removeprefix("tests/"), marks, item.fixturenames)


def pytest_collection_modifyitems(items, config):
    """Keep the chosen lane. Its slow files go first, so that no worker ends alone with one."""
    if lane := config.getoption("lane"):
        config.hook.pytest_deselected(items=[item for item in items if lane_of(item) != lane])
        items[:] = [item for item in items if lane_of(item) == lane]
    slow = {"e2e", "sensors", "promises", "homes", "test_benchmarks.py", "test_feeds.py", "mcp"}
    items.sort(key=lambda item: slow.isdisjoint(item.path.parts))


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
