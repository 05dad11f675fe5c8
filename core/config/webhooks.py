"""The format of `webhooks.json`."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, RootModel, model_validator

from core.base.texts import Text
from core.config.chats import OWNER_KEY, chat_key
from core.config.schema import Invalid, Section

WEBHOOKS_FILE = "webhooks.json"
MOST_WEBHOOKS = 200


def webhook_name(written: str) -> str:
    """Give the one spelling of a name, which is the end of its address. Raises `Invalid`."""
    name = unicodedata.normalize("NFKC", written[:200]).strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
        raise Invalid(Text("webhooks.bad_name"))
    return name


def _secret(written: str) -> str:
    if not written.strip():
        raise Invalid(Text("webhooks.no_secret"))
    return written.strip()


class Webhook(Section):
    secret: Annotated[str, Field(max_length=1000, repr=False), AfterValidator(_secret)]
    chat: Annotated[str, AfterValidator(chat_key)] = OWNER_KEY
    graph: Annotated[str, AfterValidator(str.strip)] = ""
    inputs: dict[str, Any] = Field(default_factory=dict)
    admin: str = ""  # The identity of the admin who added it, whose rights it has.


_Entries = dict[Annotated[str, AfterValidator(webhook_name)], Webhook]


class WebhookEntries(RootModel[_Entries]):
    model_config = ConfigDict(defer_build=True)
    root: _Entries = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _few_and_distinct(cls, data: Any) -> Any:
        if isinstance(data, dict):
            if len(data) > MOST_WEBHOOKS:
                raise Invalid(Text("webhooks.too_many", limit=MOST_WEBHOOKS))
            if len({name.strip().lower() for name in data}) < len(data):
                raise Invalid(Text("webhooks.same_name"))
        return data
