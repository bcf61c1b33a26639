"""The papers' audio features: mel cepstra, and bark bands."""

import numpy as np

from lipwise.frontends.audio.spectrum import BIN_HERTZ, LogMel, mel_filters, packed
from lipwise.frontends.media import BLOCK_FRAMES, FRAME_RATE, Floats

_MEL_BANDS, _CEPSTRA, _BARK_BANDS = 26, 13, 20
_DECIBELS_PER_UNIT = 40
# About -85 dB of full scale. Digital silence would otherwise lie far from any real silence.
_FLOOR = -1.0
_MEAN_FRAMES = FRAME_RATE
_COSINES = np.cos(np.pi / _MEL_BANDS * np.outer(np.arange(_MEL_BANDS) + 0.5, np.arange(_CEPSTRA)))
# The least-squares slope through the last six spectra: this frame's two, and four before them.
_SLOPE = (np.arange(6) - 2.5) / 17.5


def _bark_filters() -> Floats:
    """Bands one bark wide, up to 6.4 kHz, by Zwicker and Terhardt's formula."""
    bark = 13 * np.arctan(0.00076 * BIN_HERTZ) + 3.5 * np.arctan((BIN_HERTZ / 7500) ** 2)
    members = bark.astype(int)[:, None] == np.arange(_BARK_BANDS)
    return np.asarray(members / members.sum(axis=0), np.float32)


class _MelSpectra(LogMel):
    size, _filters = 2 * _MEL_BANDS, packed(mel_filters(_MEL_BANDS))


class _BarkSpectra(LogMel):
    size, _filters = 2 * _BARK_BANDS, packed(_bark_filters())


class Mfcc:
    """13 cepstra, less their mean over about the last second, and their slopes."""

    size = 2 * _CEPSTRA

    def __init__(self) -> None:
        self._spectra = _MelSpectra()
        self._earlier: np.ndarray | None = None
        self._mean, self._frames = np.zeros(_CEPSTRA), 0

    def __call__(self, block: Floats) -> Floats:
        cepstra = np.maximum(self._spectra(block), _FLOOR).reshape(-1, _MEL_BANDS) @ _COSINES
        earlier = np.tile(cepstra[0], (4, 1)) if self._earlier is None else self._earlier
        series, self._earlier = np.concatenate([earlier, cepstra]), cepstra[-4:]
        rows = np.empty((BLOCK_FRAMES, self.size), np.float32)
        for frame, now in enumerate((cepstra[::2] + cepstra[1::2]) / 2):
            self._frames = min(self._frames + 1, _MEAN_FRAMES)
            self._mean += (now - self._mean) / self._frames
            rows[frame, :_CEPSTRA] = now - self._mean
            rows[frame, _CEPSTRA:] = _SLOPE @ series[2 * frame : 2 * frame + len(_SLOPE)]
        return rows


class BarkBands:
    """The spectrum's shape: 20 band levels in dB, less the frame's mean level."""

    size = _BARK_BANDS

    def __init__(self) -> None:
        self._spectra = _BarkSpectra()

    def __call__(self, block: Floats) -> Floats:
        levels = self._spectra(block).reshape(BLOCK_FRAMES, 2, self.size).mean(axis=1)
        shape: Floats = _DECIBELS_PER_UNIT * (levels - levels.mean(axis=1, keepdims=True))
        return shape
