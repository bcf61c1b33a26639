"""The worker processes, as the server sees them.

About half of recognition holds the interpreter lock, so threads could not fill more than two
cores. Sockets, limits and metrics stay in the one server process.
"""

import asyncio
import itertools
import logging
import math
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lipwise.configs.settings import Settings
from lipwise.frontends.media import Seconds
from lipwise.service.messages import ServiceError
from lipwise.service.server.logs import log
from lipwise.service.workers.launching import Launcher
from lipwise.service.workers.pressure import Pressure
from lipwise.service.workers.work import LENGTH, Call, framed

_FIRST_WORKERS = 2
# SIGKILL, for which Windows has no name.
_KILL = 9
# Another worker is started when each has this many streams, so a small load takes little memory.
_STREAMS_BEFORE_GROWING = 4
# A worker that has had no client for this long gives back the memory that they used.
REST_AFTER: Seconds = 1.0
# A round is gathered for longer, the more streams there are to join it.
_GATHERING_PER_STREAM: Seconds = 0.0005
_LONGEST_GATHERING: Seconds = 0.025


def _lost() -> ServiceError:
    return ServiceError("worker_lost", "a recognition process has ended; try again")


def usable_cores() -> int:
    """The cores of this process, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


class Worker:
    def __init__(self, settings: Settings, launcher: Launcher) -> None:
        self.jobs, self.pid, self.alive, self.ready = 0, 0, True, False
        self._stopping = False
        self.pressure = Pressure(settings.server.overload_lag)
        self.spawned = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._awaited: dict[int, Callable[[Any], None]] = {}
        self._round: list[tuple[int, Call]] = []
        self._gathering: asyncio.TimerHandle | None = None
        self._resting: asyncio.TimerHandle | None = None
        self._numbers = itertools.count(1)
        self.loaded: asyncio.Future[ServiceError | None] = self._loop.create_future()
        self._awaited[0] = self._on_loaded
        self.task = asyncio.create_task(self._run(launcher))

    async def call(self, method: str, client: int, *arguments: object) -> Any:
        """Call a method of the worker's `Host`."""
        answer = self._loop.create_future()

        def on_answer(result: object) -> None:
            if not answer.cancelled():
                answer.set_result(result)

        self.send((method, client, arguments), on_answer)
        if isinstance(result := await answer, ServiceError):
            raise result
        return result

    def release(self, client: int) -> None:
        self.abandon(client)
        self.jobs -= 1
        if self._resting:
            self._resting.cancel()
        self._resting = self._loop.call_later(REST_AFTER, self._rest_if_idle)

    def _rest_if_idle(self) -> None:
        if not self.jobs:
            self.send(("rest", 0, ()), lambda _: None)

    def abandon(self, client: int) -> None:
        self.send(("abandon", client, ()), lambda _: None)

    def send(self, call: Call, on_answer: Callable[[Any], None], may_wait: bool = False) -> None:
        """A call that `may_wait` goes in a round with those that follow it shortly.

        A round costs one wake-up of each process, and its streams share their network calls.
        """
        if not self.alive:
            self._loop.call_soon(on_answer, _lost())
            return
        self._awaited[number := next(self._numbers)] = on_answer
        self._round.append((number, call))
        if not may_wait or self.jobs == 1:
            self._send_round()
        elif not self._gathering:
            wait = min(self.jobs * _GATHERING_PER_STREAM, _LONGEST_GATHERING)
            self._gathering = self._loop.call_later(wait, self._send_round)

    def _send_round(self) -> None:
        if self._gathering:
            self._gathering.cancel()
            self._gathering = None
        if self._round and self.ready and not self._stopping and not self._input.is_closing():
            self._input.writelines(framed(self._round))
            self._round = []

    def _on_loaded(self, outcome: int | ServiceError) -> None:
        if isinstance(outcome, ServiceError):
            self.loaded.set_result(outcome)
        else:
            self.pid, self.ready = outcome, True
            self.loaded.set_result(None)
            self._send_round()

    async def _run(self, launcher: Launcher) -> None:
        try:
            output, self._input = await launcher.launch()
            self.spawned.set()
            while self.ready or not self.loaded.done():
                (size,) = LENGTH.unpack(await output.readexactly(LENGTH.size))
                for number, result in pickle.loads(await output.readexactly(size)):
                    self._awaited.pop(number)(result)
        except asyncio.IncompleteReadError, OSError:
            pass
        finally:
            self.alive = False
            self.spawned.set()
            while self._awaited:
                self._awaited.popitem()[1](_lost())

    async def stop(self, patience: float) -> None:
        self._stopping = True
        await self.spawned.wait()
        if self.ready and self.alive:
            with suppress(OSError, RuntimeError):
                self._input.write_eof()
            await asyncio.wait([self.task], timeout=patience)
        if self.ready and self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, _KILL)
        if hasattr(self, "_input"):
            self._input.close()


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._most = settings, settings.server.workers or usable_cores()
        self._launcher = Launcher(settings)
        self._workers: list[Worker] = []
        self._clients = itertools.count(1)
        self._keepers: set[asyncio.Task[None]] = set()

    @property
    def ready_workers(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.ready and worker.alive]

    @property
    def busy(self) -> bool:
        return any(worker.jobs for worker in self._workers)

    async def spawn(self) -> None:
        for _ in range(self._settings.server.workers or min(self._most, _FIRST_WORKERS)):
            self._add()
        for worker in self._workers:
            await worker.spawned.wait()

    async def warmed_up(self) -> None:
        for worker in list(self._workers):
            if failure := await asyncio.shield(worker.loaded):
                raise failure

    @contextmanager
    def lease(self) -> Iterator[tuple[Worker, int]]:
        """The least busy worker and a client's number, for the length of a stream or upload."""
        now = time.monotonic()
        able = [w for w in self._workers if w.alive and not w.pressure.refuses(now)]
        if len(self._workers) < self._most and all(
            worker.jobs + 1 >= _STREAMS_BEFORE_GROWING for worker in able
        ):
            able.append(self._add())
        if not able:
            raise ServiceError("overloaded", "the server is overloaded; try again shortly")
        worker = min(able, key=lambda w: w.jobs + (0 if w.ready else _STREAMS_BEFORE_GROWING))
        worker.jobs += 1
        client = next(self._clients)
        try:
            yield worker, client
        finally:
            worker.release(client)

    def _add(self) -> Worker:
        worker = Worker(self._settings, self._launcher)
        self._workers.append(worker)
        keeper = asyncio.create_task(self._keep(worker))
        self._keepers.add(keeper)
        keeper.add_done_callback(self._keepers.discard)
        return worker

    async def _keep(self, worker: Worker) -> None:
        """Replace the worker if it dies, though not in a tight loop if it cannot start."""
        await asyncio.shield(worker.task)
        await worker.stop(0)
        await asyncio.sleep(0 if worker.ready else 5)
        log("worker lost", logging.ERROR, streams=worker.jobs)
        self._workers.remove(worker)
        self._add()

    async def stop(self, patience: float) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*(worker.stop(patience) for worker in self._workers))
        await self._launcher.stop()
