import pytest

from tests.fakes.runs import Clock, Rig


@pytest.fixture
async def rig(new_bot):
    rig = await Rig(new_bot.home).open()
    yield rig
    await rig.close()


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
