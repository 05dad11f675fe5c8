"""What a model call has cost, and the way from the models to whoever keeps the accounts.

A call is counted for the present `Claimant`, and under the session and run of `charge_to`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from core.base.messages import Usage
from core.base.texts import Problem

_work = ContextVar("charged work", default=("", ""))


@dataclass(frozen=True, slots=True)
class Cost:
    amount: float
    currency: str
    saved: float = 0  # What reading the cache took off the price, less what writing it added.


@dataclass(frozen=True, slots=True)
class Charge:
    model: str  # The entry of model.json.
    usage: Usage
    cost: Cost | None  # None if the price is not known.
    kind: str = "chat"  # Or embedding, image or transcription.


Paid = Callable[[Charge], None]


class OverBudget(Problem):
    """A chat, or a speaker in it, may spend no more for now."""


class Meter:
    """Hears of every call. This one keeps no accounts, for a process that has no database."""

    def require_budget(self) -> None:
        """Raise `OverBudget` if the present claimant may spend no more."""

    def charge(self, charge: Charge) -> None:
        """Record a call of the present claimant's."""


def charge_to(session_id: str = "", run_id: str = "") -> None:
    """Record under this session and run the calls that the present task makes from now on."""
    _work.set((session_id, run_id))


def charged_work() -> tuple[str, str]:
    """Give the ids of the session and the run that `charge_to` has named."""
    return _work.get()
