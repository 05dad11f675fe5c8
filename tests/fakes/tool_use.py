"""A turn in which the stand-in model calls one tool."""

from tests.fakes.models.provider import Say


async def use(bot, tool, sender="owner", /, **arguments):
    """Have the model call a tool, and return the result as the model is sent it."""
    bot.provider.script(Say(calls=[(tool, arguments)]), "Done.")
    assert await bot.chat.ask("Go on.", sender) == "Done."
    messages = bot.provider.requests[-1].body["messages"]
    return next(each for each in reversed(messages) if each["role"] == "tool")["content"]


async def call_mcp(bot, server, tool, sender="owner", /, **arguments):
    given = {"server_name": server, "tool_name": tool, "arguments": arguments}
    return await use(bot, "CallMCP", sender, **given)
