"""Builds and wires the service. Nothing else does."""

import contextlib
import dataclasses
import functools
import os
import secrets as randomness
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from bot import bundled
from bot.access.chats import Chats
from bot.access.pairing import Pairing
from bot.access.people import Access
from bot.admin.server import AdminServer
from bot.automation.alarms.firing import AlarmFiring
from bot.automation.alarms.timetable import Source, Timetable
from bot.automation.alarms.triggers import Triggers
from bot.automation.automation import Automation
from bot.automation.destinations import Destinations
from bot.automation.feeds.news import News
from bot.automation.feeds.subscriptions import Subscriptions
from bot.automation.heartbeat.heartbeat import Heartbeat
from bot.automation.heartbeat.rounds import Rounds
from bot.commands.families import FAMILIES
from bot.commands.framework import Commands
from bot.commands.late import LATE_COMMAND
from bot.commands.parts import Parts
from bot.commands.questions import COMMAND_QUESTION, CommandQuestions
from bot.delivery.directory import Directory
from bot.delivery.event_reports import EventReports
from bot.delivery.notices import Notices
from bot.delivery.refusals import Refusals
from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.gateway.intake import Intake
from bot.gateway.launching import launch_task
from bot.gateway.rpc import Protocol
from bot.market.atomic_update import AtomicUpdates
from bot.market.installs import Installs
from bot.market.jobs import INSTALL_QUESTION
from bot.market.records import Records
from bot.market.requirements import Requirements
from bot.market.services import InstallServices
from bot.media.held_messages import HeldMessages
from bot.media.speech import Speech
from bot.media.voice_answers import VoiceAnswers
from bot.operations.configuring.editing import ConfigEditor
from bot.operations.reloading import Reloader
from bot.operations.retention import Retention
from bot.operations.retired_models import RetirementNotices
from bot.operations.switching import ParadigmSwitcher
from bot.run_reports.progress import Cards
from bot.run_reports.reports import Reports
from bot.sensor_host.supervisor import Supervisor
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import ACTIVATION_FILE, Activation, Sensor
from bot.service.home_lock import HomeLock
from bot.service.logs import logging_to
from bot.service.periodic import PeriodicJob, repeating
from core.agent.agent import Agent
from core.agent.engine import Engine
from core.agent.profile import Profile, always
from core.agent.toolbox import Toolbox
from core.alarms.alarms import Alarms
from core.alarms.finder import Finder
from core.alarms.heartbeat import Pulse
from core.base.conversation import (
    PEOPLES_CHATS,
    FeedReading,
    HeartbeatRounds,
    NodeWork,
    SensorEvents,
)
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import M, fold_keys
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.agent_node.profile import NodeProfiles
from core.harness.agent_node.sessions import Agents
from core.harness.context import Services
from core.harness.definition.library import Graphs
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.executors import Executors
from core.harness.execution.runner import LocalRunner
from core.harness.node_types.registry import NodeTypes
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.runs.operations import Runs
from core.harness.runs.questions import RUN_QUESTION
from core.harness.runs.store import RunStore
from core.harness.tool.authoring import Authoring
from core.harness.tool.task import TaskTool
from core.memory.memory import Memory
from core.models.config import ModelsConfig
from core.models.images import Images
from core.models.registry import ModelRegistry
from core.net.client import WebClient
from core.paradigm.library import Paradigms
from core.requests.approvals import APPROVAL, Approvals
from core.requests.request import RequestKind
from core.requests.requests import Requests
from core.sandbox.sandboxes import Sandboxes
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.key_values import KeyValues
from core.store.outbox import Outbox
from core.store.sessions import Sessions
from core.store.usage import Ledger
from core.tools.bash import Bash
from core.tools.call_mcp import CallMcp
from core.tools.control import FinishTask, YieldToHuman
from core.tools.cron import CronTool
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.mcp.config import McpConfig
from core.tools.mcp.servers import McpServers
from core.tools.memo import MemoTool
from core.tools.search import Search
from core.tools.skills import Skills
from core.tools.tool import Tool
from core.tools.vision import Vision
from core.tools.web.reader import Reader
from core.tools.web.searcher import Searcher
from core.workspace.rules import FileRules

_REQUEST_KINDS: list[RequestKind[Any]] = [
    APPROVAL,
    COMMAND_QUESTION,
    LATE_COMMAND,
    INSTALL_QUESTION,
    RUN_QUESTION,
]


@dataclass(frozen=True)
class Service:
    parts: Parts
    speech: Speech
    retention: Retention
    commands: Commands
    protocol: Protocol
    admin: AdminServer
    url: str


def prepare_home(home: Home) -> None:
    try:
        home.fill_from(bundled.HOME_TEMPLATE)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}"
        raise Problem(Text("service.bad_home", home=home.root, cause=cause)) from None


@contextlib.asynccontextmanager
async def running(
    home: Home, *, sensors: bool = True, console: bool = False
) -> AsyncIterator[Service]:
    """Without `sensors` the service is a guest, for one question: it takes any free port."""
    async with contextlib.AsyncExitStack() as stack:
        prepare_home(home)
        home_lock, secrets = HomeLock(home), Secrets()
        stack.enter_context(home_lock.held())
        stack.enter_context(logging_to(home, secrets, console=console))
        after_crash = home_lock.was_abandoned
        db = await Database.open(home.database)
        stack.push_async_callback(db.close)
        parts, jobs = await _assemble(stack, home, secrets, db)

        commands = Commands(FAMILIES)
        speech = Speech(parts.settings, parts.models, parts.supervisor, parts.sender)
        intake = Intake(parts, commands, _held_messages(parts, speech))
        await intake.held_messages.start()
        await intake.late.withdraw_forgotten()
        voice_answers = VoiceAnswers(speech, db, parts.key_values, parts.sender, parts.notices)
        retention = Retention(
            home,
            parts.settings,
            db,
            parts.key_values,
            parts.sessions,
            parts.supervisor,
            parts.sender,
        )
        parts.replies.on_answer.append(voice_answers.offer)
        protocol = _protocol(parts, intake)
        admin, address = AdminServer(parts, protocol), parts.settings.value.admin
        stack.push_async_callback(admin.close)
        # The image says where to listen, so that its homes stay on loopback when moved elsewhere.
        host = os.environ.get("PURRCAT_ADMIN_HOST") or address.host
        url = await admin.listen(*((host, address.port) if sensors else ("127.0.0.1", 0)))
        home_lock.announce(url, admin.terminal_token)
        stack.callback(home_lock.leave)

        # They close in reverse: what makes work before what does it, and the sensors last.
        for part in (
            *(protocol, parts.supervisor, voice_answers, parts.agent),
            *(intake.held_messages, parts.cards, parts.executors, parts.installs),
        ):
            stack.push_async_callback(part.close)
        await parts.installs.resume(after_crash=after_crash)  # Before any command can come.
        await parts.supervisor.start(protocol if sensors else None, after_crash=after_crash)
        for job in jobs:
            await job()
        await parts.agent.start(after_crash=after_crash)
        await parts.cards.resume()
        await parts.executors.resume()
        upkeep: list[PeriodicJob] = [parts.memory.catch_up, retention.tidy]
        jobs.append(parts.installs.run_due)
        retired: list[PeriodicJob] = [RetirementNotices(parts.models, parts.notices).check]
        for seconds, each in ((1, jobs), (1, parts.automation.jobs), (1, retired), (60, upkeep)):
            await stack.enter_async_context(repeating(seconds, each))
        await stack.enter_async_context(repeating(1, [parts.requests.expire_due]))
        parts.notices.mark_started()
        admin.ready = True
        yield Service(parts, speech, retention, commands, protocol, admin, url)


def _held_messages(parts: Parts, speech: Speech) -> HeldMessages:
    store = parts.db, parts.inbox, parts.sessions
    return HeldMessages(
        parts.home,
        parts.settings,
        parts.secrets,
        *store,
        speech,
        parts.replies,
        parts.notices,
    )


def _protocol(parts: Parts, intake: Intake) -> Protocol:
    protocol = Protocol(parts, intake)
    protocol.methods["_purrcat/launch_task"] = functools.partial(
        launch_task, parts, intake.ask_if_late
    )
    protocol.methods |= parts.automation.methods(protocol.methods["session/prompt"])
    protocol.on_connect.append(parts.automation.greet)
    return protocol


async def _assemble(
    stack: contextlib.AsyncExitStack, home: Home, secrets: Secrets, db: Database
) -> tuple[Parts, list[PeriodicJob]]:
    """The parts, and the periodic jobs that take up what people edit."""
    wiring = _Wiring(home, secrets, db)
    await wiring.updates.recover()
    await _read_settings(wiring.settings_file)
    wiring.gateway()
    wiring.abilities()
    wiring.the_agent()
    wiring.harness()
    parts = wiring.parts(wiring.automation())
    for part in (
        parts.sender,
        parts.notices,
        parts.models,
        parts.mcp,
        parts.sandboxes,
        wiring.runner,
    ):
        stack.push_async_callback(part.close)
    for stored in (parts.chats, parts.sender, parts.requests):
        await stored.start()
    jobs: list[PeriodicJob] = [wiring.follow_settings, parts.models.refresh, wiring.rules.current]
    return parts, [*jobs, parts.skills.refresh, parts.mcp.refresh, parts.supervisor.refresh]


class _Wiring:
    """Each step builds on those before it, and reaches a later part only through a function."""

    agent: Agent

    def __init__(self, home: Home, secrets: Secrets, db: Database) -> None:
        self.home, self.secrets, self.db = home, secrets, db
        self.inbox, self.key_values, self.sessions = Inbox(db), KeyValues(db), Sessions(db)
        self.ledger, self.updates = (
            Ledger(db, self.settings),
            AtomicUpdates(home, db, self.key_values),
        )
        self.requests = Requests(db, _REQUEST_KINDS)
        self.json_files: dict[str, JsonFile[Any]] = {}
        self.settings_file = self.file("settings.json", Settings)
        self._early: list[Text] | None = []  # Reports made before the owner's chats are known.

    def settings(self) -> Settings:
        return self.settings_file.value

    def file(self, name: str, model: type[M]) -> JsonFile[M]:
        file = JsonFile(self.home, name, model, self.report, lambda: self.settings().limits.bounds)
        self.json_files[name] = file
        return file

    def report(self, text: Text) -> None:
        (self.notices.report if self._early is None else self._early.append)(text)

    async def follow_settings(self) -> None:
        current = await self.settings_file.current()
        for secret in (current.admin.token, current.search.api_key):
            with contextlib.suppress(Problem):  # Whoever uses it says that it is not set.
                self.secrets.resolve(secret, self.settings_file.name)
        early, self._early = self._early, None
        for text in early or ():
            self.report(text)

    def gateway(self) -> None:
        home, settings, secrets, db = self.home, self.settings, self.secrets, self.db
        self.sensors: dict[str, Sensor] = {}
        self.access = Access(self.settings_file)
        self.chats, links = Chats(db), dict[str, Link]()
        directory = Directory(settings, self.sensors, links, self.chats)
        self.sender = Sender(db, Outbox(db), links, Refusals(settings, secrets, directory))
        self.replies = Replies(
            home,
            settings,
            secrets,
            self.sensors,
            self.chats,
            directory,
            self.sender,
            self.inbox,
        )
        self.notices: Notices = Notices(
            db, self.key_values, self.replies, self.sender, self.ledger.today
        )
        db.on_failure.append(self.notices.tell_store_failure)
        activation = self.file(ACTIVATION_FILE, Activation)
        self.supervisor = Supervisor(
            home,
            activation,
            settings,
            secrets,
            self.notices,
            self.sensors,
            Records(db).written_variables,
        )

    def abilities(self) -> None:
        home, settings, secrets, report = self.home, self.settings, self.secrets, self.report
        model_file, web = self.file("model.json", ModelsConfig), WebClient(settings)
        self.models = ModelRegistry(model_file, secrets, report=report)
        self.images = Images(model_file, secrets, web)
        self.memory = Memory(self.db, home, settings, report, self.models.embed)
        self.skills = Skills(home, report, settings)
        servers = self.file("mcp_config.json", McpConfig)
        self.mcp = McpServers(servers, settings, secrets, report, home)
        self.sandboxes = Sandboxes(home, settings, secrets)
        self.rules = self.file("file.json", FileRules)
        self.bash, self.files = Bash(self.sandboxes, home), FileSystem(home, settings, self.rules)
        self.fetch = Fetch(Reader(web, settings), self.skills, self.mcp)
        searcher = Searcher(web, settings, secrets)
        self.search = Search(searcher, self.skills, self.mcp, self.memory.recall)
        self.alarms, self.finder = Alarms(home, settings, report), Finder(settings)
        self.node_types = NodeTypes(home, report, settings)
        self.graphs = Graphs(home, bundled.GRAPHS, self.node_types, settings, report)

    def the_agent(self) -> None:
        home, settings, db = self.home, self.settings, self.db
        self.run_store = RunStore(db, self.node_types)
        self.runs = Runs(
            settings, self.secrets, self.run_store, self.node_types, self.graphs, self.requests
        )
        self.cards = Cards(db, self.key_values, self.sender, self.replies, self.runs)
        self.reports = Reports(home, settings, self.sessions, self.replies, self.cards, self.inbox)
        authoring = Authoring(self.graphs, self.node_types, settings)
        vision = Vision(self.files, self.models, db, self.ledger)
        tools: list[Tool] = [
            *(self.bash, self.files, self.fetch, self.search),
            *(CronTool(self.alarms, self.finder), MemoTool(self.memory, db), CallMcp(self.mcp)),
            TaskTool(db, self.graphs, self.runs, self.reports.started, authoring, vision),
            *(YieldToHuman(), FinishTask()),
        ]
        sources, hands = (self.memory, self.skills, self.mcp), (self.bash, self.files, self.search)
        self.paradigms = Paradigms(home, settings, self.report, *sources, *hands)
        self.approvals = Approvals(db, self.requests, settings, self.replies)
        engine = self.engine = Engine(
            settings, db, self.inbox, self.sessions, self.ledger, self.approvals, self.replies
        )
        chat = self.chat = Profile(
            self.models, self.paradigms, Toolbox(tools, home, settings, self.secrets), self.replies
        )
        events = dataclasses.replace(
            chat,
            audience=EventReports(self.replies, self.inbox, self.sessions),
            largest_window=24_000,
            outlasts_outage=True,
        )
        self.destinations = Destinations(
            settings, self.sensors, self.chats, self.sessions, self.replies, self.inbox
        )
        self.news = News(engine, events, self.alarms, self.destinations)
        self.pulse = self.file("core/heartbeat.json", Pulse)
        self.rounds = Rounds(
            self.pulse, engine, chat, self.key_values, self.notices, self.destinations
        )
        self.nodes = NodeProfiles(home, engine, chat, self.models, self.paradigms)
        self.agent = Agent(
            engine,
            {
                **dict.fromkeys(PEOPLES_CHATS, always(chat)),
                SensorEvents: always(events),
                FeedReading: self.news.profile,
                HeartbeatRounds: always(self.rounds.profile),
                NodeWork: self.nodes.profile,
            },
        )

    def harness(self) -> None:
        home, settings, secrets = self.home, self.settings, self.secrets
        hands = self.files, self.fetch, self.bash, self.sandboxes, self.images
        services = Services(home, settings, secrets, *hands)
        self.runner = LocalRunner(self.node_types, services)
        self.executors = Executors(
            Dependencies(
                settings=settings,
                secrets=secrets,
                db=self.db,
                types=self.node_types,
                store=self.run_store,
                runner=self.runner,
                waits={AGENT: Agents(home, self.engine, self.agent, self.models, self.nodes)},
                requests=self.requests,
                approvals=self.approvals,
                watcher=self.reports,
            )
        )

    def automation(self) -> Automation:
        settings, engine, agent, alarms = self.settings, self.engine, self.agent, self.alarms
        sensors, links = self.sensors, self.sender.links
        destinations, news = self.destinations, self.news
        firing = AlarmFiring(settings, self.report, alarms, destinations, news, self.runs)
        heartbeat = Heartbeat(self.home, self.pulse, engine, agent, self.rounds)
        sources: dict[str, Source] = {"alarm": firing.slots, "heartbeat": heartbeat.slots}
        sources["trigger"] = Triggers(
            settings, self.sessions, self.paradigms, destinations, firing
        ).slots
        timetable = Timetable(self.db, self.inbox, links, sources)
        store, gateway = (self.db, self.inbox, self.key_values), (self.supervisor, sensors, links)
        feeds = Subscriptions(
            settings, self.secrets, store, gateway, alarms, self.finder, destinations, news
        )
        return Automation(sensors, alarms, self.finder, timetable, firing, heartbeat, feeds, news)

    def parts(self, automation: Automation) -> Parts:
        home, settings, files = self.home, self.settings_file, self.json_files
        skills, mcp, graphs, paradigms = self.skills, self.mcp, self.graphs, self.paradigms
        requirements = Requirements(skills, mcp, paradigms, graphs, self.supervisor)
        for_installs = InstallServices(
            home,
            settings,
            files,
            self.secrets,
            self.db,
            self.supervisor,
            mcp,
            skills,
            graphs,
            paradigms,
            requirements,
        )
        reloader = Reloader(
            files,
            self.models,
            paradigms,
            graphs,
            self.node_types,
            skills,
            mcp,
            self.supervisor,
            self.alarms,
        )
        return Parts(
            home=self.home,
            settings=self.settings_file,
            files=self.json_files,
            secrets=self.secrets,
            db=self.db,
            inbox=self.inbox,
            key_values=self.key_values,
            ledger=self.ledger,
            sessions=self.sessions,
            engine=self.engine,
            toolbox=self.chat.toolbox,
            nodes=self.nodes,
            agent=self.agent,
            requests=self.requests,
            approvals=self.approvals,
            models=self.models,
            paradigms=self.paradigms,
            memory=self.memory,
            skills=self.skills,
            mcp=self.mcp,
            sandboxes=self.sandboxes,
            access=self.access,
            pairing=Pairing(self.db),
            chats=self.chats,
            sender=self.sender,
            replies=self.replies,
            notices=self.notices,
            supervisor=self.supervisor,
            questions=CommandQuestions(self.requests),
            node_types=self.node_types,
            graphs=self.graphs,
            runs=self.runs,
            executors=self.executors,
            reports=self.reports,
            cards=self.cards,
            automation=automation,
            installs=Installs(
                for_installs, self.updates, self.requests, self.replies, self.notices
            ),
            config=ConfigEditor(home, settings, files, self.secrets, self.models),
            reloader=reloader,
            switcher=ParadigmSwitcher(paradigms, self.sessions, requirements),
        )


async def _read_settings(file: JsonFile[Settings]) -> None:
    """The one file that the service cannot start without: it says who the owner is."""

    def add_token(data: dict[str, Any]) -> None:
        token = randomness.token_urlsafe(24)
        data["admin"] = fold_keys(data.get("admin", {}), ["token"]) | {"token": token}

    settings = await file.current()
    if file.problem:
        raise Problem(file.problem)
    if not settings.admin.token:
        await file.edit(add_token)
    file.essential = True
