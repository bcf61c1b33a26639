"""Lipwise's own protocol, on /v1/stream and /v1/live."""

from collections.abc import Iterable

from lipwise.configs.settings import ServerSettings
from lipwise.frontends.media import Seconds
from lipwise.recognizer.events import Weights
from lipwise.service.codec import encode
from lipwise.service.messages import (
    AudioFormat,
    Flush,
    Interrupt,
    Mute,
    ServerEvent,
    ServiceError,
    Start,
)
from lipwise.service.protocols.adapter import Request
from lipwise.service.protocols.packets import Unpacker
from lipwise.service.wire import SAMPLE_BYTES
from lipwise.service.workers.work import Item, Outgoing


class StreamAdapter:
    survives_errors = True

    def __init__(self, limits: ServerSettings) -> None:
        self._max_pixels = limits.max_picture_pixels
        self._audio = AudioFormat()
        self._unpack: Unpacker | None = None
        self._warnings: list[ServiceError] = []

    def read(self, message: Item) -> Iterable[Request]:
        if self._unpack and isinstance(message, bytes):
            self._warnings.clear()
            requests: list[Request] = [media] if (media := self._unpack(message)) else []
            return [warning.event() for warning in self._warnings] + requests
        if self._unpack is None:
            if not isinstance(message, Start):
                raise ServiceError("out_of_order", 'send {"type": "start"} first')
            self._audio = message.audio
            self._unpack = Unpacker(message.audio, self._max_pixels, self._warnings.append)
        assert not isinstance(message, str | bytes), "the server parses this protocol's text"
        if isinstance(message, Flush | Mute | Interrupt):
            self._unpack.resume()
        return [message]

    def write(self, events: list[ServerEvent]) -> list[Outgoing]:
        return [(encode(event), isinstance(event, Weights)) for event in events]

    def may_hold(self, sound: Seconds) -> int:
        return round(sound * self._audio.sample_rate) * self._audio.channels * SAMPLE_BYTES
