import time

from core.base.conversation import DirectChat
from tests.fakes.bot import CAPABLE
from tests.fakes.models.provider import echo


async def is_let_in(messenger, *who, **more):
    receipt = await messenger.say("/status", *who, **more)
    return receipt["accepted"]


async def test_an_organisation_is_those_whom_its_sensor_vouches_for(new_bot, provider):
    provider.default = echo
    work = new_bot.add_sensor("work", capabilities=CAPABLE | {"organisation": True})
    bot = await new_bot.start()
    assert not await is_let_in(work, "ann", colleague=True)
    await bot.chat.ask("/allow Work：*")
    assert await is_let_in(work, "ann", colleague=True)
    assert not await is_let_in(work, "guest")
    assert not await is_let_in(work, "ann", "club", colleague=True)
    assert "Ann `work:ann`" in await bot.chat.ask("/users")

    for name in ("Ann", "work:bob"):
        await bot.chat.ask(f"/revoke {name}")
    assert not any([await is_let_in(work, name, colleague=True) for name in ("ann", "bob")])
    assert bot.parts.destinations.find(DirectChat("work:ann")) is None
    assert (await bot.chat.answer("/allow")).commands == ["/allow work:ann", "/allow work:bob"]
    await bot.chat.ask("/allow ann")
    assert bot.parts.destinations.find(DirectChat("work:ann")).target.chat_id == "dm-ann"

    # An account elsewhere does not outlast its person's place in the organisation.
    bot.configure(linked={"chat:home": "work:ann"})
    assert await is_let_in(bot.chat, "home")
    await bot.stop()
    bot.rows("UPDATE chats SET body = json_set(body, '$.used', ?)", time.time() - 31 * 86400)
    await bot.start()
    assert not await is_let_in(bot.chat, "home")
    assert await is_let_in(work, "ann", colleague=True) and await is_let_in(bot.chat, "home")

    await bot.chat.ask("/revoke work:*")
    assert not await is_let_in(work, "ann", colleague=True)
    await bot.close()


async def test_a_platform_without_an_organisation_is_refused(bot):
    for words in ("/allow chat:*", "/config members add chat:*"):
        assert "chat has no organisation" in await bot.chat.ask(words)
    assert "no sensor called slack" in await bot.chat.ask("/allow slack:*")
    assert bot.read("settings.json")["members"] == ["chat:member"]
    bot.configure(members=["chat:*"])
    await bot.chat.gets("The entry lets nobody in", "dm-owner")
    assert not await is_let_in(bot.chat, "ann", colleague=True)
