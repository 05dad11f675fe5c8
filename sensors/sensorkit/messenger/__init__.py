"""What every messenger does in the same way. It needs only the standard library.

A sensor describes its platform (`platform.py`) and calls `serve_platform`. See docs/messengers.md.
"""

from sensorkit.courier import TryLater, with_retries
from sensorkit.messenger.errors import STALLED, Problem, Refused, aside, optional
from sensorkit.messenger.health import Health
from sensorkit.messenger.platform import (
    Attachment,
    Backfill,
    EditedDrafts,
    History,
    Inbox,
    Incoming,
    Listening,
    Outgoing,
    Page,
    Platform,
    Quoted,
    Receiver,
    Sender,
    Traits,
)
from sensorkit.messenger.service import serve_platform
from sensorkit.pacing import Pacer, Rate
from sensorkit.stalls import Unexplained

__all__ = [
    "STALLED",
    "Attachment",
    "Backfill",
    "EditedDrafts",
    "Health",
    "History",
    "Inbox",
    "Incoming",
    "Listening",
    "Outgoing",
    "Pacer",
    "Page",
    "Platform",
    "Problem",
    "Quoted",
    "Rate",
    "Receiver",
    "Refused",
    "Sender",
    "Traits",
    "TryLater",
    "Unexplained",
    "aside",
    "optional",
    "serve_platform",
    "with_retries",
]
