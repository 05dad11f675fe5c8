"""Telegram's step of `purrcat setup`."""

from sensorkit.messenger import Problem, Refused, TryLater
from sensorkit.setup import Setup, SetupError, Unreachable
from telegram_sensor.api import Api, configured_base, configured_token


async def check(setup: Setup) -> str:
    """Try the token, and return the bot's name."""
    base, token = configured_base(), configured_token()
    if not (base and token):
        raise SetupError(setup.words("setup_bad_base" if token else "setup_bad_token"))
    try:
        api = Api(base, token)
    except ValueError:
        raise SetupError(setup.words("bad_proxy")) from None
    try:
        me = await api.call("getMe")
    except (Refused, Problem) as refusal:
        raise SetupError(setup.words("setup_refused", cause=refusal)) from None
    except TryLater as error:
        raise Unreachable(base, error) from None
    return f"@{me['username']}"
