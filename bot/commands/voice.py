"""`/voice`: turns spoken answers on or off in a chat."""

from dataclasses import dataclass

from bot.commands.framework import Chat, command, folded
from bot.media.voice_answers import choose_voice, wants_voice
from bot.sensor_host.supervisor import Supervisor
from core.base.chat import Button, Post
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.store.key_values import KeyValues


@dataclass(frozen=True)
class VoiceCommand:
    key_values: KeyValues
    supervisor: Supervisor

    @command("voice", Text("voice.about"), args="[on|off]")
    async def voice(self, chat: Chat, words: str) -> Post:
        target, word = chat.who.target, folded(words)
        if word not in ("", "on", "off"):
            raise Problem(Text("voice.usage"))
        is_on = word == "on" or (not word and await wants_voice(self.key_values, target))
        turn_off = Button(Text("voice.turn_off"), "/voice off")
        await chat.patiently(self.supervisor.refresh())
        if word != "off" and not self.supervisor.enabled_with("speech"):
            advice = Text("voice.nothing_speaks" if is_on and not word else "voice.needs_sensor")
            if chat.who.role is not Role.OWNER:
                advice = Text("voice.needs_owner")
            if word:
                raise Problem(advice)
            return Post(advice, (turn_off,) if is_on else ())
        if word:
            choose_voice(self.key_values, chat.change, target, on=word == "on")
        if is_on:
            return Post(Text("voice.is_on"), (turn_off,))
        return Post(Text("voice.is_off"), (Button(Text("voice.turn_on"), "/voice on"),))
