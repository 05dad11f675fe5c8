"""One visit of a terminal to the service, from connecting to a clean end."""

import asyncio
from collections.abc import Callable, Coroutine

from bot.cli.client.connection import Connection, View
from bot.cli.client.reach import Reach
from bot.cli.signals import on_termination
from core.base.tasks import cancel_and_wait
from core.config.home import Home

Talk = Callable[[Connection, Reach], Coroutine[None, None, int]]


async def visit(home: Home, view: View, talk: Talk, *, sensors: bool) -> int | None:
    """The exit status that `talk` gives, or None if the process was told to end first."""
    reach = Reach(home, sensors=sensors)
    connection = Connection(reach, view)
    keeping = asyncio.create_task(connection.keep())

    async def whole_talk() -> int:
        await connection.opened.wait()
        status = await talk(connection, reach)
        keeping.cancel()
        if not sensors:
            await reach.serve_others()
        return status

    talking = asyncio.create_task(whole_talk())
    on_termination(talking.cancel)
    try:
        await asyncio.wait([keeping, talking], return_when=asyncio.FIRST_COMPLETED)
        if keeping.done() and not keeping.cancelled():
            keeping.result()
        await asyncio.wait([talking])
        return None if talking.cancelled() else talking.result()
    finally:
        await cancel_and_wait(keeping, talking)
        await reach.close()
