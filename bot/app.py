"""Builds and wires the service. Nothing else does."""

import asyncio
import contextlib
import functools
import logging
import secrets as randomness
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bot import bundled
from bot.admin.server import AdminServer
from bot.commands.families import FAMILIES
from bot.commands.framework import Commands
from bot.gateway.access import Access
from bot.gateway.chats import Chats
from bot.gateway.courier import Courier
from bot.gateway.intake import Intake
from bot.gateway.manifests import ACTIVATION_FILE, Activation, Sensor
from bot.gateway.notices import Notices
from bot.gateway.pairing import Pairing
from bot.gateway.protocol import Protocol
from bot.gateway.questions import Questions
from bot.gateway.replies import Replies
from bot.gateway.supervisor import Supervisor
from bot.gateway.voice_answers import VoiceAnswers
from bot.graphs.launching import launch_task
from bot.graphs.progress import Cards
from bot.graphs.reports import Reports
from bot.logs import logging_to
from bot.parts import Parts
from bot.senses.audiences import Bell
from bot.senses.heartbeat import Heartbeat
from bot.senses.news import News
from bot.senses.places import Places
from bot.senses.ringing import Ringer, Triggers
from bot.senses.senses import Senses
from bot.senses.subscriptions import Subscriptions
from bot.senses.timetable import Source, Timetable
from bot.tenancy import Tenancy
from core.agent.agent import Agent
from core.agent.approvals import Approvals
from core.agent.engine import Engine
from core.agent.sessions import Session, Sessions
from core.agent.toolbox import Toolbox
from core.alarms.alarms import Alarms
from core.alarms.finder import Finder
from core.alarms.heartbeat import Pulse
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import M, fold_keys
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.agents import Agents
from core.harness.catalogue import NodeTypes
from core.harness.context import Services
from core.harness.library import Graphs
from core.harness.runner import LocalRunner
from core.harness.runs import Runs
from core.harness.workshop import Workshop
from core.memory.memory import Memory
from core.models.config import ModelsConfig
from core.models.images import Images
from core.models.roster import Roster
from core.paradigm.library import Paradigms
from core.sandbox.sandboxes import Sandboxes
from core.store.database import Change, Database
from core.store.inbox import Inbox, Input
from core.store.marks import Marks
from core.store.outbox import Outbox
from core.store.usage import Ledger
from core.texts import Problem, Text
from core.tools.authoring import Authoring
from core.tools.bash import Bash
from core.tools.call_mcp import CallMcp
from core.tools.control import FinishTask, YieldToHuman
from core.tools.cron import CronTool
from core.tools.fetch import Fetch
from core.tools.files.rules import FileRules
from core.tools.files.tool import FileSystem
from core.tools.mcp.config import McpConfig
from core.tools.mcp.servers import McpServers
from core.tools.memo import MemoTool
from core.tools.search import Search
from core.tools.skills import Skills
from core.tools.task import TaskTool
from core.tools.tool import Tool
from core.tools.vision import Vision
from core.tools.web.client import WebClient
from core.tools.web.reader import Reader
from core.tools.web.searcher import Searcher

log = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Service:
    parts: Parts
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
        tenancy, secrets = Tenancy(home), Secrets()
        stack.enter_context(tenancy.held())
        stack.enter_context(logging_to(home, secrets, console=console))
        after_crash = tenancy.was_abandoned
        db = await Database.open(home.database)
        stack.push_async_callback(db.close)
        parts, chores = await _assemble(stack, home, secrets, db)

        commands = Commands(FAMILIES)
        intake = Intake(parts, commands)
        await intake.voice_notes.start()
        voice_answers = VoiceAnswers(parts, intake.voice_notes.speech)
        parts.replies.on_answer.append(voice_answers.offer)
        protocol = Protocol(parts, intake)
        protocol.methods["_purrcat/launch_task"] = functools.partial(launch_task, parts)
        protocol.methods |= parts.senses.methods(protocol.methods["session/prompt"])
        protocol.on_connect.append(parts.senses.greet)
        admin, address = AdminServer(parts, protocol), parts.settings.value.admin
        stack.push_async_callback(admin.close)
        url = await admin.listen(*((address.host, address.port) if sensors else ("127.0.0.1", 0)))
        tenancy.announce(url, admin.terminal_token)
        stack.callback(tenancy.leave)

        stack.push_async_callback(protocol.close)
        stack.push_async_callback(parts.supervisor.close)
        await parts.supervisor.start(protocol if sensors else None, after_crash=after_crash)
        for chore in chores:
            await chore()
        stack.push_async_callback(voice_answers.close)
        stack.push_async_callback(parts.agent.close)
        stack.push_async_callback(intake.voice_notes.close)
        await parts.agent.start(after_crash=after_crash)
        for part in (parts.cards, parts.runs):
            stack.push_async_callback(part.close)
            await part.resume()
        stack.push_async_callback(_cancel, asyncio.create_task(_repeat(1, chores)))
        stack.push_async_callback(_cancel, asyncio.create_task(_repeat(1, parts.senses.chores)))
        stack.push_async_callback(
            _cancel, asyncio.create_task(_repeat(60, [parts.memory.catch_up]))
        )
        parts.notices.starting, admin.ready = False, True
        yield Service(parts, commands, protocol, admin, url)


async def _assemble(
    stack: contextlib.AsyncExitStack, home: Home, secrets: Secrets, db: Database
) -> tuple[Parts, list[Chore]]:
    """The parts, and the chores that take up what people edit."""
    notices: Notices | None = None
    early: list[Text] = []

    def report(text: Text) -> None:
        (notices.report if notices else early.append)(text)

    def settings() -> Settings:
        return settings_file.value

    def submit(change: Change, session: Session, item: Input) -> None:
        agent.submit(change, session, item)

    def file(name: str, model: type[M]) -> JsonFile[M]:
        return JsonFile(home, name, model, report, lambda: settings().limits.bounds)

    settings_file = file("settings.json", Settings)
    await _read_settings(settings_file)

    inbox, marks, ledger, sessions = Inbox(db), Marks(db), Ledger(db, settings), Sessions(db)
    chats, courier = Chats(db), Courier(db, Outbox(db))
    await chats.start()
    await courier.start()
    sensors: dict[str, Sensor] = {}
    questions = Questions(marks)
    await questions.start()
    replies = Replies(home, settings, secrets, sensors, chats, sessions, courier, submit)
    notices = Notices(db, marks, replies)
    stack.push_async_callback(notices.close)
    activation = file(ACTIVATION_FILE, Activation)
    supervisor = Supervisor(home, activation, settings, secrets, notices, sensors)

    model_file = file("model.json", ModelsConfig)
    models = Roster(model_file, secrets, report=report)
    memory = Memory(db, home, settings, report, models.embed)
    skills = Skills(home, report, settings)
    mcp = McpServers(file("mcp_config.json", McpConfig), settings, secrets, report, home)
    sandboxes, web = Sandboxes(home, settings, secrets), WebClient(settings)
    for part in (models, mcp, sandboxes):
        stack.push_async_callback(part.close)
    rules = file("file.json", FileRules)
    bash, files = Bash(sandboxes, home), FileSystem(home, settings, rules)
    search = Search(Searcher(web, settings, secrets), skills, mcp, memory.recall)
    fetch = Fetch(Reader(web, settings), skills, mcp)
    node_types = NodeTypes(home, report, settings)
    graphs = Graphs(home, bundled.GRAPHS, node_types, settings, report)
    cards = Cards(db, marks, courier, replies, sensors, lambda: runs)
    reports = Reports(home, settings, sessions, replies, cards, submit)
    authoring, vision = Authoring(graphs, node_types, settings), Vision(files, models, db, ledger)
    alarms, finder = Alarms(home, settings, report), Finder(settings)
    tools: list[Tool] = [
        *(bash, files, fetch, search),
        *(CronTool(alarms, finder), MemoTool(memory, db), CallMcp(mcp)),
        TaskTool(db, graphs, lambda: runs, reports.started, authoring, vision),
        *(YieldToHuman(), FinishTask()),
    ]
    paradigms = Paradigms(home, settings, report, memory, skills, mcp, bash, files, search)

    approvals = Approvals(db, settings, replies)
    await approvals.start()
    bell = Bell(replies)
    toolbox = Toolbox(tools, home, settings, secrets)
    engine = Engine(
        settings, db, inbox, sessions, ledger, models, paradigms, toolbox, approvals, bell
    )
    agent: Agent = Agent(engine)

    images = Images(model_file, secrets, web)
    services = Services(home, settings, secrets, files, fetch, bash, sandboxes, images)
    runner = LocalRunner(node_types, services, lambda *action: runs.authorise(*action))
    stack.push_async_callback(runner.close)
    agents = Agents(home, engine, agent, models, paradigms)
    runs: Runs = Runs(
        Workshop(settings, secrets, db, node_types, graphs, runner, agents, approvals, reports)
    )

    access, links = Access(settings_file), courier.links
    places = Places(settings, sensors, chats, sessions, replies, agent)
    news = News(engine, agent, alarms, places)
    ringer = Ringer(settings, report, alarms, places, bell, news, runs)
    pulse = file("core/heartbeat.json", Pulse)
    heartbeat = Heartbeat(home, pulse, engine, agent, marks, notices, places)
    sources: dict[str, Source] = {"alarm": ringer.slots, "heartbeat": heartbeat.slots}
    sources["trigger"] = Triggers(engine, paradigms, places, ringer).slots
    timetable = Timetable(db, inbox, links, sources)
    feeds = Subscriptions(
        settings,
        secrets,
        (db, inbox, marks),
        (supervisor, sensors, links),
        *(alarms, finder, places, news),
    )
    senses = Senses(access, sensors, alarms, finder, timetable, ringer, heartbeat, feeds, news)

    async def follow_settings() -> None:
        current = await settings_file.current()
        for secret in (current.admin.token, current.search.api_key):
            with contextlib.suppress(Problem):  # Whoever uses it says that it is not set.
                secrets.resolve(secret, settings_file.name)
        while early:
            report(early.pop(0))

    parts = Parts(
        *(home, settings_file, secrets, db, inbox, marks, ledger, sessions, engine, agent),
        *(approvals, models, paradigms, memory, skills, mcp, sandboxes, access),
        *(Pairing(db), chats, courier, replies, notices, supervisor),
        *(questions, node_types, graphs, runs, reports, cards),
        senses=senses,
    )
    chores: list[Chore] = [follow_settings, models.refresh, rules.current, skills.refresh]
    return parts, [*chores, mcp.refresh, supervisor.refresh]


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


async def _repeat(seconds: float, chores: Sequence[Chore]) -> None:
    while True:
        await asyncio.sleep(seconds)
        for chore in chores:
            try:
                await chore()
            except Exception:
                log.exception("A background chore failed")


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
