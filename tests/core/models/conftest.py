import json

import pytest

from core.base.backoff import Backoff
from core.base.messages import Transcript, UserMessage
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.models.config import ModelsConfig
from core.models.model import Request
from core.models.registry import ModelRegistry
from core.models.retries import RetryPolicy
from tests.fakes.models.provider import Provider


class Bench:
    """A roster on a real model.json, with short pauses."""

    def __init__(self, home):
        self.environ, self.reports = {}, []
        self.secrets = Secrets(self.environ)
        self.file = JsonFile(home, "model.json", ModelsConfig, self.reports.append)
        policy = RetryPolicy(backoff=Backoff(0.001, 0.01))
        self.registry = ModelRegistry(self.file, self.secrets, self.environ, policy)

    def use(self, config):
        fresh = self.file.path.with_suffix(".new")
        fresh.write_text(config if isinstance(config, str) else json.dumps(config, indent=1))
        fresh.replace(self.file.path)

    async def ask(self, text="hi", **options):
        return await self.send(Transcript("Be brief.", messages=[UserMessage(text)]), **options)

    async def send(self, transcript, **options):
        return await self.registry.complete(Request(transcript, **options))


@pytest.fixture
async def p():
    async with Provider() as provider:
        yield provider


@pytest.fixture
async def bench(home):
    made = Bench(home)
    yield made
    await made.registry.close()


@pytest.fixture(params=["openai", "responses", "anthropic"])
def wire(request, bench, p):
    bench.use(p.model_json(request.param))
    return request.param
