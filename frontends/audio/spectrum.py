"""Audio features. Each front end takes one block of samples and gives one row per frame."""

from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from lipwise.frontends.media import BLOCK_FRAMES, BLOCK_SAMPLES, FRAME_SAMPLES, SAMPLE_RATE, Floats

WINDOW = 400
HOP = FRAME_SAMPLES // 2
MEL_BANDS = 80
POWER_FLOOR = 1e-10
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
BIN_HERTZ = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)


def _triangles(edges: NDArray[np.float64], bins: NDArray[np.float64]) -> Floats:
    """Overlapping filters of equal area, shaped (bins, len(edges) - 2)."""
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    filters = [np.interp(bins, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners]
    return np.stack(filters, axis=1).astype(np.float32)


def mel_filters(bands: int = MEL_BANDS, warp: float = 1.0) -> Floats:
    """Slaney's mel scale, as Whisper uses it. `warp` imitates another vocal tract length."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    return _triangles(edges, np.interp(BIN_HERTZ, [0, 5000, 8000], [0, 5000 * warp, 8000]))


@njit(cache=True, nogil=True, fastmath=True)
def compress(band_power: Floats) -> Floats:
    """Logarithm, scaled to the range that the audio network expects."""
    bels = np.log10(band_power + np.float32(POWER_FLOOR))
    scaled: np.ndarray = bels / np.float32(4) + np.float32(1)
    return scaled


@njit(cache=True, nogil=True, fastmath=True)
def _windows(block: Floats, samples: Floats, hann: Floats, out: Floats) -> None:
    """`samples` holds the last block, and the end of the one before it."""
    for at in range(WINDOW - HOP):
        samples[at] = samples[BLOCK_SAMPLES + at]
    for at in range(BLOCK_SAMPLES):
        samples[WINDOW - HOP + at] = block[at]
    for window in range(len(out)):
        for at in range(WINDOW):
            out[window, at] = samples[window * HOP + at] * hann[at]


@njit(cache=True, nogil=True, fastmath=True)
def _log_mel(spectra: Floats, filters: Floats, spans: np.ndarray) -> Floats:
    powers = np.empty((len(spectra), len(filters)), np.float32)
    for window in range(len(spectra)):
        for band in range(len(filters)):
            power = np.float32(0)
            for at in range(spans[band, 0], spans[band, 1]):
                power += filters[band, at] * spectra[window, at] * spectra[window, at]
            powers[window, band] = power
    return compress(powers).reshape(BLOCK_FRAMES, -1)


def packed(filters: Floats) -> tuple[Floats, np.ndarray]:
    """Filters for OpenCV's spectra, which hold each bin's real and imaginary parts in turn; and
    where each filter begins and ends.
    """
    rows = np.ascontiguousarray(filters[np.arange(1, WINDOW + 1) // 2].T)
    used = rows > 0
    spans = np.column_stack([used.argmax(axis=1), WINDOW - used[:, ::-1].argmax(axis=1)])
    return rows, spans.astype(np.uint64)


class LogMel:
    """Two 25 ms spectra of 80 bands per frame, side by side; the second ends where it ends."""

    size = 2 * MEL_BANDS
    _filters = packed(mel_filters())

    def __init__(self) -> None:
        self._samples = np.zeros(WINDOW - HOP + BLOCK_SAMPLES, np.float32)
        self._windows = np.empty((BLOCK_SAMPLES // HOP, WINDOW), np.float32)

    def __call__(self, block: Floats) -> Floats:
        _windows(block, self._samples, HANN, self._windows)
        # OpenCV takes less than half of NumPy's time for so small a transform.
        spectra: Any = cv2.dft(self._windows, flags=cv2.DFT_ROWS)
        return _log_mel(spectra, *self._filters)

    def after(self, before: Floats, block: Floats) -> Floats:
        """For a `block` that follows `before`, whichever was given last."""
        self._samples[HOP - WINDOW :] = before[HOP - WINDOW :]
        return self(block)
