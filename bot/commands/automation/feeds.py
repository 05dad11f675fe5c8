"""`/feeds`: lists, adds and removes feeds, within the chat that gives it."""

import asyncio
import re
from dataclasses import dataclass

from bot.automation.feeds.subscriptions import Subscriptions
from bot.commands.automation.alarms import if_no_clock, picker, when
from bot.commands.framework import Chat, WrongWords, command, first_word, folded
from bot.sensor_host.supervisor import Supervisor
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm, time_of_day
from core.alarms.feed_finder import Feed, FeedFinder
from core.base.chat import Post, inline
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Problem, Text

_DAILY = re.compile(r"(?:^|\s)(?:daily|每天)(?:\s*(\d.{0,12}))?$", re.IGNORECASE)
_LINK = re.compile(r"\[[^\]]{0,2000}\]\((\S{1,2000})\)")  # As some messengers send an address.
_SITE = re.compile(r"([\w-]+\.)+(?!opml|xml)[\w-]+(:\d+)?(/|$)", re.IGNORECASE)
_MOST_REASONS = 10


@dataclass(frozen=True)
class FeedsCommand:
    alarms: Alarms
    subscriptions: Subscriptions
    finder: FeedFinder
    supervisor: Supervisor

    @command("feeds", Text("feeds.about"), args="[add URL [daily HH:MM] | remove NAME]")
    async def feeds(self, chat: Chat, words: str) -> Post:
        verb, rest = first_word(words)
        if folded(verb) == "add" and (rest or chat.blocks or chat.held.files):
            return await self._add(chat, rest[:4000])
        await chat.step_aside()  # So that it comes after an `add` that is under way.
        ours = await self._ours(chat)
        match folded(verb):
            case "remove" | "delete" if rest:
                return await self._remove(chat, ours, rest)
            case "remove" | "delete" | "list" | "" if not ours:
                return Post(Text("feeds.none"))
            case "remove" | "delete":
                return Post(Text("feeds.which"), picker(ours, "/feeds remove"))
            case "list" | "":
                lines = [self._line(alarm) for alarm in ours]
                return Post(Text.lines(lines + self._warnings(ours)))
        raise WrongWords

    async def _ours(self, chat: Chat) -> list[Alarm]:
        return [alarm for alarm in await self.alarms.list(chat.who.space) if alarm.feed_url]

    async def _add(self, chat: Chat, words: str) -> Post:
        who, clock = chat.who, None
        if daily := _DAILY.search(words):
            try:
                words, clock = words[: daily.start()].strip(), time_of_day(daily[1] or "")
            except ValueError:
                raise Problem(Text("feeds.bad_time")) from None
        words = words or next(iter(await chat.files()), "")
        link = _LINK.fullmatch(words)
        found = await self._find(chat, link[1] if link else words.strip("<>`"))
        ours = await self._ours(chat)
        old = next((a for a in ours if [a.feed_url] == [feed.url for feed in found]), None)
        if old and (old.trigger_time != clock if clock else old.schedule):
            return await self._reschedule(chat, old, clock)
        wanted = [{"title": f.title, "feed_url": f.url, "trigger_time": clock} for f in found]
        added, refused = await self.alarms.add_all(
            who.turn_role, who.conversation, wanted, chat.author
        )
        if len(found) == 1 and refused:
            raise Problem(Text("feeds.not_added", cause=_reason(chat, refused[0][1])))
        await self.subscriptions.refresh()
        if len(found) == 1:
            lines = [Text("feeds.added", line=self._line(added[0]))]
        else:
            lines = [Text("feeds.imported", count=len(added), total=len(found))]
            for feed, why in refused[:_MOST_REASONS]:
                cause = _reason(chat, why)
                lines.append(Text("feeds.skipped", name=inline(feed["title"]), cause=cause))
        return Post(Text.lines(lines + self._warnings(added)))

    async def _reschedule(self, chat: Chat, old: Alarm, clock: str | None) -> Post:
        who = chat.who
        fields = {"trigger_time": clock, "repeat_rule": "everyday" if clock else "none"}
        new = await self.alarms.update(who.turn_role, who.conversation, old.id, fields, chat.author)
        await self.subscriptions.refresh()
        lines = [Text("feeds.changed", line=self._line(new)), *self._warnings([new])]
        return Post(Text.lines(lines))

    async def _find(self, chat: Chat, address: str) -> list[Feed]:
        finder, who = self.finder, chat.who
        if "://" not in address:
            try:
                content = await asyncio.to_thread(chat.workspace.read, address)
                return await chat.patiently(finder.listed_in(content))
            except ToolError:
                if not _SITE.match(address):
                    raise Problem(Text("feeds.no_file", name=inline(address, 200))) from None
        if len(address.split()) != 1:
            raise WrongWords
        await chat.step_aside()
        return await finder.at(address, guarded=who.turn_role < Role.OWNER, space=who.space)

    async def _remove(self, chat: Chat, ours: list[Alarm], name: str) -> Post:
        wanted = name.strip("`<>").casefold()
        for alarm in ours:
            if wanted in map(str.casefold, (alarm.id, alarm.title, alarm.feed_url or "")):
                await self.alarms.delete(chat.who.space, alarm.id, chat.author)
                return Post(Text("feeds.removed", name=inline(alarm.title or alarm.id)))
        return Post(Text("feeds.unknown", name=inline(name)), picker(ours, "/feeds remove"))

    def _line(self, alarm: Alarm) -> Text:
        how = Text("feeds.as_it_comes") if alarm.active else Text("alarms.paused")
        if alarm.active and alarm.schedule:
            how = Text("feeds.digest", when=when(self.alarms, alarm))
        if self.subscriptions.is_failing(alarm):
            how = Text("feeds.unwell", how=how)
        name, url = inline(alarm.title), inline(alarm.feed_url, 200)
        return Text("feeds.line", name=name, url=url, how=how)

    def _warnings(self, entries: list[Alarm]) -> list[Text]:
        warnings = if_no_clock(self.supervisor) if any(each.schedule for each in entries) else []
        if entries and not self.supervisor.enabled_with("feeds"):
            return [Text("feeds.sensor_off"), *warnings]
        return warnings


def _reason(chat: Chat, why: Text) -> str:
    """Put a reason, which may quote a feed's title, as one line of plain text."""
    return inline(why.render(chat.language), 300)
