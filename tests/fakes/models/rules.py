"""What real providers refuse. Each check raises `Invalid` with the reason."""

import json
import re

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
ANTHROPIC_ID = re.compile(r"[a-zA-Z0-9_-]+")
TEXTS = ("text", "input_text", "output_text")
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Invalid(Exception):
    pass


def need(condition, reason):
    if not condition:
        raise Invalid(reason)


def blocks(message):
    content = message.get("content") or message.get("output") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message):
    return "\n".join(block["text"] for block in blocks(message) if block["type"] in TEXTS)


def pictures_in(part):
    if part.get("type") in ("image", "image_url", "input_image"):
        return [part]
    return [picture for inner in blocks(part) for picture in pictures_in(inner)]


def data_of(picture):
    address = picture.get("image_url") or picture["source"]["data"]
    return (address["url"] if isinstance(address, dict) else address).rpartition(",")[2]


def without_marks(value):
    """As JSON, with no cache marks, which may move from one request to the next."""
    return re.sub(r', "cache_control": \{[^}]*\}', "", json.dumps(value))


def role_of(item):
    return item.get("role", "tool" if item.get("type") == "function_call_output" else "assistant")


def check_schema(schema, where):
    need("$ref" not in schema, f"{where}: $ref is not supported")
    need("type" in schema, f"{where}: a schema needs a type")
    if schema["type"] == "array":
        need("items" in schema, f"{where}: an array needs items")
        check_schema(schema["items"], f"{where}[]")
    if schema["type"] == "object":
        need("required" in schema, f"{where}: an object needs required")
        for name, inner in schema.get("properties", {}).items():
            check_schema(inner, f"{where}.{name}")


def check_tools(body, schemas):
    need(body.get("tools") != [], "tools must not be empty")
    for name, schema in schemas:
        need(NAME.fullmatch(name), f"invalid tool name {name!r}")
        check_schema(schema, name)


def check_openai(body, issued):
    """`issued` maps the id of each call made here with reasoning to that reasoning."""
    functions = [tool["function"] for tool in body.get("tools", ())]
    check_tools(body, [(each["name"], each["parameters"]) for each in functions])
    need(body["messages"], "messages must not be empty")
    waiting, seen = set(), set()
    for message in body["messages"]:
        role = message["role"]
        need(role in ("system", "user", "assistant", "tool"), f"unknown role {role}")
        need(message.get("content") or message.get("tool_calls"), f"empty {role} content")
        if role == "tool":
            need(message["tool_call_id"] in waiting, "a tool result answers no call")
            need(not pictures_in(message), "a tool result may hold only text")
            waiting.remove(message["tool_call_id"])
            continue
        need(not waiting, f"tool calls have no result: {waiting}")
        for call in message.get("tool_calls", ()):
            need(0 < len(call["id"]) <= 40, "a call id has 1 to 40 characters")
            need(call["id"] not in seen, "a call id is repeated")
            need(NAME.fullmatch(call["function"]["name"]), "invalid tool name in a call")
            arguments = json.loads(call["function"]["arguments"], parse_constant=not_json)
            need(isinstance(arguments, dict), "arguments must be an object")
            if reasoning := issued.get(call["id"]):
                need(message.get("reasoning_content") == reasoning, "reasoning was not sent back")
            waiting.add(call["id"])
            seen.add(call["id"])
    need(not waiting, f"tool calls have no result: {waiting}")


def check_responses(body, issued):
    """Nothing is stored here, so an item's id alone refers to nothing."""
    check_tools(body, [(tool["name"], tool["parameters"]) for tool in body.get("tools", ())])
    need(not {"messages", "max_tokens", "reasoning_effort"} & set(body), "Unsupported parameter")
    items, waiting, seen, thought = body["input"], set(), set(), None
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            need("encrypted_content" in item, f"Item with id '{item['id']}' not found.")
            lonely = f"Item '{item['id']}' was provided without its required following item."
            need("id" in following, lonely)
            thought = item["encrypted_content"]
        elif kind == "function_call":
            need(0 < len(item["call_id"]) <= 64 and item["call_id"] not in seen, "bad call_id")
            need(NAME.fullmatch(item["name"]), "invalid tool name in a call")
            need(isinstance(json.loads(item["arguments"], parse_constant=not_json), dict), "bad")
            if "id" in item and issued.get(item["call_id"]):
                need(thought, "A function_call was provided without its required reasoning item.")
            waiting.add(item["call_id"])
            seen.add(item["call_id"])
        elif kind == "function_call_output":
            need(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
            thought = None
        else:
            need(item["content"], "empty content")
            texts = (
                {"output_text"} if item["role"] == "assistant" else {"input_text", "input_image"}
            )
            parts = [] if isinstance(item["content"], str) else item["content"]
            need({part["type"] for part in parts} <= texts, "Invalid value for content.type")
    need(not waiting, f"No tool output found for function call {waiting}")


def check_anthropic(body, issued):
    check_tools(body, [(tool["name"], tool["input_schema"]) for tool in body.get("tools", ())])
    need(body["max_tokens"] > 0, "max_tokens must be positive")
    need(body["messages"] and body["messages"][0]["role"] == "user", "the user speaks first")
    system = blocks({"content": body.get("system")})
    turns = []  # Neighbours with one role count as one turn.
    for message in body["messages"]:
        need(message["role"] in ("user", "assistant"), f"unknown role {message['role']}")
        need(set(message) == {"role", "content"}, "extra inputs are not permitted")
        need(message["content"], "messages must have non-empty content")
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks(message))
    everything = [*system, *(block for _, content in turns for block in content)]
    marks = sum("cache_control" in each for each in (*body.get("tools", ()), *everything))
    need(marks <= 4, "a maximum of 4 blocks with cache_control may be provided")
    for block in everything:
        check_block(block)
    waiting, seen = [], set()
    for _, content in turns:
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        need(sorted(results) == sorted(waiting), "each tool_use needs exactly one tool_result")
        leading = content[: len(results)]
        need(all(each["type"] == "tool_result" for each in leading), "tool results come first")
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for call_id in waiting:
            need(ANTHROPIC_ID.fullmatch(call_id), f"invalid tool_use id {call_id!r}")
            need(call_id not in seen, "tool_use ids must be unique")
            seen.add(call_id)
            if reasoning := issued.get(call_id):
                need(content[0].get("thinking") == reasoning, "thinking was not sent back")
    need(not waiting, "each tool_use needs exactly one tool_result")


def check_block(block):
    kind = block["type"]
    if kind == "text":
        need(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif kind == "image":
        need(block["source"]["media_type"] in PICTURES, "unsupported image media_type")
    elif kind == "tool_use":
        need(NAME.fullmatch(block["name"]), "invalid tool name in a call")
        need(isinstance(block["input"], dict), "input must be an object")
    elif kind == "tool_result":
        need(block.get("content") or not block.get("is_error"), "an error needs content")
        for inner in blocks(block):
            check_block(inner)
    else:
        need(kind in ("thinking", "redacted_thinking"), f"unknown block type {kind}")
        need("cache_control" not in block, "thinking cannot carry cache_control")
        if kind == "thinking":
            need(block["signature"].startswith(sign(block["thinking"])), "invalid signature")


def sign(thinking):
    return f"signed-{len(thinking)}."


def not_json(constant):
    raise Invalid(f"{constant} is not JSON")


CHECKS = {"openai": check_openai, "responses": check_responses, "anthropic": check_anthropic}
