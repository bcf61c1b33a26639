"""Put sound of any rate on the frame clock.

Media time is the count of audio samples. Capture times serve only to place pictures on it.
"""

import math

import av
import numpy as np

from lipwise.frontends.media import (
    BLOCK_SAMPLES,
    SAMPLE_RATE,
    AudioChunk,
    Floats,
    Seconds,
)

_CLOCK_JUMP: Seconds = 0.25
_CLOCK_SMOOTHING: Seconds = 2.0


class Resampler:
    """Any rate and channel count to mono at `SAMPLE_RATE`.

    FFmpeg's filter holds back 2 ms of sound at most, where soxr's holds up to 120.
    """

    def __init__(self) -> None:
        self._rate = SAMPLE_RATE
        self._stream: av.AudioResampler | None = None

    def __call__(self, chunk: AudioChunk) -> Floats:
        samples = np.asarray(chunk.samples, np.float32)
        if samples.ndim == 2:
            samples = samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1)
        if not math.isfinite(samples.dot(samples)):
            samples = np.nan_to_num(samples).clip(-1, 1)
        if chunk.sample_rate != self._rate:
            tail = self.drain()
            self._rate = chunk.sample_rate
            return np.concatenate([tail, self(chunk)])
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

    def __init__(self) -> None:
        self.time: Seconds = 0.0
        self._offset: Seconds | None = None
        self._resample = Resampler()
        self._rest = np.zeros(0, np.float32)

    @property
    def offset(self) -> Seconds:
        """Capture time minus media time, rounded so that chunking cannot show in it."""
        return round(self._offset or 0.0, 5)

    def push(self, chunk: AudioChunk) -> list[Floats]:
        duration = len(chunk.samples) / chunk.sample_rate
        offset = chunk.time - self.time
        if self._offset is None or abs(offset - self._offset) > _CLOCK_JUMP:
            self._offset = offset
        else:
            # Follows drift between the sound card and the capture clock, but not jitter.
            self._offset += min(duration / _CLOCK_SMOOTHING, 1) * (offset - self._offset)
        self.time += duration
        return self._blocks(self._resample(chunk))

    def drain(self) -> list[Floats]:
        """The remaining sound, padded to a whole block."""
        tail = self._resample.drain()
        return self._blocks(np.pad(tail, (0, -(len(tail) + len(self._rest)) % BLOCK_SAMPLES)))

    def _blocks(self, samples: Floats) -> list[Floats]:
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % BLOCK_SAMPLES
        self._rest = samples[whole:]
        return [samples[at : at + BLOCK_SAMPLES] for at in range(0, whole, BLOCK_SAMPLES)]
