"""Finds the homeserver and logs in, as the same device for as long as the server keeps it."""

import contextlib
import secrets

from matrix_sensor.account import Account, address_of
from matrix_sensor.client import Client, LoggedOut, NotFound, endpoint
from matrix_sensor.reading import part
from matrix_sensor.state import State
from sensorkit import Json
from sensorkit.messenger import Problem, Refused, TryLater

DEVICE_NAME = "PurrCat Bot"


async def log_in(client: Client, account: Account, address: str, state: State) -> None:
    await find_homeserver(client, address)
    me = await _by_token(client, account) or await _by_password(client, account, address, state)
    if not me.get("device_id"):
        raise Problem("used_token")
    if (me["user_id"], me["device_id"]) != (client.user_id, client.device_id):
        client.store = None
        client.restore_login(me["user_id"], me["device_id"], client.access_token)
    if await _has_other_keys(client):
        if client.access_token == account.token:
            raise Problem("used_token")
        state.device_id = state.token = ""
        raise TryLater("the device's keys are lost, so a new one is made")
    state.belong_to(client.user_id)


async def find_homeserver(client: Client, address: str) -> None:
    """Find the API, to which a server's name, such as example.org, may only point."""
    client.homeserver, client.access_token = address, ""
    try:
        if "versions" not in part(await client.call("GET", "/_matrix/client/versions")):
            raise Refused(200, "the answer lists no versions")
    except (Refused, TryLater) as error:
        with contextlib.suppress(Refused, TryLater, LookupError, TypeError):
            pointer = await client.call("GET", "/.well-known/matrix/client")
            if found := address_of(pointer["m.homeserver"]["base_url"]):
                client.homeserver = found
                return
        if isinstance(error, Refused | NotFound):
            raise Problem("not_matrix", error) from None
        raise


async def _by_token(client: Client, account: Account) -> Json | None:
    if not account.token:
        return None
    if account.token.isascii() and account.token.isprintable():
        with contextlib.suppress(LoggedOut):
            return await client.whoami(account.token)
    if account.user and account.password:
        return None
    raise Problem("wrong_token")


async def _by_password(client: Client, account: Account, address: str, state: State) -> Json:
    if state.login_as != (login_as := f"{address} {account.login_name}"):
        state.login_as, state.device_id, state.token = login_as, "", ""
    if state.token:
        try:
            return await client.whoami(state.token)
        except LoggedOut as logout:
            state.device_id, state.token = state.device_id if logout.soft else "", ""
    # Chosen here and stored first, so that a crash during the login leaves no stray device.
    state.device_id = state.device_id or secrets.token_hex(5).upper()
    await state.save()
    client.access_token = ""
    login = account.password_login() | {
        "device_id": state.device_id,
        "initial_device_display_name": DEVICE_NAME,
    }
    try:
        me: Json = await client.call("POST", endpoint("login"), json=login)
    except Refused as refusal:
        raise Problem("wrong_password", refusal) from None
    client.access_token = state.token = me["access_token"]
    await state.save()
    return me


async def _has_other_keys(client: Client) -> bool:
    """Say whether the device has an app's keys already, which ours would break."""
    user, device = client.user_id, client.device_id
    query = {"device_keys": {user: [device]}}
    known = await client.call("POST", endpoint("keys", "query"), json=query)
    keys = part(known, "device_keys", user, device, "keys")
    return keys.get(f"ed25519:{device}") not in (None, client.olm.account.identity_keys["ed25519"])
