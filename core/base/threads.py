"""The event loop's thread pool, shared out among those whom its work is for."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from core.base.shares import Shares, Size

P = ParamSpec("P")
T = TypeVar("T")


class SharedThreads(ThreadPoolExecutor):
    """Runs each call when its claimant's turn has come. Submit on the event loop only."""

    def __init__(self, size: Size, name: str) -> None:
        super().__init__(size.total, name)
        self._shares = Shares(size)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        loop, result, submit = asyncio.get_running_loop(), Future[T](), super().submit
        claim = self._shares.claim()

        def work() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    result.set_exception(error)

        def start() -> None:
            try:
                submit(work)
            except RuntimeError as error:  # The pool is shut down, or no thread can be had.
                if not result.done():
                    result.set_exception(error)

        def release(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(claim.release)

        result.add_done_callback(release)  # A cancelled call that runs on still holds its thread.
        if claim.granted:
            start()
        else:
            claim.on_grant = start
        return result
