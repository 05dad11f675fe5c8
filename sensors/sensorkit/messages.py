"""What a sensor and its gateway tell each other."""

from dataclasses import dataclass
from typing import Literal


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


@dataclass(frozen=True)
class Receipt:
    """The gateway's last word on a prompt. Either way the platform may now be acknowledged."""

    accepted: bool
    reason: str = ""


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
