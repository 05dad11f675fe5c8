"""`/cron`: lists and deletes alarms and schedules graphs, within the chat that gives it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.commands.automation.graph_words import GraphWords
from bot.commands.automation.schedules import typed_schedule
from bot.commands.framework import Chat, WrongWords, command, first_word, folded
from bot.sensor_host.supervisor import Supervisor
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.harness.definition.inputs import stored_inputs
from core.requests.previews import Inert

MOST_BUTTONS = 20


@dataclass(frozen=True)
class CronCommand:
    alarms: Alarms
    supervisor: Supervisor
    graph_words: GraphWords

    @command("cron", Text("alarms.about"), args="[add SCHEDULE GRAPH [key=value ...] | delete ID]")
    async def cron(self, chat: Chat, words: str) -> Post:
        alarms, (verb, name) = self.alarms, first_word(words)
        if folded(verb) == "add":
            return await self._add(chat, name)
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

    async def _add(self, chat: Chat, words: str) -> Post:
        who, (schedule, rest) = chat.who, typed_schedule(words)
        if not rest:
            raise Problem(Text("alarms.which_graph"))
        graph, typed = await self.graph_words.read(chat, rest)
        inputs = stored_inputs(graph, typed)
        entry = schedule | {"title": graph.name, "task_hook": graph.name, "task_inputs": inputs}
        added, refused = await self.alarms.add_all(who.role, who.conversation, [entry], chat.author)
        if refused:
            raise Problem(refused[0][1])
        lines = [Text("alarms.added"), _line(self.alarms, added[0])]
        warnings = [*self.graph_words.if_closed(chat, graph), *if_no_clock(self.supervisor)]
        return Post(Text.lines([*lines, *warnings]))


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
