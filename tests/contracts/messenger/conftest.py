"""Runs each test on every messenger that has a stand-in, and has what the test `needs`."""

from functools import partial

import pytest
import pytest_asyncio

from tests.contracts.messenger.rig import Sensor, Talk
from tests.fakes.scenario import STAND_INS


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*abilities): only for messengers that can do these")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items, config):
    def is_moot(item):
        needs = item.get_closest_marker("needs")
        return needs and not set(needs.args) <= set(item.callspec.params["stand_in"].can)

    config.hook.pytest_deselected(items=list(filter(is_moot, items)))
    items[:] = [item for item in items if not is_moot(item)]


def in_its_lane(stand_in):
    """An environment of its own is a download."""
    marks = [pytest.mark.thorough] if stand_in.own_environment else []
    return pytest.param(stand_in, id=stand_in.name, marks=marks)


@pytest.fixture(scope="module", params=list(map(in_its_lane, STAND_INS)))
def stand_in(request):
    return request.param


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(stand_in, tmp_path_factory):
    """One sensor process serves a module's tests, each of which has chats of its own."""
    folder = tmp_path_factory.mktemp(stand_in.name)
    async with stand_in.platform() as platform, Sensor(stand_in, folder, platform.env) as sensor:
        platform.encrypts = False
        yield sensor, platform


@pytest.fixture
def platform(running):
    yield running[1]
    running[1].mend()


@pytest.fixture
def sensor(running):
    return running[0]


@pytest.fixture
def new_talk(sensor, platform):
    return partial(Talk.open, sensor, platform)


@pytest_asyncio.fixture(loop_scope="module")
async def talk(new_talk):
    return await new_talk()


@pytest_asyncio.fixture(loop_scope="module")
async def group(new_talk):
    return await new_talk(size=2)
