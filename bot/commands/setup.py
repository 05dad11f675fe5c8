"""`/soul` and `/skills`: the persona, and the list of skills."""

from dataclasses import dataclass

from bot.commands.framework import Chat, at_most, folded, owner_command
from core.base.chat import Post, fenced, inline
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

    @owner_command("soul", Text("setup.about_soul"), args="[TEXT]")
    async def soul(self, chat: Chat, words: str) -> Post:
        file = self.paradigms.soul
        earlier = await file.current()
        if folded(words) in ("", "show", "查看"):
            return Post(Text("setup.soul", text=fenced(earlier)))
        await file.rewrite(lambda _: f"{chat.secrets.mask(words)}\n")
        return Post(Text("setup.soul_replaced", earlier=fenced(earlier)))

    @owner_command("skills", Text("setup.about_skills"))
    async def list_skills(self, chat: Chat, words: str) -> Post:
        await self.skills.refresh()
        skills = (await self.skills.current()).values()
        found = [f"- **{inline(each.name)}**: {inline(each.description, 120)}" for each in skills]
        faults = [Text("setup.fault", fault=fault) for fault in self.skills.faults.values()]
        lines = [*at_most(_MOST_LISTED, found), *faults[:_MOST_LISTED]]
        if not lines:
            return Post(Text("setup.no_skills", folder=self.home.root / "skills"))
        return Post(Text("setup.skills", lines=lines))
