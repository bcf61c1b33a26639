"""Put sound of any rate on the frame clock.

Media time is the count of audio samples. Capture times serve only to place pictures on it.
"""

import math

import av
import numpy as np

from lipwise.frontends.media import (
    BLOCK_SAMPLES,
    LONGEST_GAP,
    SAMPLE_RATE,
    AudioChunk,
    Floats,
    MediaError,
    Seconds,
)

_CLOCK_JUMP: Seconds = 0.25
_CLOCK_SMOOTHING: Seconds = 2.0
# How fast, in seconds per second, late capture times come to be taken for the right ones.
_CLOCK_YIELD = 0.1
# A channel is inverted if it correlates with the first below -0.5, for channels of equal level.
_INVERSION_MARGIN = 0.25


class Downmix:
    """`channel`, counted from 1, or else the mean of all but `without`.

    Inverted channels are turned back. Polarity is judged at each sample from all the sound before
    it, so chunking cannot change it.
    """

    def __init__(self, channel: int | None = None, without: int | None = None) -> None:
        if without and channel == without:
            raise MediaError(f"channel {channel} cannot be both the microphone and the reference")
        self._channel, self._without = channel, without
        self._agreement = np.zeros(0)

    def __call__(self, samples: Floats) -> Floats:
        if samples.ndim == 1 and not (self._channel or self._without):
            return _finite(samples)
        count = 1 if samples.ndim == 1 else samples.shape[1]
        if (needed := max(self._channel or 1, self._without or 1)) > count:
            raise MediaError(f"there is no channel {needed}: the sound has {count}")
        if self._without and not self._channel:
            if count == 1:
                raise MediaError("the sound has one channel, so it cannot be the reference")
            samples, count = np.delete(samples, self._without - 1, axis=1), count - 1
        if count == 1 or self._channel:
            return _finite(samples if samples.ndim == 1 else samples[:, (self._channel or 1) - 1])
        if not len(samples):
            return samples[:, 0]
        if len(self._agreement) != count - 1:
            self._agreement = np.zeros(count - 1)
        channels = _finite(np.ascontiguousarray(samples.T))
        first, others = channels[0], channels[1:]
        terms = (first * others + _INVERSION_MARGIN * (first**2 + others**2)).astype(np.float64)
        terms[:, 0] += self._agreement
        agreement = terms.cumsum(axis=1)
        self._agreement = agreement[:, -1].copy()
        total: Floats = sum(np.where(agreement < 0, -others, others), first)
        return total / np.float32(count)


def _finite(samples: Floats) -> Floats:
    flat = samples if samples.ndim == 1 else samples.ravel()
    if math.isfinite(flat.dot(flat)):
        return samples
    return np.nan_to_num(samples).clip(-1, 1)


class Resampler:
    """Any rate and channel count to mono at `SAMPLE_RATE`, by `Downmix(channel, without)`.

    FFmpeg's filter holds back 2 ms of sound at most, where soxr's holds up to 120.
    """

    def __init__(self, channel: int | None = None, without: int | None = None) -> None:
        self._downmix = Downmix(channel, without)
        self._rate = SAMPLE_RATE
        self._stream: av.AudioResampler | None = None

    def __call__(self, chunk: AudioChunk) -> Floats:
        if chunk.sample_rate != self._rate:
            tail = self.drain()
            self._rate = chunk.sample_rate
            return np.concatenate([tail, self(chunk)])
        samples = self._downmix(np.asarray(chunk.samples, np.float32))
        if self._rate == SAMPLE_RATE or not len(samples):
            return samples
        self._stream = self._stream or av.AudioResampler("fltp", "mono", SAMPLE_RATE, threads=1)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "fltp", "mono")
        frame.sample_rate = self._rate
        return _joined(self._stream.resample(frame))

    def drain(self) -> Floats:
        """What the filter still holds."""
        stream, self._stream = self._stream, None
        return _joined(stream.resample(None) if stream else [])


def _joined(frames: list[av.AudioFrame]) -> Floats:
    parts = [np.asarray(frame.to_ndarray()[0], np.float32) for frame in frames]
    return np.concatenate([*parts, np.zeros(0, np.float32)])


class AudioClock:
    """Cuts sound into blocks, and tracks how capture time relates to media time."""

    def __init__(self, channel: int | None = None) -> None:
        self.time: Seconds = 0.0
        self._offset: Seconds | None = None
        self._highest_offset: Seconds | None = None
        self._resample = Resampler(channel)
        self._block, self._filled = np.empty(BLOCK_SAMPLES, np.float32), 0

    @property
    def offset(self) -> Seconds:
        """Capture time minus media time, rounded so that chunking cannot show in it."""
        return round(self._offset or 0.0, 5)

    def is_gap(self, chunk: AudioChunk) -> bool:
        """Whether sound was lost before `chunk`, which is yet to be pushed.

        Times that were late or repeated, and then catch up, have lost none.
        """
        highest = self._highest_offset
        return highest is not None and chunk.time - self.time - highest > LONGEST_GAP

    def push(self, chunk: AudioChunk) -> list[Floats]:
        samples = self._resample(chunk)
        duration = len(chunk.samples) / chunk.sample_rate
        offset = chunk.time - self.time
        highest = offset if self._highest_offset is None else self._highest_offset
        self._highest_offset = max(offset, highest - _CLOCK_YIELD * duration)
        if self._offset is None or abs(offset - self._offset) > _CLOCK_JUMP:
            self._offset = offset
        else:
            # Follows drift between the sound card and the capture clock, but not jitter.
            self._offset += min(duration / _CLOCK_SMOOTHING, 1) * (offset - self._offset)
        self.time += duration
        return self._blocks(samples)

    def drain(self) -> list[Floats]:
        """The remaining sound, padded to a whole block. Capture times may then start anywhere."""
        self._highest_offset = None
        tail = self._resample.drain()
        return self._blocks(np.pad(tail, (0, -(len(tail) + self._filled) % BLOCK_SAMPLES)))

    def _blocks(self, samples: Floats) -> list[Floats]:
        blocks = []
        while (end := self._filled + len(samples)) >= BLOCK_SAMPLES:
            room = BLOCK_SAMPLES - self._filled
            self._block[self._filled :], samples = samples[:room], samples[room:]
            blocks.append(self._block)
            self._block, self._filled = np.empty(BLOCK_SAMPLES, np.float32), 0
        self._block[self._filled : end], self._filled = samples, end
        return blocks
