"""What the wires share on the way in: whatever arrives becomes a reply that is safe to keep."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from core.base.json_fields import join_surrogates, object_in, storable, text_in
from core.base.messages import AssistantMessage, Json, ToolCall, Usage, estimate_tokens
from core.models.failures import Cause, Failure
from core.models.model import Finish, Reply
from core.models.quirks import FINISHES, Dialect
from core.models.wires.call_arguments import arguments_from
from core.models.wires.think_tags import Preview, split_thought
from core.models.wires.written_calls import MOST_CALLS, split_calls

_CUT_OFF = "The call was cut off by the output limit. Do the work in smaller calls."
_WRITTEN = (
    "You wrote this call into your text, where it cannot be run. Make it again as a tool call,"
    " with nothing after it. To show markup to the person, put it in a code block."
)


def _kept(extra: Json) -> Json:
    try:
        return object_in(storable(extra))
    except ValueError:
        return {}


@dataclass
class CallDraft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    fault: str = ""

    def finish(self, taken: set[str], cut_off: bool) -> ToolCall:
        call_id = join_surrogates(self.id)
        if not call_id.strip() or call_id in taken:
            call_id = f"call_{secrets.token_hex(8)}"
        taken.add(call_id)
        name = self.name.strip().removeprefix("functions.").partition("<|")[0]
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
        source, fault = join_surrogates("".join(self.arguments)).strip(), self.fault
        try:
            arguments = arguments_from(self.arguments) if source or cut_off else "{}"
        except (ValueError, RecursionError) as error:
            unread = f"The arguments are not a JSON object ({error}). You wrote: {source[:200]}"
            arguments, fault = "{}", fault or (_CUT_OFF if cut_off else unread)
        fault = fault if name else "The call names no tool."
        return ToolCall(call_id, name or "unnamed", arguments, fault, _kept(self.extra))


@dataclass
class Part:
    """One piece of a reply, on a wire that wants its pieces back in their order. `fields` are
    the provider's own, and reasoning without any cannot be sent back."""

    kind: Literal["text", "call", "reasoning"]
    fields: Json = field(default_factory=dict)
    text: list[str] = field(default_factory=list)


class Draft(ABC):
    """A reply under way. No field of an event is trusted to have its documented type."""

    def __init__(self, preview: Preview | None = None) -> None:
        self.calls: list[CallDraft] = []
        self.parts: list[Part] = []
        self.extra: Json = {}
        self.is_commentary = False
        self.usage = Usage()
        self.billed: float | None = None  # What the provider says that it has charged.
        self.finish: Finish | Failure | None = None
        self.unopened_thought = False  # The reply began with reasoning and no opening tag.
        self.is_about_tags = False  # The question mentions the tags of reasoning.
        self._pieces: dict[str, list[str]] = {"text": [], "thought": []}
        self._preview = preview

    @abstractmethod
    def take(self, event: Json) -> None:
        """Take one event of a stream, or the whole answer of a server that does not stream."""

    def conclude(self) -> None:  # noqa: B027
        """Put together what has come in pieces, once the answer has ended."""

    def write(self, kind: Literal["text", "thought"], piece: object) -> None:
        if text := text_in(piece):
            self._pieces[kind].append(text)
            if self._preview:
                (self._preview.feed if kind == "text" else self._preview.think)(text)

    def has(self, kind: Literal["text", "thought"]) -> bool:
        return bool(self._pieces[kind])

    @property
    def has_begun(self) -> bool:
        """Whether the model has set to work, so that the provider charges for the request."""
        return bool(self.usage.prompt or self.calls or self.parts or any(self._pieces.values()))

    def tokens_so_far(self) -> int:
        pieces = (*self._pieces.values(), *(call.arguments for call in self.calls))
        return estimate_tokens("".join(map("".join, pieces)))

    def counted(self, prompt_estimate: int, output: int) -> Usage:
        """Give the provider's counts of the request, made to add up, or else the estimate."""
        prompt = self.usage.prompt or prompt_estimate
        cached = min(self.usage.cached, prompt)
        written = min(self.usage.written, prompt - cached)
        return Usage(prompt, cached, output, written)

    def stop(self, reason: object) -> None:
        """Take the provider's reason for ending the reply, if it is one."""
        if (word := text_in(reason).rpartition(":")[2].strip().lower()) not in ("", "null"):
            meaning = FINISHES.get(word, "unknown")
            self.finish = Failure(meaning, word) if isinstance(meaning, Cause) else meaning

    def withdraw(self) -> None:
        if self._preview and any(self._pieces.values()):
            self._preview.restart()

    def reply(
        self, dialect: Dialect, tools: Collection[str], key_id: str, prompt_estimate: int
    ) -> Reply:
        """Finish the reply. Raises `Failure` if the provider ended it with one."""
        if isinstance(finish := self.finish or "complete", Failure):
            raise finish
        self.conclude()
        cut_off = finish in ("length", "unknown")
        raw, reasoning = (join_surrogates("".join(pieces)) for pieces in self._pieces.values())
        thought, text = split_thought(
            raw,
            may_be_unopened=dialect.leaks_markup and not reasoning,
            is_about_tags=self.is_about_tags,
        )
        if thought and not reasoning:
            reasoning, self.extra["reasoning_field"] = thought, "content"
            self.unopened_thought = not raw.lstrip().startswith("<")
        if tools and dialect.leaks_markup:
            text = self._take_written_calls(text, tools, cut_off)
        if layout := self._layout(rewritten=text != raw):
            self.extra[dialect.wire] = layout
        taken: set[str] = set()
        calls = tuple(call.finish(taken, cut_off) for call in self.calls[:MOST_CALLS])
        text = text if text.strip() else ""
        message = AssistantMessage(
            text, calls, reasoning, dialect.name, _kept(self.extra), self.is_commentary
        )
        output = self.usage.output or estimate_tokens(message)
        return Reply(message, self.counted(prompt_estimate, output), finish, key_id)

    def _take_written_calls(self, text: str, tools: Collection[str], cut_off: bool) -> str:
        text, written = split_calls(text, tools)
        if not self.calls:  # Otherwise the server has read them, and left their markup behind.
            for call in written:
                fault = _CUT_OFF if cut_off else _WRITTEN if call.arguments is None else ""
                self.calls.append(CallDraft("", call.name, [call.arguments or ""], fault=fault))
        return text

    def _layout(self, *, rewritten: bool) -> list[Json]:
        """Record the parts for `Encoder.parts_of`, if the provider attached anything to them."""
        if rewritten or len(self.calls) > MOST_CALLS:
            parts = [part for part in self.parts if part.kind == "reasoning" and part.fields]
        else:
            parts = [part for part in self.parts if _is_whole(part)]
            while parts and parts[-1].kind == "reasoning":  # It is refused with nothing after it.
                parts.pop()
        several_texts = sum(part.kind == "text" for part in parts) > 1
        layout = [
            {"kind": part.kind, "fields": part.fields}
            | ({"text": "".join(part.text)} if part.kind == "text" and several_texts else {})
            for part in parts
        ]
        return layout if any(part.fields for part in parts) else []


def _is_whole(part: Part) -> bool:
    if part.kind == "text":
        return bool("".join(part.text).strip())
    return part.kind == "call" or bool(part.fields)
