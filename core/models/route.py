"""One entry of model.json in use: its keys, its limits, and the dialect that its provider takes."""

import dataclasses
import hashlib
import itertools
import time
from collections.abc import Collection
from urllib.parse import urlsplit

from core.base.charges import Charge, Cost, Paid
from core.base.json_fields import count_in, object_in, objects_in
from core.base.messages import AssistantMessage, Json, Message, Usage, estimate_tokens
from core.base.texts import Problem, Text
from core.config.secrets import Secrets
from core.models import catalogue, transcription
from core.models.config import Entry, address_of, endpoint
from core.models.dialect_search import DialectSearch
from core.models.error_answers import window_in
from core.models.failures import OVERFLOWS, REFUSALS, Cause, Failure
from core.models.limits import Limiter
from core.models.listing import Listing
from core.models.model import Reply, Request
from core.models.presets import OPENROUTER, provider_of
from core.models.prices import DOLLARS
from core.models.quirks import Dialect, dialect_for
from core.models.served_model import ServedModel
from core.models.splicing import Spliced
from core.models.transport import Events, Transport
from core.models.wires import CODECS
from core.models.wires.draft import Draft
from core.models.wires.encoder import Encoder, dump
from core.models.wires.think_tags import Preview

_RECENT = 4  # Messages, among which the question is.
_MOST_BYTES_PER_TOKEN = 20  # In a request of text, JSON and its escapes included.


class Key:
    def __init__(self, secret: str, wire: str) -> None:
        self.id = hashlib.sha256(secret.encode()).hexdigest()[:12]
        self.headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        if wire == "anthropic":
            self.headers = {"x-api-key": secret, "anthropic-version": "2023-06-01"}
        self.sessions = 0
        self.benched_until = 0.0  # Until then it is the last resort.
        self.rests_until = 0.0  # Until then the provider does not want to see it.


class Route:
    def __init__(self, name: str, entry: Entry, secrets: Secrets, transport: Transport) -> None:
        """Resolve an entry. Raises `Problem` if a variable, a key or the address is unusable."""
        self.name, self._entry, self._secrets, self._transport = name, entry, secrets, transport
        wire, _, model = name.partition(":")
        keys = [
            secrets.resolve(key, "model.json").removeprefix("Bearer ") for key in entry.api_keys
        ]
        if not all(key.isascii() and key.isprintable() for key in keys):
            raise Problem(Text("models.unusable_key", model=name))
        self.keys = [Key(key, wire) for key in list(dict.fromkeys(filter(None, keys))) or [""]]
        self._base = base = address_of(name, entry, secrets)
        self._urls = {each: endpoint(base, codec[0].path) for each, codec in CODECS.items()}
        provider = provider_of(base, model)
        self._dialect = dialect_for(name, urlsplit(base).netloc, provider)
        listed_at = base if self._dialect.lists_models else ""
        listing = Listing(transport, listed_at, self.keys[0].headers)
        self.model = ServedModel(name, provider, base, entry.max_token, listing, entry.prices)
        if wire == "openai" and self.model.facts.responses_only:
            self._dialect = dataclasses.replace(self._dialect, wire="responses")
        self.down_until = 0.0  # Until then its fallbacks go first.
        self._limiter = Limiter(entry.rpm, entry.tpm, entry.concurrency)
        self._chosen = entry.extra_body | {"model": model}
        self._thinks_unopened = self._gives_reasons = False

    def pick_key(self, key_id: str, spent: Collection[Key]) -> Key:
        """Pick the session's own while it works, since caches go by key; else the least used."""
        now = time.monotonic()
        return min(
            (key for key in self.keys if key not in spent),
            key=lambda k: (
                k.benched_until > now,
                max(k.rests_until, now),
                k.id != key_id,
                k.sessions,
            ),
        )

    def explain(self, failure: Failure) -> Text:
        if failure.cause in (Cause.NOT_FOUND, Cause.REFUSED):
            retirement = self.model.retirement(catalogue.today())
            if retirement and retirement.is_past:
                return retirement.text
        return failure.explain(self.name, self._dialect.host, self._secrets.mask(failure.detail))

    async def complete(self, request: Request, key: Key, *, is_fallback: bool = False) -> Reply:
        """Ask for a reply, in other dialects too if the first is refused. Raises `Failure`.

        A conversation is fitted to the default's window, so a fallback checks its own.
        """
        await self.model.refresh()
        usual = self._dialect if self.sees else dataclasses.replace(self._dialect, sees=False)
        search = DialectSearch(usual, request.transcript)
        refusals: dict[bytes, Failure] = {}  # By request, so that a guess is a different one.
        while True:
            dialect = search.dialect
            async with request.encoding():
                encoder = CODECS[dialect.wire][0].of(request.transcript, request.tail, dialect)
                if is_fallback and encoder.tokens > self.model.window:
                    raise Failure(Cause.OVERFLOW)
                body = encoder.body(self._longest_reply(dialect), self._chosen)
            if not (failure := refusals.get(_digest(body)) if search.is_guessing else None):
                try:
                    reply = await self._ask(request, key, encoder, body, search.record())
                    break
                except Failure as error:
                    failure = refusals[_digest(body)] = error
            if not search.advance(failure, encoder):
                raise search.verdict if failure.cause in REFUSALS else failure
        if changes := search.about_the_server():
            self._dialect = dataclasses.replace(self._dialect, **changes)
        self.model.note_answer()
        if not dialect.sees or dialect.hidden_pictures:
            return dataclasses.replace(reply, saw_pictures=False)
        return reply

    @property
    def sees(self) -> bool:
        if "vision" in self._entry.model_fields_set:
            return self._entry.vision
        return self.model.facts.vision is not False

    def _longest_reply(self, dialect: Dialect) -> int:
        """Give the limit to send, or 0. Messages demands one, which includes the thinking."""
        if self._entry.max_output or dialect.wire != "anthropic":
            return self._entry.max_output
        return min(self.model.facts.output or dialect.usual_output, self.model.window // 5)

    async def _ask(
        self, request: Request, key: Key, encoder: Encoder, body: bytes, record: Json
    ) -> Reply:
        """Send one request. `record` is stored with its reply."""
        dialect, tokens, listener = encoder.dialect, encoder.tokens, request.listener
        draft = CODECS[dialect.wire][1](listener and Preview(listener, self._thinks_unopened))
        draft.is_about_tags = any(map(_mentions_a_tag, request.transcript.messages[-_RECENT:]))
        draft.extra |= encoder.origin() | record
        whole = Spliced.of(body, encoder.stored) if encoder.stored else None
        events, tools = Events(draft.take), [tool.name for tool in request.transcript.tools]
        reply = None
        async with self._limiter.admit(tokens) as charge:
            try:
                url, timeout = self._urls[dialect.wire], self._entry.timeout
                await self._transport.send(url, key.headers, whole or body, events, timeout)
                # Some servers never say why a reply ended. From one that does, it was cut short.
                if not draft.finish and (self._gives_reasons or not events.done):
                    self._gives_reasons = False  # Once may be chance, so the next is taken.
                    raise Failure(Cause.BROKEN)
                reply = draft.reply(dialect, tools, key.id, tokens)
            except Failure as failure:
                charge.tokens = 0
                draft.withdraw()
                if request.errors_are_refusals and _may_be_a_refusal(failure):
                    failure.cause = Cause.REFUSED
                elif failure.cause in OVERFLOWS:
                    is_heavy = (whole.size if whole else len(body)) > tokens * _MOST_BYTES_PER_TOKEN
                    if is_heavy and not window_in(failure.detail):  # With pictures, not tokens.
                        failure.cause = Cause.NO_PICTURES
                    else:
                        used = draft.usage.prompt + draft.usage.output
                        self.model.note_overflow(failure, used or tokens)
                raise
            finally:
                if request.paid and (reply or draft.has_begun):
                    usage = reply.usage if reply else _cut_short(draft, request, key, tokens)
                    request.paid(self._charge(usage, billed=draft.billed))
            charge.tokens = reply.usage.prompt + reply.usage.output
        self._gives_reasons = draft.finish == "complete" and not reply.message.tool_calls
        self._thinks_unopened = draft.unopened_thought
        return reply

    async def transcribe(self, audio: bytes, key: Key, paid: Paid) -> str:
        """Turn speech into text. Raises `Failure`."""
        kind, body = transcription.form(self._fields({}), audio)
        url, headers = endpoint(self._base, "audio/transcriptions"), {"Content-Type": kind}
        async with self._limiter.admit(0):
            answer = await self._transport.fetch(
                url, key.headers | headers, body, self._entry.timeout
            )
        paid(self._charge(transcription.usage_in(answer), "transcription"))
        if not isinstance(text := answer.get("text"), str):
            raise Failure(Cause.BROKEN)
        return text.strip()

    async def embed(self, key: Key, texts: list[str], paid: Paid) -> list[list[float]]:
        """Give a vector for each text. Raises `Failure`."""
        body = dump(self._fields({"input": [text if text.strip() else "." for text in texts]}))
        tokens = sum(map(estimate_tokens, texts))
        async with self._limiter.admit(tokens):
            answer = await self._transport.fetch(
                endpoint(self._base, "embeddings"), key.headers, body, self._entry.timeout
            )
        counts = object_in(answer.get("usage"))
        tokens = count_in(counts.get("prompt_tokens") or counts.get("total_tokens")) or tokens
        paid(self._charge(Usage(tokens), "embedding"))
        rows = sorted(objects_in(answer.get("data")), key=lambda row: count_in(row.get("index")))
        try:
            vectors = [[float(number) for number in row["embedding"]] for row in rows]
        except (LookupError, TypeError, ValueError, OverflowError):
            raise Failure(Cause.BROKEN) from None
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
            raise Failure(Cause.BROKEN)
        return vectors

    def _charge(self, usage: Usage, kind: str = "chat", billed: float | None = None) -> Charge:
        """Price a call. OpenRouter's own figure counts, since its price depends on who serves."""
        model = self.model
        cost = model.prices.cost_of(usage) if model.prices else None
        if billed is not None and model.provider == OPENROUTER.provider and not model.stated_prices:
            cost = Cost(billed, DOLLARS, cost.saved if cost else 0)
        return Charge(self.name, usage, cost, kind)

    def _fields(self, ours: Json) -> Json:
        return {name: value for name, value in (ours | self._chosen).items() if value is not None}


def _cut_short(draft: Draft, request: Request, key: Key, tokens: int) -> Usage:
    """Give the usage of a reply that was stopped or broke off, which is paid for all the same.

    Most providers count only at the end. The key's earlier requests are then taken to be cached.
    """
    output = max(draft.usage.output, draft.tokens_so_far())
    if draft.usage.prompt:
        return draft.counted(tokens, output)
    latest = reversed([*request.transcript.messages, *request.tail])
    new = itertools.takewhile(lambda each: not isinstance(each, AssistantMessage), latest)
    cached = max(tokens - sum(map(estimate_tokens, new)), 0) if key.id == request.key_id else 0
    return Usage(tokens, cached, output)


def _mentions_a_tag(message: Message) -> bool:
    return not isinstance(message, AssistantMessage) and "think>" in message.text


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()


def _may_be_a_refusal(failure: Failure) -> bool:
    """Tell whether a server or a firewall might answer so to content that it cannot take. One
    that is overloaded may shed only large requests, but it says so with a higher status."""
    causes = Cause.DOWN, Cause.BROKEN, Cause.KEY, Cause.NOT_FOUND
    return failure.cause in causes and failure.status <= 500
