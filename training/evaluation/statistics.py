"""Shares and word error rates with intervals, and the effective SNR gain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.special import betaincinv

from lipwise.frontends.media import Decibels

REFERENCE_SNR: Decibels = 10.0


def word_errors(reference: str, hypothesis: str) -> int:
    return Levenshtein.distance(reference.split(), hypothesis.split())


@dataclass(frozen=True)
class Rate:
    """A percentage of `words`, with its 95% interval."""

    percent: float
    low: float
    high: float
    words: int

    def __str__(self) -> str:
        return f"{self.percent:.1f} ({self.low:.1f}-{self.high:.1f})"


def error_rate(errors: Sequence[int], words: Sequence[int]) -> Rate:
    """From each recording's errors and words. Errors cluster within a recording, so the interval
    comes from resampling recordings; with no errors it is the exact binomial one.
    """
    wrong, total = np.array(errors), np.array(words)
    draws = np.random.default_rng(0).integers(len(wrong), size=(1000, len(wrong)))
    low, high = np.quantile(wrong[draws].sum(1) / total[draws].sum(1).clip(1), [0.025, 0.975])
    count = max(int(total.sum()), 1)
    if not wrong.any():
        high = betaincinv(1, count, 0.975)
    percent, low, high = (round(100 * float(x), 2) for x in (wrong.sum() / count, low, high))
    return Rate(percent, low, high, count)


@dataclass(frozen=True)
class Share:
    """`count` of `total` trials, as a percentage with its exact (Clopper-Pearson) 95% interval."""

    count: int
    total: int
    percent: float
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int, repeats: float = 1) -> Share:
        """A recording's `repeats` count as one trial in the interval, which errs wide."""
        hits, misses = count / repeats, (total - count) / repeats
        low = betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = betaincinv(hits + 1, misses, 0.975) if misses else 1
        percentages = (round(100 * float(x), 2) for x in (count / max(total, 1), low, high))
        return cls(count, total, *percentages)

    def __str__(self) -> str:
        return f"{self.percent:.1f} ({self.low:.1f}-{self.high:.1f})"


@dataclass(frozen=True)
class Gain:
    """`decibels` is infinite when video alone is good enough. `at_least`: it ran off the scale."""

    decibels: Decibels
    at_least: bool = False

    def __str__(self) -> str:
        if math.isinf(self.decibels):
            return "unbounded: video alone beats audio at 10 dB"
        return f"{'at least ' * self.at_least}{self.decibels:.1f} dB"


def effective_gain(
    audio: Mapping[Decibels, float], fused: Mapping[Decibels, float], video: float
) -> Gain:
    """10 dB minus the SNR at which the fused error rate equals audio's at 10 dB.

    The curves map finite SNRs to error rates, and are interpolated linearly.
    """
    levels = sorted(audio)
    target = float(np.interp(REFERENCE_SNR, levels, [audio[level] for level in levels]))
    if video < target:
        return Gain(math.inf)
    fine = np.arange(levels[0], levels[-1] + 0.01, 0.05)
    worse = np.interp(fine, levels, [fused[level] for level in levels]) > target
    # Walk down from the reference while fusion holds, or up from it until it does.
    below = fine <= REFERENCE_SNR
    if not worse[below].any():
        return Gain(REFERENCE_SNR - levels[0], at_least=True)
    crossing = np.flatnonzero(worse & below)[-1]
    while crossing + 1 < len(fine) and worse[crossing + 1]:
        crossing += 1
    return Gain(round(REFERENCE_SNR - float(fine[crossing]), 1))
