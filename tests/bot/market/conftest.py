import shutil

import pytest

from tests.fakes.market import Market


@pytest.fixture
async def market(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    async with Market(tmp_path) as market:
        yield market


@pytest.fixture
async def bot(new_bot, market):
    new_bot.configure(markets=market.settings)
    return await new_bot.start()


@pytest.fixture
def snapshot(home):
    """Everything in the home that an install may change."""

    def take():
        paths = {path.relative_to(home.root): path for path in home.root.rglob("*")}
        return {
            name: path.is_file() and path.read_bytes()
            for name, path in paths.items()
            if name.parts[0] not in ("state", "agent_vm")
        }

    return take
