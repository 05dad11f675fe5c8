import pytest

from tests.core.harness.nodes.bench import Bench
from tests.fakes.web.sites import Site


@pytest.fixture
async def bench(home):
    async with Bench(home) as bench:
        yield bench


@pytest.fixture
async def site():
    async with Site() as site:
        yield site
