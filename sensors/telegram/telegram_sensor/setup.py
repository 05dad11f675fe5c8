"""Telegram's step of `purrcat setup`."""

from sensorkit.messenger import Problem, Refused, TryLater
from sensorkit.setup import Setup, SetupError, Unreachable
from telegram_sensor.api import Api

ADVICE = {"wrong": "setup_bad_token", "bad_base": "setup_bad_base", "bad_proxy": "bad_proxy"}


async def check(setup: Setup) -> str:
    """Try the token, and return the bot's name."""
    try:
        api = Api()
    except Problem as problem:
        raise SetupError(setup.words(ADVICE[problem.name])) from None
    try:
        me = await api.call("getMe")
    except (Refused, Problem) as refusal:
        raise SetupError(setup.words("setup_refused", cause=refusal)) from None
    except TryLater as error:
        raise Unreachable(api.base, error) from None
    if not me.get("can_read_all_group_messages"):
        setup.advice.append(setup.words("setup_privacy_mode"))
    return f"@{me['username']}"
