"""What sensors send."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from core.base.serialization import well_formed

Words = Annotated[str, BeforeValidator(lambda v: well_formed(v) if isinstance(v, str) else v or "")]
Id = Annotated[str, Field(max_length=512), BeforeValidator(lambda v: "" if v is None else v)]
Name = Annotated[Words, AfterValidator(lambda name: name[:200])]

_MOMENT = TypeAdapter(datetime, config=ConfigDict(defer_build=True))


def _unix_seconds(given: object) -> float | None:
    """Read a Unix time or ISO 8601. Anything else is unknown: it must not cost the message."""
    try:
        seconds = _MOMENT.validate_python(given).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None


class Params(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Origin(Params):
    """Where a message came from. With no chat and no sender, it only makes a repeat known."""

    message_id: Id = ""
    chat_id: Id = ""
    chat_type: Literal["direct", "group"] = "direct"
    sender_id: Id = ""
    sender_name: Name = ""
    thread_id: Id = ""
    mentioned: bool = False
    chat_name: Name = ""
    anonymous: bool = False  # Several people can speak under this `sender_id`.
    colleague: bool = False  # The sender is of the organisation that the bot's app belongs to.
    sent_at: Annotated[float | None, BeforeValidator(_unix_seconds)] = None


class Quote(Params):
    """Someone else's message, quoted or forwarded."""

    sender: Name = ""
    text: Words = ""
    own: bool = False  # The bot itself wrote it.


class Mentioned(Params):
    """Someone whom a message mentions. With no `id`, the platform knows them by `@name` alone."""

    id: Id = ""
    name: Name = ""


class Unread(Params):
    """An attachment that the sensor could not bring."""

    name: Name = ""
    why: Literal["too_large", "unsupported", "folder", "forwarded", "failed", "talk"] = "failed"


class Meta(Params):
    origin: Annotated[Origin, BeforeValidator(lambda v: v or {})] = Field(
        default_factory=Origin, alias="purrcat.origin"
    )
    notice: bool = Field(False, alias="purrcat.notice")
    spoken: bool = Field(False, alias="purrcat.spoken")  # What was heard is never a command.
    quotes: list[Quote] = Field([], alias="purrcat.quotes", max_length=500)
    unread: list[Unread] = Field([], alias="purrcat.unread", max_length=100)
    mentions: list[Mentioned] = Field([], alias="purrcat.mentions", max_length=100)
    pressed: bool = Field(False, alias="purrcat.pressed")  # A button sent it.
    wait: bool = Field(False, alias="purrcat.wait")  # End its answer when its run ends or asks.
    more: bool = Field(False, alias="purrcat.more")  # The words that go with it may follow.
    # Of a group's talk, for which nothing is fetched:
    reply_to: Id = Field("", alias="purrcat.reply_to")
    attachments: list[Name] = Field([], alias="purrcat.attachments", max_length=100)
    default_chat: Id = Field("", alias="purrcat.default_chat")


class WithMeta(Params):
    meta: Annotated[Meta, BeforeValidator(lambda v: v or {})] = Field(
        default_factory=Meta, alias="_meta"
    )


class Resource(Params):
    uri: Name = ""
    text: Words = ""
    blob: str = ""


class Block(Params):
    type: str
    text: Words = ""
    data: str = ""
    mime: Name = Field("", alias="mimeType")
    uri: Words = ""
    name: Name = ""
    resource: Resource | None = None


class Prompt(WithMeta):
    prompt: list[Block] = Field(max_length=100)

    @property
    def text(self) -> str:
        texts = (block.resource.text if block.resource else block.text for block in self.prompt)
        return "\n".join(filter(None, texts))


class Said(Origin):
    """A message of a group's talk."""

    text: Words = ""
    reply_to: Id = ""
    attachments: list[Name] = Field([], max_length=100)
    quotes: list[Quote] = Field([], max_length=500)


class TalkNews(Params):
    """What a group's history held, and what was changed or taken back."""

    chat_id: Id
    said: list[Said] = Field([], max_length=500)
    edited: list[Said] = Field([], max_length=500)
    recalled: list[Id] = Field([], max_length=500)


class Obstacle(Params):
    """Why a group's talk does not come, and how to mend that."""

    chat_id: Id
    text: Annotated[Words, AfterValidator(lambda text: text[:4000])]


class Upload(WithMeta):
    name: Name = ""
    mime: Name = ""
    content_b64: str


class Ack(Params):
    delivery_id: Id = Field(alias="deliveryId")
    error: Name = ""
    unfit: bool = False  # The platform takes no such file, and `error` says so to a person.
    arrived: int = Field(0, ge=0, le=100_000)  # How many pieces came before the `error`.
    withheld: Name = ""  # It arrived with something hidden, and this says what.


class Status(Params):
    state: Literal["connecting", "connected", "waiting", "failed"]
    detail: Name = ""
