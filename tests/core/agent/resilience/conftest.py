import pytest

from core.agent.resilience import outages
from core.base.backoff import Backoff
from tests.fakes.models.provider import Fail, echo


class Outage:
    """The provider is down from the start. A turn tries again only when it has a reason to."""

    def __init__(self, bot, monkeypatch):
        self._bot, self._monkeypatch = bot, monkeypatch
        self.pause(600)
        bot.provider.default = lambda request: Fail(503, headers={"Retry-After": "0.001"})

    def pause(self, seconds):
        self._monkeypatch.setattr(outages, "_PAUSES", Backoff(seconds, seconds))

    def end(self, answer=echo):
        self._bot.provider.default = answer

    def words(self, chat=None):
        return [text for text in self._bot.chat.texts(chat) if "keep trying" in text]


@pytest.fixture
def outage(new_bot, monkeypatch):
    return Outage(new_bot, monkeypatch)
