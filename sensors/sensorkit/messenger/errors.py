"""How a platform's call can fail. Beside these there are `TryLater` and `Unexplained`."""

import contextlib
import logging
from collections.abc import Awaitable, Iterator

from sensorkit.courier import RARELY, Backoff, TryLater
from sensorkit.deliveries import Undeliverable
from sensorkit.tasks import spawn

STALLED = 0  # In place of a code, for a call that has failed again and again without one.

log = logging.getLogger(__name__)


class Refused(Undeliverable):
    """The same call would be refused again. If `final`, so would anything else for that chat."""

    def __init__(self, code: int, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.code = code
        self.final = final


class Problem(TryLater):
    """Only the owner can mend this, and replies are kept until then.

    The text called `name` tells them how, and `NAME_status` is its line in /sensors. Both may use
    `reason` and the `values`.
    """

    tries = 1

    def __init__(
        self, name: str, reason: object = "", backoff: Backoff = RARELY, **values: object
    ) -> None:
        super().__init__(str(reason) or name, backoff=backoff)
        self.name = name
        self.values = {"reason": reason, **values}


@contextlib.contextmanager
def optional(what: str) -> Iterator[None]:
    """Enclose calls that nothing depends on: if they fail, only log that we cannot do `what`."""
    try:
        yield
    except (Undeliverable, TryLater, TimeoutError) as error:
        log.warning("Cannot %s: %r", what, error)


def aside(what: str, call: Awaitable[object]) -> None:
    """Make an `optional` call in the background."""

    async def attempt() -> None:
        with optional(what):
            await call

    spawn(attempt())
