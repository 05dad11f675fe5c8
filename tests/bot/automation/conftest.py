"""The bundled sensors as real processes, connected to the service in the test's own process."""

import asyncio
import contextlib
import dataclasses
import sys

import pytest

from bot.sensor_host import environment
from bot.sensor_protocol.connection import Link
from tests.fakes.bot import eventually
from tests.fakes.web.sites import Site


class Running:
    def __init__(self, bot, name):
        self._bot, self._name = bot, name
        self.drops = lambda line: False  # Lines to the sensor that never arrive.

    async def start(self, **env):
        bot, pipe = self._bot, asyncio.subprocess.PIPE
        sensor = await bot.parts.supervisor.find(self._name)
        sensor = dataclasses.replace(sensor, env=sensor.env | env)
        environment.folder_of(bot.home, self._name).mkdir(exist_ok=True)
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, sensor.script),
            env=environment.variables(bot.home, sensor),
            stdin=pipe,
            stdout=pipe,
            limit=2**25,
        )

        async def write(line):
            if not self.drops(line):
                process.stdin.write(line)
                await process.stdin.drain()

        async def read():
            async for line in process.stdout:
                assert await self._protocol.receive(self._link, line), line

        self._protocol, self._link = bot.service.interface.protocol, Link(sensor, write)
        self._reading = asyncio.create_task(read())
        await eventually(lambda: bot.parts.sender.links.get(self._name) is self._link)
        return self

    async def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        self._protocol.disconnect(self._link)
        await self._reading
        await self._process.wait()
        self._process.stdin.close()


@pytest.fixture
async def sensor(new_bot):
    """`await sensor("clock")`, once the bot has started."""
    started = []

    async def start(name, **env):
        started.append(Running(new_bot, name))
        return await started[-1].start(**env)

    yield start
    for each in started:
        await each.kill()


@pytest.fixture
async def site():
    async with Site() as site:
        yield site
