"""Shows a turn's progress thriftily: only the newest draft, and less often as the turn goes on."""

import asyncio
import itertools
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from sensorkit import reading
from sensorkit.messages import Draft, Target
from sensorkit.wire import Json, Wire

Show = Callable[[Draft], Awaitable[None]]
Stream = tuple[str, str]  # chat, key

SLOWING, SLOWEST = 1.1, 10
LONGEST_SHOW = 30  # Seconds for which a draft may hold up its chat's deliveries.
REMEMBERED = 1000

log = logging.getLogger(__name__)


def pause(every: float, shown: int) -> float:
    """Seconds before the next draft. A turn that ends within the first pause shows none."""
    return every * min(SLOWING ** min(shown, 100), SLOWEST)


class Drafts:
    def __init__(self, wire: Wire) -> None:
        self._show: Show | None = None
        self._every = 1.0
        self._newest: dict[Stream, Draft] = {}
        self._tasks: dict[Stream, asyncio.Task[None]] = {}
        self._shown: OrderedDict[Stream, tuple[int, Draft] | None] = OrderedDict()  # None: over.
        self._lowest: dict[Stream, str | None] = {}  # The thread of each that nothing follows.
        self._buried: set[Stream] = set()
        self._floors: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        wire.on("_purrcat/draft", self._take)

    def start(self, show: Show, every: float) -> None:
        self._show, self._every = show, every

    def floor(self, chat: str) -> asyncio.Lock:
        """Held by whatever is being sent to the chat."""
        return self._floors.setdefault(chat, asyncio.Lock())

    def finish(self, chat: str, key: str | None) -> None:
        if key and self._show:
            self._remember((chat, key), None)

    def bury(self, chat: str, thread: str | None) -> None:
        """A new message stands below whatever drafts are shown there."""
        for stream, its_thread in list(self._lowest.items()):
            if (stream[0], its_thread) == (chat, thread):
                del self._lowest[stream]
                self._buried.add(stream)

    def release(self, target: Target, key: str | None) -> bool:
        """Its draft is about to be replaced or closed. Returns whether that was buried."""
        stream = target.chat_id, key or ""
        buried = stream in self._buried
        self._buried.discard(stream)
        self._lowest.pop(stream, None)
        return buried

    def _take(self, params: Json) -> None:
        draft = reading.draft(params)
        stream = draft.target.chat_id, draft.key
        if self._show and self._is_open(stream):
            self._newest[stream] = draft
            if stream not in self._tasks:
                self._tasks[stream] = asyncio.create_task(self._follow(stream, self._show))

    async def _follow(self, stream: Stream, show: Show) -> None:
        count, last = self._shown.get(stream) or (0, None)
        try:
            for shown in itertools.count(count):
                if stream not in self._newest:
                    break
                await asyncio.sleep(pause(self._every, shown))
                async with self.floor(stream[0]), asyncio.timeout(LONGEST_SHOW):
                    draft = self._newest.pop(stream)
                    if self._is_open(stream) and draft != last:
                        self._remember(stream, (shown + 1, last := draft))
                        if not shown:
                            self._lowest[stream] = draft.target.thread_id
                        await show(draft)
        except Exception as error:
            log.warning("This turn's progress is no longer shown: %r", error)
            self._remember(stream, None)
        finally:
            self._newest.pop(stream, None)
            del self._tasks[stream]

    def _is_open(self, stream: Stream) -> bool:
        return self._shown.get(stream, ()) is not None

    def _remember(self, stream: Stream, state: tuple[int, Draft] | None) -> None:
        self._shown[stream] = state
        self._shown.move_to_end(stream)
        if len(self._shown) > REMEMBERED:
            self._shown.popitem(last=False)
