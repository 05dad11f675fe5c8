"""Builds, starts and stops the service. Nothing else does.

Each module here builds one layer from those before it, and hands every part only what it uses.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass

from bot import bundled
from bot.app.abilities import Abilities
from bot.app.interface import Interface
from bot.app.messaging import Messaging
from bot.app.operations import Operations
from bot.app.storage import Storage
from bot.app.work import Work
from bot.service.home_lock import HomeLock
from bot.service.logs import logging_to
from bot.service.periodic import PeriodicJob, repeat
from core.base.shares import Size
from core.base.tasks import background
from core.base.texts import Problem, Text
from core.base.threads import SharedThreads
from core.config.home import Home
from core.config.secrets import Secrets
from core.store.database import Database

_THREADS = Size(total=24, reserve=8, per_chat=6, per_speaker=3)


@dataclass(frozen=True)
class Service:
    """A running service: its layers from the bottom up, and the admin API's address."""

    storage: Storage
    messaging: Messaging
    abilities: Abilities
    work: Work
    operations: Operations
    interface: Interface
    url: str


def prepare_home(home: Home) -> None:
    """Give a home whatever it lacks of the template."""
    try:
        home.fill_from(bundled.HOME_TEMPLATE)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}"
        raise Problem(Text("service.bad_home", home=home.root, cause=cause)) from None


@contextlib.asynccontextmanager
async def running(
    home: Home, *, sensors: bool = True, console: bool = False
) -> AsyncIterator[Service]:
    """Run the service. Without `sensors` it is there for one question, and takes any free port."""
    async with contextlib.AsyncExitStack() as stack:
        asyncio.get_running_loop().set_default_executor(SharedThreads(_THREADS, "worker"))
        prepare_home(home)
        home_lock, secrets = HomeLock(home), Secrets()
        stack.enter_context(home_lock.held())
        stack.enter_context(logging_to(home, secrets, console=console))
        after_crash = home_lock.was_abandoned
        db = await Database.open(home.database)
        stack.push_async_callback(db.close)

        storage = Storage(home, secrets, db)
        await storage.open()
        messaging, abilities = Messaging(storage), Abilities(storage)
        messaging.replies.libraries = abilities.libraries
        work = Work(storage, messaging, abilities)
        operations = Operations(storage, messaging, abilities)
        interface = Interface(storage, messaging, abilities, work, operations)

        # Parts close in reverse: what makes work before what does it, and then what those use.
        for used in (
            *(messaging.sender, messaging.notices, abilities.models, abilities.embedding.local),
            abilities.libraries,
            *(abilities.mcp, abilities.sandboxes, work.runner, interface.admin),
        ):
            stack.push_async_callback(used.close)
        for stored in (
            messaging.chats,
            messaging.sender,
            operations.listen_notices,
            interface.held_messages,
            interface.slow_commands,
            interface.listening,
        ):
            await stored.start()
        await interface.late.withdraw_forgotten()

        # The image says where to listen, so that its homes stay on loopback when moved elsewhere.
        address = storage.current().admin
        host = os.environ.get("PURRCAT_ADMIN_HOST") or address.host
        url = await interface.admin.listen(*((host, address.port) if sensors else ("127.0.0.1", 0)))
        home_lock.announce(url, interface.admin.terminal_token)
        stack.callback(home_lock.leave)

        service = Service(storage, messaging, abilities, work, operations, interface, url)
        await _begin_work(stack, service, sensors=sensors, after_crash=after_crash)
        messaging.notices.mark_started()
        interface.admin.ready = True
        yield service


async def _begin_work(
    stack: contextlib.AsyncExitStack, service: Service, *, sensors: bool, after_crash: bool
) -> None:
    """Start the sensors, go on with what the last run left, and begin the periodic jobs."""
    storage, abilities, work = service.storage, service.abilities, service.work
    operations, interface = service.operations, service.interface
    supervisor = service.messaging.supervisor
    for part in (
        *(
            interface.command_intake,
            interface.listening,
            interface.protocol,
            supervisor,
            interface.voice_answers,
            work.agent,
        ),
        *(interface.held_messages, work.cards, work.executors, operations.installs),
    ):
        stack.push_async_callback(part.close)

    await operations.installs.resume(after_crash=after_crash)  # Before any command can come.
    await supervisor.start(interface.protocol if sensors else None, after_crash=after_crash)
    storage.faults.listen(service.messaging.notices.report)  # The owner's chats are known now.
    follow_edits: list[PeriodicJob] = [
        *(storage.follow_settings, abilities.models.refresh, abilities.file_rules.current),
        *(abilities.skills.refresh, abilities.mcp.refresh, supervisor.refresh),
        *(operations.listen_notices.follow, operations.chat_checks.follow),
        *(service.messaging.check_organisations, work.webhooks.refresh),
    ]
    for job in follow_edits:
        await job()
    await work.agent.start(after_crash=after_crash)
    await work.cards.resume()
    await work.executors.resume()

    automation: list[PeriodicJob] = [
        work.timetable.refresh,
        lambda: work.firing.retire(work.timetable.rung()),
        work.subscriptions.refresh,
        work.news.hand_out,
    ]
    schedule: list[tuple[float, list[PeriodicJob]]] = [  # Each row is a task of its own.
        (1, [*follow_edits, operations.installs.run_due]),
        (1, automation),
        (1, [work.deliveries.start_runs]),
        (1, [operations.retirements.check]),
        (1, [abilities.libraries.run_due]),
        (1, [interface.listening.follow]),
        (1, [work.agent.remind, storage.requests.expire_due, storage.talk_upkeep.follow_edits]),
        (1, [storage.talk_upkeep.sweep, storage.talk_upkeep.index]),
        (60, [abilities.memory.catch_up, operations.retention.tidy]),
    ]
    for seconds, jobs in schedule:
        await stack.enter_async_context(background(repeat(seconds, jobs)))
