"""Recognize the server's own microphone and camera, for any number of subscribers."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from lipwise.configs.settings import Settings
from lipwise.configs.text import ConfigError
from lipwise.frontends.devices import Capture
from lipwise.frontends.media import Media, MediaError
from lipwise.service.codec import encode
from lipwise.service.messages import (
    AudioFormat,
    Devices,
    Error,
    Flush,
    Interrupt,
    ServiceError,
    Start,
)
from lipwise.service.mqtt import Publisher
from lipwise.service.server import metrics
from lipwise.service.server.logs import log
from lipwise.service.workers.queues import Inbox, Outbox
from lipwise.service.workers.streams import SHUTTING_DOWN, SLOW_READER, Streams
from lipwise.service.workers.work import Outgoing


class Live:
    def __init__(self, streams: Streams, settings: Settings) -> None:
        channels, limits = settings.recognizer.channels or 1, streams.limits
        video = "video" in settings.recognizer.streams
        self._capture = Capture(limits.microphone, limits.camera, video, self._notify, channels)
        self._start = Start(audio=AudioFormat(channels=channels))
        self._broker: Publisher | None = None
        # The stream's `ready`, which each subscriber is given as it joins.
        self._ready: list[Outgoing] = []
        self._streams, self._limits = streams, streams.limits
        self._subscribers: dict[Outbox, asyncio.Future[Error]] = {}
        self._inbox, self._restarting = Inbox(), True
        self._loop = asyncio.get_running_loop()
        self._started = asyncio.Event()
        metrics.SUBSCRIBERS.set_function(lambda: len(self._subscribers))

    @contextmanager
    def subscription(self, outbox: Outbox) -> Iterator[asyncio.Future[Error]]:
        """Events go to `outbox`. The future is set if the server ends the subscription."""
        if len(self._subscribers) >= (most := self._limits.max_streams):
            raise ServiceError("too_many_streams", f"the limit is {most} subscribers")
        self._subscribers[outbox] = self._loop.create_future()
        outbox.put([*self._ready, self._devices()])
        try:
            yield self._subscribers[outbox]
        finally:
            del self._subscribers[outbox]

    def _devices(self) -> Outgoing:
        return encode(Devices(**self._capture.states())), False  # type: ignore[arg-type]

    def _notify(self, message: str) -> None:
        """Report news of a device, from any thread."""
        log("device", logging.WARNING, message=message)
        news = [(encode(Error("device", message)), False), self._devices()]
        self._loop.call_soon_threadsafe(self._publish, news)

    async def start(self, opened: ExitStack) -> None:
        """Returns once recognition runs. It ends when the server drains."""
        if address := self._limits.mqtt:
            broker = Publisher(
                address.get_secret_value(), lambda news: log("mqtt", logging.WARNING, message=news)
            )
            self._broker = opened.enter_context(broker)
        opened.enter_context(self._capture)
        self._recognizing = asyncio.create_task(self._recognize())
        started = asyncio.create_task(self._started.wait())
        await asyncio.wait([started, self._recognizing], return_when=asyncio.FIRST_COMPLETED)
        started.cancel()
        if self._recognizing.done():
            self._recognizing.result()
        self._feeding = self._loop.run_in_executor(None, self._feed)

    def _feed(self) -> None:
        def put(item: Media | Flush) -> None:
            # Waiting leaves it to the devices' own bounded queues to drop what cannot be used.
            asyncio.run_coroutine_threadsafe(self._put(item), self._loop).result()

        try:
            for media in self._capture:
                put(media)
        except MediaError as error:
            self._notify(str(error))
        # Sound on standard input can end.
        put(Flush())

    async def _put(self, media: Media | Flush) -> None:
        await self._inbox.room()
        if not self._inbox.closed:
            self._inbox.put(media)

    async def _recognize(self) -> None:
        """Start again whenever the worker is lost."""
        while not self._streams.draining:
            self._inbox, self._restarting = Inbox(), True
            self._inbox.put(self._start)
            if self._started.is_set():
                self._inbox.put(Interrupt())
            with suppress(ServiceError):
                failure = await self._streams.run("live", self._inbox, self._deliver)
                if failure and not self._started.is_set():
                    raise ConfigError(failure.message)
            self._inbox.close()
            await asyncio.sleep(0 if self._streams.draining else 1)
        for ended in self._subscribers.values():
            if not ended.done():
                ended.set_result(SHUTTING_DOWN)

    def _deliver(self, messages: list[Outgoing]) -> None:
        if self._restarting and messages:
            self._ready, messages, self._restarting = messages[:1], messages[1:], False
            self._started.set()
        self._publish(messages)
        for text, is_weights in messages:
            if self._broker and not is_weights:
                self._broker.publish(text)

    def _publish(self, events: list[Outgoing]) -> None:
        for outbox, ended in self._subscribers.items():
            outbox.put(events)
            if outbox.unread_bytes > self._limits.max_unread_bytes and not ended.done():
                ended.set_result(SLOW_READER)
