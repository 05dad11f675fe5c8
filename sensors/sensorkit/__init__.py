"""What sensors share. The names exported here need only the standard library.

`example.py` is a whole sensor. A messenger is built on `sensorkit.messenger`, and on
`sensorkit.markdown`, which needs markdown-it-py.
"""

from sensorkit.deliveries import Undeliverable, UnfitFile, Withheld
from sensorkit.gateway import Gateway, run
from sensorkit.messages import (
    Button,
    Command,
    Delivery,
    Draft,
    File,
    Limits,
    Mention,
    Origin,
    Person,
    Quote,
    Receipt,
    Standing,
    Target,
    TurnEnd,
    Unread,
)
from sensorkit.wire import GatewayError, Json

__all__ = [
    "Button",
    "Command",
    "Delivery",
    "Draft",
    "File",
    "Gateway",
    "GatewayError",
    "Json",
    "Limits",
    "Mention",
    "Origin",
    "Person",
    "Quote",
    "Receipt",
    "Standing",
    "Target",
    "TurnEnd",
    "Undeliverable",
    "UnfitFile",
    "Unread",
    "Withheld",
    "run",
]
