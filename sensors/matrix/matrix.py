# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "aiohttp>=3.10",
#     "aiohttp-socks>=0.10",
#     "base58>=2.1",
#     "markdown-it-py>=4,<5",
#     "matrix-nio[e2e]>=0.26,<0.27",  # Narrow, because keys.py drives its Olm machine.
#     "pycryptodome>=3.18",
#     "unpaddedbase64>=2.1",
# ]
# ///
"""Matrix, as an ordinary client of a homeserver."""

import asyncio
import importlib
import os
from pathlib import Path

from matrix_sensor.account import Account, address_of
from sensorkit import Gateway, run
from sensorkit.messenger import Health, Problem, serve_platform


async def main(gateway: Gateway) -> None:
    health = Health(gateway, Path(__file__).parent)
    account = Account.from_environment()
    if account.missing:
        await health.ask_for(account.missing)
        return
    address = address_of(account.homeserver)
    if address is None:
        await health.fail(Problem("bad_address"))
        return

    health.connection("connecting", health.words("loading"))
    os.umask(0o077)  # The state folder holds an access token and the encryption keys.
    await asyncio.to_thread(importlib.import_module, "matrix_sensor.platform")
    from matrix_sensor.platform import matrix

    folder = Path(os.environ["PURRCAT_STATE_DIR"])
    await serve_platform(gateway, health, matrix(gateway, health, account, address, folder))


if __name__ == "__main__":
    run("matrix", main)
