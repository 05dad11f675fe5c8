"""Starting a run from outside a chat's commands: for a sensor, the admin API or an alarm."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic import Field

from bot.commands.parts import Parts
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Meta, Name, WithMeta
from core.base.chat import inline
from core.base.conversation import OWNER_CHAT
from core.base.messages import Json
from core.base.rights import Role
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.harness.runs.records import Actor, Run
from core.store.database import Change
from core.store.inbox import message_key

AskIfLate = Callable[[Sensor, Meta, str], Awaitable[bool]]

THE_OWNER = Actor(Role.OWNER, OWNER_CHAT)


class _Launch(WithMeta):
    graph_name: Name
    inputs: dict[str, Any] | None = Field(None)
    title: Name = ""


async def launch(
    parts: Parts, change: Change, actor: Actor, graph: str, inputs: Mapping[str, Any], title: str
) -> Run:
    run = await parts.runs.start(change, actor, graph, inputs, title=title)
    parts.reports.started(change, run)
    return run


async def launch_task(parts: Parts, ask_if_late: AskIfLate, link: Link, params: object) -> Json:
    """`_purrcat/launch_task`. With a message id in its origin, a repeat starts nothing."""
    given, sensor = _Launch.model_validate(params), link.sensor
    origin, change = given.meta.origin, Change()
    await parts.settings.current()
    who = parts.access.identify(sensor, origin)
    if who.role is Role.STRANGER:
        raise Problem(Text("gateway.stranger"))
    actor = Actor(who.role, who.conversation, who.identity, who.target)
    if who.role is Role.EVENT:
        actor = THE_OWNER if sensor.trusted else Actor(Role.MEMBER, who.conversation)
    key = message_key(sensor.name, origin.chat_id, origin.message_id, "launch")
    async with link.launching:
        if origin.message_id and await parts.inbox.has(key):
            return {"launched": True}
        command = f"/run {given.graph_name} {dump(given.inputs) if given.inputs else ''}"
        if await ask_if_late(sensor, given.meta, command):
            raise Problem(Text("gateway.late_call"))
        try:
            if who.role is Role.EVENT and parts.runs.approval_for(given.graph_name, actor):
                raise Problem(Text("graphs.not_open", graph=inline(given.graph_name)))
            run = await launch(
                parts, change, actor, given.graph_name, given.inputs or {}, given.title
            )
        except Problem as problem:
            if not who.identity:  # There is nobody else to hear of it.
                text = Text("graphs.launch_failed", sensor=sensor.name, cause=problem.text)
                parts.notices.tell_daily(f"{text}", text)
            raise
        if origin.message_id:
            parts.inbox.add_handled(change, key)
        await parts.db.commit(change)
    return {"launched": True, "task_id": run.id}
