"""The WebSocket endpoints."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from lipwise.service.codec import command_type, encode, parse_command
from lipwise.service.messages import Error, ServiceError, Start
from lipwise.service.server import metrics
from lipwise.service.server.access import Access
from lipwise.service.server.logs import log
from lipwise.service.workers.queues import Inbox, Outbox
from lipwise.service.workers.streams import SHUTTING_DOWN, SLOW_READER, SPARE_SOCKETS, Streams
from lipwise.service.workers.work import Item, Kind

if TYPE_CHECKING:
    from lipwise.service.server.live import Live

_TOKEN_SECONDS = 10.0
_CLOSE_CODES = {
    "shutting_down": 1001,
    "internal": 1011,
    "worker_lost": 1011,
    "overloaded": 1013,
    "too_many_streams": 1013,
}
_POLICY_VIOLATION = 1008
# What sending raises once the peer has gone.
_GONE = (WebSocketDisconnect, RuntimeError, OSError)

type Talk = Callable[[WebSocket, Outbox], Awaitable[Error | None]]


class Sockets:
    def __init__(self, streams: Streams, access: Access, live: Live | None) -> None:
        self._streams, self._limits = streams, streams.limits
        self._access, self._live = access, live
        self._open: set[asyncio.Future[None]] = set()
        self._unstarted = 0

    async def stream(self, socket: WebSocket) -> None:
        await self._hold(socket, self._stream)

    async def vosk(self, socket: WebSocket) -> None:
        await self._hold(socket, partial(self._vosk, "vosk"), speaks_errors=False)

    async def vosk_words(self, socket: WebSocket) -> None:
        await self._hold(socket, partial(self._vosk, "vosk_words"), speaks_errors=False)

    async def live(self, socket: WebSocket) -> None:
        await self._hold(socket, self._subscribe)

    async def closed(self) -> None:
        """Wait until every socket that has started is closed."""
        while len(self._open) > self._unstarted:
            await asyncio.sleep(0.02)

    async def _hold(self, socket: WebSocket, talk: Talk, speaks_errors: bool = True) -> None:
        await socket.accept()
        outbox = Outbox()
        writer = asyncio.create_task(_write(socket, outbox))
        self._open.add(writer)
        try:
            try:
                failure = await talk(socket, outbox)
            except ServiceError as error:
                failure = error.event(fatal=True)
                metrics.ERRORS.labels(error.code).inc()
                log("refused", code=error.code)
            if failure and speaks_errors:
                outbox.put([(encode(failure), False)])
            outbox.close()
            with suppress(TimeoutError, *_GONE):
                async with asyncio.timeout(self._limits.idle_seconds):
                    await writer
                    await _close(socket, failure)
        except WebSocketDisconnect:
            pass
        finally:
            writer.cancel()
            self._open.discard(writer)

    async def _stream(self, socket: WebSocket, outbox: Outbox) -> Error | None:
        inbox = Inbox()
        inbox.put(await self._start(socket))
        return await self._recognize("stream", socket, inbox, outbox)

    async def _vosk(self, kind: Kind, socket: WebSocket, outbox: Outbox) -> Error | None:
        # A vosk client cannot be made to send a header, but its address can be changed.
        self._access.check_token(socket.headers, socket.query_params.get("token"))
        return await self._recognize(kind, socket, Inbox(), outbox)

    async def _start(self, socket: WebSocket) -> Start:
        if self._unstarted >= self._limits.max_streams + SPARE_SOCKETS:
            raise ServiceError("too_many_streams", "too many sockets are waiting to start")
        patience = self._limits.idle_seconds
        if not self._access.accepts(socket.headers):
            patience = min(patience, _TOKEN_SECONDS)
        self._unstarted += 1
        try:
            first = await asyncio.wait_for(self._receive(socket), patience)
        except TimeoutError:
            raise ServiceError("idle", f"no start came within {patience:g} s") from None
        finally:
            self._unstarted -= 1
        start = parse_command(first) if isinstance(first, str) else None
        self._access.check_token(socket.headers, start.token if isinstance(start, Start) else None)
        if not isinstance(start, Start):
            raise ServiceError("out_of_order", 'send {"type": "start"} first')
        return start

    async def _receive(self, socket: WebSocket) -> bytes | str:
        message = await socket.receive()
        if message["type"] != "websocket.receive":
            raise WebSocketDisconnect
        data: bytes | str = message.get("text") or message.get("bytes") or b""
        if len(data) > (most := self._limits.max_message_bytes):
            raise ServiceError(
                "too_large",
                f"the message is larger than the limit of {most:,} bytes",
                command=command_type(data),
            )
        return data

    async def _recognize(
        self, kind: Kind, socket: WebSocket, inbox: Inbox, outbox: Outbox
    ) -> Error | None:
        reader = asyncio.create_task(self._read(kind, socket, inbox, outbox))
        try:
            return await self._streams.run(kind, inbox, outbox.put)
        finally:
            reader.cancel()

    async def _read(self, kind: Kind, socket: WebSocket, inbox: Inbox, outbox: Outbox) -> None:
        """While this waits for room the socket is not read, so TCP slows the sender."""
        try:
            while outbox.unread_bytes <= self._limits.max_unread_bytes:
                item: Item
                try:
                    item = await self._receive(socket)
                    if isinstance(item, str) and kind == "stream":
                        item = parse_command(item)
                except ServiceError as error:
                    item = error.event()
                inbox.put(item)
                if inbox.full:
                    await inbox.room()
            inbox.put(SLOW_READER)
        except WebSocketDisconnect:
            inbox.close()

    async def _subscribe(self, socket: WebSocket, outbox: Outbox) -> Error | None:
        if not self._access.accepts(socket.headers):
            await self._start(socket)
        if self._live is None:
            raise ServiceError("no_capture", "start the server with `lipwise serve --capture`")
        if self._streams.draining:
            return SHUTTING_DOWN
        with self._live.subscription(outbox) as ended:
            reader: asyncio.Future[Any] = asyncio.create_task(_ignore(socket))
            try:
                await asyncio.wait([ended, reader], return_when=asyncio.FIRST_COMPLETED)
            finally:
                reader.cancel()
            return ended.result() if ended.done() else None


async def _ignore(socket: WebSocket) -> None:
    """A subscriber cannot steer the microphone that it shares with others."""
    while (await socket.receive())["type"] == "websocket.receive":
        pass


async def _write(socket: WebSocket, outbox: Outbox) -> None:
    with suppress(*_GONE):
        while (text := await outbox.get()) is not None:
            await socket.send_text(text)


async def _close(socket: WebSocket, failure: Error | None) -> None:
    if failure is None:
        await socket.close()
    else:
        # A close frame has room for 123 bytes of reason.
        reason = f"{failure.code}: {failure.message}".encode()[:123].decode(errors="ignore")
        await socket.close(_CLOSE_CODES.get(failure.code, _POLICY_VIOLATION), reason)
