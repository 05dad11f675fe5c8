"""What sensors share. The names exported here need only the standard library.

A whole sensor, which passes on the lines of any client of port 7000 and prints the replies:

    import asyncio
    from sensorkit import Delivery, Gateway, run

    async def show(delivery: Delivery) -> None:
        print(delivery.text)  # goes to the sensor's log; returning acknowledges the delivery

    async def main(gateway: Gateway) -> None:
        async def hear(lines: asyncio.StreamReader, _: asyncio.StreamWriter) -> None:
            async for line in lines:
                await gateway.prompt(line.decode())

        gateway.on_delivery(show)
        await asyncio.start_server(hear, "127.0.0.1", 7000)

    run("lines", main)

A messenger is built on `sensorkit.messenger`, and on `sensorkit.markdown`, which needs
markdown-it-py.
"""

from sensorkit.deliveries import Undeliverable, UnfitFile, Withheld
from sensorkit.gateway import Gateway, run
from sensorkit.messages import (
    Button,
    Command,
    Delivery,
    Draft,
    File,
    Limits,
    Origin,
    Quote,
    Receipt,
    Standing,
    Target,
    TurnEnd,
    Unread,
)
from sensorkit.wire import GatewayError, Json

__all__ = [
    "Button",
    "Command",
    "Delivery",
    "Draft",
    "File",
    "Gateway",
    "GatewayError",
    "Json",
    "Limits",
    "Origin",
    "Quote",
    "Receipt",
    "Standing",
    "Target",
    "TurnEnd",
    "Undeliverable",
    "UnfitFile",
    "Unread",
    "Withheld",
    "run",
]
