import pytest

from tests.fakes.libraries import Stacks


@pytest.fixture
async def stacks(home):
    stacks = Stacks(home)
    yield stacks
    await stacks.close()
