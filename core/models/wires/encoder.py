"""What the wires share on the way out: a transcript becomes bytes one message at a time."""

import copy
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

from core.base.messages import (
    AssistantMessage,
    Json,
    Message,
    Picture,
    ToolCall,
    ToolResult,
    Transcript,
    UserMessage,
    estimate_tokens,
)
from core.models.quirks import Dialect
from core.models.splicing import Spliced, mark_of

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
Piece = bytes | bytearray | memoryview

_MARK = b"," + json.dumps(CACHE_MARK, separators=(",", ":")).encode()[1:-1]
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]+")
_LONGEST_ID = 40
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_UNSEEN = "[A picture was here, which you cannot see.]"
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def dump(value: object) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")


def filled(text: str) -> str:
    """Replace a blank text, which providers refuse."""
    return text if text.strip() else "(empty)"


def data_of(picture: Picture) -> str:
    return mark_of(picture) if picture.digest else picture.data


def data_url(picture: Picture) -> str:
    return f"data:{picture.mime};base64,{data_of(picture)}"


class Encoder(ABC):
    """The bytes of one transcript in one dialect. What a reply has followed never changes."""

    path: ClassVar[str]  # Of the wire's endpoint, under the base address.

    def __init__(self, transcript: Transcript, dialect: Dialect) -> None:
        self.dialect = dialect
        self.buffer = bytearray(self.opening(transcript))
        self.tokens = estimate_tokens(self.buffer.decode())
        self.pictures = 0  # Those of a type that can be sent, hidden or not.
        self.stored: dict[str, Picture] = {}  # Those that the buffer has marks for, by digest.
        self.messages = self.replies = 0
        self.open_calls: dict[str, str] = {}  # Those with no result yet: our id to the wire's.
        self._used_ids: set[str] = set()
        self._summed, self._sum = 0, 0  # How much of the buffer is in the checksum, and its value.

    @classmethod
    def of(cls, transcript: Transcript, tail: tuple[Message, ...], dialect: Dialect) -> Self:
        """Bring the transcript's encoder for this entry up to date."""
        encoder: Self | None = transcript.encoded.get(dialect.name)
        if encoder is None or encoder.dialect != dialect:
            encoder = transcript.encoded[dialect.name] = cls(transcript, dialect)
        for message in transcript.messages[encoder.messages :]:
            encoder._add(message)
        if tail:
            encoder = copy.copy(encoder)
            vars(encoder).update({name: copy.copy(each) for name, each in vars(encoder).items()})
            for message in tail:
                encoder._add(message)
        return encoder

    def origin(self) -> Json:
        """Say what the next reply's reasoning will be tied to, to be stored with that reply."""
        origin: Json = {"host": self.dialect.host} if self.dialect.wire == "responses" else {}
        return origin | ({"follows": self._checksum()} if self.dialect.binds_reasoning else {})

    def _checksum(self) -> int:
        return Spliced.of(bytes(self.buffer[self._summed :]), self.stored).crc(self._sum)

    def _add(self, message: Message) -> None:
        if isinstance(message, AssistantMessage):
            own = self._is_own(message)
            self.open_calls = {call.id: self._id_for(call.id, own) for call in message.tool_calls}
            self.add_reply(message, own)
            self.replies += 1
        elif isinstance(message, ToolResult):
            self.add_result(message, self.open_calls.pop(message.call_id, message.call_id))
        else:
            self.add_user(message)
        self.tokens += estimate_tokens(message)
        self.messages += 1

    def _is_own(self, message: AssistantMessage) -> bool:
        """Decide whether what the provider attached to a reply goes back with it."""
        dialect = self.dialect
        if dialect.binds_reasoning:
            self._summed, self._sum = len(self.buffer), self._checksum()
        return (
            message.model == dialect.name
            and self.replies >= dialect.foreign_replies
            and all(message.extra.get(name) == value for name, value in self.origin().items())
        )

    def _id_for(self, given: str, own: bool) -> str:
        usable = self.takes_id(given, own) and len(given) <= _LONGEST_ID
        chosen, number = given if usable else "", len(self._used_ids)
        while not chosen or chosen in self._used_ids:
            chosen, number = f"call{number:05}", number + 1
        self._used_ids.add(chosen)
        return chosen

    def takes_id(self, given: str, own: bool) -> bool:
        return bool(_PORTABLE_ID.fullmatch(given))

    def visible(self, message: UserMessage | ToolResult) -> tuple[str, list[Picture]]:
        """Give the text, with a line for each picture that cannot be sent, and the others."""
        kinds = _PICTURE_TYPES if self.dialect.sees else ()
        usable = [picture for picture in message.pictures if picture.mime in kinds]
        shown = usable[max(self.dialect.hidden_pictures - self.pictures, 0) :]
        self.pictures += len(usable)
        self.stored |= {picture.digest: picture for picture in shown if picture.digest}
        lines = [message.text, *[_UNSEEN] * (len(message.pictures) - len(shown))]
        text = "\n".join(filter(None, lines))
        return text if text.strip() or not shown else "(picture)", shown

    def parts_of(
        self, message: AssistantMessage, own: bool
    ) -> Iterator[tuple[str | ToolCall | None, Json]]:
        """List a reply's text, calls and reasoning (None), each with the provider's own fields,
        in the order that the provider wrote them. `Draft` has recorded that."""
        calls, has_text = iter(message.tool_calls), False
        for part in message.extra.get(self.dialect.wire, ()) if own else ():
            if part["kind"] == "text":
                has_text = True
                yield part.get("text", message.text), part["fields"]
            else:
                yield next(calls) if part["kind"] == "call" else None, part["fields"]
        if not has_text and (message.text.strip() or not message.tool_calls):
            yield filled(message.text), {}
        yield from ((call, {}) for call in calls)

    def append(self, item: Json) -> None:
        """Add to the array that the buffer ends in."""
        self.buffer += (b"" if self.buffer.endswith(b"[") else b",") + dump(item)

    def marked(self, *places: int) -> list[Piece]:
        """Cut the buffer, and put a cache mark at each place, which is before an object's `}`.

        A mark finds a cached prefix only within 20 blocks, and one round of calls can add more,
        so the wires mark the end of the previous request as well as the end of this one.
        """
        pieces: list[Piece] = []
        buffer, start = memoryview(self.buffer), 0
        for place in filter(None, places):
            pieces += [buffer[start:place], _MARK]
            start = place
        return [*pieces, buffer[start:]]

    def body(self, longest_reply: int, chosen: Json) -> bytes:
        """Write the request, with marks for the `stored` pictures.

        `chosen` overrides the wire's parameters, and None removes one.
        """
        merged = self.parameters(longest_reply) | self.dialect.parameters | chosen
        parameters = {name: value for name, value in merged.items() if value is not None}
        return b"".join((dump(parameters)[:-1], b",", *self.pieces()))

    @abstractmethod
    def parameters(self, longest_reply: int) -> Json:
        """Give the body's members before the tools. 0 sets no limit on the reply."""

    @abstractmethod
    def opening(self, transcript: Transcript) -> bytes:
        """Give the body's members from the tools on, up to where the first message goes."""

    @abstractmethod
    def add_user(self, message: UserMessage) -> None: ...

    @abstractmethod
    def add_reply(self, message: AssistantMessage, own: bool) -> None: ...

    @abstractmethod
    def add_result(self, message: ToolResult, call_id: str) -> None: ...

    @abstractmethod
    def pieces(self) -> list[Piece]:
        """Give the buffer, and what closes the body."""
