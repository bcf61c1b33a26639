"""A stream's bounded queues: items on their way to a worker, and messages on their way out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable

from lipwise.frontends.media import AudioChunk, Seconds, VideoFrame
from lipwise.service.server import metrics
from lipwise.service.wire import HEADER, PCM
from lipwise.service.workers.work import Item, Outgoing

# A full batch is about a second of media, so a fast sender cannot hold a worker for long.
_BATCH_ITEMS, _BATCH_BYTES, _BATCH_SOUND_BYTES = 64, 2**21, 2**15
# Held items go anyway after this long, so that a bad one is answered though nothing follows it.
_LINGER: Seconds = 0.12
_UNREAD_WEIGHTS = 250


class Inbox:
    """Holds media back until it can lead to an event, and makes the sender wait when full."""

    def __init__(self) -> None:
        self.closed = False
        self.on_due: Callable[[], None] = lambda: None
        self.on_close: Callable[[], None] = lambda: None
        self.due_since: Seconds | None = None
        self.has_command = False
        self._items: list[Item] = []
        self._bytes = self._sound_bytes = self._needed_bytes = 0
        self._held_since: Seconds = 0.0
        self._room = asyncio.Event()

    @property
    def full(self) -> bool:
        return (
            len(self._items) >= _BATCH_ITEMS
            or self._bytes >= _BATCH_BYTES
            or self._sound_bytes >= _BATCH_SOUND_BYTES
        )

    async def room(self) -> None:
        while self.full and not self.closed:
            self._room.clear()
            await self._room.wait()

    def put(self, item: Item) -> None:
        if not self._items:
            self._held_since = time.monotonic()
        self._items.append(item)
        if isinstance(item, bytes):
            self._bytes += (size := len(item))
            if size > HEADER.size and item[0] == PCM:
                self._sound_bytes += size - HEADER.size
        elif isinstance(item, AudioChunk):
            self._sound_bytes += 2 * item.samples.size
        elif isinstance(item, VideoFrame):
            self._bytes += len(item.image) if isinstance(item.image, bytes) else item.image.nbytes
        else:
            # A command may be large, so few are let in at a time.
            self._bytes += _BATCH_BYTES // 4
            self.has_command = True
        if self.has_command or self._sound_bytes >= self._needed_bytes or self.full:
            self._release()

    def expect(self, needed_bytes: int) -> None:
        """The next batch is due once it has `needed_bytes` of sound, or a command."""
        self._needed_bytes = needed_bytes
        if self.due_since is not None or (self._items and self._sound_bytes >= needed_bytes):
            self._release()

    def release_lingering(self, now: Seconds) -> None:
        if self._items and now - self._held_since > _LINGER:
            self._release()

    def _release(self) -> None:
        if self.due_since is None:
            self.due_since = time.monotonic()
        self.on_due()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._room.set()
            self.on_close()

    def take(self) -> list[Item]:
        batch, self._items, self.due_since, self.has_command = self._items, [], None, False
        self._bytes = self._sound_bytes = 0
        # What the batch leaves lacking is unknown until the worker answers.
        self._needed_bytes = _BATCH_SOUND_BYTES
        self._room.set()
        return batch


class Outbox:
    """Never makes the recognizer wait. A slow reader loses old weights, and nothing else."""

    def __init__(self) -> None:
        self.unread_bytes = 0
        self._kept: deque[tuple[int, str]] = deque()
        self._weights: deque[tuple[int, str]] = deque()
        self._count, self._closed = 0, False
        self._filled = asyncio.Event()

    def put(self, messages: Iterable[Outgoing]) -> None:
        # Only what an earlier batch left counts, since one long chunk gives many weights at once.
        while len(self._weights) > _UNREAD_WEIGHTS:
            self._weights.popleft()
            metrics.DROPPED_EVENTS.inc()
        for text, may_be_lost in messages:
            self._count += 1
            (self._weights if may_be_lost else self._kept).append((self._count, text))
            self.unread_bytes += 0 if may_be_lost else len(text)
            self._filled.set()

    def close(self) -> None:
        self._closed = True
        self._filled.set()

    async def get(self) -> str | None:
        """The oldest message, or None when closed and empty."""
        while not self._kept and not self._weights:
            if self._closed:
                return None
            self._filled.clear()
            await self._filled.wait()
        if not self._kept or (self._weights and self._weights[0] < self._kept[0]):
            return self._weights.popleft()[1]
        text = self._kept.popleft()[1]
        self.unread_bytes -= len(text)
        return text
