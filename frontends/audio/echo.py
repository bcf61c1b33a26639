"""Acoustic echo cancellation: take what a loudspeaker plays out of what the microphone hears.

Each frequency has a Kalman filter over the reference's recent spectra. It converges within a
prompt's first words and leaves the user's speech whole. The cancellers made for calls (WebRTC's,
Speex's) take seconds, and suppress the user along with the echo, so most commands were lost.
"""

import numpy as np
from numba import njit

from lipwise.frontends.media import BLOCK_SAMPLES, FRAME_SAMPLES, Floats

_HOP, _WINDOW = FRAME_SAMPLES, 3 * FRAME_SAMPLES
# The echo's delay and most of its reverberation must lie within this many hops.
_TAPS = 16
_HANN = np.hanning(_WINDOW + 1)[:-1]
_OVERLAP_GAIN = float(np.square(_HANN[::_HOP]).sum())
# The variance of a tap before anything is known, and how fast the echo's path may change.
_PRIOR, _DRIFT, _LEAST_DRIFT = 0.3, 5e-3, 1e-7
# What the filter leaves of an echo is about this share of its power.
_RESIDUE = 0.03
_SILENT = 1e-7
# The filter needs so many hops at this power to learn a room. Its own doubts fade much sooner.
_LEARNING_HOPS, _AUDIBLE = 30, 1e-5


@njit(cache=True, nogil=True, fastmath=True)
def _cancel(heard: np.ndarray, played: np.ndarray, taps: np.ndarray, doubts: np.ndarray) -> None:
    """Per frequency: `played` is the reference, newest first, and `doubts` the covariance of
    `taps`. `heard` is replaced by what is left of it.
    """
    gains = np.empty(_TAPS, np.complex128)
    for band in range(len(heard)):
        echo, spread, power = 0j, 0.0, 0.0
        for tap in range(_TAPS):
            echo += np.conj(taps[band, tap]) * played[band, tap]
            power += taps[band, tap].real ** 2 + taps[band, tap].imag ** 2
            gain = 0j
            for other in range(_TAPS):
                gain += doubts[band, tap, other] * played[band, other]
            gains[tap] = gain
            spread += (np.conj(played[band, tap]) * gain).real
        left = heard[band] - echo
        left_power, echo_power = left.real**2 + left.imag**2, echo.real**2 + echo.imag**2
        # What is left counts as noise, so the filter holds still while the user speaks.
        scale = 1 / (max(spread, 0.0) + left_power / 2 + echo_power / 1000 + _SILENT)
        for tap in range(_TAPS):
            step = gains[tap] * scale
            taps[band, tap] += step * np.conj(left)
            for other in range(tap + 1):
                doubts[band, tap, other] -= step * np.conj(gains[other])
                doubts[band, other, tap] = np.conj(doubts[band, tap, other])
            drifted = doubts[band, tap, tap].real + _DRIFT * power / _TAPS + _LEAST_DRIFT
            doubts[band, tap, tap] = min(drifted, max(_PRIOR, doubts[band, tap, tap].real))
        heard[band] = left * left_power / (left_power + _RESIDUE * echo_power + 1e-20)


class EchoCanceller:
    """Takes blocks of both signals. Its output trails them by 40 ms."""

    def __init__(self) -> None:
        bands = _WINDOW // 2 + 1
        self._samples, self._overlap = np.zeros((2, _WINDOW)), np.zeros(_WINDOW - _HOP)
        self._played = np.zeros((bands, _TAPS), np.complex128)
        self._taps = np.zeros_like(self._played)
        self._doubts = np.tile(_PRIOR * np.eye(_TAPS, dtype=np.complex128), (bands, 1, 1))
        self._silent_hops, self._audible_hops = _TAPS, 0
        self._faint_hops = _TAPS

    @property
    def leaks(self) -> bool:
        """Whether it is hearing its first prompt's first words, much of which gets through."""
        return 0 < self._audible_hops < _LEARNING_HOPS and self._faint_hops < _TAPS

    def __call__(self, microphone: Floats, reference: Floats) -> Floats:
        both = np.stack([microphone, reference])
        hops = [self._hop(both[:, at : at + _HOP]) for at in range(0, BLOCK_SAMPLES, _HOP)]
        return np.concatenate(hops, dtype=np.float32)

    def _hop(self, both: Floats) -> np.ndarray:
        self._samples = np.concatenate([self._samples[:, _HOP:], both], axis=1)
        windowed = self._samples * _HANN
        power = windowed[1] @ windowed[1] / _WINDOW
        self._silent_hops = 0 if power > _SILENT else self._silent_hops + 1
        self._faint_hops = 0 if power > _AUDIBLE else self._faint_hops + 1
        self._audible_hops += not self._faint_hops
        cleaned = windowed[0]
        if self._silent_hops <= _TAPS:
            heard, played = np.fft.rfft(windowed)
            self._played = np.column_stack([played, self._played[:, :-1]])
            _cancel(heard, self._played, self._taps, self._doubts)
            cleaned = np.fft.irfft(heard)
        out: np.ndarray = cleaned * _HANN / _OVERLAP_GAIN
        out[:-_HOP] += self._overlap
        self._overlap = out[_HOP:]
        return out[:_HOP]
