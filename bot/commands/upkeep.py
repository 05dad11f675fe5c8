"""`/reload` and `/audit`."""

import functools
import re
from dataclasses import dataclass
from datetime import datetime

from bot.access.chats import Chats
from bot.access.participants import Participants
from bot.commands.framework import Chat, WrongWords, admin_command, folded, owner_command
from bot.commands.people.names import Names
from bot.delivery.directory import named
from bot.operations.reloading import Reloader
from bot.sensor_host.supervisor import Supervisor
from core.base.chat import Button, Post, inline
from core.base.texts import Text
from core.store.audit import decisions
from core.store.database import Database

_MOST_FAULTS = 20
_PAGE = 15
_IDENTITY = re.compile(r"(?:\A|(?<=\bin )|(?<=\bfor ))[\w-]{1,64}:\S{1,300}\Z")


@dataclass(frozen=True)
class UpkeepCommands:
    reloader: Reloader
    db: Database
    supervisor: Supervisor
    chats: Chats
    participants: Participants

    @owner_command("reload", Text("upkeep.about_reload"), args="[sensors]")
    async def reload(self, chat: Chat, words: str) -> Post:
        if folded(words) not in ("", "sensor", "sensors", "all", "传感器"):
            raise WrongWords
        done = await chat.patiently(self.reloader.reload())
        lines = [Text("upkeep.reloaded", files=", ".join(done.files), **done.counts)]
        if done.faults:
            shown = [Text("upkeep.item", text=fault) for fault in done.faults[:_MOST_FAULTS]]
            lines.append(Text("upkeep.broken", count=len(done.faults), lines=shown))
        if words:
            return Post(Text.lines([*lines, self._restart_sensors(chat)]))
        button = Button(Text("upkeep.restart_sensors"), "/reload sensors")
        return Post(Text.lines(lines), (button,))

    @admin_command("audit", Text("upkeep.about_audit"), args="[WORDS]", private=True)
    async def audit(self, chat: Chat, words: str) -> Post:
        names = Names(self.chats, await self.participants.of(None))
        meant = names.fitting([*chat.settings.groups, *self.chats.peers(), *names.in_groups], words)
        found = await decisions(
            self.db, _PAGE + 1, words[:200], about=meant[:_PAGE], as_admin=chat.who.is_admin
        )
        if not found:
            return Post(Text("upkeep.no_such_decision" if words else "upkeep.no_decisions"))
        lines: list[Text | str] = []
        for each in found[:_PAGE]:
            when = datetime.fromtimestamp(each.at, chat.settings.zone)
            who, subject = (inline(_with_name(names, e), 160) for e in (each.who, each.subject))
            what = f"{who} **{inline(each.action)}** {subject}"
            detail = inline(_with_name(names, each.detail).replace("```", ""), 160)
            lines.append(f"- {when:%Y-%m-%d %H:%M} {what}{f': {detail}' if detail else ''}")
        if len(found) > _PAGE:
            lines.append(Text("upkeep.more_decisions"))
        return Post(Text("upkeep.decisions", lines=lines))

    def _restart_sensors(self, chat: Chat) -> Text:
        """Restart them after the commit, so that the one that sent this command finds it done."""
        if self.supervisor.problem:
            return Text("upkeep.sensors_run_on")
        names = [each.name for each in self.supervisor.states() if each.state != "disabled"]
        for name in names:
            chat.change.then(functools.partial(self.supervisor.restart_soon, name))
        return Text("upkeep.sensors_restart", count=len(names))


def _with_name(names: Names, words: str) -> str:
    """Name the chat or person whose identity the words are, or end with after "in" or "for"."""
    return _IDENTITY.sub(lambda found: named(names.of(found[0]), found[0]), words)
