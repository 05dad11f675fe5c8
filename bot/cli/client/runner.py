"""Runs a terminal's client, from connecting to a clean end."""

import asyncio
from collections.abc import Callable, Coroutine

from bot.cli.client.connection import Connection, View
from bot.cli.client.connector import Connector
from bot.cli.signals import on_termination
from core.base.tasks import cancel_and_wait
from core.config.home import Home

Interaction = Callable[[Connection, Connector], Coroutine[None, None, int]]


async def run_client(home: Home, view: View, interact: Interaction, *, sensors: bool) -> int | None:
    """Connect and run `interact`. Return its exit status, or None if told to end first."""
    connector = Connector(home, sensors=sensors)
    connection = Connection(connector, view)
    connecting = asyncio.create_task(connection.stay_connected())

    async def interact_and_finish() -> int:
        await connection.opened.wait()
        status = await interact(connection, connector)
        connecting.cancel()
        if not sensors:
            await connector.serve_others()
        return status

    interacting = asyncio.create_task(interact_and_finish())
    on_termination(interacting.cancel)
    try:
        await asyncio.wait([connecting, interacting], return_when=asyncio.FIRST_COMPLETED)
        if connecting.done() and not connecting.cancelled():
            connecting.result()
        await asyncio.wait([interacting])
        return None if interacting.cancelled() else interacting.result()
    finally:
        await cancel_and_wait(connecting, interacting)
        await connector.close()
