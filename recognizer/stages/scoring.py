"""Scoring: blocks go in, and each stream's rows of scores come out on one frame clock."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from lipwise.configs.settings import Framing
from lipwise.frontends.catalogue import AUDIO_FRONT_ENDS, VIDEO_FRONT_ENDS
from lipwise.frontends.media import BLOCK_FRAMES, BLOCK_TICKS, FRAME_RATE, Floats, Media
from lipwise.models.bundle import Stream
from lipwise.models.scorers.network import Batch, RunningNetwork
from lipwise.models.scorers.rows import STATUS_WIDTH, Rows
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.blocks import Block, Blocks
from lipwise.recognizer.stages.mouth_sampling import MouthSampler

_UNHEARD = Rows.blank(BLOCK_FRAMES).values


class _Track:
    """One stream's rows, with its scorer's delay taken out."""

    def __init__(self, stream: Stream, columns: Mapping[str, slice]) -> None:
        self.stream = stream
        self.ready: list[Floats] = []
        self.no_rows = Rows.blank(0, columns).values
        self._frames = self._given = 0
        self._running: tuple[Callable[..., Floats], Callable[[Floats], Floats]] | None = None
        self._scores = np.zeros((BLOCK_FRAMES, sum(stream.scorer.columns.values())), np.float32)
        self._input = Rows.blank(BLOCK_FRAMES, columns)["input"] if stream.keeps_input else None
        # The status and the input wait here for the scores of their frames.
        self._waiting = Rows.blank(stream.scorer.delay, columns).values

    @property
    def running(self) -> tuple[Callable[..., Floats], Callable[[Floats], Floats]]:
        """The front end and the scorer."""
        if self._running is None:
            known = AUDIO_FRONT_ENDS if self.stream.medium == "audio" else VIDEO_FRONT_ENDS
            self._running = known[self.stream.front_end](), self.stream.scorer.start()
        return self._running

    def take_in(self, features: Floats) -> None:
        """Run the scorer on a block, without giving rows for it."""
        self._scores = self.running[1](features)
        if self._input is not None:
            self._input = features.reshape(BLOCK_FRAMES, -1)

    def give(self, status: Floats) -> None:
        """Rows for one more block, with the last scores."""
        kept = [] if self._input is None else [self._input]
        block = np.concatenate([status, self._scores, *kept], axis=1)
        waiting = np.concatenate([self._waiting, block])
        rows, self._waiting = waiting[:BLOCK_FRAMES], waiting[BLOCK_FRAMES:]
        rows[:, STATUS_WIDTH : STATUS_WIDTH + self._scores.shape[1]] = self._scores
        self._frames += BLOCK_FRAMES
        self._give(rows, self._frames - len(self._waiting))

    def give_nothing(self, status: Floats) -> None:
        """A block with nothing to score. It need not wait out the delay."""
        self._running = None
        self._frames += BLOCK_FRAMES
        rows = np.zeros((self._frames - self._given, self.no_rows.shape[1]), np.float32)
        rows[:, :STATUS_WIDTH] = self._waiting[:, :STATUS_WIDTH] = status[0]
        self._give(rows, self._frames)

    def _give(self, rows: Floats, end: int) -> None:
        if end > self._given:
            self.ready.append(rows[self._given - end :])
            self._given = end


class Scoring:
    """`push` and `finish` score all of some media. A recognizer picks the blocks to `score`."""

    def __init__(
        self,
        engine: Engine,
        media: Sequence[str],
        channel: int | None = None,
        framing: Framing | None = None,
        reference_channel: int | None = None,
    ) -> None:
        self._streams, self._layouts = engine.bundle.streams, engine.layouts
        self._hears, sees = "audio" in media, "video" in media and engine.camera is not None
        self.sampler = MouthSampler(engine.bundle, framing or engine.settings.framing)
        self.blocks = Blocks(
            self._hears, self.sampler.ticks if sees else None, channel, reference_channel
        )
        heard = Rows.blank(BLOCK_FRAMES)
        heard.present[:] = self._hears
        self._heard = heard.values
        self.restart()

    def restart(self) -> None:
        """The next rows start again at frame 0."""
        self._tracks = list(map(_Track, self._streams, self._layouts, strict=True))
        self._audio = [track for track in self._tracks if track.stream.medium == "audio"]
        self._video = [track for track in self._tracks if track.stream.medium == "video"]
        self._taken, self._last_frame = [0] * len(self._tracks), np.inf
        self.sampler.wake()

    def push(self, media: Media) -> list[Floats]:
        """The new rows of each stream. Streams may be at different frames."""
        return self.score(self.blocks.push(media))

    def finish(self) -> list[Floats]:
        rows = self.score(self.last_blocks())
        self.restart()
        return rows

    def last_blocks(self) -> list[Block]:
        """What remains to be scored before a `restart`. Their padding will give no rows."""
        self._last_frame = round((self.blocks.clock.time - self.blocks.origin) * FRAME_RATE)
        delay = max(stream.scorer.delay for stream in self._streams)
        return self.blocks.drain(-(-delay // BLOCK_FRAMES))

    def leave_out(self, frames: int) -> None:
        """So many will never be scored, and the rows go on as if they had not been."""
        self._taken = [taken + frames for taken in self._taken]

    def join(self, batch: Batch, block: Block) -> bool:
        """Leave the next block's sound to `batch`, if its network can run in one."""
        for track in self._audio if self._hears else ():
            network = track.running[1]
            if track.stream.front_end == "log_mel" and isinstance(network, RunningNetwork):
                return batch.add(network, block.log_mel)
        return False

    def score(self, blocks: Iterable[Block]) -> list[Floats]:
        for block in blocks:
            self._score_sound(block)
            self._score_pictures(block)
        taken = []
        for index, track in enumerate(self._tracks):
            ready, track.ready = track.ready or [track.no_rows], []
            rows = ready[0] if len(ready) == 1 else np.concatenate(ready)
            taken.append(rows[: int(min(len(rows), max(self._last_frame - self._taken[index], 0)))])
            self._taken[index] += len(rows)
        return taken

    def _score_sound(self, block: Block) -> None:
        for track in self._audio:
            if not self._hears:
                track.give_nothing(self._heard)
                continue
            is_log_mel = track.stream.front_end == "log_mel"
            track.take_in(block.log_mel if is_log_mel else track.running[0](block.samples))
            track.give(_UNHEARD if block.has_echo else self._heard)

    def _score_pictures(self, block: Block) -> None:
        view = self.sampler.look(block.captured)
        for track in self._video:
            mouths = [*view.missed, *view.mouths]
            for at in range(0, len(mouths), BLOCK_TICKS):
                track.take_in(track.running[0](mouths[at : at + BLOCK_TICKS]))
            if view.unchanged or view.mouths:
                track.give(view.status)
            else:
                track.give_nothing(view.status)
