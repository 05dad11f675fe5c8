"""Translates at a sensor's pipes, so that the rest of the service knows one protocol."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable

from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.older_styles.source import has_no_handshake, source_of
from core.base.json_fields import object_in, parse_line
from core.base.lines import TooLong
from core.base.messages import Json

# What the adapter says for a script that does not shake hands.
HANDSHAKE: Json = {"method": "session/new", "params": {"clientInfo": {"name": "older style"}}}

_OLDER_METHODS = ("observe", "launch_task", "log")
# Messengers of the market put this before what a person typed, which would hide a command.
_LABEL = re.compile(r"\A\[[^\[\]\n]{1,60} 收到用户消息\]\s*")


class Adapter:
    """One run of a sensor. What is already in today's protocol passes through unchanged."""

    def __init__(
        self,
        sensor: Sensor,
        to_sensor: Callable[[bytes], Awaitable[None]],
        to_gateway: Callable[[Link, bytes | TooLong], Awaitable[bool]],
        note: Callable[[str], None],
    ) -> None:
        self.link = Link(sensor, self._write, note)
        self._to_sensor, self._to_gateway = to_sensor, to_gateway
        self._has_session = self._wants_express = False

    async def open(self) -> None:
        """Connect a script that has no handshake now: replies may wait before it says anything."""
        sensor = self.link.sensor
        if sensor.script and not sensor.is_bundled:
            source = await asyncio.to_thread(source_of, sensor.script)
            if has_no_handshake(source):
                await self._shake_hands()

    async def receive(self, line: bytes | TooLong) -> bool:
        """Pass a line of the sensor's on to the gateway. Return False if it is not protocol."""
        call = {} if self.link.sensor.is_bundled else _parse(line)
        method = call.get("method")
        if method == "session/new":
            self._has_session, self._wants_express = True, False
        elif method == "session/prompt" and _remove_label(call.get("params")):
            return await self._pass_on(call)
        elif method in _OLDER_METHODS:
            await self._translate(call)
            return True
        del call  # The gateway makes its own, and a line with a file in it is large.
        return await self._to_gateway(self.link, line)

    async def _translate(self, call: Json) -> None:
        await self._shake_hands()
        method, params = call["method"], call.get("params") or {}
        if method == "launch_task":
            await self._pass_on(call | {"method": "_purrcat/launch_task"})
        elif method == "observe" and (block := _as_block(params)):
            prompt = {"sessionId": self.link.session_id, "prompt": [block]}
            _remove_label(prompt)
            await self._pass_on(call | {"method": "session/prompt", "params": prompt})
        else:
            if method == "log":
                self.link.note(str(object_in(params).get("msg", params)))
            if isinstance(call.get("id"), str | int):
                with contextlib.suppress(ConnectionError):
                    await self.link.send({"id": call["id"], "result": {}})

    async def _shake_hands(self) -> None:
        if not self._has_session:
            self._has_session = self._wants_express = True
            await self._pass_on(HANDSHAKE)

    async def _pass_on(self, call: Json) -> bool:
        return await self._to_gateway(self.link, json.dumps(call).encode())

    async def _write(self, line: bytes) -> None:
        if not self._wants_express or "id" in (message := json.loads(line)):
            await self._to_sensor(line)
        elif said := _as_express(message["method"], message["params"]):
            express = {"jsonrpc": "2.0", "method": "express", "params": {**said, "kwargs": {}}}
            await self._to_sensor(json.dumps(express, ensure_ascii=False).encode() + b"\n")


def _parse(line: bytes | TooLong) -> Json:
    try:
        return object_in(parse_line(line)) if isinstance(line, bytes) else {}
    except (ValueError, RecursionError):
        return {}


def _remove_label(params: object) -> bool:
    """Take the label off a prompt that names no sender. Return whether it had one."""
    match params:
        case {"_meta": {"purrcat.origin": {"sender_id": sender}}} if sender:
            return False
        case {"prompt": [{"text": str(text)} as block, *_]}:
            block["text"] = _LABEL.sub("", text)
            return bool(block["text"] != text)
    return False


def _as_block(params: object) -> Json | None:
    """Turn what `observe` brings into a block of a prompt, or None if it brings nothing."""
    observed = params if isinstance(params, dict) else {"content": params}
    if observed.get("type") == "file":
        file = {"name": observed.get("name"), "mimeType": observed.get("mime")}
        return {"type": "file", "data": observed.get("content_b64"), **file}
    if not (content := observed.get("content")):
        return None
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return {"type": "text", "text": text}


def _as_express(method: str, params: Json) -> Json | None:
    """Turn a message or a file into the params of `express`. The style has no word for the rest."""
    update = params.get("update", {})
    if update.get("sessionUpdate") == "agent_message_chunk":
        return {"message": update["content"]["text"]}
    if method == "_purrcat/file":
        return {"type": "file", **{key: params[key] for key in ("name", "mime", "content_b64")}}
    return None
