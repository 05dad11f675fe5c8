"""Cron: this chat's alarms and subscriptions."""

import functools
from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from core.alarms.alarms import SCHEDULE, Alarms
from core.alarms.entry import Alarm
from core.alarms.feed_finder import FeedFinder
from core.base.chat import inline
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.net.client import web_address
from core.requests.confirmations import Consequence
from core.tools.arguments import Arguments
from core.tools.tool import Action, Caller, Output

_ACTIVE_LEFT = "active was not applied. To pause or resume it, update with active and nothing else."
_STILL_REPEATS = 'It still repeats. If the person wants that to end, update with repeat_rule "off".'
_CHANGES = {
    "add": "confirmations.alarm_add",
    "update": "confirmations.alarm_update",
    "delete": "confirmations.alarm_delete",
}
_SHOWN_CHARACTERS = 3000

# Gives a graph's own name and these inputs as it takes them, or raises `Problem`.
CheckGraph = Callable[[str, Json], Awaitable[tuple[str, Json]]]


class CronArguments(Arguments):
    action: Literal["list", "add", "update", "delete"]
    name: str | None = None
    id: str | None = None
    description: str | None = Field(None, description="What to do when it rings")
    trigger_time: str | None = Field(None, description="HH:MM")
    repeat_rule: str | None = Field(None, description="everyday, weekly_1 (Mon) to weekly_7, off")
    at: str | None = Field(None, description="ISO date and time")
    cron: str | None = Field(None, description="Five fields")
    every: int | None = Field(None, description="Seconds, at least 60")
    timezone: str | None = Field(None, description="IANA name; default: the user's")
    active: bool | None = None
    feed_url: str | None = Field(
        None, description="RSS/Atom; trigger_time makes a daily digest, repeat_rule off ends it"
    )
    graph_name: str | None = Field(None, description="A graph to run instead")
    inputs: Json | None = None


class CronTool:
    spec = CronArguments.spec(
        "Cron",
        "This chat's alarms and feeds. add takes a name and one schedule: trigger_time (with"
        " repeat_rule), at, cron or every. update and delete take a name or id.",
    )

    def __init__(self, alarms: Alarms, finder: FeedFinder, check_graph: CheckGraph) -> None:
        self._alarms, self._finder, self._check_graph = alarms, finder, check_graph

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("A turn started by an event cannot use Cron. Go on without it.")
        given = CronArguments.parse(arguments)
        if given.action == "list":
            return Action(functools.partial(self._list, caller.space), read_only=True)
        if given.action == "add" or not given.id:
            given.require("name")
        left_out = {"action", "name", "id", "graph_name", "inputs"}
        changed = given.model_dump(exclude=left_out, exclude_none=True)
        # Some models fill in every argument: with a blank, or else with `none`, `false` or `true`.
        rule = (given.repeat_rule or "").strip().casefold()
        is_filled = len(arguments) > len(given.model_fields_set) or (
            rule == "none" and not changed.keys() <= {"trigger_time", "repeat_rule"}
        )
        if rule == "off":
            changed["repeat_rule"] = "none"
        elif rule == "none" and is_filled:
            del changed["repeat_rule"]
        if given.action != "delete":
            try:
                changed |= await self._graph_fields(given, caller.space)
            except Problem as problem:
                raise ToolError(str(problem.text)) from None
        if caller.by_alarm and given.action in ("add", "update") and changed != {"active": False}:
            raise ToolError(
                "A turn that an alarm started cannot set or move alarms. If one is wanted, ask the"
                " person, and set it when they answer."
            )

        async def run() -> Output:
            try:
                return await self._perform(given, changed, caller, is_filled)
            except Problem as problem:
                raise ToolError(str(problem.text)) from None

        return Action(run, consequences=_consequences(given, changed))

    async def _graph_fields(self, given: CronArguments, space: Space) -> Json:
        """Check the graph and its inputs, if either is given, and name them as the file does."""
        graph, inputs = (given.graph_name or "").strip(), given.inputs
        graph = "" if graph.casefold() == "none" else graph
        if given.action == "update" and (graph or inputs):
            old = await self._alarms.find(space, given.id or given.name or "")
            graph = graph or old.graph or ""
            inputs = inputs or (old.task_inputs if graph == old.graph else {})
        if not graph:
            if inputs:
                raise ToolError("inputs are for a graph. Give graph_name too, or leave them out.")
            return {}
        graph, inputs = await self._check_graph(graph, inputs or {})
        return {"task_hook": graph, "task_inputs": inputs}

    async def _list(self, space: Space) -> Output:
        alarms = await self._alarms.list(space)
        text = "\n".join(map(self._describe, alarms)) or "This chat has no alarms or feeds."
        return Output(text, outside=any(alarm.exposed for alarm in alarms))

    async def _perform(
        self, given: CronArguments, fields: Json, caller: Caller, is_filled: bool
    ) -> Output:
        who, by = (caller.role, caller.conversation), caller.author
        name = given.id or given.name or ""
        if given.action == "delete":
            alarm = await self._alarms.delete(caller.space, name, by)
            return Output(f"Deleted [{alarm.id}] {alarm.title}", outside=_is_news(alarm, caller))
        if given.feed_url:
            found = await self._finder.at(given.feed_url, guarded=True, space=caller.space)
            if len(found) > 1:
                raise ToolError("That is a list of feeds. The person can send /feeds add URL.")
            fields |= {"feed_url": found[0].url, "guarded": True}
        if given.action == "add" or (given.id and given.name):
            fields["title"] = given.name
        if caller.exposed and fields.keys() & {"title", "description", "task_inputs"}:
            fields["exposed"] = True
        if given.action == "add":
            fields.pop("active", None)
            alarm, verb = await self._alarms.add(*who, fields, by), "Stored"
        elif not (fields or given.repeat_rule):
            raise ToolError(
                "update needs something to change, such as trigger_time, or active: false."
            )
        else:
            if is_filled and not await self._is_active_meant(caller.space, name, fields):
                fields.pop("active", None)
            alarm, verb = await self._alarms.update(*who, name, fields, by), "Updated"
        lines = [f"{verb} {self._describe(alarm)}"]
        if given.active not in (None, alarm.active):
            lines.append(_ACTIVE_LEFT)
        repeats = alarm.schedule and not alarm.is_one_off
        if repeats and given.repeat_rule and fields.keys() & SCHEDULE <= {"trigger_time"}:
            lines.append(_STILL_REPEATS)
        return Output("\n".join(lines), outside=_is_news(alarm, caller))

    async def _is_active_meant(self, space: Space, name: str, fields: Json) -> bool:
        """Tell whether `active` is the point of an update whose other arguments are filled in:
        nothing else changes, or a new time is to ring."""
        changes = await self._alarms.changes(space, name, fields) - {"active"}
        return not changes or bool(fields.get("active") and changes.intersection(SCHEDULE))

    def _describe(self, alarm: Alarm) -> str:
        parts = [f"feed {alarm.feed_url}"] if alarm.feed_url else []
        if alarm.cron:
            parts.append(f"cron {alarm.cron}")
        elif alarm.every:
            parts.append(f"every {alarm.every} s")
        elif alarm.is_one_off:
            parts.append("once")
        elif alarm.trigger_time:
            parts.append(f"{alarm.repeat_rule} at {alarm.trigger_time}")
        if not alarm.active:
            parts.append("has rung" if alarm.rung else "paused")
        elif due := self._alarms.next_time(alarm):
            parts.append(f"next due {due:%a %F %R} {due.tzinfo}")
        elif alarm.is_one_off:
            parts.append("its time has passed")
        if alarm.graph:
            parts.append(f"runs the graph {alarm.graph} {dump(alarm.task_inputs)[:200]}")
        if alarm.description:
            parts.append(" ".join(alarm.description.split())[:200])
        return f"[{alarm.id}] {alarm.title}: {'; '.join(parts)}"


def _is_news(alarm: Alarm, caller: Caller) -> bool:
    """Tell whether a receipt that quotes this alarm brings outside text into a clean context."""
    return alarm.exposed and not caller.exposed


def _consequences(given: CronArguments, changed: Json) -> tuple[Consequence, ...]:
    details = inline("; ".join(map(str, changed.values())), _SHOWN_CHARACTERS)
    name = inline(given.name or given.id, _SHOWN_CHARACTERS)
    what = Text(_CHANGES[given.action], name=name, details=details and f"({details})")
    if not given.feed_url:
        return (Consequence("lasting", what),)
    url = web_address(given.feed_url if "://" in given.feed_url else f"https://{given.feed_url}")
    return Consequence("lasting", what), Consequence.fetching(str(url), url.raw_host or "")
