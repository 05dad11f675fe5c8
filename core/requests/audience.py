"""The seam between a request and the chats that hear of it."""

from collections.abc import Sequence
from typing import Protocol

from core.base.chat import Post, Target
from core.base.conversation import Conversation
from core.store.database import Change


class RequestAudience(Protocol):
    """Tells chats about requests. A post is sent only if its `change` is committed."""

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        """Send a notice in the middle of a turn."""
        ...

    def tell_owner(self, change: Change, post: Post) -> None: ...

    def name_of(self, conversation: Conversation) -> str:
        """Name a conversation's chat as an owner would."""
        ...
