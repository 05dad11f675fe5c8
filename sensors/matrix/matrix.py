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
from matrix_sensor.health import Health
from sensorkit import Gateway, run
from sensorkit.catalogue import Catalogue


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    health = Health(gateway, words)
    account = Account.from_environment()
    if account.missing:
        await health.ask_for(account.missing)
        return
    address = address_of(account.homeserver)
    if address is None:
        await health.fail("bad_address")
        return

    gateway.status("connecting", words("loading"))
    os.umask(0o077)  # The state folder holds an access token and the encryption keys.
    await asyncio.to_thread(importlib.import_module, "matrix_sensor.link")
    from matrix_sensor.link import Link

    folder = Path(os.environ["PURRCAT_STATE_DIR"])
    await Link(gateway, words, health, account, address, folder).hold()


if __name__ == "__main__":
    run("matrix", main)
