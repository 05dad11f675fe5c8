"""Commands that list, show and switch paradigms, and trace their hooks."""

from dataclasses import dataclass

from bot.commands.framework import Chat, command, first_word, folded
from bot.market.requirements import install_command
from bot.operations.switching import ParadigmSwitcher
from core.agent.agent import Agent
from core.agent.hooks import Fired
from core.agent.markup import clipped
from core.base.chat import Button, Post, fenced, inline
from core.base.texts import Problem, Text
from core.paradigm.actions import LONGEST_WHY
from core.paradigm.library import DEFAULT, Entry, Paradigms

_MOST_LISTED = 30
_MOST_TRACED = 60
_SHOWN_BYTES = 16_000


@dataclass(frozen=True)
class ParadigmCommands:
    paradigms: Paradigms
    switcher: ParadigmSwitcher
    agent: Agent

    @command("paradigms", Text("paradigms.about_paradigms"))
    async def list_paradigms(self, chat: Chat, words: str) -> Post:
        return await self._picker(chat, "/paradigm")

    @command("paradigm", Text("paradigms.about_paradigm"), args="[NAME] | show NAME")
    async def paradigm(self, chat: Chat, words: str) -> Post:
        first, rest = first_word(words)
        is_a_name = folded(words) in map(folded, self.paradigms.names())
        if folded(first) == "show" and not is_a_name:
            return await (self._show(chat, rest) if rest else self._picker(chat, "/paradigm show"))
        if not words:
            return await self._picker(chat, "/paradigm")
        done = await self.switcher.switch_for(chat.change, chat.who, folded(words))
        lines = [Text("paradigms.switched", name=inline(done.name)), *done.notes]
        buttons = (Button(each.id[:24], install_command(each)) for each in done.missing[:10])
        return Post(Text.lines(lines), tuple(buttons))

    @command("trace", Text("paradigms.about_trace"))
    async def trace(self, chat: Chat, words: str) -> Post:
        turn = await self.agent.latest_turn(await chat.session())
        if turn is None:
            return Post(Text("paradigms.no_turn"))
        name = inline(turn.paradigm or DEFAULT)
        if not turn.trace:
            return Post(Text("paradigms.no_hooks", name=name))
        lines = [_fired(each) for each in turn.trace]
        if (more := len(lines) - _MOST_TRACED) > 0:
            lines[_MOST_TRACED // 2 : -_MOST_TRACED // 2] = [Text("paradigms.more", count=more)]
        return Post(Text("paradigms.trace", name=name, replays=turn.replays, lines=lines))

    async def _show(self, chat: Chat, name: str) -> Post:
        entry = await self.paradigms.find(folded(name))
        if entry.version is None:
            raise Problem(Text("config.not_in_use", fault=entry.problem, file=inline(entry.name)))
        source = clipped(chat.secrets.mask(entry.version.source).strip(), _SHOWN_BYTES)
        lines = [f"**{inline(entry.name)}**", fenced(source, "yaml"), *entry.version.warnings]
        if entry.problem:
            lines.append(Text("config.previous_kept", fault=entry.problem, file=inline(entry.name)))
        return Post(Text.lines(lines))

    async def _picker(self, chat: Chat, action: str) -> Post:
        every = await self.paradigms.entries()
        entries, session = every[:_MOST_LISTED], await chat.session()
        active = session.paradigm_in_use(chat.settings) or DEFAULT
        lines = [_listed(chat, entry, active) for entry in entries]
        if len(every) > len(entries):
            lines.append(Text("paradigms.more", count=len(every) - len(entries)))
        buttons = (
            Button(each.name[:24], f"{action} {each.name}") for each in entries if each.version
        )
        return Post(Text("paradigms.list", lines=lines), tuple(buttons))


def _listed(chat: Chat, entry: Entry, active: str) -> Text:
    about: Text | str = Text("paradigms.broken")
    if entry.version:
        about = inline(entry.version.paradigm.described(chat.language), 160)
    mark = Text("paradigms.in_use") if entry.name == active else ""
    about = about and Text("paradigms.described", about=about)
    return Text("paradigms.listed", name=inline(entry.name), mark=mark, about=about)


def _fired(fired: Fired) -> Text:
    result = Text("paradigms.passed") if fired.passed else Text("paradigms.failed")
    why = Text("paradigms.why", why=inline(fired.error, LONGEST_WHY)) if fired.error else ""
    gave = Text("paradigms.gave", text=inline(fired.injected, 200)) if fired.injected else ""
    where = {"stage": fired.stage, "epoch": fired.epoch, "hook": inline(fired.hook, 100)}
    return Text("paradigms.fired", result=result, why=why, gave=gave, **where)
