"""Shows a turn's progress thriftily: only the newest draft, and less often as the turn goes on."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

from sensorkit.messages import Draft, Target, read_draft
from sensorkit.recent import Latest
from sensorkit.tasks import Locks, spawn
from sensorkit.wire import Json, Wire

Show = Callable[[Draft], Awaitable[None]]
Stream = tuple[str, str]  # chat, key

SLOWING, SLOWEST = 1.1, 10
LONGEST_SHOW = 30  # Seconds for which a draft may hold up its chat's deliveries.
REMEMBERED = 1000

log = logging.getLogger(__name__)


def pause(every: float, shown: int) -> float:
    """Return the seconds before the next draft. A turn that ends within the first shows none."""
    return every * min(SLOWING ** min(shown, 100), SLOWEST)


class Drafts:
    def __init__(self, wire: Wire, note: Callable[[Json], None]) -> None:
        """`note` sees each draft as it came."""
        self._note = note
        self._show: Show | None = None
        self._every = 1.0
        self._newest: dict[Stream, Draft] = {}
        self._followed: set[Stream] = set()
        self._shown: Latest[Stream, tuple[int, Draft] | None] = Latest(REMEMBERED)  # None: over.
        self._lowest: dict[Stream, str | None] = {}  # The thread of each that nothing follows.
        self._buried: set[Stream] = set()
        self.sending = Locks()  # A chat's is held by whatever is being sent to it.
        wire.on("_purrcat/draft", self._take)

    def start(self, show: Show, every: float) -> None:
        self._show, self._every = show, every

    def finish(self, chat: str, key: str | None) -> None:
        if key and self._show:
            self._shown.put((chat, key), None)

    def mark_buried(self, chat: str, thread: str | None) -> None:
        """Note that a new message stands below whatever drafts are shown there."""
        for stream, its_thread in list(self._lowest.items()):
            if (stream[0], its_thread) == (chat, thread):
                del self._lowest[stream]
                self._buried.add(stream)

    def release(self, target: Target, key: str | None) -> bool:
        """Forget a draft that is about to be replaced or closed, and say if it was buried."""
        stream = target.chat_id, key or ""
        buried = stream in self._buried
        self._buried.discard(stream)
        self._lowest.pop(stream, None)
        return buried

    def _take(self, params: Json) -> None:
        self._note(params)
        draft = read_draft(params)
        stream = draft.target.chat_id, draft.key
        if self._show and self._is_open(stream):
            self._newest[stream] = draft
            if stream not in self._followed:
                self._followed.add(stream)
                spawn(self._follow(stream, self._show))

    async def _follow(self, stream: Stream, show: Show) -> None:
        count, last = self._shown.get(stream) or (0, None)
        try:
            for shown in itertools.count(count):
                if stream not in self._newest:
                    break
                await asyncio.sleep(pause(self._every, shown))
                async with self.sending(stream[0]), asyncio.timeout(LONGEST_SHOW):
                    draft = self._newest.pop(stream)
                    if self._is_open(stream) and draft != last:
                        self._shown.put(stream, (shown + 1, last := draft))
                        if not shown:
                            self._lowest[stream] = draft.target.thread_id
                        await show(draft)
        except Exception as error:
            log.warning("This turn's progress is no longer shown: %r", error)
            self._shown.put(stream, None)
        finally:
            self._newest.pop(stream, None)
            self._followed.remove(stream)

    def _is_open(self, stream: Stream) -> bool:
        return self._shown.get(stream, ()) is not None
