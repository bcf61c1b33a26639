"""One connection in a worker: an adapter around a session, and the stream's share of the worker."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lipwise.frontends.media import Seconds
from lipwise.recognizer.events import Final, Weights
from lipwise.service.messages import Error, Incoming, ServerEvent, ServiceError, Stop
from lipwise.service.protocols.adapter import Adapter
from lipwise.service.workers.choices import coded_errors
from lipwise.service.workers.lanes import Lane, Steps
from lipwise.service.workers.session import Session
from lipwise.service.workers.work import Item, Reply

# A stream stays on the real-time thread while it takes no more than this share of its time.
_SHARE = 0.1
_BURST: Seconds = 0.05
_LONGEST_DEBT: Seconds = 0.3
_MEDIA_LANES = (Lane.REAL_TIME, Lane.BULK)


class _Meter:
    """The CPU time of one stream, which moves between threads."""

    def __init__(self) -> None:
        self.lane, self.spent = Lane.REAL_TIME, 0.0
        self._debt = self._mark = 0.0
        self._repaid_at = time.monotonic()

    @property
    def over_share(self) -> bool:
        return self._debt > _BURST

    def begin_call(self) -> None:
        now = time.monotonic()
        self._debt = max(min(self._debt, _LONGEST_DEBT) - _SHARE * (now - self._repaid_at), 0)
        self.lane, self.spent = Lane.REAL_TIME, 0.0
        self._repaid_at, self._mark = now, time.thread_time()

    def charge(self) -> None:
        previous, self._mark = self._mark, time.thread_time()
        self.add(self._mark - previous)

    def add(self, cpu: Seconds) -> None:
        self.spent += cpu
        if self.lane in _MEDIA_LANES:
            self._debt += cpu

    def move(self, lane: Lane) -> Steps[None]:
        self.charge()
        yield lane
        self.lane, self._mark = lane, time.thread_time()


class Conversation:
    """Until `start` has succeeded, every error is fatal."""

    def __init__(self, adapter: Adapter, session: Session) -> None:
        self._adapter, self.session = adapter, session
        self._pending: deque[Item] = deque()
        self._meter, self._reply = _Meter(), Reply()

    def handle(self, batch: Iterable[Item]) -> Steps[Reply]:
        """Stops after a long job, so that its answer goes out and the rest is in real time."""
        reply = self._reply = Reply()
        meter, session = self._meter, self.session
        self._pending.extend(batch)
        meter.begin_call()
        while self._pending and not reply.ended and meter.lane in _MEDIA_LANES:
            if meter.over_share:
                yield from meter.move(Lane.BULK)
            events: list[ServerEvent] = []
            for step in self._take(self._pending.popleft()):
                if isinstance(step, Lane):
                    yield from meter.move(step)
                    if step is Lane.REAL_TIME:
                        meter.add(session.batch.cpu_of_each)
                elif self._passes(step):
                    events.append(step)
            reply.messages += self._adapter.write(events)
            meter.charge()
        reply.unfinished = bool(self._pending)
        reply.needed_bytes = self._adapter.may_hold(session.needs)
        reply.media_time, reply.hears = session.time, session.hears
        reply.cpu, reply.lane = meter.spent, meter.lane
        return reply

    def _take(self, item: Item) -> Iterator[ServerEvent | Lane]:
        try:
            with coded_errors():
                for request in [item] if isinstance(item, Error) else self._adapter.read(item):
                    yield from self.session.take(request)
                    self._reply.ended |= isinstance(request, Stop)
        except ServiceError as error:
            command = getattr(item, "type", None) if isinstance(item, Incoming) else None
            yield replace(error.event(), command=command)

    def _passes(self, event: ServerEvent) -> bool:
        """Count `event`. An error that ends the stream is the server's to send."""
        reply = self._reply
        if isinstance(event, Weights):
            reply.video_weight = event.weights.get("video")
        elif isinstance(event, Final):
            reply.outcomes.append(event.reason or "accepted")
        elif isinstance(event, Error):
            reply.errors.append(event.code)
            if event.fatal or not (self.session.started and self._adapter.survives_errors):
                reply.ended, reply.failure = True, replace(event, fatal=True)
                return False
        return True
