"""The client's media as messages, and what to send again after a reconnection."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from lipwise.frontends.clock import Resampler
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Floats, Media, Seconds, VideoFrame
from lipwise.recognizer.events import Final, Weights
from lipwise.service.messages import Command, Flush, Mute, ServerEvent, SetGrammar
from lipwise.service.wire import HEADER, JPEG, PCM, SAMPLE_BYTES

_LONGEST_SIDE = 1280
_JPEG_QUALITY = 85
_LONGEST_CHUNK = 10 * SAMPLE_RATE
_BACKLOG_BYTES = 32 * 2**20
# No utterance that is still undecided began longer ago than this.
_UNDECIDED: Seconds = 30.0

Outgoing = bytes | Command


class Packer:
    """Sound goes as 16 kHz mono, which is all that the recognizer uses, and pictures as JPEG."""

    def __init__(self) -> None:
        self._resample = Resampler()
        self._held: Seconds = 0.0
        self._end: Seconds = 0.0

    def __call__(self, item: Media | Command) -> list[Outgoing]:
        if isinstance(item, VideoFrame):
            return [HEADER.pack(JPEG, item.time) + _jpeg(item)]
        if not isinstance(item, AudioChunk):
            return [*self.drain(), item] if isinstance(item, Flush | Mute) else [item]
        duration = len(item.samples) / item.sample_rate
        self._held, self._end = self._held + duration, item.time + duration
        return self._sound(self._resample(item))

    def drain(self) -> list[Outgoing]:
        return self._sound(self._resample.drain())

    def _sound(self, samples: Floats) -> list[Outgoing]:
        start = self._end - self._held
        self._held -= len(samples) / SAMPLE_RATE
        pcm = np.rint(samples * 32768).clip(-32768, 32767).astype("<i2")
        return [
            HEADER.pack(PCM, start + at / SAMPLE_RATE) + pcm[at : at + _LONGEST_CHUNK].tobytes()
            for at in range(0, len(pcm), _LONGEST_CHUNK)
        ]


def _jpeg(frame: VideoFrame) -> bytes:
    image = frame.image
    if isinstance(image, bytes):
        return image
    scale = min(_LONGEST_SIDE / max(image.shape[:2]), 1)
    fitted = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", fitted, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


class Backlog:
    """What has been sent since the last final, so that a lost connection loses no words.

    A new connection's times start again at 0. `settle` moves them back onto the first one's clock.
    """

    def __init__(self, hears: bool) -> None:
        self._hears = hears
        self._sent: deque[tuple[Seconds, Outgoing]] = deque()
        self._standing: dict[str, Command] = {}
        self._bytes = 0
        self._time = self._origin = 0.0
        self._first_picture: Seconds | None = None

    def add(self, message: Outgoing) -> None:
        if isinstance(message, bytes):
            kind, captured = HEADER.unpack_from(message)
            if kind == JPEG and not self._hears:
                self._first_picture = (
                    captured if self._first_picture is None else self._first_picture
                )
                self._time = captured - self._first_picture
            self._sent.append((self._time, message))
            self._bytes += len(message)
            if kind == PCM and self._hears:
                self._time += (len(message) - HEADER.size) / SAMPLE_BYTES / SAMPLE_RATE
        elif isinstance(message, SetGrammar | Mute | Flush):
            self._sent.append((self._time, message))
        while self._bytes > _BACKLOG_BYTES:
            self._forget_oldest()

    def replay(self) -> list[Outgoing]:
        self._origin = self._sent[0][0] if self._sent else self._time
        return [*self._standing.values(), *(message for _, message in self._sent)]

    def settle(self, event: ServerEvent) -> ServerEvent:
        """Forget what `event` has decided, and give it with its times on the stream's clock."""
        if isinstance(event, Weights):
            event = replace(event, time=self._shifted(event.time))
            self._forget_before(event.time - _UNDECIDED)
        elif isinstance(event, Final):
            words = [
                replace(word, start=self._shifted(word.start), end=self._shifted(word.end))
                for word in event.words
            ]
            event = replace(event, time=self._shifted(event.time), words=words)
            self._forget_before(words[-1].end if words else event.time)
        return event

    def _shifted(self, time: Seconds) -> Seconds:
        return round(time + self._origin, 3)

    def _forget_before(self, time: Seconds) -> None:
        while self._sent and self._sent[0][0] < time:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        _, message = self._sent.popleft()
        if isinstance(message, bytes):
            self._bytes -= len(message)
        elif not isinstance(message, Flush):
            self._standing[message.type] = message
