"""Start worker processes.

On Linux, one process loads the model and compiles the kernels, and every worker is a fork of that
template: they share most of their memory, and a new one is ready at once. Elsewhere forking is
missing or unsafe, so each worker loads for itself.
"""

import asyncio
import os
import signal
import socket
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from lipwise.configs.settings import Settings
from lipwise.service.workers.work import framed

FORKS = sys.platform == "linux"
# -P keeps the current folder, which may hold anything, off the worker's import path.
_COMMAND = [sys.executable, "-P", "-m", "lipwise.service.workers.worker"]
WORKER_ENVIRONMENT = {
    # The matrices are small, and idle BLAS threads spin.
    "OPENBLAS_NUM_THREADS": "1",
    # Or glibc keeps an upload's large pictures, once freed, in each thread that decoded one.
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
    "MALLOC_TRIM_THRESHOLD_": str(2**24),
}

type Pipes = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Launcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._processes: list[Process] = []
        self._requests: socket.socket | None = None
        self._launching = asyncio.Lock()

    async def launch(self) -> Pipes:
        """A new worker's output and input. It may still be loading."""
        if not FORKS:
            return await self._spawn()
        ours, theirs = socket.socketpair()
        with theirs:
            async with self._launching:
                if not self._ask_for_fork(theirs):
                    await self._start_template()
                    self._ask_for_fork(theirs)
        return await asyncio.open_connection(sock=ours)

    def _ask_for_fork(self, connection: socket.socket) -> bool:
        """Returns whether there is a template."""
        if self._requests:
            with suppress(ConnectionError):
                return bool(socket.send_fds(self._requests, [b"."], [connection.fileno()]))
            self._requests.close()
            self._requests = None
        return False

    async def _start_template(self) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            await self._spawn(theirs.fileno())

    async def _spawn(self, *descriptors: int) -> Pipes:
        process = await asyncio.create_subprocess_exec(
            *_COMMAND,
            *map(str, descriptors),
            stdin=PIPE,
            stdout=PIPE,
            env=WORKER_ENVIRONMENT | dict(os.environ),
            pass_fds=descriptors,
        )
        self._processes = [*(p for p in self._processes if p.returncode is None), process]
        assert process.stdin
        assert process.stdout
        process.stdin.writelines(framed([self._settings]))
        return process.stdout, process.stdin

    async def stop(self) -> None:
        """For when the workers that were ready have ended."""
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if self._requests:
            self._requests.close()


def fork_on_request(descriptor: int, loaded: bool) -> int:
    """The template's life. It returns in each worker, with that one's socket to the server.

    One that could not load returns itself, to say so and end.
    """
    assert sys.platform == "linux"
    # Workers that end need then not be waited for.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=descriptor) as requests:
        while connections := socket.recv_fds(requests, 1, 1)[1]:
            if not loaded or not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connections[0]
            os.close(connections[0])
    os._exit(0)
