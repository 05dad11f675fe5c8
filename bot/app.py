"""Builds and wires the service. Nothing else does."""

import asyncio
import contextlib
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
from bot.gateway.replies import Replies
from bot.gateway.supervisor import Supervisor
from bot.logs import logging_to
from bot.parts import Parts
from bot.tenancy import Tenancy
from core.agent.agent import Agent
from core.agent.approvals import Approvals
from core.agent.engine import Engine
from core.agent.sessions import Sessions
from core.agent.toolbox import Toolbox
from core.alarms.alarms import Alarms
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import M, fold_keys
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.memory.memory import Memory
from core.models.config import ModelsConfig
from core.models.roster import Roster
from core.paradigm.library import Paradigms
from core.sandbox.sandboxes import Sandboxes
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.marks import Marks
from core.store.outbox import Outbox
from core.store.usage import Ledger
from core.texts import Problem, Text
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
from core.tools.tool import Tool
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
        protocol = Protocol(parts, Intake(parts, commands))
        admin, address = AdminServer(parts, protocol), parts.settings.value.admin
        stack.push_async_callback(admin.close)
        url = await admin.listen(*((address.host, address.port) if sensors else ("127.0.0.1", 0)))
        tenancy.announce(url)
        stack.callback(tenancy.leave)

        stack.push_async_callback(protocol.close)
        stack.push_async_callback(parts.supervisor.close)
        await parts.supervisor.start(protocol if sensors else None, after_crash=after_crash)
        for chore in chores:
            await chore()
        stack.push_async_callback(parts.agent.close)
        await parts.agent.start(after_crash=after_crash)
        stack.push_async_callback(_cancel, asyncio.create_task(_repeat(1, chores)))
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

    def file(name: str, model: type[M]) -> JsonFile[M]:
        return JsonFile(home, name, model, report, lambda: settings().limits.bounds)

    settings_file = file("settings.json", Settings)
    await _read_settings(settings_file)

    inbox, marks, ledger, sessions = Inbox(db), Marks(db), Ledger(db, settings), Sessions(db)
    chats, courier = Chats(db), Courier(db, Outbox(db))
    await chats.start()
    await courier.start()
    sensors: dict[str, Sensor] = {}
    replies = Replies(
        *(home, settings, secrets, sensors, chats, sessions, courier),
        submit=lambda change, session, item: agent.submit(change, session, item),
    )
    notices = Notices(db, marks, replies)
    stack.push_async_callback(notices.close)
    activation = file(ACTIVATION_FILE, Activation)
    supervisor = Supervisor(home, activation, settings, secrets, notices, sensors)

    models = Roster(file("model.json", ModelsConfig), secrets)
    memory, skills = (
        Memory(db, home, settings, report, models.embed),
        Skills(home, report, settings),
    )
    mcp = McpServers(file("mcp_config.json", McpConfig), settings, secrets, report, home)
    sandboxes, web = Sandboxes(home, settings, secrets), WebClient(settings)
    for part in (models, mcp, sandboxes):
        stack.push_async_callback(part.close)
    rules = file("file.json", FileRules)
    bash, files = Bash(sandboxes, home), FileSystem(home, settings, rules)
    search = Search(Searcher(web, settings, secrets), skills, mcp, memory.recall)
    tools: list[Tool] = [
        *(bash, files, Fetch(Reader(web, settings), skills, mcp), search),
        *(CronTool(Alarms(home, settings, report)), MemoTool(memory, db), CallMcp(mcp)),
        *(YieldToHuman(), FinishTask()),
    ]
    paradigms = Paradigms(home, settings, report, memory, skills, mcp, bash, files, search)

    approvals = Approvals(db, settings, replies)
    await approvals.start()
    toolbox = Toolbox(tools, home, settings, secrets)
    engine = Engine(
        settings, db, inbox, sessions, ledger, models, paradigms, toolbox, approvals, replies
    )
    agent: Agent = Agent(engine)

    async def follow_settings() -> None:
        current = await settings_file.current()
        for secret in (current.admin.token, current.search.api_key):
            with contextlib.suppress(Problem):  # Whoever uses it says that it is not set.
                secrets.resolve(secret, settings_file.name)
        while early:
            report(early.pop(0))

    parts = Parts(
        *(home, settings_file, secrets, db, inbox, marks, ledger, sessions, engine, agent),
        *(approvals, models, paradigms, memory, skills, mcp, sandboxes, Access(settings_file)),
        *(Pairing(db), chats, courier, replies, notices, supervisor),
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
