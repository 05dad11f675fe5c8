"""What every turn works with, whatever its `Profile`."""

from collections.abc import Callable
from dataclasses import dataclass

from core.config.settings import Settings
from core.requests.approvals import Approvals, RequestAudience
from core.requests.confirmations import Confirmations
from core.store.database import Database
from core.store.inbox import Inbox
from core.store.pictures import Pictures
from core.store.sessions import Sessions
from core.store.usage import Ledger


@dataclass(frozen=True)
class Engine:
    settings: Callable[[], Settings]
    db: Database
    inbox: Inbox
    sessions: Sessions
    pictures: Pictures
    ledger: Ledger
    approvals: Approvals
    confirmations: Confirmations
    chats: RequestAudience  # For what the owner must hear of any turn.
