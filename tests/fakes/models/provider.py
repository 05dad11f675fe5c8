"""A model provider on loopback. It speaks the three wires, and refuses what any real one refuses.

`vendors.py` adds each vendor's own rules.
"""

import asyncio
import inspect
import itertools
import json
import zlib
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.models import rules
from tests.fakes.models.streams import anthropic_events, openai_events, responses_events, sse

BYTES_PER_TOKEN = 3
PICTURE_TOKENS = 1000
LOOK_BACK = 20
WIRES = {
    "chat/completions": "openai",
    "responses": "responses",
    "messages": "anthropic",
    "embeddings": "embeddings",
}


@dataclass
class Say:
    """A call is `(name, arguments)` or `(name, arguments, id)`; text arguments go out as given."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    cut_off: bool = False  # Ends as if the output limit had been reached.
    finish: str = ""  # Another reason to end with, in the wire's words.


@dataclass
class Fail:
    """A text `body` is the message inside the wire's error; a dict or bytes go out as given."""

    status: int
    body: object = "The request failed."
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Bytes go out as given; anything else becomes one event."""

    chunks: list
    content_type: str = "text/event-stream"


@dataclass
class Cut:
    """Drops the connection in the middle of the answer."""

    text: str = "This answer never ends"


@dataclass
class Stall:
    """Starts the answer, then sends nothing, or only comments every `keep_alive` seconds."""

    text: str = "This answer never ends"
    keep_alive: float | None = None


@dataclass
class Received:
    wire: str  # One of `WIRES`.
    key: str
    raw: bytes = field(repr=False)
    body: dict
    reason: str = ""  # Why it was rejected.
    prompt_tokens: int = 0
    cached_tokens: int = 0

    @property
    def messages(self):
        """On the Responses wire the items, each with the role that it has on the others."""
        if self.wire != "responses":
            return self.body["messages"]
        return [{"role": rules.role_of(item), **item} for item in self.body["input"]]

    @property
    def news(self):
        """The messages since the last one of the assistant."""
        latest = reversed(self.messages)
        return list(itertools.takewhile(lambda each: each["role"] != "assistant", latest))[::-1]

    @property
    def new_texts(self):
        """What the user said since the last assistant message."""
        texts = (rules.text_of(each) for each in self.news if each["role"] == "user")
        return [text for text in texts if text]

    @property
    def new_results(self):
        """The texts of the tool results since the last assistant message."""
        results = [each for each in self.news if each["role"] == "tool"]
        results += [b for m in self.news for b in rules.blocks(m) if b["type"] == "tool_result"]
        return [rules.text_of(each) for each in results]

    @property
    def pictures(self):
        """Each picture's base64, oldest first."""
        found = [each for message in self.messages for each in rules.pictures_in(message)]
        return [rules.data_of(each) for each in found]


def echo(request):
    return "echo: " + "\n".join(request.new_texts)


class Provider:
    """`Provider(strict=False)` neither checks nor caches, so that it costs a benchmark little."""

    root = "/v1"
    wires = tuple(WIRES.values())

    def __init__(self, *, window=1_000_000, strict=True):
        self.key = "sk-stand-in-0123456789"
        self.keys = {self.key}  # Those that it accepts.
        self.window, self.strict = window, strict
        self.sees = True
        self.rule = lambda request: None  # Returns a `Fail` to refuse a request.
        self.listed = None  # The rows of `/models`, if it has that.
        self.default = echo
        self.requests, self.rejected = [], []
        self.active = 0
        self.gate = asyncio.Event()
        self.gate.set()
        self._steps = deque()
        self._arrived = asyncio.Condition()
        self._call_numbers = itertools.count(1)
        self._issued = {}
        self._cache = set()
        self._handlers = set()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_route("*", "/{path:.*}", self.serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{self.root}"
        return self

    async def __aexit__(self, *_):
        for handler in self._handlers:
            handler.cancel()
        await self._runner.cleanup()

    def script(self, *steps):
        self._steps.extend(steps)

    async def wait_for(self, count, timeout=60):
        async with asyncio.timeout(timeout), self._arrived:
            await self._arrived.wait_for(lambda: len(self.requests) >= count)

    def model_json(self, wire="openai", **entry):
        entry = {"api_keys": [self.key], "base_url": self.url, **entry}
        return {"main": {f"{wire}:stand-in": entry}}

    async def serve(self, http):
        path = http.path.removeprefix(f"{self.root}/")
        if path == "models" and self.listed is not None:
            if _key_of(http) not in self.keys:
                return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
            return web.json_response({"object": "list", "data": self.rows(http.query)})
        if http.method != "POST" or WIRES.get(path) not in self.wires:
            return web.Response(status=404, text="404 page not found")
        self._handlers.add(asyncio.current_task())
        self.active += 1
        try:
            return await self._answer(http, WIRES[path])
        finally:
            self.active -= 1
            self._handlers.discard(asyncio.current_task())

    def rows(self, query):
        return self.listed

    def check(self, request):
        """Raise `rules.Invalid`, or return a `Fail`, for a request that is not acceptable."""
        rules.CHECKS[request.wire](request.body, self._issued)

    def marks_by_hand(self, request):
        """Whether only what the request marks is cached."""
        return request.wire == "anthropic"

    def stream(self, say, calls, request, counts):
        streams = {"anthropic": anthropic_events, "responses": responses_events}
        return streams.get(request.wire, openai_events)(say, calls, request.body, *counts)

    async def _answer(self, http, wire):
        request = Received(wire, _key_of(http), await http.read(), {})
        step = self._judge(request, http.headers)
        if step:
            request.reason = step.body
            self.rejected.append(request)
        self.requests.append(request)
        async with self._arrived:
            self._arrived.notify_all()
        await self.gate.wait()
        if step is None and wire == "embeddings" and not self._steps:
            return web.json_response(embeddings(request.body))
        if step is None:
            step = self._steps.popleft() if self._steps else self.default
        if callable(step):
            step = step(request)
        if inspect.isawaitable(step):
            step = await step
        return await self._perform(Say(step) if isinstance(step, str) else step, request, http)

    def _judge(self, request, headers):
        try:
            request.body = body = json.loads(request.raw.decode(), parse_constant=rules.not_json)
            if request.key not in self.keys:
                return Fail(401, f"Incorrect API key provided: {request.key}")
            rules.need(body["model"], "model is required")
            if request.wire == "embeddings":
                rules.need(body["input"] and all(body["input"]), "input must not be empty")
                return None
            rules.need(body.get("stream"), "this stand-in only streams")
            if not self.strict:
                request.prompt_tokens = len(request.raw) // BYTES_PER_TOKEN
                return None
            if request.wire == "anthropic":
                rules.need("anthropic-version" in headers, "anthropic-version is required")
            if refusal := self.check(request) or self.rule(request):
                return refusal
            self._count(request)
        except rules.Invalid as invalid:
            return Fail(400, str(invalid))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            return Fail(400, f"malformed request: {type(error).__name__}: {str(error)[:200]}")
        return None

    def _count(self, request):
        """Each key has its own cache. Anthropic writes only at marks, and reads only near them."""
        body, anthropic = request.body, request.wire == "anthropic"
        parts = [("tools", tool) for tool in body.get("tools", ())]
        parts += [("system", block) for block in rules.blocks({"content": body.get("system")})]
        by_hand = self.marks_by_hand(request)
        for message in request.messages:
            pieces = rules.blocks(message) if by_hand else [message]
            if by_hand and not anthropic:
                pieces = [{k: v for k, v in message.items() if k != "content"}, *pieces]
            parts += [(message["role"], piece) for piece in pieces]
        prefix, tokens, prefixes, marks = hash((request.key, body["model"])), 0, [], []
        for index, (role, part) in enumerate(parts):
            text = json.dumps({**part, "cache_control": None}, ensure_ascii=False).encode()
            pictures = rules.pictures_in(part)
            rules.need(self.sees or not pictures, "This model does not support image input.")
            size = len(text) - sum(len(json.dumps(picture)) for picture in pictures)
            tokens += max(size - 20, 0) // BYTES_PER_TOKEN + PICTURE_TOKENS * len(pictures)
            prefix = hash((prefix, role, text))
            prefixes.append((prefix, tokens))
            if "cache_control" in part or not by_hand:
                marks.append(index)
        too_long = (
            f"prompt is too long: {tokens} tokens > {self.window} maximum"
            if anthropic
            else f"This model's maximum context length is {self.window} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )
        rules.need(tokens <= self.window, too_long)
        reach = LOOK_BACK if by_hand else 1
        near = (each for mark in marks for each in prefixes[max(mark + 1 - reach, 0) : mark + 1])
        request.prompt_tokens = tokens
        request.cached_tokens = max((n for each, n in near if each in self._cache), default=0)
        self._cache.update(prefixes[mark][0] for mark in marks)

    async def _perform(self, step, request, http):
        if isinstance(step, Fail):
            body = step.body
            if isinstance(body, str):
                body = {"type": "error", "error": {"type": "api_error", "message": body}}
            if isinstance(body, bytes):
                return web.Response(body=body, status=step.status, headers=step.headers)
            return web.json_response(body, status=step.status, headers=step.headers)
        if isinstance(step, Say):
            body = b"".join(self._events(step, request))
            return web.Response(body=body, content_type="text/event-stream")
        if isinstance(step, Raw):
            chunks = [each if isinstance(each, bytes) else sse(each) for each in step.chunks]
        else:
            chunks = self._events(Say(step.text), request)[: 2 if request.wire == "openai" else 4]
        kind = step.content_type if isinstance(step, Raw) else "text/event-stream"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(http)
        for chunk in filter(None, chunks):
            await response.write(chunk)
            await asyncio.sleep(0)
        if isinstance(step, Cut):
            http.transport.close()
        while isinstance(step, Stall):
            await asyncio.sleep(step.keep_alive or 3600)
            await response.write(b": keep-alive\n\n")
        return response

    def _events(self, say, request):
        calls = []
        for name, arguments, *given in say.calls:
            call_id = given[0] if given else f"call_{next(self._call_numbers)}_{id(self):x}"
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            calls.append((call_id, name, text))
            if not given:
                self._issued[call_id] = say.reasoning
        said = say.text + say.reasoning + "".join(text for _, _, text in calls)
        output = 1 + len(said.encode(errors="replace")) // BYTES_PER_TOKEN
        counts = request.prompt_tokens, request.cached_tokens, output
        return self.stream(say, calls, request, counts)


def _key_of(http):
    bearer = http.headers.get("Authorization", "").removeprefix("Bearer ")
    return http.headers.get("x-api-key", bearer)


def embed(text):
    """Texts that share words point the same way."""
    vector = [0.0] * 64
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


def embeddings(body):
    data = [
        {"object": "embedding", "index": index, "embedding": embed(text)}
        for index, text in enumerate(body["input"])
    ]
    usage = {"prompt_tokens": len(data), "total_tokens": len(data)}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}
