"""`/heartbeat`."""

from bot.commands.alarms import if_no_clock
from bot.commands.framework import Chat, command, folded
from core.chat import Button, Post
from core.rights import Role
from core.texts import Problem, Text


@command("heartbeat", Text("heartbeat.about"), args="on|off|now", role=Role.OWNER, private=True)
async def heartbeat(chat: Chat, words: str) -> Post:
    heart, wish = chat.parts.senses.heartbeat, folded(words)
    if wish == "now":
        await heart.beat(chat.change, chat.who.target)
        return Post(Text("heartbeat.begun"))
    if wish == "on":
        await heart.file.edit(lambda data: data.update(active=True))
    elif wish == "off":
        await heart.switch_off()
    elif wish:
        raise Problem(Text("commands.usage", usage=heartbeat.usage))
    pulse = await heart.file.current()
    now = Button(Text("heartbeat.button_now"), "/heartbeat now")
    if not pulse.active:
        return Post(
            Text("heartbeat.off"), (Button(Text("heartbeat.button_on"), "/heartbeat on"), now)
        )
    state = Text(
        "heartbeat.on",
        minutes=round(pulse.interval / 60, 2),
        quiet="–".join(pulse.quiet_hours) if pulse.quiet_hours else Text("heartbeat.never_quiet"),
        spent=await heart.spent_today(),
        budget=pulse.daily_token_budget,
    )
    off = Button(Text("heartbeat.button_off"), "/heartbeat off")
    lines = [each for each in (state, await heart.hindrance(), *if_no_clock(chat)) if each]
    return Post(Text("config.lines", lines=lines), (off, now))


COMMANDS = (heartbeat,)
