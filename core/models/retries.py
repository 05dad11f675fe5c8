"""One call's way through the keys and entries of a role, until one of them answers."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from core.base.backoff import Backoff
from core.base.texts import Text
from core.models.failures import OVERFLOWS, PASSING, REFUSALS, Cause, Failure
from core.models.model import ModelError, Overflow, Refused, Unavailable
from core.models.route import Key, Route

T = TypeVar("T")
log = logging.getLogger(__name__)

_BENCH_SECONDS = 300
_DOWN_SECONDS = 30
_SHORT_WAIT = 5  # Worth it to keep the cache; for a longer one a fallback goes first.
_TRIES_BEFORE_FALLBACK = 2


@dataclass(frozen=True)
class RetryPolicy:
    tries: int = 5
    longest_wait: float = 120
    backoff: Backoff = field(default_factory=lambda: Backoff(0.5, 20))


class Attempts:
    def __init__(self, routes: Sequence[Route], key_id: str, policy: RetryPolicy) -> None:
        self._routes, self._key_id, self._policy = routes, key_id, policy
        self._live = list(routes)
        self._spent: set[Key] = set()
        self._tries: Counter[Route] = Counter()
        self.failures: dict[Route, Failure] = {}
        self._overflowed: Route | None = None  # The last for which the request was too large.

    async def run(self, call: Callable[[Route, Key], Awaitable[T]]) -> T:
        while self._live:
            options = ((each, each.pick_key(self._key_id, self._spent)) for each in self._live)
            route, key = min(options, key=self._rank)
            wait = key.rests_until - time.monotonic()
            if wait > self._policy.longest_wait:
                self.failures[route] = Failure(Cause.BUSY, f"Retry-After: {wait:.0f} s")
                self._live.remove(route)
                continue
            if wait > 0:
                await asyncio.sleep(wait)
            key.sessions += key.id != self._key_id
            try:
                result = await call(route, key)
            except Failure as failure:
                self.failures[route] = failure
                log.info("%s", route.explain(failure))
                await self._recover(route, key, failure)
            else:
                route.down_until = key.benched_until = 0
                return result
        failed = [(route, self.failures[route]) for route in self._routes if route in self.failures]
        kind = Refused if failed[0][1].cause in REFUSALS else ModelError
        if kind is not Refused and (small := self._overflowed):
            raise Overflow(small.explain(self.failures[small]), small.model.window)
        if kind is not Refused and any(failure.cause in PASSING for _, failure in failed):
            kind = Unavailable
        lines = [route.explain(failure) for route, failure in failed]
        raise kind(lines[0] if len(lines) == 1 else Text("models.all_failed", lines=lines))

    def _rank(self, option: tuple[Route, Key]) -> tuple[bool, float]:
        route, key = option
        now = time.monotonic()
        wait = key.rests_until - now
        return max(route.down_until, key.benched_until) > now, wait if wait > _SHORT_WAIT else 0

    async def _recover(self, route: Route, key: Key, failure: Failure) -> None:
        cause, now, policy = failure.cause, time.monotonic(), self._policy
        if cause in OVERFLOWS:
            # A conversation is not shortened for a fallback while the default may yet answer.
            self._overflowed = route
            self._live = (
                [] if route is self._routes[0] else [r for r in self._live if r is not route]
            )
            return
        if cause in (Cause.KEY, Cause.BALANCE):
            key.benched_until = now + _BENCH_SECONDS
            self._spent.add(key)
            if self._spent.issuperset(route.keys):
                self._live.remove(route)
            return
        if cause in (*REFUSALS, Cause.NOT_FOUND, Cause.ENDLESS):
            self._live.remove(route)
            return
        # A stall has already cost minutes.
        self._tries[route] += 3 if cause is Cause.STALLED else 1
        tries = self._tries[route]
        allowed = policy.tries + (len(route.keys) - 1 if cause is Cause.BUSY else 0)
        rests = cause is Cause.BUSY or bool(failure.retry_after)
        if rests:
            # Rate limits go by the minute, so without a figure the pauses start longer.
            pause = failure.retry_after or policy.backoff.pause(tries + 2)
            key.rests_until = max(key.rests_until, now + pause)
        elif tries >= _TRIES_BEFORE_FALLBACK:
            route.down_until = now + _DOWN_SECONDS
        if tries >= allowed:
            self._live.remove(route)
        elif not rests and not self._has_better(route, now):
            await asyncio.sleep(policy.backoff.pause(tries))

    def _has_better(self, route: Route, now: float) -> bool:
        return route.down_until > now and any(each.down_until <= now for each in self._live)
