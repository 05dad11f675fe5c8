"""Feishu's steps of `purrcat setup`: trying an app, and the device flow that makes one.

The device flow runs on the service's Python, which has aiohttp, while the sensor's packages are
installed. So each half imports its own library when it is used.
"""

import asyncio
import base64
import contextlib
import gzip
import json
import re
import time
from typing import Any
from urllib.parse import urlencode

from feishu_sensor import sdk
from feishu_sensor.app import (
    DEADLINE,
    HOSTS,
    PERMISSIONS,
    SCOPES,
    App,
    granted_scopes,
    missing_scopes,
)
from sensorkit import Json
from sensorkit.messenger import Problem, Refused, TryLater
from sensorkit.setup import Setup, SetupError, Unreachable

ACCOUNTS = {"feishu": "https://accounts.feishu.cn", "lark": "https://accounts.larksuite.com"}
MOST_MISSES = 5  # Polls in a row that get no answer.
SLOW_DOWN_SECONDS = 5  # RFC 8628, section 3.5.
LONGEST_WAIT = 3600
ADVICE = {"wrong": "setup_refused", "ip_denied": "setup_ip_denied"}  # By a `Problem`'s name.


async def check(setup: Setup) -> str:
    """Try the app's credentials, and return the bot's name."""
    app = _app(setup)
    await asyncio.to_thread(sdk.load)
    # The API may serve an app of the other brand. The long connection's endpoint does not.
    if await asyncio.to_thread(_is_of_other_brand, app):
        raise SetupError(setup.words("setup_wrong_domain"))
    answer = await _call(setup, "setup_no_bot", "GET", "bot/v3/info")
    if not (bot := answer.get("bot") or {}).get("open_id"):
        raise SetupError(setup.words("setup_no_bot", cause=_reason(answer, "code", "msg")))
    with contextlib.suppress(SetupError, Unreachable):  # The running sensor looks again.
        listed = await _call(setup, "setup_refused", "GET", "application/v6/scopes")
        if (granted := granted_scopes(listed.get("data") or {})) and missing_scopes(granted):
            lines = (f"  {scope}: {setup.words(scope)}" for scope in missing_scopes(granted))
            setup.advice.append(setup.words("setup_lacks", lines="\n".join(lines)))
    return str(bot.get("app_name") or app.id)


async def greet(setup: Setup, person: str, text: str) -> None:
    """Write to the new owner, who could not find the bot otherwise."""
    await asyncio.to_thread(sdk.load)
    content = json.dumps({"text": text}, ensure_ascii=False)
    message = {"receive_id": person, "msg_type": "text", "content": content}
    path = "im/v1/messages?receive_id_type=open_id"
    await _call(setup, "setup_no_greeting", "POST", path, message)


async def register(setup: Setup) -> Json:
    """Make an app from one scan. Return its variables, and the person who scanned."""
    host = _app(setup).host
    # Without `createOnly` the page offers their other apps, whose messages this bot would take.
    granted = await scan(setup, accounts_servers(host), {"createOnly": "true", "name": "PurrCat"})
    owner = granted["user_info"].get("open_id") or ""
    env = {
        "FEISHU_APP_ID": granted["client_id"],
        "FEISHU_APP_SECRET": granted["client_secret"],
        "FEISHU_CHAT_ID": owner,  # So that notices arrive before they have written.
    }
    if host.lower() in HOSTS.values():
        env["FEISHU_DOMAIN"] = granted["brand"]
    return {"env": env, "owner": owner}


async def add_scopes(setup: Setup) -> Json:
    """Give the app what the sensor needs, by a scan. Return its secret if that is a new one."""
    app = _app(setup)
    granted = await scan(setup, accounts_servers(app.host), {"clientID": app.id})
    if granted["client_id"] != app.id:
        raise SetupError(setup.words("setup_other_app", app=app.id))
    secret = granted["client_secret"]
    return {"env": {} if secret == app.secret else {"FEISHU_APP_SECRET": secret}}


def accounts_servers(host: str) -> dict[str, str]:
    """Give each brand's accounts server. A host of neither brand serves as both."""
    return ACCOUNTS if host.lower() in HOSTS.values() else dict.fromkeys(ACCOUNTS, host)


async def scan(setup: Setup, servers: dict[str, str], which_app: dict[str, str]) -> Json:
    """Show a link and wait until it is confirmed. Return the grant, with the tenant's `brand`."""
    server = servers["feishu"]  # Both brands begin here.
    offer = await _ask(server, action="init")
    if "client_secret" not in str(offer.get("supported_auth_methods")):
        raise _refused(setup, offer)
    begun = await _ask(
        server,
        action="begin",
        archetype="PersonalAgent",
        auth_method="client_secret",
        request_user_info="open_id",
    )
    code, link = begun.get("device_code"), str(begun.get("verification_uri_complete"))
    if not code or not re.fullmatch(r"https?://[\w.:-]+/[!-~]{,1000}", link):
        raise _refused(setup, begun)
    seconds = min(int(begun.get("expires_in") or 600), LONGEST_WAIT)
    query = {"from": "sdk", "tp": "sdk", "source": "purrcat", **which_app, "addons": _addons()}
    setup.show_link(f"{link}{'&' if '?' in link else '?'}{urlencode(query)}", seconds)
    return await _poll(setup, servers, code, max(1, int(begun.get("interval") or 5)), seconds)


async def _poll(setup: Setup, servers: dict[str, str], code: str, pause: int, seconds: int) -> Json:
    deadline, brand, misses = time.monotonic() + seconds, "feishu", 0
    while time.monotonic() < deadline:
        try:
            answer = await _ask(servers[brand], action="poll", device_code=code)
        except Unreachable:
            if (misses := misses + 1) == MOST_MISSES:
                raise
            await asyncio.sleep(pause)
            continue
        misses, user = 0, answer.get("user_info") or {}
        moved = user.get("tenant_brand") == "lark" and brand != "lark"
        brand = "lark" if moved else brand
        if answer.get("client_id") and answer.get("client_secret"):
            return answer | {"user_info": user, "brand": brand}
        if moved:  # A Lark tenant's app is handed out by Lark's server.
            continue
        match answer.get("error"):
            case "authorization_pending":
                pass
            case "slow_down":
                pause += SLOW_DOWN_SECONDS
            case "access_denied":
                raise SetupError(setup.words("setup_scan_denied"))
            case "expired_token":
                break
            case _:
                raise _refused(setup, answer)
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
    raise SetupError(setup.words("setup_scan_expired"))


def _addons() -> str:
    """Pack the scopes, events and callbacks that the page is to ask for."""
    addons = {
        "preset": False,  # Else it gets 35 scopes of Feishu's template, such as for documents.
        "scopes": {"tenant": SCOPES},
        "events": {"items": {"tenant": PERMISSIONS["events"]}},
        "callbacks": {"items": PERMISSIONS["callbacks"]},
    }
    packed = gzip.compress(json.dumps(addons, separators=(",", ":")).encode(), mtime=0)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


async def _ask(server: str, **form: str) -> Json:
    """Post a form to an accounts server, and return its answer, whatever the status."""
    from sensorkit.http_client import OUTAGES, new_session

    try:
        async with (
            asyncio.timeout(DEADLINE),
            new_session(server) as session,
            session.post(f"{server}/oauth/v1/app/registration", data=form) as response,
        ):
            content = await response.read()
    except OUTAGES as error:
        raise Unreachable(server, getattr(error, "strerror", "") or type(error).__name__) from None
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        raise Unreachable(server, f"HTTP {response.status}") from None


def _app(setup: Setup) -> App:
    if not (app := App.from_environment()).host:
        raise SetupError(setup.words("setup_bad_domain"))
    return app


def _is_of_other_brand(app: App) -> bool:
    from lark_oapi.ws.client import Client, ClientException, ServerException

    from feishu_sensor.connection import PROBLEMS

    try:
        Client(app.id, app.secret, domain=app.host)._get_conn_url()
    except (ClientException, ServerException) as refusal:
        return PROBLEMS.get(refusal.code) == "wrong_domain"
    except (OSError, ValueError) as error:
        raise Unreachable(app.host, type(error).__name__) from None
    return False


async def _call(setup: Setup, advice: str, method: str, path: str, body: Any = None) -> Json:
    """Call the API. The text `advice` explains a refusal that is not of the app as a whole."""
    from feishu_sensor.client import Client, NoToken

    try:
        return await Client(app := _app(setup)).call(method, path, body)
    except (Problem, Refused) as refusal:
        advice = ADVICE.get(refusal.name, advice) if isinstance(refusal, Problem) else advice
        raise SetupError(setup.words(advice, cause=refusal)) from None
    except NoToken as refusal:
        raise SetupError(setup.words("setup_refused", cause=refusal)) from None
    except TryLater as error:
        raise Unreachable(app.host, error) from None


def _refused(setup: Setup, answer: Json) -> SetupError:
    cause = _reason(answer, "error", "error_description")
    return SetupError(setup.words("setup_scan_refused", cause=cause))


def _reason(answer: Json, *keys: str) -> str:
    """Quote the server's own words for a refusal."""
    return " ".join(str(answer[key]) for key in keys if answer.get(key))[:300] or "?"
