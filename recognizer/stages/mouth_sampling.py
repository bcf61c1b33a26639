"""Decide which pictures of a block are worth looking at, and describe the view in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lipwise.configs.settings import Framing
from lipwise.frontends.media import (
    BLOCK_FRAMES,
    BLOCK_SECONDS,
    BLOCK_TICKS,
    TICK_FRAMES,
    TICK_RATE,
    Floats,
    Seconds,
)
from lipwise.frontends.video.active_speaker import ActiveSpeakerTracker
from lipwise.frontends.video.close_up import CloseUpTracker
from lipwise.frontends.video.lips import coarse, difference
from lipwise.frontends.video.mouth import MESH_INTERVAL, Mouth
from lipwise.frontends.video.ticks import Tracker, VideoTicks
from lipwise.models.bundle import Bundle
from lipwise.models.scorers.rows import STATUS_LAYOUT, STATUS_WIDTH

# With no picture for this long the camera counts as off, and nothing waits for it.
CAMERA_OFF: Seconds = 0.6
LAST_TICK: Seconds = (BLOCK_TICKS - 1) / TICK_RATE
# While the networks sleep: how often a mouth is glanced at, and how often a face is looked for.
_BLOCKS_PER_GLANCE, _BLOCKS_PER_SEARCH = 3, 12
# Pictures are kept so long then, for the wake stage goes back.
_KEPT_ASLEEP: Seconds = 5 * BLOCK_SECONDS
# Changes of the `coarse` mouth: the most between looks at rest, and the least in a glance's time
# that is taken for speech. That then counts for some blocks.
_AT_REST, _AS_IN_SPEECH, _MOVES_FOR_BLOCKS = 0.05, 0.08, 6
# By then the lip network's delay has run out, and it has nothing more to say about the last word.
_SETTLED_BLOCKS = 3
# The network keeps a mean of the resting face, so it is shown one of so many looks at rest.
_LOOKS_PER_SHOWING = 3


class View(NamedTuple):
    """A block's status rows and its mouth per tick, if any.

    `missed` is the mouths of the block before, if that was passed over. With `unchanged`, this one
    is passed over, and the last scores stand for it.
    """

    status: Floats
    mouths: Sequence[Mouth]
    missed: Sequence[Mouth] = ()
    unchanged: bool = False


_NO_CAMERA = View(np.zeros((BLOCK_FRAMES, STATUS_WIDTH), np.float32), [])


def _tick_times(captured: Seconds) -> list[Seconds]:
    return [captured + tick / TICK_RATE for tick in range(BLOCK_TICKS)]


def _filled(mouths: list[Mouth | None]) -> list[Mouth]:
    seen = [mouth for mouth in mouths if mouth is not None]
    return [mouth or seen[0] for mouth in mouths] if seen else []


class _Movement:
    """How a mouth changes from look to look."""

    def __init__(self) -> None:
        self.blocks_left = 0
        self._last: Floats | None = None
        self._earlier: Floats | None = None
        self._age = 0

    def pass_block(self) -> None:
        self._age, self.blocks_left = self._age + 1, max(self.blocks_left - 1, 0)

    def see(self, mouth: Mouth | None) -> float | None:
        """The change since the last look, if both showed a mouth."""
        look = None if mouth is None else coarse(mouth)
        motion, self._last = difference(look, self._last), look
        if (difference(look, self._earlier) or 0.0) > _AS_IN_SPEECH:
            self.blocks_left = _MOVES_FOR_BLOCKS
        if self._age >= _BLOCKS_PER_GLANCE or self._earlier is None:
            self._earlier, self._age = look, 0
        return motion


class MouthSampler:
    def __init__(self, bundle: Bundle, framing: Framing = "face") -> None:
        interval = MESH_INTERVAL if bundle.mesh_interval is None else bundle.mesh_interval
        self._sparing = bundle.sparing
        self._tracker: Tracker = (
            ActiveSpeakerTracker(interval, bundle.sparing)
            if framing == "face"
            else CloseUpTracker()
        )
        self.ticks = VideoTicks(self._tracker)
        self._movement = _Movement()
        self._glimpsed: Mouth | None = None
        self._glance: View | None = None
        self._blocks_to_glance = self._resting_blocks = 0
        self._missed: Seconds | None = None

    @property
    def mouth_moves(self) -> bool:
        """Whether the followed mouth has moved as in speech, within half a second of looks."""
        return self._movement.blocks_left > 0

    def wake(self) -> None:
        """Score the next block, whatever it shows."""
        self._resting_blocks, self._missed = 0, None

    def look(self, captured: Seconds, asleep: bool = False) -> View:
        """The block that begins at `captured`. The last few of a sleep may be looked at again."""
        newest, missed, self._missed = self.ticks.newest, self._missed, None
        self._movement.pass_block()
        if newest is None or newest <= captured - CAMERA_OFF:
            self.wake()
            return _NO_CAMERA
        if asleep:
            self.wake()
            self.ticks.skip_to(captured - _KEPT_ASLEEP)
            return self._glance_at(captured + LAST_TICK)
        self._glance = None
        self.ticks.skip_to(captured if missed is None else missed)
        if self._resting_blocks > _SETTLED_BLOCKS and missed is None:
            # The lip network's delay leaves time to come back to this block with the next.
            self._missed = captured
            return self._passed_over()
        return self._follow(captured, [] if missed is None else _tick_times(missed))

    def _glance_at(self, time: Seconds) -> View:
        """An occasional glance keeps track of the face, and notices its lips begin to move."""
        self._blocks_to_glance -= 1
        if self._glance is None or self._blocks_to_glance <= 0:
            mouth = self._glimpsed = self.ticks.at(time)
            stirs = (self._movement.see(mouth) or 0.0) > _AT_REST and not self.mouth_moves
            usual = _BLOCKS_PER_SEARCH if mouth is None else _BLOCKS_PER_GLANCE
            self._blocks_to_glance = 1 if stirs else usual
            self._glance = View(self._status([mouth] * BLOCK_TICKS, live=False), [])
        return self._glance

    def _passed_over(self) -> View:
        return View(self._status([self._glimpsed] * BLOCK_TICKS, live=True), [], unchanged=True)

    def _follow(self, captured: Seconds, missed: list[Seconds]) -> View:
        """While the mouth is at rest, a block's last picture stands for the others."""
        *earlier, latest = _tick_times(captured)
        mouths = [] if self._resting_blocks else list(map(self.ticks.at, earlier))
        last = self._glimpsed = self.ticks.at(latest)
        motion = self._movement.see(last)
        rests = self._sparing and motion is not None and motion < _AT_REST
        self._resting_blocks = self._resting_blocks + 1 if rests else 0
        if rests and missed and self._resting_blocks % _LOOKS_PER_SHOWING:
            return self._passed_over()
        before = [] if rests else list(map(self.ticks.at, missed))
        mouths = [*(mouths or (last if rests else self.ticks.at(time) for time in earlier)), last]
        status = self._status(mouths, live=True, motion=motion or 0.0)
        if last is not None and last.signature is not None:
            status[-2:, STATUS_LAYOUT["signature"]] = last.signature
        return View(status, _filled(mouths), _filled(before))

    def _status(self, mouths: list[Mouth | None], live: bool, motion: float = 0.0) -> Floats:
        values, columns = np.zeros((BLOCK_FRAMES, STATUS_WIDTH), np.float32), STATUS_LAYOUT
        values[:, columns["brightness"]] = self._tracker.brightness + 1
        values[:, columns["motion"]] = motion
        for tick, mouth in enumerate(mouths):
            if mouth is not None:
                rows = values[tick * TICK_FRAMES : (tick + 1) * TICK_FRAMES]
                rows[:, columns["present"]] = live and not mouth.frozen
                rows[:, columns["person"]] = mouth.person
                rows[:, columns["box"]] = mouth.box
                rows[:, columns["turned"]] = mouth.turned
        return values
