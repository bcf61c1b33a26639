"""Random rooms, noises and microphones for training speech to pass through."""

import numpy as np
import scipy.fft
import scipy.signal
import soxr

from lipwise.frontends.audio.spectrum import BIN_HERTZ, HANN, HOP, WINDOW, compress, mel_filters
from lipwise.frontends.media import SAMPLE_RATE, Decibels, Floats
from lipwise.training.noise import at_snr, babble, coloured, excerpt, switched


def made_up_room(
    measured: list[Floats], least_direct: Decibels, rng: np.random.Generator
) -> Floats:
    """An impulse response, in which the direct sound is at least `least_direct` over the rest."""
    if rng.random() < 0.3:
        response = measured[rng.integers(len(measured))]
        response = response[np.abs(response).argmax() :][:12000].copy()
        response[40:] *= rng.uniform(0.3, 1.5)
    else:
        seconds = np.arange(12000) / SAMPLE_RATE
        tail = rng.normal(size=12000) * 10 ** (-3 * seconds / rng.uniform(0.1, 0.8))
        tail *= 10 ** (-rng.uniform(least_direct, 14) / 20) / np.linalg.norm(tail)
        response = np.where(seconds == 0, 1.0, tail).astype(np.float32)
    unit: Floats = response / np.linalg.norm(response)
    return unit


class Acoustics:
    """`talk` is 16-bit speech to make babble of. `least_direct` is as for `made_up_room`."""

    def __init__(
        self,
        talk: list[np.ndarray],
        noises: list[Floats],
        rooms: list[Floats],
        rng: np.random.Generator,
        least_direct: Decibels = -2.0,
    ) -> None:
        self._rng = rng
        self._rooms = [made_up_room(rooms, least_direct, rng) for _ in range(200)]
        self._filters = [mel_filters(warp=warp) for warp in np.linspace(0.9, 1.1, 21)]
        talkers = [pcm / np.float32(32768) for pcm in talk]
        self._babbles = [
            babble(talkers, int(voices), 15 * SAMPLE_RATE, rng)
            for voices in np.geomspace(5, 80, 120)
        ]
        self._noises = [
            soxr.resample(noise, SAMPLE_RATE * speed, SAMPLE_RATE)
            for noise in noises
            for speed in (0.6, 0.8, 1.0, 1.25, 1.6)
        ]
        self._hisses = [coloured(12 * SAMPLE_RATE, rng.uniform(-0.2, 1.6), rng) for _ in range(60)]

    def tilted(self, samples: Floats) -> Floats:
        """Duller or brighter. Speech and noise get their own tilts, which decide what is masked."""
        pole = np.exp(-2 * np.pi * np.exp(self._rng.uniform(5, 7)) / SAMPLE_RATE)
        low = scipy.signal.lfilter(*np.array([[1 - pole, 0], [1, -pole]], np.float32), samples)
        tilted: Floats = samples + np.float32(np.exp(self._rng.uniform(-0.7, 1.9)) - 1) * low
        return tilted

    def reverberated(self, samples: Floats) -> Floats:
        room = self._rooms[self._rng.integers(len(self._rooms))]
        wet: Floats = scipy.signal.fftconvolve(samples, room)[: len(samples)]
        return wet

    def noise(self, power: float, length: int) -> Floats:
        """A background for speech of that `power`."""
        rng = self._rng
        hiss = excerpt(self._hisses[rng.integers(len(self._hisses))], length, rng)
        total = at_snr(hiss, power, rng.uniform(30, 70)) * np.float32(rng.random() < 0.8)
        for odds, low, high in ((0.68, -8, 20), (0.12, 5, 25)):
            if rng.random() < odds:
                kind = rng.choice(3, p=[0.45, 0.35, 0.2])
                pool = (self._babbles, self._noises, self._hisses)[kind]
                noise = excerpt(pool[rng.integers(len(pool))], length, rng)
                if kind == 0 and rng.random() < 0.6:
                    noise = self.reverberated(noise)
                if kind < 2 and rng.random() < 0.6:
                    noise = self.tilted(noise)
                snr = rng.triangular(low - 3 * (kind > 0), low + 9, high)
                noise = at_snr(noise, power, snr)
                total = total + (switched(noise, rng) if rng.random() < 0.12 else noise)
        return total

    def _colour(self, spread: float) -> Floats:
        """A random smooth frequency response, as power per FFT bin."""
        knots = [0, 150, 400, 900, 1800, 3500, 5500, 8000]
        decibels = np.interp(BIN_HERTZ, knots, self._rng.normal(0, spread, len(knots)))
        response: Floats = (10 ** (decibels / 10)).astype(np.float32)
        return response

    def log_mel(self, samples: Floats) -> Floats:
        """Two spectra per frame, through some microphone and from some size of speaker."""
        rng, padded = self._rng, np.pad(samples, (WINDOW - HOP, 0))
        windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)
        response = self._colour(rng.uniform(0, 4))
        if rng.random() < 0.15:
            cutoff = rng.choice([3500, 3800, 3800, 5400])
            response *= 10 ** np.interp(BIN_HERTZ, [cutoff, cutoff + 250], [0, -rng.uniform(5, 9)])
        elif rng.random() < 0.35:
            # Resamplers, codecs and microphones each give up somewhere near the top of the band.
            response *= 10 ** np.interp(
                BIN_HERTZ, [rng.uniform(5800, 7700), 8000], [0, -rng.uniform(1, 7)]
            )
        spectra = np.square(np.abs(scipy.fft.rfft(windows[::HOP] * HANN))) * response
        mel = compress(spectra @ self._filters[rng.integers(len(self._filters))])
        if rng.random() < 0.15:
            low = rng.integers(75)
            band = mel[:, low : low + rng.integers(2, 12)]
            band[:] = band.mean()
        return mel
