"""The flags of `purrcat setup`. Imported at every start, so it imports nothing heavy."""

import argparse
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.cli.setup.messengers import Messenger

_PROVIDERS = (
    "deepseek, qwen, kimi, openai, anthropic, ollama, glm, minimax, gemini, openrouter, azure;"
    " outside mainland China qwen-intl, kimi-intl, glm-intl, minimax-intl"
)
# The help of each flag, by the environment variable that stands in for it.
VALUES = {
    "PURRCAT_LANGUAGE": "en or zh",
    "PURRCAT_TIMEZONE": "such as Asia/Shanghai",
    "PURRCAT_PROVIDER": _PROVIDERS,
    "PURRCAT_BASE_URL": "the model's address, if it is not the provider's own",
    "PURRCAT_MODEL": "the model's name",
    "PURRCAT_API_KEY": "the model's key",
    "PURRCAT_SANDBOX": "auto, docker, bubblewrap or host",
    "PURRCAT_MESSENGER": "{names} or none",
    "PURRCAT_OWNER": "your id there, such as {examples}",
}
SWITCHES = {
    "scan": "make the messenger's app from a QR code, even if one is set up",
    "add_scopes": "only give the messenger's app the scopes that it lacks, from a QR code",
    "no_check": "save the values without trying them",
    "start": "run the service afterwards, unless a step failed",
    "yes": "ask nothing: take the environment's values and keep the rest",
}


def flag_of(variable: str) -> str:
    return "--" + variable.removeprefix("PURRCAT_").lower().replace("_", "-")


def values_in(arguments: argparse.Namespace) -> dict[str, str]:
    """Give the values of the flags that were used, by their variables."""
    given = vars(arguments).items()
    return {name: value for name, value in given if name.isupper() and value is not None}


def add_to(parser: argparse.ArgumentParser, messengers: Sequence["Messenger"]) -> None:
    """Add set-up's own flags, and one for each field of a messenger."""

    def add_value(variable: str, about: str) -> None:
        about = f"{about} (${variable})".replace("%", "%%")
        parser.add_argument(flag_of(variable), dest=variable, metavar="VALUE", help=about)

    parser.epilog = (
        "With a flag, or with no terminal, nothing is asked. Give secrets in the environment: "
        "other users of this machine can see a flag's value."
    )
    names = ", ".join(each.name for each in messengers)
    examples = ", ".join(each.form.owner.example.en for each in messengers if each.form.owner)
    for variable, about in VALUES.items():
        add_value(variable, about.format(names=names, examples=examples))
    for name, about in SWITCHES.items():
        parser.add_argument(flag_of(name), action="store_true", help=about)
    for messenger in messengers:
        for variable, field in messenger.form.fields.items():
            # If its flag is taken, the environment still gives it.
            with contextlib.suppress(argparse.ArgumentError):
                add_value(variable, field.help)
