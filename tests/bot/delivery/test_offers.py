"""Which commands a delivery says that it offers, so that Matrix can spell them with `!`."""

from bot.commands.families import FAMILIES
from tests.fakes.models.provider import Say


def offers(received):
    return received.meta["purrcat.offers"]


async def test_the_bots_own_words_offer_commands_and_a_models_do_not(bot, provider):
    chat = bot.chat
    assert offers(await chat.answer("/nosuchthing")) == ["help"]
    listed = set(offers(await chat.answer("/help")))
    assert listed >= {command.name for command in FAMILIES[0].commands}

    provider.script(*[Say("GET `/status` is taboo.")] * 2)
    assert offers(await chat.answer("Which path?")) == []
    chat.refuses = lambda received: "taboo" in received.text and "no"
    word = await chat.answer("Again?")
    assert offers(word) == ["resend"]
    chat.refuses = lambda received: None
    again = await chat.answer(word.text.split("`")[1])
    assert (again.text, offers(again)) == ("GET `/status` is taboo.", [])


async def test_a_sensors_notice_offers_the_commands_that_it_quotes(bot):
    await bot.chat.ask("/bind")
    notice = [{"type": "text", "text": "Send `/sensor set chat KEY VALUE`, and see /tmp."}]
    params = {"sessionId": "any", "prompt": notice, "_meta": {"purrcat.notice": True}}
    await bot.chat.request("session/prompt", params)
    assert offers(await bot.chat.gets("KEY VALUE")) == ["sensor"]
