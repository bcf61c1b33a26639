"""The Wyoming port. Each `audio-start` opens a stream, under the same limits as any other."""

import asyncio
import json
import socket
from contextlib import suppress
from importlib.metadata import version

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error as WyomingError
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from lipwise.service.messages import Error, ServiceError
from lipwise.service.protocols.wyoming import LANGUAGE
from lipwise.service.server import metrics
from lipwise.service.server.logs import log
from lipwise.service.workers.queues import Inbox
from lipwise.service.workers.streams import SPARE_SOCKETS, Streams
from lipwise.service.workers.work import Outgoing

_SOUND = (AudioStart.is_type, AudioChunk.is_type, AudioStop.is_type)


def _info() -> Info:
    about = {
        "name": "lipwise",
        "attribution": Attribution("Lipwise", ""),
        "installed": True,
        "description": "Voice commands from the server's grammar",
        "version": version("lipwise"),
    }
    model = AsrModel(**about, languages=[LANGUAGE])  # type: ignore[arg-type]
    return Info(asr=[AsrProgram(**about, models=[model])])  # type: ignore[arg-type]


class _LimitedReader(asyncio.StreamReader):
    """The wyoming package reads as many bytes as a header claims."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    async def readexactly(self, n: int) -> bytes:
        if n > self._most:
            raise ServiceError(
                "too_large", f"the message is larger than the limit of {self._most:,} bytes"
            )
        return await super().readexactly(n)


class _Connection:
    def __init__(
        self, streams: Streams, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._streams, self._reader, self._writer = streams, reader, writer
        self._idle = streams.limits.idle_seconds

    async def talk(self) -> None:
        """Any error ends the connection: Home Assistant waits for a transcript until it does."""
        failure = None
        try:
            while not failure:
                first = await asyncio.wait_for(self._next_sound(), self._idle)
                failure = await self._transcribe(first)
        except ServiceError as error:
            failure = error.event()
            metrics.ERRORS.labels(error.code).inc()
            log("refused", code=error.code)
        await self._send(WyomingError(failure.message, failure.code).event())

    async def _next_sound(self) -> Event:
        """Questions are answered on the way. Other events are passed over, as the protocol asks."""
        while True:
            try:
                event = await async_read_event(self._reader)
            except AttributeError, KeyError, TypeError, RecursionError:
                event = None
            if event is None and self._reader.at_eof():
                raise EOFError
            if event is None or not isinstance(event.data, dict):
                raise ServiceError("bad_message", "this is not an event of the Wyoming protocol")
            if any(is_type(event.type) for is_type in _SOUND):
                return event
            if Describe.is_type(event.type):
                await self._send(_info().event())
            elif Ping.is_type(event.type):
                await self._send(Pong(Ping.from_event(event).text).event())

    async def _transcribe(self, first: Event) -> Error | None:
        inbox, answers = Inbox(), list[Outgoing]()
        reading = asyncio.create_task(self._read(first, inbox))
        try:
            failure = await self._streams.run("wyoming", inbox, answers.extend)
        finally:
            reading.cancel()
        for text, _ in answers:
            await self._send(Event.from_dict(json.loads(text)))
        return failure

    async def _read(self, event: Event, inbox: Inbox) -> None:
        previous = None
        try:
            while True:
                # Each chunk repeats the format, which need only be passed on when it changes.
                data = {key: event.data.get(key) for key in ("rate", "width", "channels")}
                if (header := json.dumps({"type": event.type, "data": data})) != previous:
                    inbox.put(previous := header)
                if AudioStop.is_type(event.type):
                    return
                if event.payload:
                    inbox.put(event.payload)
                await inbox.room()
                event = await self._next_sound()
        except ServiceError as error:
            inbox.put(error.event(fatal=True))
        except EOFError, OSError:
            inbox.close()

    async def _send(self, event: Event) -> None:
        await asyncio.wait_for(async_write_event(event, self._writer), self._idle)


async def start_wyoming(streams: Streams, listener: socket.socket) -> asyncio.Server:
    limits, connections = streams.limits, set[asyncio.StreamWriter]()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(writer)
        try:
            # A time-out is an OSError too. Cancellation means that the server has stopped.
            with suppress(EOFError, OSError, asyncio.CancelledError):
                if len(connections) <= limits.max_streams + SPARE_SOCKETS:
                    await _Connection(streams, reader, writer).talk()
        finally:
            connections.discard(writer)
            writer.close()

    return await asyncio.get_running_loop().create_server(
        lambda: asyncio.StreamReaderProtocol(_LimitedReader(limits.max_message_bytes), connected),
        sock=listener,
    )
