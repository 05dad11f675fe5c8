"""Matrix's step of `purrcat setup`."""

import contextlib
import os
from pathlib import Path

from matrix_sensor.account import Account, address_of
from matrix_sensor.client import Barred, Client, LoggedOut, endpoint, expected
from matrix_sensor.login import find_homeserver
from sensorkit.messenger import Problem, Refused, TryLater
from sensorkit.setup import Setup, SetupError, Unreachable


async def check(setup: Setup) -> str:
    """Find the homeserver, try the token or else the password, and return the bot's id."""
    account = Account.from_environment()
    if not (address := address_of(account.homeserver)):
        raise SetupError(setup.words("setup_bad_address"))
    client = Client(address, Path(os.environ["PURRCAT_STATE_DIR"]))
    try:
        await find_homeserver(client, address)
        if not account.token:
            return await _log_in_and_out(client, account)
        return expected(await client.whoami(account.token), "user_id")
    except (Refused, LoggedOut, Barred) as refusal:
        raise SetupError(setup.words("setup_refused", cause=refusal)) from None
    except Problem as error:
        raise SetupError(setup.words("setup_not_matrix", address=address, cause=error)) from None
    except TryLater as error:
        raise Unreachable(client.homeserver, error) from None


async def _log_in_and_out(client: Client, account: Account) -> str:
    """Try the password. The sensor logs in by itself, so this device must not stay behind."""
    me = await client.call("POST", endpoint("login"), json=account.password_login())
    client.access_token = expected(me, "access_token")
    with contextlib.suppress(Refused, TryLater):
        await client.call("POST", endpoint("logout"), json={})
    return expected(me, "user_id")
