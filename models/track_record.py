"""How well the lips have lately fitted what was clearly heard."""

import numpy as np
from numba import njit

from lipwise.models.stored import Floats

_PRIOR_FRAMES, _MEMORY_FRAMES = 3.0, 30.0


@njit(cache=True, nogil=True)
def _follow(
    heard: Floats, log_priors: Floats, seen: Floats, state: np.ndarray, out: Floats
) -> None:
    """`state` is the running mean, and the frames that it rests on."""
    for frame in range(len(heard)):
        fit, sure = 0.05, 0.0
        for at in range(len(log_priors)):
            chance = np.exp(heard[frame, at] + log_priors[at])
            fit += chance * np.exp(seen[frame, at])
            sure = max(sure, chance) if at else 0.0
        state[1] = min(state[1] + sure, _MEMORY_FRAMES)
        state[0] += sure / state[1] * (np.log(fit) - state[0])
        out[frame] = state[0]


class AgreementTracker:
    """The running log-likelihood that the lips give to the audio's posteriors during speech."""

    def __init__(self, audio_log_priors: Floats) -> None:
        self._log_priors, self._state = audio_log_priors, np.array([0.0, _PRIOR_FRAMES])

    def __call__(self, heard: Floats, seen: Floats) -> Floats:
        out = np.empty(len(heard), np.float32)
        _follow(heard, self._log_priors, seen, self._state, out)
        return out
