"""The first stage: cut the sound into blocks, and hold each until its pictures have come."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from lipwise.frontends.audio.echo import EchoCanceller
from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.clock import AudioClock, Downmix
from lipwise.frontends.media import (
    BLOCK_SAMPLES,
    BLOCK_SECONDS,
    SAMPLE_RATE,
    TICK_RATE,
    AudioChunk,
    Floats,
    Media,
    Seconds,
)
from lipwise.frontends.video.ticks import NEAR, VideoTicks
from lipwise.recognizer.stages.mouth_sampling import CAMERA_OFF, LAST_TICK

# How long sound waits for its pictures. A long chunk's own length is not counted against them.
VIDEO_WAIT: Seconds = 0.16
_FORGIVEN_CHUNK: Seconds = 0.5
_SILENCE = np.zeros(BLOCK_SAMPLES, np.float32)


@dataclass(slots=True)
class Block:
    """`time` is the media time at which it begins, and `captured` the capture time.

    With `has_echo`, what is heard in it may be the loudspeaker.
    """

    samples: Floats
    time: Seconds
    captured: Seconds
    has_echo: bool
    _before: Floats
    _front_end: LogMel
    _log_mel: Floats | None = None

    @property
    def log_mel(self) -> Floats:
        """In steady noise, most blocks are never asked for it."""
        if self._log_mel is None:
            self._log_mel = self._front_end.after(self._before, self.samples)
        return self._log_mel


class _Loudspeaker:
    """Puts the reference channel on a clock of its own, to cancel it block by block."""

    def __init__(self, channel: int | None, reference_channel: int) -> None:
        self._microphone = Downmix(channel, without=reference_channel)
        self._clock, self._canceller = AudioClock(reference_channel), EchoCanceller()
        self._blocks: deque[Floats] = deque()

    def split_off(self, chunk: AudioChunk) -> AudioChunk:
        """Keep the reference, and return the microphone's part."""
        microphone = replace(chunk, samples=self._microphone(np.asarray(chunk.samples, np.float32)))
        self._blocks += self._clock.push(chunk)
        return microphone

    def drain(self) -> None:
        self._blocks += self._clock.drain()

    def cancel(self, block: Floats) -> tuple[Floats, bool]:
        played = self._blocks.popleft() if self._blocks else np.zeros_like(block)
        return self._canceller(block, played), self._canceller.leaks


class Blocks:
    """Pictures go to `ticks`, or nowhere if that is None."""

    def __init__(
        self,
        hears: bool,
        ticks: VideoTicks | None,
        channel: int | None = None,
        reference_channel: int | None = None,
    ) -> None:
        self._hears, self._ticks, self._log_mel = hears, ticks, LogMel()
        self.clock = AudioClock(channel if hears and not reference_channel else None)
        self._loudspeaker = None
        if hears and reference_channel:
            self._loudspeaker = _Loudspeaker(channel, reference_channel)
        self._restart()

    def _restart(self) -> None:
        self.origin, self._count = self.clock.time, 0
        self._awaited: deque[Block] = deque()
        self._last = _SILENCE

    @property
    def needs(self) -> Seconds:
        """How much more sound the next block needs; 0 if a picture could complete it."""
        if self._awaited or not self._hears:
            return 0.0
        return max(self.origin + (self._count + 1) * BLOCK_SECONDS - self.clock.time, 0.0)

    def is_gap(self, media: Media) -> bool:
        """Whether sound was lost before `media`, which is yet to be pushed."""
        return isinstance(media, AudioChunk) and self._hears and self.clock.is_gap(media)

    def push(self, media: Media) -> list[Block]:
        """The blocks that are now complete."""
        if isinstance(media, AudioChunk):
            return self._hear(media) if self._hears else []
        if self._ticks is None:
            return []
        self._ticks.push(media)
        return self._complete(-np.inf) if self._hears else self._keep_time(media.time)

    def drain(self, padding: int) -> list[Block]:
        """All that remain, and so many silent blocks. What is pushed next starts afresh."""
        if self._loudspeaker:
            self._loudspeaker.drain()
        if (rest := self.clock.drain()) or self._count:
            self._queue(rest + [_SILENCE] * padding)
        blocks = list(self._awaited)
        self._restart()
        return blocks

    def _keep_time(self, captured: Seconds) -> list[Block]:
        """Without sound, the pictures drive the clock."""
        ahead = captured + 1 / TICK_RATE - self.clock.offset - self.clock.time
        span = ahead if self.clock.time and -1 < ahead < 5 else 1 / TICK_RATE
        silence = np.zeros(max(round(span * SAMPLE_RATE), 0), np.float32)
        return self._hear(AudioChunk(silence, SAMPLE_RATE, captured + 1 / TICK_RATE - span))

    def _hear(self, chunk: AudioChunk) -> list[Block]:
        before = self.clock.time
        if self._loudspeaker:
            chunk = self._loudspeaker.split_off(chunk)
        if blocks := self.clock.push(chunk):
            self._queue(blocks)
        return (
            self._complete(max(before, self.clock.time - _FORGIVEN_CHUNK)) if self._awaited else []
        )

    def _queue(self, blocks: list[Floats]) -> None:
        offset = self.clock.offset
        for heard in blocks:
            samples, has_echo = (
                self._loudspeaker.cancel(heard) if self._loudspeaker else (heard, False)
            )
            time = self.origin + self._count * BLOCK_SECONDS
            self._awaited.append(
                Block(samples, time, time + offset, has_echo, self._last, self._log_mel)
            )
            self._count, self._last = self._count + 1, samples

    def _complete(self, now: Seconds) -> list[Block]:
        """Every block whose pictures have come, or will not be waited for."""
        complete, awaited = [], self._awaited
        while awaited and not (self._ticks and self._waits(awaited[0], self._ticks.newest, now)):
            complete.append(awaited.popleft())
        return complete

    def _waits(self, block: Block, newest: Seconds | None, now: Seconds) -> bool:
        if newest is None:
            expected = not self.origin and block.time < VIDEO_WAIT
        else:
            expected = -CAMERA_OFF < newest - block.captured < LAST_TICK - NEAR
        return expected and now < block.time + LAST_TICK + VIDEO_WAIT
