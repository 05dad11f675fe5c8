import os

import pytest
from hypothesis import settings

from core.config.home import Home
from core.store.database import Database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a missing program is a failure. Only a Docker engine may be absent."""
    report = yield
    if report.skipped and os.environ.get("CI") and "Docker engine" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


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
