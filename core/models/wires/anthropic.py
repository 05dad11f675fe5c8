"""Anthropic's Messages."""

import json

from core.base.json_fields import count_in, object_in, objects_in, text_in
from core.base.messages import (
    AssistantMessage,
    Json,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
    UserMessage,
)
from core.models.wires.draft import CallDraft, Draft, Part
from core.models.wires.encoder import CACHE_MARK, Encoder, Piece, data_of, dump, filled
from core.models.wires.think_tags import Preview


class AnthropicEncoder(Encoder):
    """Writes Messages. The last one stays open, so that neighbours with one role become one."""

    path = "messages"
    _role = ""
    _previous_end = 0  # Where the request that got the latest reply ended.

    def parameters(self, longest_reply: int) -> Json:
        return {"stream": True, "max_tokens": longest_reply}

    def opening(self, transcript: Transcript) -> bytes:
        members: Json = {}
        if transcript.tools:
            members["tools"] = [
                {
                    "name": each.name,
                    "description": each.description,
                    "input_schema": each.parameters,
                }
                for each in transcript.tools
            ]
        if transcript.system.strip():
            members["system"] = [{"type": "text", "text": transcript.system, **CACHE_MARK}]
        return dump({**members, "messages": []})[1:-2]

    def add_user(self, message: UserMessage) -> None:
        self._add_blocks("user", self._content(message))

    def add_reply(self, message: AssistantMessage, own: bool) -> None:
        if not self._role:
            self.add_user(UserMessage(""))  # The user must speak first.
        if self._role == "user":
            self._previous_end = len(self.buffer) - 1
        self._add_blocks("assistant", [self._block(*each) for each in self.parts_of(message, own)])

    def add_result(self, message: ToolResult, call_id: str) -> None:
        result = {"type": "tool_result", "tool_use_id": call_id, "is_error": message.failed}
        self._add_blocks("user", [{**result, "content": self._content(message)}])

    def pieces(self) -> list[Piece]:
        return [*self.marked(self._previous_end, len(self.buffer) - 1), b"]}]}"]

    def _block(self, part: str | ToolCall | None, fields: Json) -> Json:
        if isinstance(part, ToolCall):
            use = {"type": "tool_use", "id": self.open_calls[part.id], "name": part.name}
            return {**use, "input": json.loads(part.arguments)}
        return fields if part is None else {"type": "text", "text": part}

    def _content(self, message: UserMessage | ToolResult) -> list[Json]:
        text, pictures = self.visible(message)
        sources = ({"type": "base64", "media_type": p.mime, "data": data_of(p)} for p in pictures)
        images = [{"type": "image", "source": source} for source in sources]
        return [*images, {"type": "text", "text": filled(text)}]

    def _add_blocks(self, role: str, blocks: list[Json]) -> None:
        if role == self._role:
            self.buffer += b"," + dump(blocks)[1:-1]
        else:
            closing = b"]}," if self._role else b""
            self.buffer += closing + dump({"role": role, "content": blocks})[:-2]
        self._role = role


class AnthropicDraft(Draft):
    def __init__(self, preview: Preview | None = None) -> None:
        super().__init__(preview)
        self._calls: dict[int, CallDraft] = {}
        self._open: dict[tuple[int, str], Part] = {}
        self._counts: dict[str, int] = {}

    def take(self, event: Json) -> None:
        kind, index = event.get("type"), count_in(event.get("index"))
        delta = object_in(event.get("delta"))
        if kind == "content_block_start":
            self._start(index, object_in(event.get("content_block")))
        elif kind == "content_block_delta":
            self._extend(index, delta)
        elif kind == "message_start":
            self._count(object_in(event.get("message")))
        elif kind == "message_delta":
            self._count(event)
            self.stop(delta.get("stop_reason"))
        elif kind == "message":
            for index, block in enumerate(objects_in(event.get("content"))):
                self._start(index, block)
            self._count(event)
            self.stop(event.get("stop_reason") or "end_turn")

    def _start(self, index: int, block: Json) -> None:
        kind = block.get("type")
        if kind == "tool_use":
            call = CallDraft(text_in(block.get("id")), text_in(block.get("name")))
            self._calls[index] = call
            self.calls.append(call)
            self.parts.append(Part("call"))
            if block.get("input"):
                call.arguments.append(json.dumps(block["input"]))
        elif kind == "redacted_thinking" and (data := text_in(block.get("data"))):
            self.parts.append(Part("reasoning", {"type": kind, "data": data}))
        elif kind in ("text", "thinking"):
            self._extend(index, block)

    def _extend(self, index: int, delta: Json) -> None:
        if text := text_in(delta.get("text")):
            self.write("text", text)
            self._part(index, Part("text")).text.append(text)
        if thought := text_in(delta.get("thinking")):
            self.write("thought", thought)
            self._part(index, Part("reasoning")).text.append(thought)
        # Thinking can be sent back only with its signature, which comes last.
        if signature := text_in(delta.get("signature")):
            part = self._part(index, Part("reasoning"))
            part.fields = {"type": "thinking", "thinking": "".join(part.text)}
            part.fields["signature"] = signature
        if index in self._calls:
            self._calls[index].arguments.append(text_in(delta.get("partial_json")))

    def _part(self, index: int, new: Part) -> Part:
        if (part := self._open.setdefault((index, new.kind), new)) is new:
            self.parts.append(new)
        return part

    def _count(self, holder: Json) -> None:
        counts = self._counts
        counts.update({k: n for k, n in object_in(holder.get("usage")).items() if count_in(n)})
        cached = counts.get("cache_read_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        prompt = counts.get("input_tokens", 0) + written + cached
        self.usage = Usage(prompt, cached, counts.get("output_tokens", 0), written)
