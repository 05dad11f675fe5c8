"""An answer as the server-sent events of each wire."""

import json
import uuid

from tests.fakes.models.rules import sign


def sse(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return ((f"event: {event}\n" if event else "") + f"data: {text}\n\n").encode()


def halves(text):
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]


def openai_events(say, calls, body, *counts):
    thoughts = [{"reasoning_content": piece} for piece in halves(say.reasoning)]
    return chunks([*thoughts, *text_deltas(say.text), *call_deltas(calls)], say, body, *counts)


def text_deltas(text):
    return [{"content": piece} for piece in halves(text)]


def call_deltas(calls):
    deltas = []
    for index, (call_id, name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": ""}
        opening = {"index": index, "id": call_id, "type": "function", "function": function}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in halves(arguments)]
        deltas += [{"tool_calls": [call]} for call in (opening, *rest)]
    return deltas


def chunks(deltas, say, body, prompt, cached, output):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    head["model"] = body["model"]
    deltas = [{"role": "assistant", "content": ""}, *deltas]
    finish = say.finish or ("length" if say.cut_off else "tool_calls" if say.calls else "stop")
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


def responses_events(say, calls, body, prompt, cached, output, seal="sealed"):
    """Reasoning is never shown, and comes sealed only if the request asks for that."""
    items = []
    if say.reasoning:
        items.append({"type": "reasoning", "id": f"rs_{uuid.uuid4().hex}", "summary": []})
        if "reasoning.encrypted_content" in body.get("include", ()):
            items[0]["encrypted_content"] = f"{seal}:{say.reasoning.encode().hex()}"
    if say.text:
        message = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant"}
        message |= {"status": "completed", "phase": "commentary" if calls else "final_answer"}
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append(message | {"content": content})
    for call_id, name, arguments in calls:
        call = {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "status": "completed"}
        items.append(call | {"call_id": call_id, "name": name, "arguments": arguments})
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    events = [("created", {"response": response | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        events += _item_events(item, {"output_index": index})
    reason = say.finish or ("max_output_tokens" if say.cut_off else "")
    status = "incomplete" if reason else "completed"
    usage = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
    usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    response |= {"incomplete_details": {"reason": reason} if reason else None, "usage": usage}
    events.append((status, {"response": response | {"status": status, "output": items}}))
    return [
        sse({"type": f"response.{kind}", "sequence_number": number, **fields}, f"response.{kind}")
        for number, (kind, fields) in enumerate(events)
    ]


def _item_events(item, place):
    within = place | {"item_id": item["id"]}
    if item["type"] == "message":
        within["content_index"] = 0
        blank, part = {"content": []}, item["content"][0]
        middle = [("content_part.added", within | {"part": part | {"text": ""}})]
        middle += [
            ("output_text.delta", within | {"delta": piece, "logprobs": []})
            for piece in halves(part["text"])
        ]
    else:
        blank = {"arguments": ""} if "arguments" in item else {"encrypted_content": None}
        pieces = halves(item.get("arguments", ""))
        middle = [("function_call_arguments.delta", within | {"delta": each}) for each in pieces]
    added = "output_item.added", place | {"item": item | blank}
    return [added, *middle, ("output_item.done", place | {"item": item})]


def _thinking(thought, binding):
    deltas = [{"type": "thinking_delta", "thinking": each} for each in halves(thought)]
    deltas.append({"type": "signature_delta", "signature": sign(thought) + binding})
    return {"type": "thinking", "thinking": "", "signature": ""}, deltas


def anthropic_events(say, calls, body, prompt, cached, output, binding=None):
    """With a `binding`, signatures end in it and the block's place, and a second thought stands
    between the text and the calls."""
    blocks = []
    if say.reasoning:
        blocks.append(_thinking(say.reasoning, f"{binding}.0" if binding else ""))
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in halves(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    if binding and say.reasoning and say.text and calls:
        blocks.append(_thinking("Now the call.", f"{binding}.{len(blocks)}"))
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
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
    events.append({"type": "ping"})
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usual = "max_tokens" if say.cut_off else "tool_use" if calls else "end_turn"
    stop = {"stop_reason": say.finish or usual}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}})
    events.append({"type": "message_stop"})
    return [sse(event, event["type"]) for event in events]
