"""A conversation as the engine keeps it, whichever provider it is sent to.

The journal stores these field for field, so a field is never renamed and a new one has a default.
"""

import re
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

LONGEST_LABEL = 60
_OUR_TAGS = re.compile(r"<(?=/?\s*purrcat-)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Picture:
    """A picture with its `data`, or a reference to one that `Pictures` has stored."""

    mime: str
    data: str = ""  # base64
    digest: str = ""
    size: int = 0  # Of the stored base64, as is `crc`.
    crc: int = 0


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str  # Never empty, and unique within its reply.
    name: str
    arguments: str  # Always a JSON object: "{}" if the model wrote something else.
    fault: str = ""  # Why the call cannot be run, in words for the model.
    extra: Json = field(default_factory=dict)  # What the provider wants back with the call.


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    model: str = ""  # The entry of model.json that wrote it.
    extra: Json = field(default_factory=dict)  # What that provider wants back with the message.
    is_commentary: bool = False  # The provider says that `text` is progress, and not an answer.


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str
    pictures: tuple[Picture, ...] = ()
    failed: bool = False


Message = UserMessage | AssistantMessage | ToolResult


@dataclass
class Transcript:
    """One prefix and what follows it.

    `messages` only ever grows, and whenever it is sent each reply's calls are followed at once by
    their results, in any order.
    """

    system: str
    tools: tuple[ToolSpec, ...] = ()
    messages: list[Message] = field(default_factory=list)
    # Where a wire keeps the bytes that it has made so far, so that it serialises a message once.
    encoded: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Usage:
    prompt: int = 0  # The whole request, cached part included.
    cached: int = 0
    output: int = 0
    written: int = 0  # The part of `prompt` that was put into the cache, which may cost more.
    media: int = 0  # The part that is speech to transcribe, or a picture to edit.
    seconds: float = 0  # Of speech.
    pictures: int = 0  # That were drawn.


def estimate_tokens(message: Message | str) -> int:
    """Guess high at the tokens of what no provider has counted yet.

    A Chinese character is about one token and three bytes, so bytes serve both languages.
    """
    if isinstance(message, str):
        return len(message.encode(errors="replace")) // 3
    if isinstance(message, AssistantMessage):
        calls = (call.name + call.arguments for call in message.tool_calls)
        return 8 + estimate_tokens("".join((message.text, message.reasoning, *calls)))
    return 8 + estimate_tokens(message.text) + 1500 * len(message.pictures)


def as_label(name: str, marks: str = "") -> str:
    """Make a name fit to head someone's words: one short line, with none of our punctuation.

    `marks` are further characters to take out.
    """
    shown = (" " if c in f'"<>[]{marks}' else c for c in name)
    return " ".join("".join(shown).split())[:LONGEST_LABEL]


def inert(text: str) -> str:
    """Spoil whatever in someone's text could pass for one of the tags that we give the model."""
    return _OUR_TAGS.sub("&lt;", text)
