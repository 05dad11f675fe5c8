"""What every turn works with, whatever its `Profile`."""

from collections.abc import Callable
from dataclasses import dataclass

from core.agent.audience import Chats
from core.config.settings import Settings
from core.memory.talk.store import Talk
from core.requests.approvals import Approvals
from core.requests.confirmations import Confirmations
from core.requests.requests import Requests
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
    requests: Requests
    approvals: Approvals
    confirmations: Confirmations
    talk: Talk
    chats: Chats  # For what people must hear, whatever a turn's audience.
