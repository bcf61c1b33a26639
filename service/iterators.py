"""A stream as the client's caller sees it: its events, and a way to answer them."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from typing import Self

from lipwise.service.messages import Command, ServerEvent
from lipwise.service.sending import Outbox

type Events = AsyncGenerator[ServerEvent]


class AsyncStream:
    """A stream's events, for `async for`."""

    def __init__(self, events: Events, outbox: Outbox) -> None:
        self._events, self._outbox = events, outbox

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ServerEvent:
        return await anext(self._events)

    def send(self, command: Command) -> None:
        """Goes out before whatever the source gives next. From any thread; it never waits."""
        self._outbox.add(command)

    async def aclose(self) -> None:
        await self._events.aclose()


class Stream:
    """`AsyncStream` as a plain iterator."""

    def __init__(self, stream: AsyncStream) -> None:
        self._events, self.send = blocking(stream), stream.send

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ServerEvent:
        return next(self._events)

    def close(self) -> None:
        self._events.close()


def blocking(events: AsyncIterator[ServerEvent]) -> Generator[ServerEvent]:
    loop, done = asyncio.new_event_loop(), asyncio.Event()

    def run() -> None:
        # Leaving the runner cancels its tasks and closes `events`.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(done.wait())

    async def following() -> ServerEvent | None:
        return await anext(events, None)

    threading.Thread(target=run, daemon=True).start()
    try:
        while event := asyncio.run_coroutine_threadsafe(following(), loop).result():
            yield event
    finally:
        loop.call_soon_threadsafe(done.set)
