"""The real command and the real sensor on a real Synapse, killed while messages flow."""

import asyncio
import re

import psutil

from tests.fakes.bot import eventually
from tests.fakes.matrix.platform import platform

NUMBER = re.compile(r"note-(\d+)")


def noted(request):
    """The model answers with the numbers of all that it has been told since it last spoke."""
    messages = request.body["messages"]
    spoke = max((n for n, each in enumerate(messages) if each["role"] == "assistant"), default=0)
    return "Got " + " ".join(f"note-{n}" for n in NUMBER.findall(str(messages[spoke + 1 :])))


def sensor_of(bot):
    children = psutil.Process(bot.process.pid).children(recursive=True)
    [sensor] = [each for each in children if each.cmdline()[-1].endswith("matrix.py")]
    return sensor


async def test_nothing_is_lost_or_repeated_when_the_service_or_the_sensor_is_killed(
    new_process, provider
):
    async with platform() as matrix:
        relay = matrix.relay
        ann, said = await matrix.person("Ann"), []
        new_process.configure(owners=[f"matrix:{ann.id}"])
        new_process.activate("matrix", enabled=True, env=matrix.env)
        provider.script(*[noted] * 50)
        bot = await new_process.start()
        await eventually(lambda: relay.count("/sync") > 1, seconds=240)
        room = await ann.open(encrypted=True)

        async def say(count):
            for _ in range(count):
                said.append(str(len(said)))
                await ann.say(room, f"note-{said[-1]}")

        async def answered_once_each():
            await ann.sees(room, f"note-{said[-1]}")
            await bot.settled()
            answers = await ann.texts(room)
            assert all(answer.startswith("Got note-") for answer in answers), answers
            assert NUMBER.findall(" ".join(answers)) == said

        # The sensor dies when Synapse has an answer, and the service has no acknowledgement.
        stored = relay.swallow_answer("/send/.*-0$")
        await say(1)
        await eventually(stored.is_set)
        unacknowledged = [call for call in relay.calls if "/send/" in call][-1]
        flow = asyncio.create_task(say(4))
        sensor_of(bot).kill()
        await flow
        await answered_once_each()

        # The service dies in the middle of a turn, and more is said while it is down.
        provider.gate.clear()
        asked = len(provider.requests)
        await say(1)
        await provider.wait_for(asked + 1)
        flow = asyncio.create_task(say(4))
        await bot.kill()
        await flow
        provider.gate.set()
        await bot.start()
        await answered_once_each()

        async def stopped_typing():
            await ann.sync(100)
            return not ann.client.rooms[room].typing_users

        await eventually(stopped_typing)

        # A reply that the server will not take ends in a word.
        relay.answer("/send/", 400, {"errcode": "ORG_EXAMPLE_NEW"}, times=2)
        await ann.say(room, "!help")
        assert "/resend" not in (await ann.sees(room, "`!resend "))["body"]

        # With a third person the room is a group, which knows nothing of the owner's session.
        await ann.client.room_invite(room, (await matrix.person("Ben")).id)
        await ann.say(room, "!allow")
        await ann.sees(room, "Everyone in this group")
        await ann.say(room, "note-99", mention=True)
        await ann.sees(room, "note-99")
        assert NUMBER.findall(provider.requests[-1].raw.decode()) == ["99"]

        assert relay.count(unacknowledged) == 2
        assert relay.count("/login") == 1
        assert matrix.account.password.encode() not in bot.everything_stored()
