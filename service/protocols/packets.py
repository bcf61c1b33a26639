"""Check binary messages, and turn them into media."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from lipwise.frontends.media import AudioChunk, Floats, Media, MediaError, Seconds, VideoFrame
from lipwise.frontends.video.pictures import jpeg_size
from lipwise.service.messages import AudioFormat, ServiceError
from lipwise.service.wire import HEADER, JPEG, PCM, SAMPLE_BYTES

_CONTAINERS = {b"RIFF": "WAV", b"\x1aE\xdf\xa3": "WebM", b"OggS": "Ogg", b"fLaC": "FLAC"}
_SAMPLE, _SCALE = np.dtype("<i2"), np.array(1 / 32768, np.float32)
_JITTER: Seconds = 0.25
_JUMP: Seconds = 5.0
# Past this, a float64 is no time in seconds: the epoch in milliseconds is 1.7e12.
_LATEST: Seconds = 1e11
# Pillow only reads headers here, and the limit on pixels is the server's own.
Image.MAX_IMAGE_PIXELS = None


def pcm_samples(data: bytes, offset: int = 0) -> Floats:
    samples = np.frombuffer(data, _SAMPLE, -1, offset).astype(np.float32)
    samples *= _SCALE
    return samples


class BarePcm:
    """Sound with no capture times, in pieces that may end in the middle of a sample."""

    def __init__(self, audio: AudioFormat) -> None:
        self.format, self._remainder, self._time = audio, b"", 0.0

    def __call__(self, data: bytes) -> AudioChunk:
        data, rate, channels = self._remainder + data, self.format.sample_rate, self.format.channels
        whole = len(data) - len(data) % (SAMPLE_BYTES * channels)
        chunk = AudioChunk(pcm_samples(data[:whole]).reshape(-1, channels), rate, self._time)
        self._remainder, self._time = data[whole:], self._time + len(chunk.samples) / rate
        return chunk


def _refuse_container(start: bytes) -> None:
    name = "MP4" if start[4:8] == b"ftyp" else _CONTAINERS.get(start[:4])
    if name:
        raise ServiceError(
            "bad_audio",
            f"this is a {name} header, but raw 16-bit PCM belongs here; "
            "decode it first, or POST the file to /v1/recognize",
        )


class Unpacker:
    """One stream's. Sound with a doubtful time is reported through `warn`, and still used."""

    def __init__(
        self, audio: AudioFormat, max_pixels: int, warn: Callable[[ServiceError], None]
    ) -> None:
        self._audio, self._max_pixels, self._warn = audio, max_pixels, warn
        self.resume()

    def resume(self) -> None:
        """Let the sender's clock start anywhere, as after a pause."""
        self._sound: tuple[Seconds, Seconds] | None = None
        self._picture: Seconds | None = None
        self._stray: Seconds | None = None

    def __call__(self, data: bytes) -> Media | None:
        if len(data) < HEADER.size or data[0] not in (PCM, JPEG):
            _refuse_container(data[:8])
            raise ServiceError(
                "bad_message",
                "a binary message starts with its kind (1 = PCM, 2 = JPEG) and 8 bytes of time",
            )
        kind, time = HEADER.unpack_from(data)
        return self._chunk(data, time) if kind == PCM else self._frame(data[HEADER.size :], time)

    def _chunk(self, data: bytes, time: Seconds) -> AudioChunk | None:
        _refuse_container(data[HEADER.size : HEADER.size + 8])
        size, channels = len(data) - HEADER.size, self._audio.channels
        if size % (SAMPLE_BYTES * channels):
            count = f"an odd byte count ({size})" if size % 2 else f"{size} bytes"
            raise ServiceError(
                "bad_audio",
                f"{count} is no whole number of 16-bit samples in {channels} channel(s)",
            )
        if not size:
            return None
        samples = pcm_samples(data, HEADER.size).reshape(-1, channels)
        if not abs(time) < _LATEST:
            self._warn(_bad_time("sound", f"is {time}, which is no time in seconds"))
            time = self._sound[1] if self._sound else 0.0
        elif self._sound and (problem := _disorder(time, *self._sound, _JITTER)):
            self._warn(_bad_time("sound", problem))
        self._sound = (time, time + len(samples) / self._audio.sample_rate)
        return AudioChunk(samples, self._audio.sample_rate, time)

    def _frame(self, picture: bytes, time: Seconds) -> VideoFrame:
        if not abs(time) < _LATEST:
            raise _bad_time("picture", f"is {time}, which is no time in seconds")
        try:
            width, height = jpeg_size(picture)
        except MediaError as error:
            raise ServiceError("bad_frame", str(error)) from error
        if width * height > (most := self._max_pixels):
            raise ServiceError(
                "picture_too_large", f"{width}x{height} is more than the limit of {most:,} pixels"
            )
        # libjpeg would fill the missing part with grey and say nothing.
        if picture.rfind(b"\xff\xd9") < picture.rfind(b"\xff\xda"):
            raise ServiceError("bad_frame", "the picture is a broken JPEG: it is cut short")
        stray, self._stray = self._stray, None
        # One stray time costs its picture. A second that follows on shows that the clock has moved.
        if (problem := self._misplaced(time)) and (stray is None or not 0 < time - stray < 1):
            self._stray = time
            raise _bad_time("picture", problem)
        self._picture = time
        return VideoFrame(picture, time)

    def _misplaced(self, time: Seconds) -> str | None:
        if self._picture is not None:
            latest = max(self._picture, self._sound[1]) if self._sound else self._picture
            return _disorder(time, self._picture, latest, 0)
        if self._sound and not self._sound[0] - _JUMP < time < self._sound[1] + _JUMP:
            return f"is {time - self._sound[0]:+.1f} s from the sound's; use one clock for both"
        return None


def _disorder(time: Seconds, previous: Seconds, expected: Seconds, jitter: Seconds) -> str | None:
    if time == previous:
        return "repeats the previous one"
    if time < previous - jitter:
        return f"goes backwards by {previous - time:.3f} s"
    if time > expected + _JUMP:
        return f"jumps ahead by {time - expected:.1f} s; times are in seconds"
    return None


def _bad_time(medium: str, problem: str) -> ServiceError:
    return ServiceError("bad_time", f"the {medium}'s capture time {problem}")
