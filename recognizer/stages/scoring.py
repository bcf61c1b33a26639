"""The first stage: media go in, and each stream's rows of scores come out on one frame clock."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lipwise.configs.settings import Framing
from lipwise.frontends.audio.echo import EchoCanceller
from lipwise.frontends.audio.voice_activity import Stillness
from lipwise.frontends.catalogue import AUDIO_FRONT_ENDS, VIDEO_FRONT_ENDS
from lipwise.frontends.clock import AudioClock, Downmix
from lipwise.frontends.media import (
    BLOCK_FRAMES,
    BLOCK_SAMPLES,
    BLOCK_SECONDS,
    BLOCK_TICKS,
    FRAME_RATE,
    SAMPLE_RATE,
    TICK_RATE,
    AudioChunk,
    Floats,
    Media,
    Seconds,
)
from lipwise.frontends.video.ticks import NEAR
from lipwise.models.bundle import Stream
from lipwise.models.scorers.rows import STATUS_WIDTH, Rows
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.mouth_sampling import CAMERA_OFF, LAST_TICK, MouthSampler

# How long sound waits for its pictures. A long chunk's own length is not counted against them.
VIDEO_WAIT: Seconds = 0.16
_FORGIVEN_CHUNK: Seconds = 0.5


class _Track:
    """One stream's rows, with its scorer's delay taken out."""

    def __init__(self, stream: Stream, columns: Mapping[str, slice]) -> None:
        self.stream = stream
        self.ready: list[Floats] = []
        self.no_rows = Rows.blank(0, columns).values
        self._frames = self._given = 0
        self._score: Callable[[object], tuple[Floats, Floats]] | None = None
        self._scores = np.zeros((BLOCK_FRAMES, sum(stream.scorer.columns.values())), np.float32)
        self._input = Rows.blank(BLOCK_FRAMES, columns)["input"] if stream.keeps_input else None
        # The status and the input wait here for the scores of their frames.
        self._waiting = Rows.blank(stream.scorer.delay, columns).values

    def score(self, block: object, status: Floats) -> None:
        self.take_in(block)
        self.repeat(status)

    def take_in(self, block: object) -> None:
        """Run the scorer on a block, without giving rows for it."""
        if self._score is None:
            known = AUDIO_FRONT_ENDS if self.stream.medium == "audio" else VIDEO_FRONT_ENDS
            front_end: Callable[..., Floats] = known[self.stream.front_end]()
            scorer = self.stream.scorer.start()
            self._score = lambda media: (features := front_end(media), scorer(features))
        features, self._scores = self._score(block)
        if self._input is not None:
            self._input = features

    def repeat(self, status: Floats) -> None:
        """Let the last block's scores stand for this block too."""
        kept = [] if self._input is None else [self._input]
        block = np.concatenate([status, self._scores, *kept], axis=1)
        waiting = np.concatenate([self._waiting, block])
        rows, self._waiting = waiting[:BLOCK_FRAMES], waiting[BLOCK_FRAMES:]
        rows[:, STATUS_WIDTH : STATUS_WIDTH + self._scores.shape[1]] = self._scores
        self._frames += BLOCK_FRAMES
        self._give(rows, self._frames - len(self._waiting))

    def skip(self, status: Floats) -> None:
        """A block with nothing to score. It need not wait out the delay."""
        self._score = None
        self._frames += BLOCK_FRAMES
        rows = np.zeros((self._frames - self._given, self.no_rows.shape[1]), np.float32)
        rows[:, :STATUS_WIDTH] = self._waiting[:, :STATUS_WIDTH] = status[0]
        self._give(rows, self._frames)

    def _give(self, rows: Floats, end: int) -> None:
        if end > self._given:
            self.ready.append(rows[self._given - end :])
            self._given = end


class _Awaited(NamedTuple):
    """A block whose sound has been scored: its media time, its capture time, and its stillness."""

    time: Seconds
    captured: Seconds
    still_for: int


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

    def cancel(self, block: Floats) -> Floats:
        played = self._blocks.popleft() if self._blocks else np.zeros_like(block)
        return self._canceller(block, played)


class Scoring:
    def __init__(
        self,
        engine: Engine,
        media: Sequence[str],
        channel: int | None = None,
        framing: Framing | None = None,
        reference_channel: int | None = None,
    ) -> None:
        self._streams, self._layouts = engine.bundle.streams, engine.layouts
        self._hears, self._sees = "audio" in media, "video" in media
        self._sampler = MouthSampler(engine.bundle, framing or engine.settings.framing)
        self._ticks = self._sampler.ticks
        self._clock = AudioClock(channel if self._hears and not reference_channel else None)
        self._loudspeaker = None
        if self._hears and reference_channel:
            self._loudspeaker = _Loudspeaker(channel, reference_channel)
        self._stillness = Stillness()
        heard = Rows.blank(BLOCK_FRAMES)
        heard.present[:] = self._hears
        self._heard = heard.values
        self._begin()

    def _begin(self) -> None:
        self._tracks = list(map(_Track, self._streams, self._layouts))
        self._audio = [track for track in self._tracks if track.stream.medium == "audio"]
        self._video = [track for track in self._tracks if track.stream.medium == "video"]
        self._awaited: deque[_Awaited] = deque()
        self._origin, self._blocks, self._taken = self._clock.time, 0, [0] * len(self._tracks)
        self._stillness.wake()
        self._sampler.wake()

    @property
    def time(self) -> Seconds:
        """How much media has come."""
        return self._clock.time

    @property
    def needs(self) -> Seconds:
        """How much more sound the next block needs; 0 if a picture could complete it."""
        if self._awaited or not self._hears:
            return 0.0
        return max(self._origin + (self._blocks + 1) * BLOCK_SECONDS - self._clock.time, 0.0)

    def is_gap(self, media: Media) -> bool:
        """Whether sound was lost before `media`, which is yet to be pushed."""
        return isinstance(media, AudioChunk) and self._hears and self._clock.is_gap(media)

    def faults(self) -> list[str]:
        found, self._ticks.faults = self._ticks.faults, []
        return found

    def push(self, media: Media) -> list[Floats]:
        """The new rows of each stream. Streams may be at different frames."""
        if isinstance(media, AudioChunk):
            if self._hears:
                self._hear(media)
        elif self._sees and self._video:
            self._ticks.push(media)
            if not self._hears:
                self._keep_time(media.time)
            self._watch(-np.inf)
        return self._take()

    def finish(self) -> list[Floats]:
        """The remaining rows. What is pushed next starts again at frame 0."""
        frames = round((self._clock.time - self._origin) * FRAME_RATE)
        delay = max(stream.scorer.delay for stream in self._streams)
        padding = [np.zeros(BLOCK_SAMPLES, np.float32)] * -(-delay // BLOCK_FRAMES)
        if frames and self._loudspeaker:
            self._loudspeaker.drain()
        for block in (self._clock.drain() + padding) if frames else []:
            self._score_sound(block)
        self._watch(np.inf)
        wanted = [max(frames - taken, 0) for taken in self._taken]
        rows = [last[:count] for last, count in zip(self._take(), wanted, strict=True)]
        self._begin()
        return rows

    def _take(self) -> list[Floats]:
        taken = []
        for index, track in enumerate(self._tracks):
            ready, track.ready = track.ready or [track.no_rows], []
            taken.append(ready[0] if len(ready) == 1 else np.concatenate(ready))
            self._taken[index] += len(taken[-1])
        return taken

    def _keep_time(self, captured: Seconds) -> None:
        """Without sound, the pictures drive the clock."""
        ahead = captured + 1 / TICK_RATE - self._clock.offset - self._clock.time
        span = ahead if self._clock.time and -1 < ahead < 5 else 1 / TICK_RATE
        silence = np.zeros(max(round(span * SAMPLE_RATE), 0), np.float32)
        self._hear(AudioChunk(silence, SAMPLE_RATE, captured + 1 / TICK_RATE - span))

    def _hear(self, chunk: AudioChunk) -> None:
        before = self._clock.time
        if self._loudspeaker:
            chunk = self._loudspeaker.split_off(chunk)
        for block in self._clock.push(chunk):
            self._score_sound(block)
        self._watch(max(before, self._clock.time - _FORGIVEN_CHUNK))

    def _score_sound(self, block: Floats) -> None:
        if self._loudspeaker:
            block = self._loudspeaker.cancel(block)
        still_for = self._stillness(block) if self._hears else 0
        for track in self._audio:
            if not self._hears:
                track.skip(self._heard)
            elif still_for:
                track.repeat(self._heard)
            else:
                track.score(block, self._heard)
        time = self._origin + self._blocks * BLOCK_SECONDS
        self._awaited.append(_Awaited(time, time + self._clock.offset, still_for))
        self._blocks += 1

    def _watch(self, now: Seconds) -> None:
        """Score the video of every block whose pictures have come, or will not be waited for."""
        while self._awaited:
            block, newest = self._awaited[0], self._ticks.newest
            if newest is None:
                expected = self._sees and not self._origin and block.time < VIDEO_WAIT
            else:
                expected = -CAMERA_OFF < newest - block.captured < LAST_TICK - NEAR
            if expected and self._video and now < block.time + LAST_TICK + VIDEO_WAIT:
                return
            self._score_pictures(self._awaited.popleft())

    def _score_pictures(self, block: _Awaited) -> None:
        view = self._sampler.look(block.captured, block.still_for)
        for track in self._video:
            for at in range(0, len(view.missed), BLOCK_TICKS):
                track.take_in(view.missed[at : at + BLOCK_TICKS])
            if view.unchanged:
                track.repeat(view.status)
            elif view.mouths:
                track.score(view.mouths, view.status)
            else:
                track.skip(view.status)
