"""What differs between the kinds of turn: chat, event, feed, heartbeat and node."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from core.agent.audience import Audience
from core.agent.hooks import ChatBrief, HookSource
from core.agent.toolbox import Toolbox
from core.base.conversation import Conversation
from core.models.model import Model
from core.store.sessions import Session


@dataclass(frozen=True)
class Profile:
    """The model, hooks, tools, audience and limits of one turn."""

    model: Model
    paradigms: HookSource
    toolbox: Toolbox
    audience: Audience
    chat: ChatBrief = ChatBrief()  # noqa: RUF009 (it is immutable)

    most_model_calls: int | None = None  # Where that is below `limits.model_calls`.
    largest_window: int | None = None  # Tokens, where that is below the model's own window.
    # `wait`: for `limits.outage_hours`, if waiting can cure the fault. `outlast`: for any fault and
    # any time, since nobody would send its input again.
    in_outage: Literal["fail", "wait", "outlast"] = "wait"
    offers_another_try: bool = True  # Of an input that is set aside.
    answers_in_chat: bool = True  # Otherwise its answer is data, and is left as it is.

    # What its tools are told; see `Caller`.
    acts_for: Conversation | None = None  # If not its own conversation.
    taskspace: str = "/agent_vm"
    by_alarm: bool | None = None  # If not as its inputs show.
    run_id: str = ""


ProfileSource = Callable[[Session], Awaitable[Profile]]  # Asked as each turn opens.


def always(profile: Profile) -> ProfileSource:
    """Give every session the same profile."""

    async def source(session: Session) -> Profile:
        return profile

    return source
