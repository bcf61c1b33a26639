"""A running estimate of the SNR, from the audio network's speech and noise levels."""

import numpy as np
from numba import njit

from lipwise.models.rows import Rows
from lipwise.models.stored import Floats

LOWEST_SNR, HIGHEST_SNR = -20.0, 40.0
# The network's estimates crowd toward the middle. This curve, read off `valid`, spreads them again.
_ESTIMATED, _TRUE = (-11.0, -4.0, 0.0, 12.0, 34.0), (LOWEST_SNR, -7.5, -1.0, 12.3, HIGHEST_SNR)
_USUAL_SPEECH_DB = -26.0
_SPEECH_LEVEL_FRAMES = 60.0


@njit(cache=True, nogil=True)
def _follow_levels(levels: Floats, silence: Floats, state: np.ndarray, snr: Floats) -> None:
    """`state` is the speech level, the frames that it rests on, and the noise level."""
    for frame in range(len(levels)):
        speech = (1 - np.exp(min(silence[frame], 0.0))) ** 2
        state[1] = min(state[1] + speech, _SPEECH_LEVEL_FRAMES)
        state[0] += speech / state[1] * (levels[frame, 0] - state[0])
        state[2] = levels[frame, 1] if np.isnan(state[2]) else (state[2] + levels[frame, 1]) / 2
        snr[frame, 0] = min(max(levels[frame, 0] - state[2], LOWEST_SNR), HIGHEST_SNR)
        snr[frame, 1] = state[0] - state[2]


class SnrTracker:
    """Holds the speech level from when someone last spoke; follows the noise level at once."""

    def __init__(self, log_priors: Floats) -> None:
        self._silence_log_prior = log_priors[0]
        self._state = np.array([_USUAL_SPEECH_DB, 0.05, np.nan])

    def __call__(self, audio: Rows) -> Floats:
        """Per frame, in dB: the SNR if someone is speaking now, and the running SNR."""
        snr = np.empty((len(audio), 2), np.float32)
        silence = audio["scores"][:, 0] + self._silence_log_prior
        _follow_levels(audio["levels"], silence, self._state, snr)
        snr[:, 1] = np.interp(snr[:, 1], _ESTIMATED, _TRUE)
        return snr
