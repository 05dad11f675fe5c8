"""An answer as the server-sent events of each wire."""

import json

from tests.fakes.provider_rules import sign


def sse(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return ((f"event: {event}\n" if event else "") + f"data: {text}\n\n").encode()


def halves(text):
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]


def openai_events(say, calls, model, prompt, cached, output):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": model}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in halves(say.reasoning)]
    deltas += [{"content": piece} for piece in halves(say.text)]
    for index, (call_id, name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": ""}
        opening = {"index": index, "id": call_id, "type": "function", "function": function}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in halves(arguments)]
        deltas += [{"tool_calls": [call]} for call in (opening, *rest)]
    finish = "length" if say.cut_off else "tool_calls" if calls else "stop"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    events = [sse({**head, "choices": [choice]}) for choice in choices]
    return [*events, sse({**head, "choices": [], "usage": usage}), sse("[DONE]")]


def anthropic_events(say, calls, model, prompt, cached, output):
    blocks = []
    if say.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": each} for each in halves(say.reasoning)]
        deltas.append({"type": "signature_delta", "signature": sign(say.reasoning)})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in halves(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, arguments in calls:
        deltas = [{"type": "input_json_delta", "partial_json": each} for each in halves(arguments)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    written = (prompt - cached) // 2
    usage = {
        "input_tokens": prompt - cached - written,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": cached,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
    events.append({"type": "ping"})
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "max_tokens" if say.cut_off else "tool_use" if calls else "end_turn"}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}})
    events.append({"type": "message_stop"})
    return [sse(event, event["type"]) for event in events]
