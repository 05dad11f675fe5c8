"""`/help`: lists the commands that are open to this person here, or explains one."""

from bot.commands.framework import Chat, command, folded
from bot.sensor_protocol.manifest import TERMINAL
from core.base.chat import Post, inline
from core.base.texts import Problem, Text


class HelpCommand:
    @command("help", Text("conversation.about_help"), args="[command]")
    async def help(self, chat: Chat, words: str) -> Post:
        if name := folded(words).lstrip("/"):
            found = chat.commands.by_name.get(name) or chat.commands.nearest(name)
            if found is None:
                raise Problem(Text("commands.unknown", name=inline(name, 32)))
            return Post(Text("conversation.help_one", usage=found.usage, about=found.about))
        families = []
        for family in chat.commands.families:
            lines = [
                Text("conversation.help_line", usage=each.usage, about=each.about)
                for each in family.commands
                if each.is_open_to(chat.who)
            ]
            if lines:
                families.append(Text("conversation.help_family", title=family.title, lines=lines))
        if chat.who.target.sensor == TERMINAL:
            families.append(Text("conversation.help_terminal"))
        return Post(Text("conversation.help", families=families))
