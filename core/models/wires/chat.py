"""OpenAI's Chat Completions, and everything compatible with it."""

import json
import re

from core.base.json_fields import amount_in, count_in, object_in, objects_in, text_in
from core.base.messages import (
    AssistantMessage,
    Json,
    Picture,
    ToolResult,
    Transcript,
    Usage,
    UserMessage,
)
from core.models.wires.draft import CallDraft, Draft
from core.models.wires.encoder import CACHE_MARK, Encoder, Piece, data_url, dump, filled
from core.models.wires.think_tags import Preview

_STRICT_ID = re.compile(r"[a-zA-Z0-9]{9}")
# What Gemini takes in place of its own signature, on a call that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatEncoder(Encoder):
    path = "chat/completions"
    _role = ""  # Of the last message.
    _previous_end = 0  # Where the request that got the latest reply ended.
    _held: tuple[Picture, ...] = ()

    def parameters(self, longest_reply: int) -> Json:
        limit = {self.dialect.limit_field: longest_reply or None}
        return {"stream": True, "stream_options": {"include_usage": True}, **limit}

    def opening(self, transcript: Transcript) -> bytes:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in transcript.tools
        )
        tools = [{"type": "function", "function": function} for function in functions]
        marked = [{"type": "text", "text": transcript.system, **CACHE_MARK}]
        content = marked if self.dialect.marks_cache else transcript.system
        system = [{"role": "system", "content": content}] if transcript.system else []
        return dump({**({"tools": tools} if tools else {}), "messages": system})[1:-2]

    def takes_id(self, given: str, own: bool) -> bool:
        if self.dialect.strict_turns:
            return bool(_STRICT_ID.fullmatch(given))
        return own or super().takes_id(given, own)  # Kimi reads meaning into its own ids.

    def add_user(self, message: UserMessage) -> None:
        self._add_user(*self.visible(message))

    def add_reply(self, message: AssistantMessage, own: bool) -> None:
        if self._role in ("user", "tool"):
            self._previous_end = self._last_part_end
        content = message.text or None if message.tool_calls else filled(message.text)
        reply: Json = {"role": "assistant", "content": content}
        reply |= self._reasoning(message) if own else {}
        if self.dialect.always_reasoning:  # Some take an empty one for a missing one.
            reply.setdefault("reasoning_content", (own and message.reasoning) or " ")
        if calls := [
            {
                "id": self.open_calls[call.id],
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **(call.extra if own else {}),
            }
            for call in message.tool_calls
        ]:
            if self.dialect.signs_calls:
                calls[0].setdefault("extra_content", _NO_SIGNATURE)
            reply["tool_calls"] = calls
        self._add_message(reply)

    def add_result(self, message: ToolResult, call_id: str) -> None:
        """Add a result. It can hold only text, so its pictures follow the round's last one."""
        text, pictures = self.visible(message)
        parts = [{"type": "text", "text": filled(text)}]
        content = parts if self.dialect.marks_cache else filled(text)
        self._add_message({"role": "tool", "tool_call_id": call_id, "content": content})
        self._held += tuple(pictures)
        if self._held and not self.open_calls:
            self._add_user("The pictures from the tool results above:", list(self._held))
            self._held = ()

    def pieces(self) -> list[Piece]:
        if self.dialect.marks_cache and self._role in ("user", "tool"):
            return [*self.marked(self._previous_end, self._last_part_end), b"]}"]
        return [self.buffer, b"]}"]

    @property
    def _last_part_end(self) -> int:
        return len(self.buffer) - len(b"}]}")

    @staticmethod
    def _reasoning(message: AssistantMessage) -> Json:
        """Give a reply's reasoning back in the form that it came in."""
        if details := message.extra.get("reasoning_details"):
            return {"reasoning_details": details}
        if not message.reasoning:
            return {}
        name = message.extra.get("reasoning_field", "reasoning_content")
        in_text = f"<think>\n{message.reasoning}\n</think>\n\n{message.text}"
        return {name: in_text if name == "content" else message.reasoning}

    def _add_user(self, text: str, pictures: list[Picture]) -> None:
        dialect = self.dialect
        images = [{"type": "image_url", "image_url": {"url": data_url(p)}} for p in pictures]
        words = {"type": "text", "text": filled(text)}
        # A cache mark goes on the last part, which has to be text.
        parts = [*images, words] if dialect.marks_cache else [words, *images]
        if dialect.strict_turns and self._role == "user":
            self.buffer[-2:] = b"," + dump(parts)[1:] + b"}"
            return
        if dialect.strict_turns and self._role == "tool":
            self._add_message({"role": "assistant", "content": "(waiting)"})
        in_parts = images or dialect.marks_cache or dialect.strict_turns
        self._add_message({"role": "user", "content": parts if in_parts else filled(text)})

    def _add_message(self, message: Json) -> None:
        self.append(message)
        self._role = message["role"]


class ChatDraft(Draft):
    def __init__(self, preview: Preview | None = None) -> None:
        super().__init__(preview)
        self._by_index: dict[int, CallDraft] = {}
        self._details: list[tuple[Json, list[str]]] = []  # Each with the pieces of its text.

    def take(self, event: Json) -> None:
        choice = next(iter(objects_in(event.get("choices"))), {})
        if delta := object_in(choice.get("delta") or choice.get("message")):
            self._take_delta(delta)
        is_whole = "message" in choice and "delta" not in choice
        self.stop(choice.get("finish_reason") or (is_whole and "stop"))
        # Kimi puts the usage inside the choice.
        if usage := object_in(event.get("usage") or choice.get("usage")):
            self._count(usage)

    def _count(self, usage: Json) -> None:
        details = object_in(usage.get("prompt_tokens_details"))
        cached = (
            details.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("cached_tokens"),
            usage.get("cache_read_input_tokens"),
        )
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        prompt, output, total = (
            count_in(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
        )
        if prompt:  # Some gateways to Gemini count its thinking only in the total.
            output = max(output, total - prompt)
        self.usage = Usage(prompt, max(map(count_in, cached)), output, count_in(written))
        if not usage.get("is_byok"):  # With one's own key at the maker, it is only a fee.
            self.billed = amount_in(usage.get("cost"))

    def conclude(self) -> None:
        if self._details:
            self.extra["reasoning_details"] = [
                detail | ({_text_field(detail): "".join(pieces)} if pieces else {})
                for detail, pieces in self._details
            ]

    def _take_delta(self, delta: Json) -> None:
        if delta.get("reasoning_content"):
            self.write("thought", delta["reasoning_content"])
        elif delta.get("reasoning"):
            self.write("thought", delta["reasoning"])
            self.extra["reasoning_field"] = "reasoning"
        for piece in objects_in(delta.get("reasoning_details")):
            self._take_detail(piece)
        self.write("text", delta.get("content") or delta.get("refusal"))
        for part in objects_in(delta.get("content")):
            self.write("text", part.get("text"))
        for piece in objects_in(delta.get("tool_calls")):
            self._take_call(piece)

    def _take_detail(self, piece: Json) -> None:
        """Join the pieces of one thought, which OpenRouter streams under one index. A signature
        ends a thought, and encrypted data is whole as it comes."""
        last = self._details[-1][0] if self._details else None
        is_same = last is not None and all(last.get(k) == piece.get(k) for k in ("type", "index"))
        if not (last is not None and is_same) or last.get("signature") or "data" in piece:
            self._details.append(({}, []))
        detail, pieces = self._details[-1]
        detail.update({name: value for name, value in piece.items() if value or name not in detail})
        if text := text_in(piece.get(_text_field(piece))):
            pieces.append(text)

    def _take_call(self, piece: Json) -> None:
        function = object_in(piece.get("function"))
        call_id, name = text_in(piece.get("id")), text_in(function.get("name"))
        index, arguments = count_in(piece.get("index")), function.get("arguments")
        call = self._by_index.get(index)
        if not (call or call_id or name or arguments):
            return
        # Some servers give every call the same index, or none; others repeat the name each time.
        is_resent = call is not None and bool(call_id) and call_id == call.id
        if call is None or (
            name and call.name and not is_resent and (piece.get("index") is None or call_id)
        ):
            call = self._by_index[index] = CallDraft()
            self.calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        is_object = isinstance(arguments, dict)
        call.arguments.append(json.dumps(arguments) if is_object else text_in(arguments))
        if piece.get("extra_content"):
            call.extra["extra_content"] = piece["extra_content"]


def _text_field(detail: Json) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"
