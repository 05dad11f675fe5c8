"""The calls by which a sensor does what a command would: stop, switch, or start a run."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from bot.access.people import Access
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.gateway.intake import Intake
from bot.operations.switching import ParadigmSwitcher
from bot.run_reports.reports import Reports
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Name, WithMeta
from core.agent.agent import Agent
from core.base.chat import Post, inline
from core.base.messages import Json
from core.base.rights import Role
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.settings import Settings
from core.harness.runs.operations import Runs
from core.harness.runs.records import THE_OWNER, Actor
from core.store.database import Change, Database
from core.store.inbox import Inbox, message_key
from core.store.sessions import Sessions


class _SetMode(WithMeta):
    mode_id: str = Field(alias="modeId", max_length=300)


class _Launch(WithMeta):
    graph_name: Name
    inputs: dict[str, Any] | None = None
    title: Name = ""


@dataclass(frozen=True)
class Controls:
    settings: JsonFile[Settings]
    db: Database
    inbox: Inbox
    sessions: Sessions
    access: Access
    replies: Replies
    notices: Notices
    intake: Intake
    agent: Agent
    switcher: ParadigmSwitcher
    runs: Runs
    reports: Reports

    async def set_mode(self, link: Link, params: object) -> Json:
        """`session/set_mode`: switch the paradigm."""
        wanted, change = _SetMode.model_validate(params), Change()
        who = self.access.require_known(link.sensor, wanted.meta.origin)
        await self.intake.require_timely(link.sensor, wanted.meta, f"/paradigm {wanted.mode_id}")
        if notes := (await self.switcher.switch_for(change, who, wanted.mode_id)).notes:
            self.replies.send(change, who.target, Post(Text.lines(notes)))
        await self.db.commit(change)
        return {}

    async def cancel(self, link: Link, params: object) -> Json:
        """`session/cancel`: stop the turn."""
        meta = WithMeta.model_validate(params).meta
        await self.intake.require_timely(link.sensor, meta, "/stop")
        who = self.access.identify(link.sensor, meta.origin)
        if who.role is not Role.STRANGER:
            await self.agent.stop_for(who.conversation, who.role, who.identity)
        return {}

    async def launch_task(self, link: Link, params: object) -> Json:
        """`_purrcat/launch_task`: start a run. With a message id, a repeat starts nothing."""
        given, sensor = _Launch.model_validate(params), link.sensor
        graph, inputs = given.graph_name, given.inputs or {}
        origin, change = given.meta.origin, Change()
        await self.settings.current()
        who = self.access.require_known(sensor, origin)
        actor = Actor(who.role, who.conversation, who.identity, who.target)
        if who.role is Role.EVENT:
            actor = THE_OWNER if sensor.trusted else Actor(Role.MEMBER, who.conversation)
        key = message_key(sensor.name, origin.chat_id, origin.message_id, "launch")
        async with link.launching:
            if origin.message_id and await self.inbox.has(key):
                return {"launched": True}
            command = f"/run {graph} {dump(inputs) if inputs else ''}"
            await self.intake.require_timely(sensor, given.meta, command)
            try:
                if who.role is Role.EVENT and self.runs.needs_approval(graph, actor):
                    raise Problem(Text("graphs.not_open", graph=inline(graph)))
                run = await self.runs.start(change, actor, graph, inputs, title=given.title)
            except Problem as problem:
                if not who.identity:  # There is nobody else to hear of it.
                    text = Text("graphs.launch_failed", sensor=sensor.name, cause=problem.text)
                    self.notices.tell_daily(f"{text}", text)
                raise
            self.reports.started(change, run)
            if origin.message_id:
                self.inbox.add_handled(change, key)
            await self.db.commit(change)
        return {"launched": True, "task_id": run.id}
