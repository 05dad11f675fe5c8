"""The JSON-RPC methods that a sensor may call: ACP's, and ours."""

import asyncio
import contextlib
import json
import logging
import math
import re
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

from pydantic import Field, ValidationError

from bot import bundled
from bot.commands.parts import Parts
from bot.delivery.offers import OwnWords
from bot.gateway.intake import Intake
from bot.gateway.screening import Refusal
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import TERMINAL
from bot.sensor_protocol.messages import Ack, Prompt, Status, Upload, WithMeta
from core.base.chat import Post, Target
from core.base.lines import TooLong
from core.base.messages import Json
from core.base.rights import Role
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.paradigm.library import DEFAULT
from core.store.database import Change, StoreError

log = logging.getLogger(__name__)

Respond = Callable[[Json], Awaitable[None]]

_MOST_AT_ONCE = 256
_LARGE_LINE = 2**18
_LONGEST_NOTICE = 4000
_ID = re.compile(rb'"id"\s*:\s*(\d{1,18}|"[\w-]{1,64}")')
_INVALID_REQUEST, _NO_METHOD, _BAD_PARAMS, _INTERNAL, _FAILED = (
    -32600,
    -32601,
    -32602,
    -32603,
    -32000,
)


class _SetMode(WithMeta):
    mode_id: str = Field(alias="modeId", max_length=300)


class Protocol:
    def __init__(self, parts: Parts, intake: Intake) -> None:
        self._parts, self._intake = parts, intake
        self._tasks = Tasks()
        self._room: WeakKeyDictionary[Link, asyncio.Semaphore] = WeakKeyDictionary()
        self.on_connect: list[Callable[[Link], Awaitable[None]]] = []
        self.methods: dict[str, Callable[[Link, object], Awaitable[Json]]] = {
            "initialize": self._initialize,
            "session/new": self._new_session,
            "session/prompt": self._prompt,
            "session/cancel": self._cancel,
            "session/set_mode": self._set_mode,
            "_purrcat/upload_file": self._upload,
            "_purrcat/standing": self._standing,
            "_purrcat/ack": self._ack,
            "_purrcat/status": self._status,
        }

    async def receive(
        self, link: Link, line: bytes | TooLong, respond: Respond | None = None
    ) -> bool:
        """Start on a line; False if it is not protocol. This waits while the sensor has too many
        calls under way, so one that floods or does not read its answers holds up only itself."""
        respond = respond or link.send
        if isinstance(line, TooLong):
            await self._refuse_long(link, line, respond)
            return True
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return False
        if not isinstance(message, dict):
            return False
        if not isinstance(message.get("method"), str):
            if is_response := "id" in message and ("result" in message or "error" in message):
                link.settle(message)
            return is_response
        room = self._room.get(link) or self._room.setdefault(link, asyncio.Semaphore(_MOST_AT_ONCE))
        await room.acquire()
        task = self._tasks.start(self._call(link, message, respond))
        task.add_done_callback(lambda _: room.release())
        if len(line) > _LARGE_LINE:
            await asyncio.wait([task])
        return True

    def disconnect(self, link: Link) -> None:
        link.close()
        self._parts.sender.detach(link)

    async def close(self) -> None:
        await self._tasks.close()

    async def _call(self, link: Link, message: Json, respond: Respond) -> None:
        name, answer = message["method"], {}
        try:
            if name in self.methods:
                answer["result"] = await self.methods[name](link, message.get("params") or {})
            else:
                answer = _error(_NO_METHOD, f"There is no method {name[:80]!r}.")
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            answer = _error(_BAD_PARAMS, "; ".join(faults))
        except Problem as problem:
            if isinstance(problem, StoreError):
                log.error("%s", problem)
            answer = _error(_FAILED, problem.text.render(self._parts.settings.value.language))
        except Exception:
            log.exception("%s from %s failed", name, link.sensor.name)
            answer = _error(_INTERNAL, "Internal error; see state/purrcat.log.")
        if "error" in answer:  # Few scripts look at their answers.
            link.note(f"{name[:80]} was refused: {answer['error']['message']}")
        with contextlib.suppress(ConnectionError):
            if "id" in message:
                await respond({"id": _as_id(message["id"]), **answer})
            if name == "session/new" and "result" in answer:
                await self.connect(link)

    async def _refuse_long(self, link: Link, line: TooLong, respond: Respond) -> None:
        name, limit = link.sensor.name, self._parts.settings.value.limits.line_bytes
        text = Text("sensors.line_too_long", name=name, limit=limit)
        self._parts.notices.tell_once(f"long line {name}", text)
        if found := _ID.search(line.head):
            with contextlib.suppress(ConnectionError, ValueError):
                await respond({"id": json.loads(found[1]), **_error(_INVALID_REQUEST, str(text))})

    async def _initialize(self, link: Link, params: object) -> Json:
        link.default_chat = WithMeta.model_validate(params).meta.default_chat
        settings = self._parts.settings.value
        limits = {"message_bytes", "file_bytes", "line_bytes"}
        menu = [
            {"name": each.name, "args": each.args, "about": each.about.render(settings.language)}
            | {"owners_only": each.role is Role.OWNER}
            for each in self._intake.commands.by_name.values()
        ]
        return {
            "protocolVersion": 1,
            "agentCapabilities": {
                "loadSession": False,
                "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
            },
            "agentInfo": {"name": "purrcat-bot", "version": bundled.VERSION},
            "_meta": {
                "purrcat.language": settings.language,
                "purrcat.timezone": settings.timezone,
                "purrcat.limits": settings.limits.model_dump(include=limits),
                "purrcat.commands": menu,
            },
        }

    async def _new_session(self, link: Link, params: object) -> Json:
        parts = self._parts
        who = parts.access.identify(link.sensor, WithMeta.model_validate(params).meta.origin)
        session = await parts.sessions.active(who.conversation)
        modes = {
            "currentModeId": (session and session.paradigm) or DEFAULT,
            "availableModes": [{"id": name, "name": name} for name in parts.paradigms.names()],
        }
        meta = {"purrcat.follow_active": True}
        return {"sessionId": link.session_id, "modes": modes, "_meta": meta}

    async def _set_mode(self, link: Link, params: object) -> Json:
        parts, wanted, change = self._parts, _SetMode.model_validate(params), Change()
        who = parts.access.identify(link.sensor, wanted.meta.origin)
        if who.role is Role.STRANGER:
            raise Problem(Text("gateway.stranger"))
        if await self._intake.ask_if_late(link.sensor, wanted.meta, f"/paradigm {wanted.mode_id}"):
            raise Problem(Text("gateway.late_call"))
        session = await parts.sessions.enter(who.conversation)
        if notes := (await parts.switcher.switch(change, session, wanted.mode_id)).notes:
            parts.replies.send(change, who.target, Post(Text("config.lines", lines=notes)))
        await parts.db.commit(change)
        return {}

    async def connect(self, link: Link) -> None:
        """Deliveries begin only after the answer to `session/new`, which a sensor waits for."""
        parts, name = self._parts, link.sensor.name
        if link.state == "closed":
            return
        if link.state == "starting":
            link.state = "running"
        parts.sender.attach(link)
        self._intake.held_messages.resume(name)
        for greet in self.on_connect:
            await greet(link)
        if name == TERMINAL or (link.default_chat and not parts.replies.directory.owner_chats()):
            parts.sender.release(change := Change(), Target(name, link.default_chat))
            with contextlib.suppress(StoreError):  # They wait on, for the owner's next message.
                await parts.db.commit(change)

    async def _prompt(self, link: Link, params: object) -> Json:
        prompt, sensor = Prompt.model_validate(params), link.sensor
        asks_for_credentials = not (link.prompted or sensor.is_bundled or all(sensor.env.values()))
        link.prompted = True
        if prompt.meta.notice or (asks_for_credentials and not prompt.meta.origin.sender_id):
            # With other values the same complaint is news again.
            topic, words = (
                f"{sensor.name} {sensor.env} {prompt.text}",
                prompt.text[:_LONGEST_NOTICE],
            )
            await self._parts.notices.store(
                topic, Text("sensors.says", name=sensor.name, text=OwnWords(words))
            )
            if prompt.meta.notice:
                return {"accepted": True, "promptId": "notice"}
        try:
            prompt_id, outcome = await self._intake.accept(sensor, prompt)
        except Refusal as refusal:
            language = self._parts.settings.value.language
            return {"accepted": False, "reason": refusal.text.render(language)}
        return {"accepted": True, "promptId": prompt_id, "_meta": {"purrcat.outcome": outcome}}

    async def _standing(self, link: Link, params: object) -> Json:
        parts = self._parts
        await parts.settings.current()
        who = parts.access.identify(link.sensor, WithMeta.model_validate(params).meta.origin)
        return {"known": who.role is not Role.STRANGER, "pairing": await parts.pairing.is_open()}

    async def _cancel(self, link: Link, params: object) -> Json:
        meta = WithMeta.model_validate(params).meta
        if await self._intake.ask_if_late(link.sensor, meta, "/stop"):
            raise Problem(Text("gateway.late_call"))
        who = self._parts.access.identify(link.sensor, meta.origin)
        if who.role is not Role.STRANGER:
            await self._parts.agent.stop(who.conversation)
        return {}

    async def _upload(self, link: Link, params: object) -> Json:
        return {"path": await self._intake.upload(link.sensor, Upload.model_validate(params))}

    async def _ack(self, link: Link, params: object) -> Json:
        self._parts.sender.acknowledge(link, Ack.model_validate(params))
        return {}

    async def _status(self, link: Link, params: object) -> Json:
        status = Status.model_validate(params)
        if link.state != "closed":
            link.state, link.detail = status.state, status.detail
        return {}


def _as_id(given: object) -> object:
    """Python reads `NaN` and `1e999`, and would write them back in a line that is not JSON."""
    is_number = isinstance(given, float) and math.isfinite(given)
    return given if is_number or isinstance(given, str | int) else None


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
