"""Carry each stream's batches to its worker, within the server's limits."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from lipwise.configs.settings import ServerSettings
from lipwise.frontends.media import Seconds, VideoFrame
from lipwise.service.codec import encode
from lipwise.service.messages import Error, ServiceError
from lipwise.service.server import metrics
from lipwise.service.server.logs import log
from lipwise.service.wire import JPEG
from lipwise.service.workers.lanes import Lane
from lipwise.service.workers.pool import Pool, Worker
from lipwise.service.workers.pressure import Pressure
from lipwise.service.workers.queues import Inbox
from lipwise.service.workers.work import Item, Kind, Outgoing, Reply

SHUTTING_DOWN = Error("shutting_down", "the server is shutting down; connect again", fatal=True)
SLOW_READER = Error("slow_reader", "too many events are unread; read them", fatal=True)
_SHED = Error("video_shed", "the server is overloaded, and ignores video for now")
# How many connections may wait to start, beyond the limit on streams.
SPARE_SOCKETS = 16
_OUTPACING = 1.2
# How often the streams are looked over for held items and for silent clients.
_CHECK_EVERY: Seconds = 0.05

type Deliver = Callable[[list[Outgoing]], None]


def _is_picture(item: Item) -> bool:
    return isinstance(item, VideoFrame) or (isinstance(item, bytes) and item[:1] == bytes([JPEG]))


class _Stream:
    """One stream, pinned to one worker, with at most one batch there.

    It runs on callbacks, for a task and a timer for every batch would cost more than the rest.
    """

    def __init__(
        self,
        kind: Kind,
        inbox: Inbox,
        worker: Worker,
        number: int,
        deliver: Deliver,
        limits: ServerSettings,
    ) -> None:
        self.number, self.cpu, self.last, self.inbox = number, 0.0, Reply(), inbox
        self._kind, self._worker, self._deliver = kind, worker, deliver
        self._idle = math.inf if kind == "live" else limits.idle_seconds
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._began = self._due_since = self._sent = self._answered_at = time.monotonic()
        self._busy = self._shedding = self._in_real_time = False
        # A costly stream that falls behind loses its own video, and not the others'.
        self._own_pressure = Pressure(limits.overload_lag)

    async def run(self) -> None:
        self.inbox.on_due, self.inbox.on_close = self._take, self._on_close
        if not self.inbox.closed:
            self.inbox.expect(0)
            await self._ended

    def check_waiting(self, now: Seconds) -> None:
        self.inbox.release_lingering(now)
        if not self._busy and now - self._answered_at > self._idle:
            message = f"nothing came for the limit of {self._idle:g} s"
            self.inbox.put(Error("idle", message, fatal=True))

    def _on_close(self) -> None:
        self._worker.abandon(self.number)
        if not self._busy:
            self._end()

    def _end(self, error: Exception | None = None) -> None:
        self._busy = True
        if self._ended.done():
            return
        if error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    def _take(self) -> None:
        if not self._busy:
            self._due_since = self.inbox.due_since or 0.0
            self._send(may_wait=not self.inbox.has_command, batch=self.inbox.take())

    def _send(self, may_wait: bool, batch: list[Item]) -> None:
        self._busy, self._sent = True, (sent := time.monotonic())
        if not self.last.media_time:
            self._began = sent
        # A sender that outpaces real time can afford to wait, so it is slowed and never shed.
        self._in_real_time = self.last.media_time < _OUTPACING * (sent - self._began)
        pressed = self._worker.pressure.sheds_video(sent) or self._own_pressure.sheds_video(sent)
        if pressed and self._in_real_time and self.last.hears and self._kind in ("stream", "live"):
            batch = self._without_pictures(batch)
        else:
            self._shedding = False
        call = ("handle", self.number, (self._kind, batch))
        self._worker.send(call, self._on_answer, may_wait and self._in_real_time)

    def _on_answer(self, answer: Reply | ServiceError) -> None:
        try:
            if isinstance(answer, ServiceError):
                raise answer
            if not self._ended.done():
                self._go_on(answer)
        except Exception as error:
            self._end(error)

    def _go_on(self, reply: Reply) -> None:
        now = self._answered_at = time.monotonic()
        if self._in_real_time and reply.lane is Lane.REAL_TIME:
            self._worker.pressure.observe(now - self._sent, now)
        elif self._in_real_time and reply.lane is Lane.BULK:
            self._own_pressure.observe(now - self._sent, now)
        media = max(reply.media_time - self.last.media_time, 0)
        metrics.record(reply, media, now - self._due_since)
        self.last, self.cpu = reply, self.cpu + reply.cpu
        self._deliver(reply.messages)
        if reply.ended or self.inbox.closed:
            self._end()
        elif reply.unfinished:
            self._send(may_wait=False, batch=[])
        else:
            self._busy = False
            self.inbox.expect(reply.needed_bytes)

    def _without_pictures(self, batch: list[Item]) -> list[Item]:
        kept = [item for item in batch if not _is_picture(item)]
        metrics.DROPPED_FRAMES.inc(len(batch) - len(kept))
        if len(kept) < len(batch) and not self._shedding:
            self._shedding = True
            self._deliver([(encode(_SHED), False)])
        return kept


class Streams:
    def __init__(self, pool: Pool, limits: ServerSettings) -> None:
        self.pool, self.limits = pool, limits
        self.draining = False
        self._open: set[_Stream] = set()
        self._checking: asyncio.TimerHandle | None = None
        metrics.STREAMS.set_function(lambda: len(self._open))
        metrics.WORKERS.set_function(lambda: len(pool.ready_workers))
        metrics.PROCESSES.worker_pids = lambda: [worker.pid for worker in pool.ready_workers]

    async def run(self, kind: Kind, inbox: Inbox, deliver: Deliver) -> Error | None:
        """Recognize until the stream ends or `inbox` is closed. Returns the error that ended it."""
        if self.draining:
            return SHUTTING_DOWN
        if len(self._open) >= (most := self.limits.max_streams):
            raise ServiceError("too_many_streams", f"the server is at its limit of {most} streams")
        with self.pool.lease() as (worker, number):
            stream = _Stream(kind, inbox, worker, number, deliver, self.limits)
            metrics.OPENED.labels(kind.removesuffix("_words")).inc()
            log("stream opened", stream=stream.number, kind=kind)
            self._open.add(stream)
            if not self._checking:
                self._check_waiting()
            try:
                await stream.run()
                return stream.last.failure
            except ServiceError as error:
                if error.code != "abandoned":
                    raise
                return None
            finally:
                inbox.close()
                await self._close(stream, worker, deliver)
                self._open.discard(stream)

    def _check_waiting(self) -> None:
        now, loop = time.monotonic(), asyncio.get_running_loop()
        self._checking = loop.call_later(_CHECK_EVERY, self._check_waiting) if self._open else None
        for stream in self._open:
            stream.check_waiting(now)

    async def _close(self, stream: _Stream, worker: Worker, deliver: Deliver) -> None:
        try:
            if worker.alive:
                await worker.call("close", stream.number)
        except ServiceError as error:
            log("profile not stored", logging.WARNING, stream=stream.number, code=error.code)
            deliver([(encode(error.event()), False)])
        media, failure = stream.last.media_time, stream.last.failure
        if media >= 1:
            metrics.STREAM_COST.observe(stream.cpu / media)
        log(
            "stream closed",
            stream=stream.number,
            media_seconds=round(media, 2),
            cpu_seconds=round(stream.cpu, 3),
            code=failure and failure.code,
        )

    async def drain(self) -> None:
        """Refuse new streams, end each open one with its pending final, and let uploads finish."""
        self.draining = True
        await asyncio.gather(*(self._end(stream.inbox) for stream in self._open))
        while self.pool.busy:
            await asyncio.sleep(0.02)

    async def _end(self, inbox: Inbox) -> None:
        # Media that was sent before the signal may still be in the socket's buffer.
        deadline = time.monotonic() + self.limits.shutdown_seconds / 2
        await asyncio.sleep(0.1)
        while inbox.full and not inbox.closed and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        inbox.put(SHUTTING_DOWN)
