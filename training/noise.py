"""Signal-to-noise ratios, and mixing to a given one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES, SAMPLE_RATE, Decibels, Floats, MediaError


def frame_powers(samples: Floats) -> Floats:
    whole = len(samples) - len(samples) % FRAME_SAMPLES
    powers: np.ndarray = np.square(samples[:whole]).reshape(-1, FRAME_SAMPLES).mean(axis=1)
    return powers


def speech_power(samples: Floats) -> float:
    """The mean power of the 20 ms frames within 30 dB of the loudest."""
    powers = frame_powers(samples)
    return float(powers[powers >= powers.max() / 1000].mean())


def excerpt(noise: Floats, length: int, rng: np.random.Generator) -> Floats:
    """A stretch of `noise` from a random place, looping if it is too short."""
    start = int(rng.integers(len(noise)))
    if start + length <= len(noise):
        return noise[start : start + length]
    return np.resize(np.roll(noise, -start), length)


def at_snr(noise: Floats, power: float, snr: Decibels) -> Floats:
    """`noise`, scaled to lie `snr` below speech of that `power`."""
    gain = np.sqrt(power / (float(np.square(noise).mean()) + 1e-20) / 10 ** (snr / 10))
    return noise * np.float32(gain)


def switched(noise: Floats, rng: np.random.Generator) -> Floats:
    """`noise` that starts and stops abruptly, every 0.4 to 1.2 seconds."""
    spans = rng.integers(20, 60, len(noise) // (20 * FRAME_SAMPLES) + 1) * FRAME_SAMPLES
    gate = np.repeat((np.arange(len(spans)) + rng.integers(2)) % 2, spans)[: len(noise)]
    return noise * gate.astype(np.float32)


def babble(talkers: list[Floats], voices: int, length: int, rng: np.random.Generator) -> Floats:
    """Several of `talkers` at once, about equally loud."""
    total = np.zeros(length, np.float32)
    for index in rng.integers(len(talkers), size=voices):
        total += at_snr(excerpt(talkers[index], length, rng), 1e-3, rng.uniform(0, 6))
    return total


def coloured(length: int, slope: float, rng: np.random.Generator) -> Floats:
    """Steady noise whose amplitude falls as frequency to the `slope`: 0 is white, 0.5 pink."""
    shape = (np.fft.rfftfreq(length, 1 / SAMPLE_RATE) + rng.uniform(10, 200)) ** -slope
    spectrum = np.fft.rfft(rng.normal(size=length)) * shape / shape.mean()
    return np.fft.irfft(spectrum).astype(np.float32)


def mix(speech: Floats, noise: Floats, snr: Decibels, rng: np.random.Generator) -> Floats:
    """`speech` with a random stretch of `noise`, turned down as a whole if it would clip."""
    return within_range(
        speech + at_snr(excerpt(noise, len(speech), rng), speech_power(speech), snr)
    )


def changing_noise(
    noises: list[Floats], seconds: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Ten seconds at a time of silence, one noise or two, at -60 to -15 dBFS."""
    for _ in range(seconds // 10):
        sound = np.zeros(10 * SAMPLE_RATE, np.float32)
        for index in rng.integers(len(noises), size=rng.integers(3)):
            sound += at_snr(excerpt(noises[index], len(sound), rng), 1, rng.uniform(15, 60))
        yield sound


def within_range(samples: Floats) -> Floats:
    return samples / np.float32(max(1.0, float(np.abs(samples).max())))


def read_noises(places: Iterable[Path]) -> dict[str, Floats]:
    """By name, each file in `places` and each file in its folders."""
    files = [f for p in places for f in (sorted(p.glob("[!.]*")) if p.is_dir() else [p])]
    stems = [file.stem for file in files]
    noises = {str(f) if stems.count(f.stem) > 1 else f.stem: read_audio(f) for f in files}
    for name, samples in noises.items():
        if not samples.any():
            raise MediaError(f"the noise {name} is silent")
    return noises
