"""What a sensor and its gateway tell each other, and how it is read off the wire."""

from dataclasses import dataclass
from typing import Literal

from sensorkit.wire import Json

MOVED = "moved"
PRESS = "press:"  # Begins the id of a prompt that a button made, which nobody can reply to.


@dataclass(frozen=True)
class Origin:
    """Where a message came from. The gateway drops a repeat of one chat's `message_id`."""

    message_id: str
    chat_id: str
    sender_id: str
    chat_type: Literal["direct", "group"] = "direct"
    sender_name: str = ""
    thread_id: str | None = None
    mentioned: bool = False
    chat_name: str = ""  # A group's.
    anonymous: bool = False  # Several people can speak under this `sender_id`.
    sent_at: float | None = None  # When the person sent it: Unix seconds, by the platform's clock.
    colleague: bool = False  # The sender is of the organisation that the bot's app belongs to.


@dataclass(frozen=True)
class Receipt:
    """The gateway's last word on a prompt. Either way the platform may now be acknowledged."""

    accepted: bool
    reason: str = ""
    # A turn will answer; a command was obeyed or declined; a repeat or mere talk was ignored.
    outcome: Literal["turn", "obeyed", "declined", "ignored"] = "ignored"


@dataclass(frozen=True)
class Standing:
    known: bool  # An owner, a member, or anyone in an allowed group.
    pairing: bool  # A pairing code is open, so a stranger may be about to use it.
    asked: bool = False  # A question waits for them, which even a stranger may answer.


@dataclass(frozen=True)
class Quote:
    """A quoted or forwarded message. It is never read as a command."""

    sender: str
    text: str
    own: bool = False  # The bot itself wrote it.


@dataclass(frozen=True)
class Person:
    """Someone whom a message mentions. With no `id`, the platform knows them by `@name` alone."""

    id: str
    name: str


@dataclass(frozen=True)
class Mention:
    """Words of a delivery's text that are to notify someone. The gateway has decided that."""

    id: str  # As in `Person`.
    offset: int
    text: str  # With its `@`.


@dataclass(frozen=True)
class Unread:
    """An attachment, or a group's earlier talk, that could not be brought. The person is told."""

    name: str
    why: Literal["too_large", "unsupported", "folder", "forwarded", "failed", "talk"]


@dataclass(frozen=True)
class Command:
    """An entry for a messenger's menu."""

    name: str
    args: str
    about: str
    owners_only: bool


@dataclass(frozen=True)
class Limits:
    message_bytes: int = 1 << 20
    file_bytes: int = 20 << 20
    line_bytes: int = 32 << 20


@dataclass(frozen=True)
class Target:
    """Where a delivery goes. Empty for a sensor that sends no origins."""

    chat_id: str = ""
    thread_id: str | None = None
    reply_to: str | None = None


@dataclass(frozen=True)
class Button:
    label: str
    command: str


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    options: tuple[str, ...] = ()  # If there are any, one is picked.
    required: bool = True


@dataclass(frozen=True)
class File:
    name: str
    mime: str
    content: bytes
    voice_ms: int = 0  # Set for a voice note, which is Ogg/Opus.


@dataclass(frozen=True)
class Delivery:
    """One whole message in Markdown, or one file. Its `id` is the same at every attempt."""

    id: str
    target: Target
    text: str = ""
    file: File | None = None
    key: str | None = None
    buttons: tuple[Button, ...] = ()
    field: Button | None = None  # A text field: its label is a hint, and its text ends the command.
    stop: str | None = None  # Why the turn ended, on its last delivery.
    answers: tuple[str, ...] = ()  # The ids of the messages that it responds to.
    offers: tuple[str, ...] = ()  # The names of the commands that the bot itself names in `text`.
    arrived: int = 0  # How many of its first pieces came before it was refused, and are left out.
    mentions: tuple[Mention, ...] = ()  # In the text's order. No other name in it may notify.
    # In place of `field`. Its values end that command or a button's, as one JSON object.
    form: tuple[FormField, ...] = ()


@dataclass(frozen=True)
class Draft:
    """A turn under way. The delivery with the same key takes its place."""

    target: Target
    key: str
    text: str  # The reply so far, in Markdown. While a tool runs, the model's latest words.
    tool: str = ""  # The tool in progress, as a line of plain text.
    buttons: tuple[Button, ...] = ()
    answers: tuple[str, ...] = ()


@dataclass(frozen=True)
class TurnEnd:
    """Follows a turn's or a command's last delivery, and comes also when there was none."""

    target: Target
    key: str | None
    answers: tuple[str, ...]
    stop: str

    @property
    def moved(self) -> bool:
        """Tell whether only a buried draft ends, and the answer follows below it."""
        return self.stop == MOVED


def read_delivery(params: Json, text: str = "", file: File | None = None) -> Delivery:
    meta = params.get("_meta") or {}
    field = meta.get("purrcat.field")
    return Delivery(
        id=meta.get("purrcat.delivery_id") or "",
        target=_target(meta),
        text=text,
        file=file,
        key=meta.get("purrcat.key"),
        buttons=tuple(map(_button, meta.get("purrcat.buttons") or ())),
        field=_button(field) if field else None,
        stop=meta.get("purrcat.stop"),
        answers=tuple(meta.get("purrcat.answers") or ()),
        offers=tuple(meta.get("purrcat.offers") or ()),
        arrived=meta.get("purrcat.arrived") or 0,
        mentions=tuple(_mention(each, text) for each in meta.get("purrcat.mentions") or ()),
        form=tuple(map(_form_field, meta.get("purrcat.form") or ())),
    )


def _form_field(given: Json) -> FormField:
    return FormField(given["name"], given["label"], tuple(given["options"]), given["required"])


def read_draft(params: Json) -> Draft:
    same, tool = read_delivery(params, params["text"]), params.get("tool") or ""
    return Draft(same.target, params["key"], same.text, tool, same.buttons, same.answers)


def read_turn_end(params: Json) -> TurnEnd:
    same = read_delivery(params)
    return TurnEnd(same.target, same.key, same.answers, params.get("stopReason") or "end_turn")


def _target(meta: Json) -> Target:
    target = meta.get("purrcat.target") or {}
    asked = target.get("reply_to")
    reply_to = None if str(asked).startswith(PRESS) else asked
    return Target(target.get("chat_id") or "", target.get("thread_id"), reply_to)


def _mention(given: Json, text: str) -> Mention:
    start = given["offset"]
    return Mention(given["id"], start, text[start : start + given["length"]])


def _button(given: Json) -> Button:
    return Button(given["label"], given["command"])
