"""`/feeds`, within the chat that gives it."""

import asyncio
import re

from bot.commands.automation.alarms import if_no_clock, picker, when
from bot.commands.framework import Chat, command, first_word, folded
from core.alarms.entry import Alarm, time_of_day
from core.alarms.finder import Feed
from core.base.chat import Post, inline
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.workspace.workspace import Workspace

_DAILY = re.compile(r"(?:^|\s)(?:daily|每天)(?:\s*(\d.{0,12}))?$", re.IGNORECASE)
_LINK = re.compile(r"\[[^\]]{0,2000}\]\((\S{1,2000})\)")  # As some messengers send an address.
_SITE = re.compile(r"([\w-]+\.)+(?!opml|xml)[\w-]+(:\d+)?(/|$)", re.IGNORECASE)
_MOST_REASONS = 10


@command("feeds", Text("feeds.about"), args="[add URL [daily HH:MM] | remove NAME]")
async def feeds(chat: Chat, words: str) -> Post:
    verb, rest = first_word(words)
    ours = [a for a in await chat.parts.automation.alarms.list(chat.who.space) if a.feed_url]
    match folded(verb):
        case "add" if rest or chat.blocks or chat.held.files:
            return await _add(chat, ours, rest[:4000])
        case "remove" | "delete" if rest:
            return await _remove(chat, ours, rest)
        case "remove" | "delete" | "list" | "" if not ours:
            return Post(Text("feeds.none"))
        case "remove" | "delete":
            return Post(Text("feeds.which"), picker(ours, "/feeds remove"))
        case "list" | "":
            lines = [_line(chat, alarm) for alarm in ours]
            return Post(Text("config.lines", lines=lines + _warnings(chat, ours)))
    raise Problem(Text("commands.usage", usage=feeds.usage))


async def _add(chat: Chat, ours: list[Alarm], words: str) -> Post:
    automation, who, clock = chat.parts.automation, chat.who, None
    if daily := _DAILY.search(words):
        try:
            words, clock = words[: daily.start()].strip(), time_of_day(daily[1] or "")
        except ValueError:
            raise Problem(Text("feeds.bad_time")) from None
    words = words or next(iter(await chat.files()), "")
    link = _LINK.fullmatch(words)
    found = await _find(chat, link[1] if link else words.strip("<>`"))
    old = next((a for a in ours if [a.feed_url] == [feed.url for feed in found]), None)
    if old and (old.trigger_time != clock if clock else old.schedule):
        return await _reschedule(chat, old, clock)
    wanted = [{"title": f.title, "feed_url": f.url, "trigger_time": clock} for f in found]
    added, refused = await automation.alarms.subscribe(who.turn_role, who.conversation, wanted)
    if len(found) == 1 and refused:
        raise Problem(Text("feeds.not_added", cause=_reason(chat, refused[0][1])))
    await automation.subscriptions.refresh()
    if len(found) == 1:
        lines = [Text("feeds.added", line=_line(chat, added[0]))]
    else:
        lines = [Text("feeds.imported", count=len(added), total=len(found))]
        for feed, why in refused[:_MOST_REASONS]:
            cause = _reason(chat, why)
            lines.append(Text("feeds.skipped", name=inline(feed["title"]), cause=cause))
    return Post(Text("config.lines", lines=lines + _warnings(chat, added)))


async def _reschedule(chat: Chat, old: Alarm, clock: str | None) -> Post:
    automation, who = chat.parts.automation, chat.who
    fields = {"trigger_time": clock, "repeat_rule": "everyday" if clock else "none"}
    new = await automation.alarms.update(who.turn_role, who.conversation, old.id, fields)
    await automation.subscriptions.refresh()
    lines = [Text("feeds.changed", line=_line(chat, new)), *_warnings(chat, [new])]
    return Post(Text("config.lines", lines=lines))


async def _find(chat: Chat, address: str) -> list[Feed]:
    finder, who = chat.parts.automation.finder, chat.who
    if "://" not in address:
        workspace = Workspace(chat.parts.home, who.space, lambda: chat.settings)
        try:
            return await finder.listed_in(await asyncio.to_thread(workspace.read, address))
        except ToolError:
            if not _SITE.match(address):
                raise Problem(Text("feeds.no_file", name=inline(address, 200))) from None
    if len(address.split()) != 1:
        raise Problem(Text("commands.usage", usage=feeds.usage))
    return await finder.at(address, guarded=who.turn_role < Role.OWNER)


async def _remove(chat: Chat, ours: list[Alarm], name: str) -> Post:
    wanted = name.strip("`<>").casefold()
    for alarm in ours:
        if wanted in (each.casefold() for each in (alarm.id, alarm.title, alarm.feed_url or "")):
            await chat.parts.automation.alarms.delete(chat.who.space, alarm.id)
            return Post(Text("feeds.removed", name=inline(alarm.title or alarm.id)))
    return Post(Text("feeds.unknown", name=inline(name)), picker(ours, "/feeds remove"))


def _line(chat: Chat, alarm: Alarm) -> Text:
    how = Text("feeds.as_it_comes") if alarm.active else Text("alarms.paused")
    if alarm.active and alarm.schedule:
        how = Text("feeds.digest", when=when(chat, alarm))
    if chat.parts.automation.subscriptions.is_failing(alarm):
        how = Text("feeds.unwell", how=how)
    return Text("feeds.line", name=inline(alarm.title), url=inline(alarm.feed_url, 200), how=how)


def _warnings(chat: Chat, entries: list[Alarm]) -> list[Text]:
    off = [] if chat.parts.automation.is_on("feeds") or not entries else [Text("feeds.sensor_off")]
    return off + (if_no_clock(chat) if any(alarm.schedule for alarm in entries) else [])


def _reason(chat: Chat, why: Text) -> str:
    """It may quote a feed's title."""
    return inline(why.render(chat.settings.language), 300)


COMMANDS = (feeds,)
