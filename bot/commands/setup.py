"""`/soul` and `/skills`: the persona, and the list of skills."""

from dataclasses import dataclass

from bot.commands.framework import Chat, command, folded
from core.base.chat import Post, fenced, inline
from core.base.rights import Role
from core.base.texts import Text
from core.config.home import Home
from core.paradigm.library import Paradigms
from core.tools.skills import Skills

_MOST_LISTED = 100


@dataclass(frozen=True)
class SetupCommands:
    paradigms: Paradigms
    skills: Skills
    home: Home

    @command("soul", Text("setup.about_soul"), args="[TEXT]", role=Role.OWNER, private=True)
    async def soul(self, chat: Chat, words: str) -> Post:
        file = self.paradigms.soul
        earlier = await file.current()
        if folded(words) in ("", "show", "查看"):
            return Post(Text("setup.soul", text=fenced(earlier)))
        await file.rewrite(lambda _: f"{chat.secrets.mask(words)}\n")
        return Post(Text("setup.soul_replaced", earlier=fenced(earlier)))

    @command("skills", Text("setup.about_skills"), role=Role.OWNER, private=True)
    async def list_skills(self, chat: Chat, words: str) -> Post:
        library = self.skills
        await library.refresh()
        found = list((await library.current()).values())
        lines: list[Text | str] = [
            f"- **{inline(skill.name)}**: {inline(skill.description, 120)}"
            for skill in found[:_MOST_LISTED]
        ]
        if len(found) > _MOST_LISTED:
            lines.append(Text("setup.more", count=len(found) - _MOST_LISTED))
        lines += [Text("setup.fault", fault=fault) for fault in library.faults.values()][
            :_MOST_LISTED
        ]
        if not lines:
            return Post(Text("setup.no_skills", folder=self.home.root / "skills"))
        return Post(Text("setup.skills", lines=lines))
