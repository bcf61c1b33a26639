"""Tell when a room is so silent that scoring it would be wasted work."""

import numpy as np

from lipwise.frontends.media import BLOCK_FRAMES, Floats

_QUIET_POWER = 10 ** (-50 / 10)
_RISE = 2.0
_SETTLING_BLOCKS = 20


class Stillness:
    """Still means quiet and steady for 1.6 s. Any frame 3 dB above the floor ends it at once."""

    def __init__(self) -> None:
        self._floor = np.zeros((2, 1), np.float32)
        self._steady_blocks = 0

    def wake(self) -> None:
        self._steady_blocks = 0

    def __call__(self, block: Floats) -> int:
        """For how many blocks it has been still."""
        if block @ block > _QUIET_POWER * len(block):
            self.wake()
            return 0
        # The difference of neighbouring samples shows a faint "s" or "f" that the whole band hides.
        bands = np.stack([block, np.diff(block, prepend=block[0])]).reshape(2, BLOCK_FRAMES, -1)
        powers = np.square(bands).mean(axis=2)
        mean = powers.mean(axis=1, keepdims=True)
        if self._steady_blocks and (powers <= _RISE * self._floor + 1e-12).all():
            self._floor += (mean - self._floor) / 16
            self._steady_blocks += 1
        else:
            self._floor, self._steady_blocks = mean, 1
        return max(self._steady_blocks - _SETTLING_BLOCKS, 0)
