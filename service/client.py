"""A typed client of the service. `Client` and `AsyncClient` take the same arguments."""

import asyncio
import difflib
import json
import os
import random
import time
from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Generator,
    Iterable,
)
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack
from urllib.parse import urlsplit

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from lipwise.configs.settings import Framing, Medium
from lipwise.frontends.files import FileSource
from lipwise.frontends.media import Media, Seconds
from lipwise.service.backlog import Backlog
from lipwise.service.codec import explained, server_events, validated
from lipwise.service.iterators import AsyncStream, Events, Stream, blocking
from lipwise.service.messages import (
    Command,
    Error,
    ListEntry,
    Ready,
    ServerEvent,
    ServiceError,
    Start,
    Stop,
)
from lipwise.service.sending import Outbox, Outgoing, Packer, read_into

type Source = str | Path | Iterable[Media | Command]
type _Feed = Callable[[ClientConnection], Awaitable[None]]

_PASSING = {
    "disconnected",
    "idle",
    "overloaded",
    "shutting_down",
    "too_many_streams",
    "worker_lost",
}
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_FIRST_WAIT: Seconds = 0.2
_LONGEST_WAIT: Seconds = 5.0
# A connection that lasts this long has recovered, so the next loss is a new one.
_RECOVERED: Seconds = 10.0


class StreamOptions(TypedDict, total=False):
    """The fields of `start`."""

    grammar: str | None
    phrases: list[str] | None
    profile: str | None
    streams: list[Medium] | None
    sensitivity: float | None
    reject: bool | None
    wake: str | None
    learn: bool | None
    pronunciations: dict[str, str | list[str]] | None
    lists: dict[str, list[str | ListEntry]] | None
    channel: int | None
    reference_channel: int | None
    framing: Framing | None
    keywords: list[str] | None


class AsyncClient:
    """`token` defaults to LIPWISE_TOKEN. A lost connection is retried for `patience` seconds.

    Fatal errors are raised as `ServiceError`. The others are events.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8000", token: str | None = None, patience: Seconds = 60
    ) -> None:
        address = urlsplit(url if "://" in url else f"ws://{url}")
        scheme = {"http": "ws", "https": "wss"}.get(address.scheme, address.scheme)
        prefix = address.path.rstrip("/").removesuffix("/v1/stream").removesuffix("/v1/live")
        self._base, self._local = (
            f"{scheme}://{address.netloc}{prefix}",
            address.hostname in _LOOPBACK,
        )
        self._token, self._patience = token or os.environ.get("LIPWISE_TOKEN"), patience

    def stream(
        self, source: Source | AsyncIterable[Media | Command], **options: Unpack[StreamOptions]
    ) -> AsyncStream:
        """Send a file, or media and commands, and give the events until the source ends."""
        known = list(StreamOptions.__annotations__)
        for name in options.keys() - {*known, *Start.model_fields}:
            meant = " or ".join(difflib.get_close_matches(name, known, 1) or known)
            raise TypeError(f"stream() has no option '{name}'; did you mean {meant}?")
        outbox = Outbox()
        return AsyncStream(self._stream(source, {"token": self._token, **options}, outbox), outbox)

    async def _stream(
        self,
        source: Source | AsyncIterable[Media | Command],
        options: dict[str, Any],
        outbox: Outbox,
    ) -> Events:
        if isinstance(source, str | Path):
            source = FileSource(source, video="video" in (options.get("streams") or ["video"]))
            if await asyncio.to_thread(source.tracks) == {"video"}:
                options["streams"] = options.get("streams") or ["video"]
        asked = validated(Start, options)
        # Channels are chosen here, so that no others are sent.
        pack = Packer(asked.channel, options.get("reference_channel"))
        backlog = Backlog(hears="audio" in (asked.streams or ["audio"]), channels=pack.channels)
        stopped = False

        def start() -> Start:
            return asked.model_copy(update={**pack.fields, "after": backlog.after})

        async def feed(socket: ClientConnection) -> None:
            nonlocal stopped
            for message in backlog.replay():
                await _send(socket, message)
            while not stopped:
                item = await outbox.get()
                if isinstance(item, Exception):
                    raise item
                if not (stopped := isinstance(item, Stop)):
                    backlog.add(item)
                    await _send(socket, item)
            await _send(socket, Stop())

        reader = asyncio.create_task(read_into(source, pack, outbox))
        try:
            async with aclosing(self._persist("/v1/stream", start, feed)) as events:
                async for event in events:
                    if settled := backlog.settle(event):
                        yield settled
        finally:
            reader.cancel()

    def live(self) -> Events:
        """The events of the server's own microphone and camera."""
        return self._persist(
            "/v1/live", lambda: Start(token=self._token), lambda _: asyncio.sleep(0)
        )

    async def _persist(self, path: str, start: Callable[[], Start], feed: _Feed) -> Events:
        """A first connection that fails is not retried, since the address is likely wrong."""
        ready_at, deadline, wait = None, None, _FIRST_WAIT
        while True:
            try:
                async with aclosing(self._converse(path, start(), feed)) as events:
                    async for event in events:
                        ready_at = time.monotonic() if isinstance(event, Ready) else ready_at
                        yield event
                return
            except ServiceError as error:
                now = time.monotonic()
                if ready_at is not None and (deadline is None or now - ready_at > _RECOVERED):
                    deadline, wait = now + self._patience, _FIRST_WAIT
                if error.code not in _PASSING or deadline is None or now >= deadline:
                    raise
                if ready_at is not None:
                    yield Error("reconnecting", error.message)
            # Spread out, so that a dead replica's clients do not all come back at once.
            await asyncio.sleep(wait * random.uniform(0.5, 1))
            ready_at, wait = None, min(2 * wait, _LONGEST_WAIT)

    async def _converse(self, path: str, start: Start, feed: _Feed) -> Events:
        socket = await self._connect(path)
        feeder: asyncio.Task[Exception | None] | None = None
        try:
            with suppress(ConnectionClosed):
                await _send(socket, start)
                while True:
                    event = _event(await socket.recv())
                    if isinstance(event, Error) and event.fatal:
                        raise ServiceError(event.code, event.message, event.line)
                    if isinstance(event, Ready) and not feeder:
                        feeder = asyncio.create_task(_feed(feed, socket))
                    if event:
                        yield event
            await socket.wait_closed()
            if socket.close_code != 1000 or not feeder:
                raise ServiceError("disconnected", f"lost the connection to {self._base}")
            if failure := await feeder:
                raise failure
        finally:
            if feeder:
                feeder.cancel()
            socket.transport.abort()

    async def _connect(self, path: str) -> ClientConnection:
        proxy = None if self._local else True
        try:
            return await connect(
                self._base + path,
                compression=None,
                ping_timeout=60,
                max_size=None,
                proxy=proxy,  # type: ignore[arg-type]
            )
        except InvalidStatus as error:
            status = error.response.status_code
            advice = "add its name to allowed_hosts" if status == 403 else "check the address"
            code = "disconnected" if status >= 500 else "refused"
            raise ServiceError(code, f"{self._base} answered {status}; {advice}") from error
        except (OSError, ValueError, WebSocketException) as error:
            message = f"cannot reach {self._base} ({error}); is `lipwise serve` running there?"
            raise ServiceError("disconnected", message) from error


class Client:
    """`AsyncClient` as plain iterators. Media is sent from a thread while the caller works."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", token: str | None = None, patience: Seconds = 60
    ) -> None:
        self._client = AsyncClient(url, token, patience)

    def stream(self, source: Source, **options: Unpack[StreamOptions]) -> Stream:
        return Stream(self._client.stream(source, **options))

    def live(self) -> Generator[ServerEvent]:
        return blocking(self._client.live())


async def _feed(feed: _Feed, socket: ClientConnection) -> Exception | None:
    """A source's failure is given back, to be raised after the finals that are still owed."""
    with suppress(ConnectionClosed):
        try:
            await feed(socket)
        except ConnectionClosed:
            raise
        except Exception as error:
            await _send(socket, Stop())
            return error
    return None


async def _send(socket: ClientConnection, message: Outgoing) -> None:
    await socket.send(message if isinstance(message, bytes) else message.model_dump_json())


def _event(text: str | bytes) -> ServerEvent | None:
    """None for a type of event that a later server has added. Its new values are passed on."""
    try:
        return server_events().validate_json(text)
    except ValidationError as error:
        problems = error.errors()
        if problems[0]["type"] == "union_tag_invalid":
            return None
        if any(p["type"] != "literal_error" or len(p["loc"]) != 2 for p in problems):
            raise explained(error) from None
    # Check the rest, with a known value standing in for each new one.
    known = {p["loc"][1]: p["ctx"]["expected"].split("'")[1] for p in problems}
    event = server_events().validate_python(json.loads(text) | known)
    return replace(event, **{str(p["loc"][1]): p["input"] for p in problems})
