"""The seam between the agent and whatever answers it."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from core.base.charges import Paid
from core.base.messages import AssistantMessage, Message, Transcript, Usage
from core.base.texts import Problem, Text

ChatRole = Literal["main", "task", "vision"]
# `unknown`: the provider gave a reason that we do not know, so the reply may not be whole.
Finish = Literal["complete", "length", "filtered", "unknown"]


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply under way. `restart` withdraws the pieces so far: the call is retried."""

    kind: Literal["text", "thought", "restart"]
    text: str = ""


@dataclass(frozen=True)
class Request:
    transcript: Transcript
    tail: tuple[Message, ...] = ()  # Sent after the transcript this once.
    role: ChatRole = "main"
    key_id: str = ""  # The last reply's: that key is used again while it works.
    listener: Callable[[Delta], None] | None = None
    first: str = ""  # An entry to ask before the role's own.
    probe: bool = False  # Asked only to find the cause of a failure, so tried once.
    errors_are_refusals: bool = False  # A probe has just been answered, so the provider works.
    # Surrounds the writing of each body, which unlike the waiting is work done in this process.
    encoding: Callable[[], AbstractAsyncContextManager[None]] = contextlib.nullcontext
    # Hears of each attempt that costs money, answered or not. With none, the registry's meter does.
    paid: Paid | None = None


@dataclass(frozen=True)
class Reply:
    message: AssistantMessage  # Safe to send back, whatever the provider streamed.
    usage: Usage  # Estimated if the provider reported none.
    finish: Finish = "complete"
    key_id: str = ""  # A fingerprint, safe to store.
    saw_pictures: bool = True  # False if the model could not be sent all that the request holds.


class ModelError(Problem):
    """No entry, key or retry gave a reply."""


class NoModel(ModelError):
    """No model is configured."""


class Unavailable(ModelError):
    """An entry is down, out of reach or limiting requests, so waiting may cure it."""


class Overflow(ModelError):
    """The request is larger than the `window` of the entry that had to answer it."""

    def __init__(self, text: Text, window: int) -> None:
        super().__init__(text)
        self.window = window


class Refused(ModelError):
    """The provider objects to what the request contains, and would do so again."""


class Model(Protocol):
    async def complete(self, request: Request) -> Reply: ...

    async def window(self, role: ChatRole = "main") -> int:
        """Say how many tokens a request may hold. Raises `NoModel`."""
        ...
