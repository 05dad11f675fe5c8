"""OpenAI's Responses, with nothing stored at the provider: each request holds the whole history."""

import hashlib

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
from core.models.error_answers import failure_in
from core.models.splicing import unmarked
from core.models.wires.draft import CallDraft, Draft, Part
from core.models.wires.encoder import Encoder, Piece, data_url, dump, filled
from core.models.wires.think_tags import Preview

# Where this wire has the parameters of Chat Completions, for an entry that came here by itself.
_RENAMED = {"max_completion_tokens": "max_output_tokens", "max_tokens": "max_output_tokens"}
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesEncoder(Encoder):
    path = "responses"
    _cache_key = ""  # Sends the requests of one prefix to the machine that has it cached.

    def parameters(self, longest_reply: int) -> Json:
        return {
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": self._cache_key or None,
            "max_output_tokens": longest_reply or None,
        }

    def body(self, longest_reply: int, chosen: Json) -> bytes:
        chosen = {_RENAMED.get(name, name): value for name, value in chosen.items()}
        if self.dialect.keeps_reasoning and chosen.get("reasoning", {}) is not None:
            chosen["reasoning"] = {"context": "all_turns"} | object_in(chosen.get("reasoning"))
        for name, (outer, inner) in _NESTED.items():
            if (value := chosen.pop(name, None)) is not None:
                chosen[outer] = object_in(chosen.get(outer)) | {inner: value}
        return super().body(longest_reply, chosen)

    def opening(self, transcript: Transcript) -> bytes:
        """Open with the system prompt as an item: `instructions` come after the cached part."""
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # Or the model has to fill in every optional argument.
            }
            for tool in transcript.tools
        ]
        system = [{"role": "system", "content": transcript.system}] if transcript.system else []
        return dump({**({"tools": tools} if tools else {}), "input": system})[1:-2]

    def add_user(self, message: UserMessage) -> None:
        self.append({"role": "user", "content": self._content(message)})
        self._cache_key = self._cache_key or hashlib.sha256(unmarked(self.buffer)).hexdigest()[:32]

    def add_reply(self, message: AssistantMessage, own: bool) -> None:
        for part, fields in self.parts_of(message, own):
            self.append(fields if part is None else self._item(part, fields))

    def add_result(self, message: ToolResult, call_id: str) -> None:
        output = self._content(message)
        self.append({"type": "function_call_output", "call_id": call_id, "output": output})

    def pieces(self) -> list[Piece]:
        return [self.buffer, b"]}"]

    def _item(self, part: str | ToolCall, fields: Json) -> Json:
        if isinstance(part, ToolCall):
            call = {"call_id": self.open_calls[part.id], "name": part.name}
            return {"type": "function_call", **fields, **call, "arguments": part.arguments}
        message = {"type": "message", "role": "assistant", **fields}
        if "id" not in fields:
            return {**message, "content": part}
        content = [{"type": "output_text", "text": part, "annotations": []}]
        return {**message, "status": "completed", "content": content}

    def _content(self, message: UserMessage | ToolResult) -> str | list[Json]:
        text, pictures = self.visible(message)
        images = [
            {"type": "input_image", "image_url": data_url(picture), "detail": "auto"}
            for picture in pictures
        ]
        return [{"type": "input_text", "text": text}, *images] if images else filled(text)


class ResponsesDraft(Draft):
    """Reads a Responses reply: text as it streams, calls and reasoning from finished items."""

    def __init__(self, preview: Preview | None = None) -> None:
        super().__init__(preview)
        self._items: list[Json] = []

    def take(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.write("text", event.get("delta"))
        elif kind in _THOUGHTS:
            self.write("thought", event.get("delta"))
        elif kind == "response.output_item.added":
            if object_in(event.get("item")).get("type") == "message" and self.has("text"):
                self.write("text", "\n\n")
        elif kind == "response.output_item.done":
            self._items.append(object_in(event.get("item")))
        elif kind in _ENDS:
            self._end(object_in(event.get("response")), text_in(kind).partition(".")[2])
        elif event.get("object") == "response":
            self._end(event, text_in(event.get("status")))

    def conclude(self) -> None:
        for item in self._items:
            self._take_item(item)
        if not self.has("text"):
            texts = ("".join(part.text) for part in self.parts)
            self.write("text", "\n\n".join(filter(None, texts)))
        phases = {part.fields.get("phase") for part in self.parts if part.kind == "text"}
        self.is_commentary = phases == {"commentary"}
        # Nothing is stored, so the ids that tie an item to its reasoning mean nothing without it.
        if not any(part.fields for part in self.parts if part.kind == "reasoning"):
            for part in self.parts:
                part.fields.pop("id", None)

    def _end(self, response: Json, status: str) -> None:
        if status == "failed":
            raise failure_in(response)
        self._items = self._items or objects_in(response.get("output"))
        self.stop(object_in(response.get("incomplete_details")).get("reason") or status)
        usage = object_in(response.get("usage"))
        details = object_in(usage.get("input_tokens_details"))
        cached, written = details.get("cached_tokens"), details.get("cache_write_tokens")
        counts = usage.get("input_tokens"), cached, usage.get("output_tokens"), written
        self.usage = Usage(*map(count_in, counts))

    def _take_item(self, item: Json) -> None:
        kind, fields = item.get("type"), _texts_of(item, "id", "phase")
        if kind == "function_call":
            call_id, name, arguments = (
                text_in(item.get(n)) for n in ("call_id", "name", "arguments")
            )
            self.calls.append(CallDraft(call_id, name, [arguments]))
            self.parts.append(Part("call", fields))
        elif kind == "message":
            content = objects_in(item.get("content"))
            texts = [text_in(each.get("text") or each.get("refusal")) for each in content]
            self.parts.append(Part("text", fields, texts))
        elif kind == "reasoning" and (sealed := _texts_of(item, "encrypted_content")):
            summary = objects_in(item.get("summary"))
            self.parts.append(
                Part("reasoning", {"type": kind, **fields, "summary": summary} | sealed)
            )


def _texts_of(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if text_in(item.get(name))}
