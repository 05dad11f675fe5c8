"""Reads a sensor's JSON-RPC lines, calls their methods, and answers."""

import asyncio
import contextlib
import json
import logging
import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from bot.access.people import Access
from bot.delivery.notices import Notices
from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import TERMINAL, Sensor
from bot.sensor_protocol.messages import Ack, Origin
from core.base.chat import Target
from core.base.json_fields import parse_line
from core.base.lines import TooLong
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.shares import SERVICE, Claim, Claimant, Shares, Size
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.store.database import Change, Database, StoreError

log = logging.getLogger(__name__)

Respond = Callable[[Json], Awaitable[None]]
Method = Callable[[Link, object], Awaitable[Json]]

_CALLS = Size.of(256)  # Of one sensor, at once.
_MOST_WAITING = 1024  # Calls of its people that are beyond their shares.
_LARGE_LINE = 2**18
_ID = re.compile(rb'"id"\s*:\s*(\d{1,18}|"[\w-]{1,64}")')
_INVALID_REQUEST, _NO_METHOD, _BAD_PARAMS = -32600, -32601, -32602
_INTERNAL, _FAILED = -32603, -32000


@dataclass
class _Room:
    """One link's calls under way."""

    shares: Shares = field(default_factory=lambda: Shares(_CALLS))
    large: asyncio.Task[None] | None = None  # Of its latest large line.


class Protocol:
    def __init__(
        self,
        access: Access,
        settings: Callable[[], Settings],
        db: Database,
        replies: Replies,
        sender: Sender,
        notices: Notices,
        methods: Mapping[str, Method],
        on_connect: Sequence[Callable[[Link], Awaitable[None]]],
        is_talk: Callable[[Sensor, Json], bool],
    ) -> None:
        self.methods = {**methods, "_purrcat/ack": self._acknowledge}
        self._settings, self._db, self._on_connect = settings, db, on_connect
        self._replies, self._sender, self._notices = replies, sender, notices
        self._access, self._is_talk, self._tasks = access, is_talk, Tasks()
        self._rooms: WeakKeyDictionary[Link, _Room] = WeakKeyDictionary()

    async def receive(
        self, link: Link, line: bytes | TooLong, respond: Respond | None = None
    ) -> bool:
        """Start on a line, and return whether it is protocol.

        This waits while the sensor has too many calls under way, so one that floods or does not
        read its answers holds up only itself. A person's calls beyond their share wait aside, and
        the lines behind them are read. Of large lines, one at a time is worked on.
        """
        respond = respond or link.send
        if isinstance(line, TooLong):
            await self._refuse_long(link, line, respond)
            return True
        room = self._rooms.get(link) or self._rooms.setdefault(link, _Room())
        if (is_large := len(line) > _LARGE_LINE) and room.large:
            await asyncio.wait([room.large])
        try:
            message = parse_line(line)
        except (ValueError, RecursionError):
            return False
        if not isinstance(message, dict):
            return False
        if not isinstance(message.get("method"), str):
            if is_response := "id" in message and ("result" in message or "error" in message):
                link.settle(message)
            return is_response
        claimant = self._claimant(link, message)
        most = self._settings().limits.member_messages_per_minute
        if room.shares.waiting(claimant) >= most and claimant.role < Role.OWNER:
            await self._refuse_flood(message, respond, most, claimant.space)
            return True
        claim = room.shares.claim(claimant)
        if claimant.role is Role.OWNER or room.shares.waiting() > _MOST_WAITING:
            await claim.wait()
        task = self._tasks.start(self._call(link, message, respond, claim))
        task.add_done_callback(lambda _: claim.release())
        if is_large:
            room.large = task
        return True

    def _claimant(self, link: Link, call: Json) -> Claimant:
        """Say whose call it is. One that names no sender is the sensor's own, and so is a group's
        talk: that is never refused, and takes nothing from its speaker's share."""
        try:
            origin = Origin.model_validate(call["params"]["_meta"]["purrcat.origin"])
        except (TypeError, KeyError, ValidationError):
            return SERVICE
        if (
            origin.chat_type == "group"
            and not origin.mentioned
            and self._is_talk(link.sensor, call)
        ):
            return SERVICE
        who = self._access.identify(link.sensor, origin)
        return who.claimant if who.identity and who.role is not Role.EVENT else SERVICE

    async def _refuse_flood(self, message: Json, respond: Respond, most: int, space: Space) -> None:
        """Refuse a call of someone who has more waiting than they may send in a minute."""
        reason = Text("gateway.too_fast", limit=most).render(self._settings().language_in(space))
        answer = _error(_FAILED, reason)
        if message["method"] == "session/prompt":
            answer = {"result": {"accepted": False, "reason": reason}}
        if "id" in message:
            with contextlib.suppress(ConnectionError):
                await respond({"id": _as_id(message["id"]), **answer})

    def disconnect(self, link: Link) -> None:
        link.close()
        self._sender.detach(link)

    async def close(self) -> None:
        await self._tasks.close()

    async def _call(self, link: Link, message: Json, respond: Respond, claim: Claim) -> None:
        await claim.wait()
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
            answer = _error(
                _FAILED, problem.text.render(self._settings().language_in(claim.claimant.space))
            )
        except Exception:
            log.exception("%s from %s failed", name, link.sensor.name)
            answer = _error(_INTERNAL, "Internal error; see state/purrcat.log.")
        if "error" in answer:  # Few scripts look at their answers.
            link.note(f"{name[:80]} was refused: {answer['error']['message']}")
        with contextlib.suppress(ConnectionError):
            if "id" in message:
                await respond({"id": _as_id(message["id"]), **answer})
            if name == "session/new" and "result" in answer:
                await self._connect(link)

    async def _refuse_long(self, link: Link, line: TooLong, respond: Respond) -> None:
        name, limit = link.sensor.name, self._settings().limits.line_bytes
        text = Text("sensors.line_too_long", name=name, limit=limit)
        if line.is_heavy:
            text = Text("sensors.line_too_heavy", name=name)
        self._notices.tell_once(f"long line {name}", text)
        if found := _ID.search(line.head):
            with contextlib.suppress(ConnectionError, ValueError):
                await respond({"id": json.loads(found[1]), **_error(_INVALID_REQUEST, str(text))})

    async def _connect(self, link: Link) -> None:
        """Begin deliveries. That is only after the answer to `session/new`, which it waits for."""
        name = link.sensor.name
        if link.state == "closed":
            return
        if link.state == "starting":
            link.state = "running"
        self._sender.attach(link)
        for greet in self._on_connect:
            await greet(link)
        if name == TERMINAL or (link.default_chat and not self._replies.directory.owner_chats()):
            self._sender.release(change := Change(), Target(name, link.default_chat))
            with contextlib.suppress(StoreError):  # They wait on, for the owner's next message.
                await self._db.commit(change)

    async def _acknowledge(self, link: Link, params: object) -> Json:
        self._sender.acknowledge(link, Ack.model_validate(params))
        return {}


def by_meta_key(key: str, with_key: Method, usual: Method) -> Method:
    """Make one method of two: `with_key` takes the calls that have this key in their `_meta`."""

    def method(link: Link, params: object) -> Awaitable[Json]:
        meta = params.get("_meta") if isinstance(params, dict) else None
        return (with_key if isinstance(meta, dict) and key in meta else usual)(link, params)

    return method


def _as_id(given: object) -> object:
    """Give an id that can be sent back. Python reads `NaN` and `1e999`, which JSON lacks."""
    is_number = isinstance(given, float) and math.isfinite(given)
    return given if is_number or isinstance(given, str | int) else None


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
