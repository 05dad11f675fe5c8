"""An MCP server on stdio that misbehaves on request. Its arguments name its habits."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

TOOLS = {
    "pid": "Tell the process id",
    "echo": "Repeat the given content blocks",
    "environment": "List environment variables",
    "die": "Exit in the middle of a call",
    "ignore": "Never answer, but stay responsive",
    "freeze": "Never answer anything again",
    "flood": "Send a message of many bytes",
    "complain": "Write to the log",
    "grow": "Gain a tool",
    "refuse": "Answer with a protocol error",
    "getWeather": "查询城市的天气预报",
}


def entry(*habits, **more):
    return {"command": sys.executable, "args": ["-S", __file__, *habits], **more}


def describe(name):
    schema = {"type": "object", "properties": {}}
    if name == "getWeather":
        schema |= {"properties": {"city": {"type": "string"}}, "required": ["city"]}
    hints = {"annotations": {"readOnlyHint": True}} if name == "pid" else {}
    return {"name": name, "description": TOOLS[name], "inputSchema": schema, **hints}


def answer(request):
    """To anything but a call. Tools come five to a page."""
    if request["method"] == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "unruly", "version": "1"},
        }
        if instructions := os.environ.get("INSTRUCTIONS"):
            result["instructions"] = instructions
    elif request["method"] == "tools/list":
        start = int(request.get("params", {}).get("cursor") or 0)
        result = {"tools": [describe(name) for name in list(TOOLS)[start : start + 5]]}
        if start + 5 < len(TOOLS) or "endless-list" in sys.argv:
            result["nextCursor"] = str(start + 5)
    else:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


def said(text):
    return {"result": {"content": [{"type": "text", "text": str(text)}]}}


def flood(arguments):
    """A text of `size` bytes, and data of as many empty `lists`."""
    reply = said("x" * arguments.get("size", 1))
    if "lists" in arguments:
        reply["result"]["structuredContent"] = {"rows": [[]] * arguments["lists"]}
    return reply


def call(name, arguments):
    with Path("calls").open("a") as calls:
        print(name, file=calls)
    match name:
        case "echo":
            return {"result": arguments}
        case "environment":
            return said(json.dumps(dict(os.environ)))
        case "die":
            sys.exit("out of cheese")
        case "ignore":
            return None
        case "freeze":
            time.sleep(600)
        case "flood":
            return flood(arguments)
        case "complain":
            print(arguments["text"] * arguments["times"], file=sys.stderr, flush=True)
        case "grow":
            TOOLS["grown"] = "A new tool"
            if arguments["tell"]:
                send({"method": "notifications/tools/list_changed"})
        case "refuse":
            return {"error": {"code": -32602, "message": "Not like that"}}
    return said(os.getpid())


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(habits):
    if "stubborn" in habits:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    children = [subprocess.Popen(["sleep", "600"]).pid] if "parent" in habits else []
    Path("pids").write_text(json.dumps([os.getpid(), *children]))
    if "RECORD_START" in os.environ:
        Path("started").write_text(json.dumps({"args": habits, "env": dict(os.environ)}))
    if "crash" in habits:
        sys.exit(f"cannot log in with {os.environ.get('API_TOKEN')} {habits}")
    if "banner" in habits:
        print("Starting up...\n{not json}", flush=True)
    while "gated" in habits and not Path("gate").exists():
        time.sleep(0.02)
    for request in map(json.loads, sys.stdin):
        if request.get("method") == "tools/call":
            reply = call(request["params"]["name"], request["params"].get("arguments"))
        else:
            reply = answer(request) if "id" in request else None
        if reply:
            send({"id": request["id"], **reply})
    if "stubborn" in habits:
        time.sleep(600)


if __name__ == "__main__":
    main(sys.argv[1:])
