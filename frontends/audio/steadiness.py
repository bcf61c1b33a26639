"""The cheapest sign that nobody speaks: the level around 800 Hz stays where it has been."""

import numpy as np
from numba import njit

from lipwise.frontends.media import Decibels, Floats

_SUMMED_SAMPLES, _MEAN_BLOCKS, _FALLING_BLOCKS = 8, 16, 2
_STEADY_DB, _LOWEST_DB = 2.0, -60.0
# A syllable's own dips must not pass for steady noise.
_UNSTEADY_BLOCKS = 3


@njit(cache=True, nogil=True, fastmath=True)
def _band_level(samples: Floats) -> float:
    """Short sums cut the hiss, and their second difference cuts an engine's rumble."""
    last = before_last = power = np.float32(0)
    for part in range(len(samples) // _SUMMED_SAMPLES):
        total = np.float32(0)
        for at in range(_SUMMED_SAMPLES):
            total += samples[part * _SUMMED_SAMPLES + at]
        if part > 1:
            power += np.square(total - last - (last - before_last))
        before_last, last = last, total
    return float(10 * np.log10(power + 10 ** (_LOWEST_DB / 10)))


class Steadiness:
    """`level` is the noise's, on a scale of its own."""

    def __init__(self) -> None:
        self.level: Decibels = _LOWEST_DB
        self._blocks = self._steady_blocks = 0

    def __call__(self, block: Floats) -> bool:
        """Whether this block and the last few are at that level."""
        change = _band_level(block) - self.level
        self._blocks += self._blocks < _MEAN_BLOCKS
        # It falls fast, to be the noise's own again as soon as speech is over.
        self.level += change / (self._blocks if change > -_STEADY_DB else _FALLING_BLOCKS)
        self._steady_blocks = self._steady_blocks + 1 if abs(change) < _STEADY_DB else 0
        return self._steady_blocks > _UNSTEADY_BLOCKS
