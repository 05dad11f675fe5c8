"""Each test runs twice: with the local runner, and with one in a second process."""

import pytest

from tests.contracts.node_runner.second_process import RUNNERS_KEY, RemoteRunner, SecondProcess
from tests.core.harness.nodes.bench import Bench
from tests.fakes.runs import Rig


@pytest.fixture(scope="session")
def second_process():
    with SecondProcess() as process:
        yield process


@pytest.fixture(params=["local", "second process"])
def remote(request, home):
    if request.param == "local":
        return None
    return RemoteRunner(request.getfixturevalue("second_process"), home)


@pytest.fixture
async def bench(home, remote):
    async with Bench(home) as bench:
        bench.secrets.add(RUNNERS_KEY)
        bench.runner = remote or bench.runner
        yield bench


@pytest.fixture
async def rig(new_bot, remote):
    rig = await Rig(new_bot.home, remote).open()
    yield rig
    await rig.close()
