"""`/voice`."""

from bot.commands.framework import Chat, command, folded
from bot.gateway.voice_answers import choose_voice, wants_voice
from core.chat import Button, Post
from core.rights import Role
from core.texts import Problem, Text


@command("voice", Text("voice.about"), args="[on|off]")
async def voice(chat: Chat, words: str) -> Post:
    parts, target, word = chat.parts, chat.who.target, folded(words)
    if word not in ("", "on", "off"):
        raise Problem(Text("voice.usage"))
    if word == "on":
        await parts.supervisor.refresh()
        if not parts.supervisor.enabled_with("speech"):
            is_owner = chat.who.role is Role.OWNER
            raise Problem(Text("voice.needs_sensor" if is_owner else "voice.needs_owner"))
    if word:
        choose_voice(parts.marks, chat.change, target, on=word == "on")
    if word == "on" or (not word and await wants_voice(parts.marks, target)):
        return Post(Text("voice.is_on"), (Button(Text("voice.turn_off"), "/voice off"),))
    return Post(Text("voice.is_off"), (Button(Text("voice.turn_on"), "/voice on"),))


COMMANDS = (voice,)
