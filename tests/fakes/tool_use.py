"""A turn in which the stand-in model calls tools."""

import asyncio

from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say


def questions(bot):
    """The requests for a confirmation that the chat has had."""
    return [each for each in bot.chat.received if any("/confirm" in c for c in each.commands)]


async def answering(bot, receipt, seen, button=0, who=()):
    """Wait for a prompt's answers, and press a button of each question after the first `seen`."""
    ending = asyncio.ensure_future(bot.chat.answers_to(receipt))
    while await eventually(lambda n=seen: ending.done() or len(questions(bot)) > n):
        if ending.done():
            break
        await bot.chat.ask(questions(bot)[seen].commands[button], *who)
        seen += 1
    return await ending


async def use(bot, tool, sender="owner", /, **arguments):
    """Have the model call a tool, confirm that if asked, and return the result as it is sent."""
    bot.provider.script(Say(calls=[(tool, arguments)]), "Done.")
    seen = len(questions(bot))
    answers = await answering(bot, await bot.chat.say("Go on.", sender), seen, who=[sender])
    assert [each.text for each in answers if each.file is None][-1] == "Done."
    messages = bot.provider.requests[-1].body["messages"]
    return next(each for each in reversed(messages) if each["role"] == "tool")["content"]


async def call_mcp(bot, server, tool, sender="owner", /, **arguments):
    given = {"server_name": server, "tool_name": tool, "arguments": arguments}
    return await use(bot, "CallMCP", sender, **given)
