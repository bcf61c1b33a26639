"""What the default fusion knows besides dispersion: the SNR, and how each stream has been doing."""

import numpy as np
from numba import njit

from lipwise.models.rows import Rows
from lipwise.models.stored import Floats

# Per stream: its best posterior; its probability of speech; the running mean of the first during
# speech; the running log-likelihood that it gives to what the first stream is sure of; how much
# it has learned about this user; how many of the words it knows.
STREAM_CUES = ("sure", "speech", "usually_sure", "agreement", "adapted", "familiar")
# After the streams' cues, in tens of dB: the SNR if someone is speaking now, and the running SNR.
SNR_CUES = ("snr_now", "snr")
LOWEST_SNR, HIGHEST_SNR = -20.0, 40.0
_USUAL_SPEECH_DB = -26.0
_SPEECH_LEVEL_FRAMES, _HABIT_FRAMES = 60.0, 300.0


@njit(cache=True, nogil=True)
def _follow_levels(levels: Floats, silence: Floats, state: np.ndarray, snr: Floats) -> None:
    """`state` is the speech level, the frames that it rests on, and the noise level."""
    for frame in range(len(levels)):
        speech = (1 - np.exp(min(silence[frame], 0.0))) ** 2
        state[1] = min(state[1] + speech, _SPEECH_LEVEL_FRAMES)
        state[0] += speech / state[1] * (levels[frame, 0] - state[0])
        state[2] = levels[frame, 1] if np.isnan(state[2]) else (state[2] + levels[frame, 1]) / 2
        snr[frame, 0] = min(max(levels[frame, 0] - state[2], LOWEST_SNR), HIGHEST_SNR)
        snr[frame, 1] = min(max(state[0] - state[2], LOWEST_SNR), HIGHEST_SNR)


class SnrTracker:
    """Holds the speech level from when someone last spoke; follows the noise level at once."""

    def __init__(self, silence_log_prior: float) -> None:
        self._silence_log_prior = np.float32(silence_log_prior)
        self._state = np.array([_USUAL_SPEECH_DB, 0.05, np.nan])

    def __call__(self, audio: Rows) -> Floats:
        """`SNR_CUES` per frame, in dB."""
        snr = np.empty((len(audio), 2), np.float32)
        silence = audio["scores"][:, 0] + self._silence_log_prior
        _follow_levels(audio["levels"], silence, self._state, snr)
        return snr


@njit(cache=True, nogil=True)
def _follow_habits(
    scores: Floats, log_priors: Floats, present: Floats, habits: np.ndarray, cues: Floats
) -> None:
    """`scores` is (frame, stream, state). `habits` is two (mean, weight) pairs per stream."""
    frames, streams, states = scores.shape
    chances = np.zeros((streams, states))
    for frame in range(frames):
        for stream in range(streams):
            if not present[frame, stream]:
                continue
            total, sure, shared = 1e-30, 0.0, 1e-2
            for state in range(states):
                chances[stream, state] = np.exp(
                    scores[frame, stream, state] + log_priors[stream, state]
                )
                total += chances[stream, state]
            for state in range(states):
                chances[stream, state] /= total
                sure = max(sure, chances[stream, state])
                shared += (
                    chances[0, state] * chances[stream, state] / np.exp(log_priors[stream, state])
                )
            speech, cue, habit = 1 - chances[stream, 0], cues[frame, stream], habits[stream]
            cue[0], cue[1] = sure, speech
            trusted = cues[frame, 0, 0] * cues[frame, 0, 1] if stream else 0.0
            for at, value, weight in ((0, sure, speech), (1, np.log(shared), trusted)):
                habit[at, 1] = min(habit[at, 1] + weight, _HABIT_FRAMES)
                habit[at, 0] += weight / habit[at, 1] * (value - habit[at, 0])
                cue[2 + at] = habit[at, 0]


class ContextTracker:
    """For network scorers that share their states, with the audio stream first."""

    def __init__(self, log_priors: Floats) -> None:
        self._log_priors = log_priors
        self._habits = np.zeros((len(log_priors), 2, 2))
        for stream in range(len(log_priors)):
            self.forget(stream)

    def forget(self, stream: int) -> None:
        self._habits[stream] = [[0.4, 10.0], [0.5, 10.0]]

    def __call__(self, rows: list[Rows], present: Floats, snr: Floats, known: Floats) -> Floats:
        """`known` is each stream's last two cues."""
        cues = np.zeros((*present.shape, len(STREAM_CUES)), np.float32)
        scores = np.stack([stream["scores"] for stream in rows], axis=1)
        _follow_habits(scores, self._log_priors, present, self._habits, cues)
        cues[:, :, 4:] = known
        return np.concatenate([cues.reshape(len(cues), -1), snr / 10], axis=1)
