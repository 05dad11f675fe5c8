"""What people stored with any release opens whole. `make.py` says what each home holds."""

import subprocess
from pathlib import Path

import pytest

from core.config.home import Home
from tests.fakes.bot import PURRCAT, RELAY, LocalBot

HOMES = sorted(Path(__file__).parent.glob("*.tar.gz"))


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
async def stored(request, tmp_path, provider):
    """Only the model's address and the messenger are new."""
    bot = LocalBot(Home(tmp_path / "stored"), provider)
    subprocess.run(
        [PURRCAT, "restore", request.param, "--force", "--home", bot.home.root], check=True
    )
    bot.write("model.json", provider.model_json())
    (bot.home.root / "sensor/chat.py").symlink_to(RELAY)
    yield await bot.start()
    await bot.close()


async def test_everything_in_a_stored_home_goes_on(stored, provider, caplog):
    chat = stored.chat
    await chat.until(lambda: chat.received)
    assert chat.received[0].meta["purrcat.answers"] == ["unacknowledged"]
    repeat = await chat.say("/soul Another.", message_id="unacknowledged")
    assert repeat["_meta"]["purrcat.outcome"] == "ignored"

    await chat.ask("And now?")
    history = provider.requests[-1].raw.decode()
    assert all(words in history for words in ("Remember my cat", "plums: 7", "lighthouse"))
    await chat.ask("Again?", "member", "team")
    assert b"Lunch is at noon" in provider.requests[-1].raw
    assert "团子" in await chat.ask("/memory 团子")
    assert "Water the fern" in await chat.ask("/cron")
    assert "ship" in await chat.ask("/audit installed")
    assert (stored.home.root / "agent_vm/notes.txt").read_text() == "plums: 7"

    await chat.ask("/reply tea")
    await chat.gets("A pot of tea for Ann")
    await chat.ask("/approve")
    await chat.gets("Ship it?", "dm-member")
    assert not provider.rejected and not [each for each in caplog.records if each.levelno >= 30]
