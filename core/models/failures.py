"""The ways in which one call to a provider can fail."""

from enum import Enum

from core.base.texts import Text


class Cause(Enum):
    """Why an attempt failed. Each value is the key of its message."""

    KEY = "models.wrong_key"
    BALANCE = "models.no_balance"
    NOT_FOUND = "models.not_found"
    BUSY = "models.busy"
    DOWN = "models.down"
    UNREACHABLE = "models.unreachable"
    STALLED = "models.stalled"
    BROKEN = "models.broken"
    ENDLESS = "models.endless"
    OVERFLOW = "models.overflow"
    TOO_LARGE = "models.too_large"  # For the account's allowance, whatever the model's window.
    FILTERED = "models.filtered"
    NO_PICTURES = "models.no_pictures"
    REFUSED = "models.refused"  # For any other reason in the request.


OVERFLOWS = (Cause.OVERFLOW, Cause.TOO_LARGE)
PASSING = (Cause.BUSY, Cause.DOWN, Cause.UNREACHABLE, Cause.STALLED, Cause.BROKEN)
REFUSALS = (Cause.REFUSED, Cause.FILTERED, Cause.NO_PICTURES)


class Failure(Exception):
    """One attempt failed. `detail` may hold a secret."""

    def __init__(self, cause: Cause, detail: str = "", retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.cause, self.detail, self.retry_after = cause, detail, retry_after
        self.status = 0  # Of the HTTP answer, if that was an error.

    def explain(self, model: str, host: str, masked_detail: str) -> Text:
        said = Text("models.detail", detail=masked_detail[:300]) if masked_detail else ""
        return Text(self.cause.value, model=model, host=host, detail=said)
