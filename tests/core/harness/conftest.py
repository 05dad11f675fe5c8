import pytest

from tests.fakes.runs import Rig


@pytest.fixture
async def rig(new_bot):
    rig = await Rig(new_bot.home).open()
    yield rig
    await rig.close()
