from datetime import UTC, datetime, timedelta

from tests.fakes.bot import eventually
from tests.fakes.models.provider import Stall


async def test_stop_does_not_swallow_an_alarm_that_fell_due_in_the_turn(bot, provider, sensor):
    provider.script(Stall())
    await bot.chat.say("think long")
    await provider.wait_for(1)
    due = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    bot.write("core/cron.json", [{"title": "Tea", "at": due}])
    await sensor("clock")
    await eventually(bot.parts.agent.waiting)
    await bot.chat.ask("/stop")
    await bot.chat.gets("⏰ Tea", "dm-owner")


async def test_the_owners_stop_ends_a_heartbeat(bot, provider):
    bot.write("core/GOAL.md", "Watch the kettle")
    provider.script(Stall())
    await bot.chat.ask("/heartbeat now")
    await provider.wait_for(1)
    assert "Nothing is running" in await bot.chat.ask("/stop", "member")
    assert await bot.chat.ask("/stop") == "Stopped."
    await eventually(lambda: provider.active == 0)
