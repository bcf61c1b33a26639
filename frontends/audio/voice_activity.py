"""A tiny recurrent network that says when somebody may be speaking.

It sees each spectrum against the last second's mean and against its own, so level does not matter.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numba import njit

from lipwise.frontends.audio.spectrum import MEL_BANDS
from lipwise.frontends.media import BLOCK_FRAMES, Floats

WEIGHTS = Path(__file__).parents[1] / "data" / "voice_activity.npz"
FRAME_UNITS, MEMORY_UNITS, MEAN_BLOCKS = 24, 48, 16
# Each layer has a row for each output, which ends with its bias.
LAYERS = ("frame", "gates", "memory_gates", "voice")


@cache
def _layers() -> tuple[Floats, ...]:
    with np.load(WEIGHTS) as stored:
        return tuple(np.ascontiguousarray(stored[name], np.float32) for name in LAYERS)


@njit(cache=True, nogil=True, fastmath=True)
def _dense(layer: Floats, inputs: Floats, outputs: Floats) -> None:
    for out in range(len(outputs)):
        total = layer[out, len(inputs)]
        for at in range(len(inputs)):
            total += layer[out, at] * inputs[at]
        outputs[out] = total


@njit(cache=True, nogil=True, fastmath=True)
def _sigmoid(x: np.float32) -> np.float32:
    return np.float32(1 / (np.float32(1) + np.exp(-min(max(x, np.float32(-30)), np.float32(30)))))


@njit(cache=True, nogil=True, fastmath=True)
def _step(
    log_mel: Floats, layers: tuple[Floats, ...], pace: float, mean: Floats, memory: Floats
) -> float:
    """One block. The recurrence is a GRU as torch defines it."""
    seen, units = (
        np.empty(2 * MEL_BANDS, np.float32),
        np.empty(BLOCK_FRAMES * FRAME_UNITS, np.float32),
    )
    for band in range(MEL_BANDS):
        total = 0.0
        for frame in range(BLOCK_FRAMES):
            total += log_mel[frame, band] + log_mel[frame, MEL_BANDS + band]
        mean[band] += pace * (total / (2 * BLOCK_FRAMES) - mean[band])
    for frame in range(BLOCK_FRAMES):
        own = np.float32(0)
        for band in range(MEL_BANDS):
            seen[band] = (log_mel[frame, band] + log_mel[frame, MEL_BANDS + band]) / np.float32(2)
            own += seen[band] / np.float32(MEL_BANDS)
        for band in range(MEL_BANDS):
            seen[band], seen[MEL_BANDS + band] = seen[band] - mean[band], seen[band] - own
        _dense(layers[0], seen, units[frame * FRAME_UNITS : (frame + 1) * FRAME_UNITS])
    for at in range(len(units)):
        units[at] = max(units[at], 0)
    new, old = np.empty(3 * MEMORY_UNITS, np.float32), np.empty(3 * MEMORY_UNITS, np.float32)
    _dense(layers[1], units, new)
    _dense(layers[2], memory, old)
    for at in range(MEMORY_UNITS):
        second, third = at + MEMORY_UNITS, at + 2 * MEMORY_UNITS
        reset, kept = _sigmoid(new[at] + old[at]), _sigmoid(new[second] + old[second])
        candidate = 2 * _sigmoid(np.float32(2) * (new[third] + reset * old[third])) - 1
        memory[at] = kept * memory[at] + (1 - kept) * candidate
    _dense(layers[3], memory, new[:1])
    return float(_sigmoid(new[0]))


class VoiceActivity:
    def __init__(self) -> None:
        self._layers, self._blocks = _layers(), 0
        self._mean = np.zeros(MEL_BANDS, np.float32)
        self._memory = np.zeros(MEMORY_UNITS, np.float32)

    def __call__(self, log_mel: Floats) -> float:
        """The chance of speech in the last few blocks."""
        self._blocks = min(self._blocks + 1, MEAN_BLOCKS)
        return _step(log_mel, self._layers, 1 / self._blocks, self._mean, self._memory)
