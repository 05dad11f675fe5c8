"""`/cron`: lists and deletes alarms, within the chat that gives it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.commands.framework import Chat, WrongWords, command, first_word, folded
from bot.sensor_host.supervisor import Supervisor
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.base.chat import Button, Post, inline
from core.base.texts import Text
from core.requests.previews import Inert

MOST_BUTTONS = 20


@dataclass(frozen=True)
class CronCommand:
    alarms: Alarms
    supervisor: Supervisor

    @command("cron", Text("alarms.about"), args="[delete ID]")
    async def cron(self, chat: Chat, words: str) -> Post:
        alarms, (verb, name) = self.alarms, first_word(words)
        if verb and folded(verb) not in ("delete", "remove", "list"):
            raise WrongWords
        if name and folded(verb) != "list":
            gone = await alarms.delete(chat.who.space, name.strip("`"), chat.author)
            return Post(Text("alarms.deleted", name=inline(gone.title or gone.id)))
        entries = [alarm for alarm in await alarms.list(chat.who.space) if alarm.schedule]
        if not entries:
            return Post(Text("alarms.none"))
        times = {alarm.id: alarms.next_time(alarm) for alarm in entries}
        entries.sort(key=lambda a: due.timestamp() if (due := times[a.id]) else float("inf"))
        lines = [_line(alarms, alarm) for alarm in entries]
        buttons = () if folded(verb) in ("", "list") else picker(entries, "/cron delete")
        return Post(Text.lines([*lines, *if_no_clock(self.supervisor)]), buttons)


def _line(alarms: Alarms, alarm: Alarm) -> Text:
    rule: Text | str = ""
    if alarm.cron:
        rule = Text("alarms.by_cron", cron=alarm.cron)
    elif alarm.every:
        rule = Text("alarms.by_interval", seconds=alarm.every)
    elif alarm.repeat_rule != "none":
        rule = Text("alarms.daily" if alarm.repeat_rule == "everyday" else "alarms.weekly")
    graph = Text("alarms.runs_graph", graph=inline(alarm.graph)) if alarm.graph else ""
    name, time = inline(alarm.title), when(alarms, alarm)
    line = Text("alarms.line", id=alarm.id, name=name, when=time, rule=rule, graph=graph)
    return Inert(line) if alarm.exposed else line


def when(alarms: Alarms, alarm: Alarm) -> Text:
    if not alarm.active:
        return Text("alarms.rung" if alarm.rung else "alarms.paused")
    if (due := alarms.next_time(alarm)) is None:
        return Text("alarms.passed")
    time = f"{due:%Y-%m-%d %H:%M} {due.tzinfo}"
    return Text("alarms.once" if alarm.is_one_off else "alarms.next", time=time)


def picker(entries: Sequence[Alarm], words: str) -> tuple[Button, ...]:
    return tuple(Button(a.title[:24] or a.id, f"{words} {a.id}") for a in entries[:MOST_BUTTONS])


def if_no_clock(supervisor: Supervisor) -> list[Text]:
    """Warn that nothing will ring, if no clock is enabled."""
    return [] if supervisor.enabled_with("schedule") else [Text("alarms.clock_off")]
