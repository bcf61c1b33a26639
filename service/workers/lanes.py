"""Keep long jobs off a worker's real-time thread, and out of its way.

A job is a generator. It begins on the real-time thread, and yields each lane on which it wants its
next turn. Threads alone would not do: a stream gives the interpreter lock up many times in a
block, and a busy thread would keep it for a whole switch interval each time. So other jobs stand
still while an urgent one runs.
"""

import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from types import FrameType

from lipwise.frontends.media import Seconds

# A job that stands still may hold a lock that an urgent one needs, and must not starve either.
_LONGEST_WAIT: Seconds = 0.025
_SLICE: Seconds = 0.005
_NICENESS = 4
_LOAD_MEMORY: Seconds = 2.0


class Lane(StrEnum):
    REAL_TIME = "real_time"
    SECOND_PASS = "second_pass"
    # Media of a stream that costs more than its share, or comes faster than real time.
    BULK = "bulk"
    UPLOAD = "upload"
    GRAMMAR = "grammar"
    PROFILE = "profile"


_THREADS = {Lane.SECOND_PASS: 2, Lane.BULK: 2, Lane.UPLOAD: 1, Lane.GRAMMAR: 4, Lane.PROFILE: 2}
_URGENT = {Lane.REAL_TIME, Lane.SECOND_PASS}
# These are single long calls, so the interpreter's trace hook finds the places to pause them.
_TRACED = {Lane.GRAMMAR, Lane.PROFILE}
# A live stream that is briefly over its share would never catch up beside long calls.
_HOLDS_UP = dict.fromkeys(_URGENT, set(Lane) - _URGENT) | {Lane.BULK: _TRACED}
# What is stopped half-way on these is thrown away whole.
_STOPPABLE = {Lane.GRAMMAR, Lane.UPLOAD}

type Steps[Result] = Generator[Lane, None, Result]


class Abandoned(BaseException):
    """Nobody waits for the job any more."""


@dataclass(eq=False)
class Job:
    """`done` is given the result or exception of `steps`, on whichever thread they end."""

    client: int
    steps: Steps[object]
    done: Callable[[object], None]
    lane: Lane = Lane.REAL_TIME
    abandoned: bool = False
    free_until: Seconds = 0.0

    @property
    def stops(self) -> bool:
        return self.abandoned and self.lane in _STOPPABLE


def _release_frames(error: BaseException | None) -> None:
    """They would keep what the job held, such as a video decoder, until a full collection."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _yield_cores() -> None:
    """Let the real-time thread have a busy core first. Only Linux ranks a process's threads."""
    if sys.platform == "linux":
        os.nice(_NICENESS)


class Lanes:
    """The thread that calls `run` is the real-time lane.

    Jobs that yield that lane wait for one another. They go on after `on_gathered`, which is given
    their number.
    """

    def __init__(self, on_gathered: Callable[[int], None] = lambda jobs: None) -> None:
        self._on_gathered = on_gathered
        self._threads = {
            lane: ThreadPoolExecutor(count, initializer=_yield_cores)
            for lane, count in _THREADS.items()
        }
        self._jobs: set[Job] = set()
        self._held_up_by = dict.fromkeys(Lane, 0)
        self._calm = threading.Condition(threading.Lock())
        self._this_thread = threading.local()
        self._load = self._loaded_at = 0.0

    @property
    def real_time_load(self) -> float:
        """The share of a core that the real-time lane has lately taken."""
        return self._load * math.exp((self._loaded_at - time.monotonic()) / _LOAD_MEMORY)

    def run(self, jobs: Iterable[Job]) -> None:
        """Begin each job in turn, and return when all have ended or left the real-time lane."""
        began = time.thread_time()
        with self._running(Lane.REAL_TIME):
            waiting = list(jobs)
            self._jobs.update(waiting)
            while waiting := [job for job in waiting if self._advance(job)]:
                self._on_gathered(len(waiting))
        load = self.real_time_load + (time.thread_time() - began) / _LOAD_MEMORY
        self._load, self._loaded_at = load, time.monotonic()

    def abandon(self, client: int) -> None:
        for job in self._jobs.copy():
            job.abandoned |= job.client == client

    def give_way(self) -> None:
        """For a long job to call often: waits for urgent work, and raises if it is abandoned."""
        job: Job = self._this_thread.job
        if job.stops:
            raise Abandoned
        if self._held_up_by[job.lane] and time.monotonic() > job.free_until:
            with self._calm:
                if not self._calm.wait_for(lambda: not self._held_up_by[job.lane], _LONGEST_WAIT):
                    job.free_until = time.monotonic() + _SLICE

    def finish_profiles(self) -> None:
        self._threads[Lane.PROFILE].shutdown()

    def _take_turn(self, job: Job) -> None:
        with self._running(job.lane):
            self._advance(job)

    def _advance(self, job: Job) -> bool:
        """Returns whether the job stays on the real-time lane."""
        try:
            wanted = next(job.steps) if job.lane in _URGENT else self._patiently(job)
        except (Exception, Abandoned) as ending:
            self._jobs.discard(job)
            if isinstance(ending, StopIteration):
                job.done(ending.value)
            else:
                _release_frames(ending)
                job.done(ending)
            return False
        if wanted is Lane.REAL_TIME:
            return True
        job.lane = wanted
        self._threads[wanted].submit(self._take_turn, job)
        return False

    @contextmanager
    def _running(self, lane: Lane) -> Iterator[None]:
        self._hold_up(lane, 1)
        try:
            yield
        finally:
            self._hold_up(lane, -1)

    def _hold_up(self, lane: Lane, change: int) -> None:
        with self._calm:
            for other in _HOLDS_UP.get(lane, ()):
                self._held_up_by[other] += change
            if change < 0:
                self._calm.notify_all()

    def _patiently(self, job: Job) -> Lane:
        def on_call(frame: FrameType, event: str, argument: object) -> None:
            if job.abandoned and job.stops:
                # Never inside a library, which may be loading what all streams share.
                if frame.f_globals.get("__name__", "").startswith("lipwise."):
                    raise Abandoned
            elif self._held_up_by[job.lane]:
                self.give_way()

        self._this_thread.job, usual_trace = job, sys.gettrace()
        try:
            self.give_way()
            sys.settrace(on_call if job.lane in _TRACED else usual_trace)
            return next(job.steps)
        finally:
            sys.settrace(usual_trace)
            del self._this_thread.job
