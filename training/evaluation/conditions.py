"""The noises and levels that recordings are measured in."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lipwise.frontends.media import Decibels, Floats
from lipwise.training.noise import at_snr, excerpt, speech_power, switched, within_range

ALL_NOISES = "all"


@dataclass(frozen=True)
class Condition:
    """No `snr` means clean. With `switching`, the noise starts and stops in mid-sentence."""

    noise: str = ALL_NOISES
    snr: Decibels | None = None
    switching: bool = False

    @property
    def pooled(self) -> Condition:
        return Condition(ALL_NOISES, self.snr, self.switching)

    @property
    def level(self) -> str:
        if self.snr is None:
            return "clean"
        return f"{self.snr:g} dB" + ", on and off" * self.switching

    def order(self) -> tuple[bool, str, bool, Decibels]:
        """The pooled ones first, and from clean to loud."""
        snr = math.inf if self.snr is None else self.snr
        return self.noise != ALL_NOISES, self.noise, self.switching, -snr


def conditions(
    noises: Iterable[str], levels: Sequence[Decibels], switching: Sequence[Decibels]
) -> list[Condition]:
    kinds = [(snr, False) for snr in levels] + [(snr, True) for snr in switching]
    return [Condition(), *(Condition(noise, *kind) for noise in noises for kind in kinds)]


def noisy(samples: Floats, noises: dict[str, Floats], condition: Condition, name: str) -> Floats:
    """The same recording in the same noise always gets the same stretch of it."""
    if condition.snr is None:
        return samples
    rng = np.random.default_rng(zlib.crc32(f"{name} {condition.noise}".encode()))
    stretch = excerpt(noises[condition.noise], len(samples), rng)
    noise = at_snr(stretch, speech_power(samples), condition.snr)
    return within_range(samples + (switched(noise, rng) if condition.switching else noise))
