"""Line the streams' rows up, correcting the offset between microphone and camera."""

from collections.abc import Iterator, Sequence

import numpy as np

from lipwise.frontends.media import BLOCK_FRAMES, FRAME_RATE, TICK_FRAMES, Seconds
from lipwise.models.scorers.rows import Rows, StreamRows, posteriors
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.utterance import Utterance

MAX_OFFSET_FRAMES = 16
# Whole ticks, so that the two rows of a tick stay together.
OFFSETS = np.arange(-MAX_OFFSET_FRAMES, MAX_OFFSET_FRAMES + 1, TICK_FRAMES)
# Old evidence fades with each utterance, so that the estimate follows drift.
_FADING = 0.85
_DECISIVE = 20.0


def agreement(heard: Floats, seen: Floats, shifts: np.ndarray) -> Floats:
    """The log-likelihood that the lips give to the audio's posteriors when moved by each shift."""
    likelihoods = np.exp(seen) + np.float32(0.05)
    frames = np.arange(len(heard))
    moved = np.clip(frames + shifts[:, None], 0, len(heard) - 1)
    total: Floats = np.log((heard @ likelihoods.T)[frames, moved]).sum(axis=1)
    return total


class Synchroniser:
    """Frame t of the output is row t + `offset` of each video stream, and row t of the others."""

    def __init__(self, engine: Engine, media: Sequence[str]) -> None:
        self.offset = 0
        self._engine, streams = engine, engine.bundle.streams
        self._is_video = [stream.medium == "video" for stream in streams]
        self._unused = [at for at, stream in enumerate(streams) if stream.medium not in media]
        self._delays = [stream.scorer.delay for stream in streams]
        # Steps end where the slowest stream's blocks do, so that its rows never wait.
        self._phase = self._delays[engine.microphone]
        self._evidence = np.zeros(len(OFFSETS))
        self.restart(0.0)

    def restart(self, origin: Seconds) -> None:
        """The next rows start again at frame 0, at that media time."""
        self._origin, self._frame = origin, 0
        # Each queue starts `MAX_OFFSET_FRAMES` before the next frame.
        self._queues = self._absent(MAX_OFFSET_FRAMES)

    def leave_out(self, frames: int) -> None:
        """So many frames were not scored, and the next rows are that much later."""
        self._origin += frames / FRAME_RATE

    def __call__(self, scores: list[Floats], last: bool = False) -> Iterator[StreamRows]:
        """The steps that these rows complete. With `last`, what has not come is absent."""
        self._add(scores)
        while rows := self._take(self._step_frames()):
            yield rows
        if last:
            left = max(map(len, self._queues)) - MAX_OFFSET_FRAMES
            end = self._frame + left
            self._add(self._absent(left + MAX_OFFSET_FRAMES))
            while self._frame < end:
                rows = self._take(min(self._step_frames(), end - self._frame))
                assert rows is not None
                yield rows

    def _absent(self, frames: int) -> list[Floats]:
        return [Rows.blank(frames, columns).values for columns in self._engine.layouts]

    def _add(self, scores: list[Floats]) -> None:
        for index, new in enumerate(scores):
            if len(new):
                self._queues[index] = np.concatenate([self._queues[index], new])

    def _step_frames(self) -> int:
        return BLOCK_FRAMES - (self._frame + self._phase) % BLOCK_FRAMES

    def _take(self, frames: int) -> StreamRows | None:
        engine, taken = self._engine, []
        for queue, is_video in zip(self._queues, self._is_video, strict=True):
            start = MAX_OFFSET_FRAMES + self.offset * is_video
            if len(queue) < max(start, MAX_OFFSET_FRAMES) + frames:
                return None
            taken.append(queue[start : start + frames].copy())
        self._queues = [queue[frames:] for queue in self._queues]
        self._frame += frames
        end = round(self._origin + self._frame / FRAME_RATE, 3)
        rows = engine.rows(taken, end)
        for stream in self._unused:
            rows[stream].present[:] = 0
        if (camera := engine.camera) is not None:
            seen = self._delays[camera] + self.offset if rows[camera].present[-1] else 0
            self._phase = max(self._delays[engine.microphone], seen)
        return rows

    def observe(self, utterance: Utterance) -> None:
        """Learn the offset from how the lips matched the sound."""
        if utterance.snr is None or (video := utterance.video) is None:
            return
        if video.usable.mean() <= 0.5:
            return
        log_priors = self._engine.log_priors[self._engine.microphone]
        heard = posteriors(utterance.audio["scores"], log_priors)
        seen = video["scores"] * video.usable[:, None]
        self._evidence = _FADING * self._evidence + agreement(heard, seen, OFFSETS - self.offset)
        best = int(OFFSETS[self._evidence.argmax()])
        lead = self._evidence.max() - self._evidence[np.searchsorted(OFFSETS, self.offset)]
        if lead > _DECISIVE:
            self.offset = best
